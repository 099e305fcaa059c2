// Package dial keeps credentials away from addresses where no BMC or API server
// belongs: link-local ones, cloud metadata services, and those of no single machine.
package dial

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The metadata services of AWS over IPv6, Alibaba and Google. The rest are link-local.
var metadata = []string{"fd00:ec2::254", "100.100.100.200", "metadata.google.internal"}

// Refusal is the error for such an address.
type Refusal struct{ Host, Kind string }

func (r Refusal) Error() string {
	return fmt.Sprintf("%s is %s, so nothing is sent there; give the device's own routable address", r.Host, r.Kind)
}

// Check judges an IP address or a name as it is written, without resolving it.
func Check(host string) error {
	plain := strings.TrimSuffix(strings.ToLower(host), ".")
	ip, err := netip.ParseAddr(plain)
	if err == nil {
		ip = ip.Unmap().WithZone("")
		plain = ip.String()
	}
	switch {
	case slices.Contains(metadata, plain):
		return Refusal{host, "a cloud's metadata service"}
	case ip.IsLinkLocalUnicast():
		return Refusal{host, "link-local"}
	case ip.IsUnspecified(), ip.IsMulticast(), plain == "255.255.255.255":
		return Refusal{host, "not one machine's address"}
	}
	return nil
}

// New returns a dialer that checks each address a name resolves to, before it connects.
func New(timeout time.Duration) *net.Dialer {
	return &net.Dialer{Timeout: timeout, Control: func(_, address string, _ syscall.RawConn) error {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return err
		}
		if host == "" { // how the unspecified address may arrive here
			host = "0.0.0.0"
		}
		return Check(host)
	}}
}
