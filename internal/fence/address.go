package fence

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"lifeboat/internal/fence/dial"
)

// The last label holds a letter, so a mistyped IPv4 address is no name.
var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

// C resolvers read a name that ends in such a label as an IPv4 address.
var hexLabel = regexp.MustCompile(`(^|\.)0x[0-9a-f]*$`)

// Address is where a device listens, spelled one way however it was typed.
type Address struct {
	Host        string // a name or an IP address, without brackets
	Port        uint16
	defaultPort uint16
}

// ParseAddress reads host or host:port. An IPv6 address needs brackets only before a port.
// Addresses where no device belongs are refused.
func ParseAddress(text string, defaultPort uint16) (Address, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Address{}, errors.New("address is empty; give the BMC's host or host:port")
	}
	if strings.Contains(text, "@") { // not quoted: it may hold a password
		return Address{}, errors.New("address holds credentials; give them as username and password")
	}
	a := Address{Host: text, Port: defaultPort, defaultPort: defaultPort}
	if host, port, err := net.SplitHostPort(text); err == nil && !strings.Contains(text, "/") {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return Address{}, fmt.Errorf("address %q has a bad port; use 1 to 65535", text)
		}
		a.Host, a.Port = host, uint16(n)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		a.Host = text[1 : len(text)-1]
	}
	if ip, err := netip.ParseAddr(a.Host); err == nil {
		a.Host = ip.Unmap().String()
	} else {
		a.Host = strings.ToLower(a.Host)
		if name := strings.TrimSuffix(a.Host, "."); !hostName.MatchString(name) || hexLabel.MatchString(name) {
			return Address{}, fmt.Errorf("address %q is neither a host name nor an IP address; give host or host:port", text)
		}
	}
	if err := dial.Check(a.Host); err != nil {
		return Address{}, fmt.Errorf("address %w", err)
	}
	return a, nil
}

// String returns host:port.
func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// Identity leaves out a default port, so that a BMC has one identity whichever
// protocol reaches it.
func (a Address) Identity() string {
	a.Host = strings.TrimSuffix(a.Host, ".")
	if a.Port == a.defaultPort {
		return a.Host
	}
	return a.String()
}
