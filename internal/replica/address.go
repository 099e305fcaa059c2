package replica

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"lifeboat/internal/fence"
)

const resolveWait = 2 * time.Second

// Address says where the others reach a listener: at advertise, else at the listener's own
// address, and if that is every address, at the one that this machine's name resolves to.
func Address(ctx context.Context, advertise string, listener netip.AddrPort) (string, error) {
	if advertise != "" {
		address, err := fence.ParseAddress(advertise, listener.Port())
		return address.String(), err
	}
	if !listener.Addr().Unmap().IsUnspecified() {
		return netip.AddrPortFrom(listener.Addr().Unmap(), listener.Port()).String(), nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("cannot tell this machine's name: %w; set replicas.advertise", err)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveWait)
	defer cancel()
	// A pod's name resolves only inside it, and a Debian machine's to loopback only there.
	own, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if i := slices.IndexFunc(own, netip.Addr.IsGlobalUnicast); i >= 0 {
		host = own[i].Unmap().String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(listener.Port()))), nil
}
