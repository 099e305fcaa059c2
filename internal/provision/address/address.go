package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
)

// ExpiryLag bounds how long the kernel keeps an address past a lifetime of 10 s or less.
const ExpiryLag = 2 * time.Second

var (
	// ErrInUse is wrapped when another machine, or another program on this one, has the address.
	ErrInUse = errors.New("is in use")
	// ErrOtherNetwork is wrapped when a link seems not to be on the address's network.
	ErrOtherNetwork = errors.New("seems to be on another network")
)

// Parse reads a host's address with its prefix length, such as 172.22.0.3/24.
func Parse(text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an address with a prefix length; write it like 172.22.0.3/24 or fd00:1::3/64", text)
	}
	ip := p.Addr()
	inSubnet := p.Bits() < ip.BitLen()-1 // /31 and /32 have no reserved addresses
	switch {
	case !ip.IsGlobalUnicast() || ip.Is4In6() || p.Bits() == 0:
		return netip.Prefix{}, fmt.Errorf("%s cannot be a host's address on a provisioning network; use one like 172.22.0.3/24", p)
	case inSubnet && (ip == p.Masked().Addr() || ip.Is4() && !p.Contains(ip.Next())):
		return netip.Prefix{}, fmt.Errorf("%s is the first or last address of its subnet, which no host may have; use one like %s",
			p, netip.PrefixFrom(p.Masked().Addr().Next(), p.Bits()))
	}
	return p, nil
}

// Address is one address on one link. Add and Remove are for one goroutine at a time.
type Address struct {
	Link   Link
	Prefix netip.Prefix

	prepared bool
	// beside means that the link has an address of its own in the subnet.
	beside bool
}

// On names an address on a link, and changes nothing.
func On(link Link, prefix netip.Prefix) *Address { return &Address{Link: link, Prefix: prefix} }

func (a *Address) String() string { return fmt.Sprintf("%s on %s", a.Prefix, a.Link.Name) }

// CheckNetwork returns ErrOtherNetwork if the link has global addresses of this
// family, and none that shares a subnet with this one.
func (a *Address) CheckNetwork() error {
	entries, err := a.Link.Global()
	var others []netip.Prefix
	for _, e := range entries {
		switch ip := e.Prefix.Addr(); {
		case ip == a.Prefix.Addr() || ip.Is4() != a.Prefix.Addr().Is4():
		case a.Prefix.Overlaps(e.Prefix):
			return nil
		default:
			others = append(others, e.Prefix)
		}
	}
	if len(others) > 0 {
		return fmt.Errorf("interface %s %w: it has %v and nothing in %s", a.Link.Name, ErrOtherNetwork, others, a.Prefix.Masked())
	}
	return err
}

// CheckLocal returns ErrInUse if this machine has the address in a way that Add
// would not have left it: for good, on another link or with another prefix.
// Add would turn such an address into one that expires, or double it.
func (a *Address) CheckLocal() error {
	entries, err := list()
	for _, e := range entries {
		if e.Prefix.Addr() == a.Prefix.Addr() && e != (Entry{Prefix: a.Prefix, LinkIndex: a.Link.Index}) {
			link, err := net.InterfaceByIndex(e.LinkIndex)
			if err != nil {
				return err
			}
			return fmt.Errorf("%s %w: something else put %s on this machine's %s; remove it there, or choose another address",
				a.Prefix.Addr(), ErrInUse, e.Prefix, link.Name)
		}
	}
	return err
}

// Present reports whether the link has the address now.
func (a *Address) Present() (bool, error) {
	entries, err := a.Link.Global()
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Prefix == a.Prefix }), err
}

// Add adds or refreshes the address, for lifetime rounded down to seconds. With
// less than a second it removes it: to the kernel, zero means for ever.
// IPv6 duplicate detection is off, as it outlasts a short lifetime. Call Probe first.
func (a *Address) Add(lifetime time.Duration) error {
	seconds := int(lifetime / time.Second)
	if seconds <= 0 {
		return a.Remove()
	}
	if err := a.prepare(); err != nil {
		return err
	}
	entry := a.Link.entry(a.Prefix, 0)
	entry.ValidLft, entry.PreferedLft = seconds, seconds
	if a.Prefix.Addr().Is6() {
		entry.Flags = flagNoDAD
		if a.beside {
			// Else the subnet's route would expire with this address, and the
			// machine's own connections would come from an address that moves.
			entry.Flags, entry.PreferedLft = flagNoDAD|flagNoPrefixRoute, 0
		}
	}
	if err := netlink.AddrReplace(nil, entry); err != nil {
		return explain(fmt.Errorf("add %s: %w", a, err))
	}
	return nil
}

// Remove takes the address off the link, if it is there.
func (a *Address) Remove() error {
	if err := a.prepare(); err != nil {
		return err
	}
	a.prepared = false
	err := netlink.AddrDel(nil, a.Link.entry(a.Prefix, 0))
	if err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) && !errors.Is(err, syscall.ENODEV) {
		return explain(fmt.Errorf("remove %s: %w", a, err))
	}
	return nil
}

func (a *Address) prepare() error {
	if a.prepared {
		return nil
	}
	entries, err := a.Link.Global()
	if err != nil {
		return err
	}
	a.beside = slices.ContainsFunc(entries, func(e Entry) bool { return e.Prefix != a.Prefix && e.Prefix.Masked() == a.Prefix.Masked() })
	// Without this, the end of a subnet's first IPv4 address takes all later ones with it.
	if a.Prefix.Addr().Is4() {
		if err := promoteSecondaries(a.Link.Index); err != nil && !errors.Is(err, syscall.ENODEV) {
			return explain(fmt.Errorf("set promote_secondaries on %s: %w", a.Link.Name, err))
		}
	}
	a.prepared = true
	return nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%w; enable IPv6 on the interface (sysctl disable_ipv6)", err)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w; run with the capabilities NET_ADMIN and NET_RAW", err)
	}
	return err
}
