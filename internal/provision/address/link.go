// Package address puts an address with a lifetime on a link, and takes care that
// nobody else has it. Changes need CAP_NET_ADMIN; Probe and Announce need CAP_NET_RAW.
package address

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// Values of the Linux kernel's interface.
const (
	flagNoDAD         = 0x02
	flagPermanent     = 0x80
	flagNoPrefixRoute = 0x200
	linkLowerUp       = 0x10000
)

// Link is a network interface of this machine.
type Link struct {
	Name  string
	Index int
	MAC   net.HardwareAddr
}

// Entry is an address that a link has.
type Entry struct {
	Prefix    netip.Prefix
	LinkIndex int
	Permanent bool
}

// Find returns the link of that name or, without a name, the first of macs that is
// on a link that is up. Where a bridge and its port share a MAC it prefers the
// one with a global address, then the port, as Ironic's image does.
func Find(name string, macs []net.HardwareAddr) (Link, error) {
	links, err := dump(netlink.LinkList)
	if err != nil {
		return Link{}, fmt.Errorf("list the network interfaces: %w", err)
	}
	entries, err := list()
	if err != nil {
		return Link{}, err
	}
	rank := func(l netlink.Link) int {
		switch {
		case slices.ContainsFunc(entries, func(e Entry) bool { return e.LinkIndex == l.Attrs().Index && e.global() }):
			return 0
		case l.Type() != "bridge" && l.Type() != "openvswitch":
			// A bond's members carry its MAC, and cannot hold an address.
			if l.Attrs().Slave != nil && l.Attrs().Slave.SlaveType() == "bond" {
				return 3
			}
			return 1
		}
		return 2
	}
	known := describe(links)
	if name != "" {
		if i := slices.IndexFunc(links, func(l netlink.Link) bool { return l.Attrs().Name == name }); i >= 0 {
			return fromNetlink(links[i])
		}
		return Link{}, fmt.Errorf("this machine has no interface %q; name one of %s", name, known)
	}
	slices.SortStableFunc(links, func(a, b netlink.Link) int { return rank(a) - rank(b) })
	for _, mac := range macs {
		for _, l := range links {
			if a := l.Attrs(); a.Flags&net.FlagUp != 0 && bytes.Equal(a.HardwareAddr, mac) {
				return fromNetlink(l)
			}
		}
	}
	return Link{}, fmt.Errorf("no interface that is up has a MAC address of %v; list that of one of %s", macs, known)
}

func fromNetlink(l netlink.Link) (Link, error) {
	a := l.Attrs()
	if a.EncapType != "ether" {
		return Link{}, fmt.Errorf("%s is not an Ethernet interface; name the one on the provisioning network", a.Name)
	}
	return Link{Name: a.Name, Index: a.Index, MAC: a.HardwareAddr}, nil
}

func describe(links []netlink.Link) string {
	const most = 12 // a Kubernetes node has one for each pod
	var names []string
	for _, l := range links {
		if a := l.Attrs(); a.EncapType == "ether" {
			names = append(names, fmt.Sprintf("%s (%s)", a.Name, a.HardwareAddr))
		}
	}
	if len(names) == 0 {
		return "the host's, and run in its network namespace"
	}
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return strings.Join(names, ", ")
}

// Up returns an error unless the link is up and has a carrier.
func (l Link) Up() error {
	now, err := netlink.LinkByIndex(l.Index)
	switch {
	case err != nil:
		return fmt.Errorf("interface %s: %w", l.Name, err)
	case now.Attrs().Flags&net.FlagUp == 0:
		return fmt.Errorf("interface %s is down; bring it up", l.Name)
	case now.Attrs().RawFlags&linkLowerUp == 0:
		return fmt.Errorf("interface %s has no carrier; check its cable and switch port", l.Name)
	}
	return nil
}

// Global returns the link's addresses of both families, link-local ones aside.
func (l Link) Global() ([]Entry, error) {
	entries, err := list()
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.LinkIndex != l.Index || !e.global() }), err
}

// RestoreLinkLocal gives the link an IPv6 link-local address if it has lost its
// own. DHCPv6 and router advertisements are sent from one.
func (l Link) RestoreLinkLocal() error {
	entries, err := list()
	if err != nil || slices.ContainsFunc(entries, func(e Entry) bool {
		return e.LinkIndex == l.Index && e.Prefix.Addr().Is6() && e.Prefix.Addr().IsLinkLocalUnicast()
	}) {
		return err
	}
	m := l.MAC
	eui64 := netip.AddrFrom16([16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
	if err := netlink.AddrReplace(nil, l.entry(netip.PrefixFrom(eui64, 64), flagNoDAD)); err != nil {
		return explain(fmt.Errorf("restore the link-local address of %s: %w", l.Name, err))
	}
	return nil
}

func (l Link) entry(p netip.Prefix, flags int) *netlink.Addr {
	ip := &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
	return &netlink.Addr{IPNet: ip, LinkIndex: l.Index, Flags: flags}
}

func (e Entry) global() bool { return e.Prefix.Addr().IsGlobalUnicast() }

func list() ([]Entry, error) {
	const everyFamily = 0
	addrs, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, everyFamily) })
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	entries := make([]Entry, len(addrs))
	for i, a := range addrs {
		ip, _ := netip.AddrFromSlice(a.IP)
		bits, _ := a.Mask.Size()
		entries[i] = Entry{netip.PrefixFrom(ip.Unmap(), bits), a.LinkIndex, a.Flags&flagPermanent != 0}
	}
	return entries, nil
}

// dump repeats a listing that a change in the kernel made inconsistent.
func dump[T any](list func() ([]T, error)) (all []T, err error) {
	for range 5 {
		if all, err = list(); !errors.Is(err, errInterrupted) {
			break
		}
	}
	return all, err
}
