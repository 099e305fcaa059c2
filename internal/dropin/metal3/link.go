package metal3

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"

	"lifeboat/internal/provision/address"
)

// target is the address, and how its link is found.
type target struct {
	prefix netip.Prefix
	name   string
	macs   []net.HardwareAddr
}

func (e *Env) target(ip string) target {
	t := target{name: e.get("PROVISIONING_INTERFACE")}
	var err error
	if ip == "" {
		e.fail("PROVISIONING_IP", "it is not set", "set it to an address with its prefix length, such as 172.22.0.3/24")
	} else if t.prefix, err = address.Parse(ip); err != nil {
		e.fail("PROVISIONING_IP", err.Error(), "")
	}
	if t.name != "" {
		return t
	}
	for _, text := range e.list("PROVISIONING_MACS", ", \t\r\n") {
		mac, err := net.ParseMAC(text)
		if err != nil {
			e.fail("PROVISIONING_MACS", fmt.Sprintf("%.40q is not a MAC address", text), "write them like 52:54:00:aa:bb:01,52:54:00:aa:bb:02")
		}
		t.macs = append(t.macs, mac)
	}
	return t
}

// dedicated reports that the operator chose the link. Otherwise it is the machine's own network.
func (t target) dedicated() bool { return t.name != "" || len(t.macs) > 0 }

func (t target) find() (*address.Address, error) {
	name := t.name
	if !t.dedicated() {
		if name = linkTo(t.prefix.Addr()); name == "" {
			return nil, fmt.Errorf("no interface is on the network of %s; set PROVISIONING_INTERFACE or PROVISIONING_MACS", t.prefix)
		}
	}
	link, err := address.Find(name, t.macs)
	return address.On(link, t.prefix), err
}

// linkTo names the link that has ip, or else reaches it with no router between.
func linkTo(ip netip.Addr) string {
	var index int
	own, _ := netlink.AddrList(nil, syscall.AF_UNSPEC)
	if i := slices.IndexFunc(own, func(a netlink.Addr) bool { return a.IP.Equal(ip.AsSlice()) }); i >= 0 {
		index = own[i].LinkIndex
	} else if routes, _ := netlink.RouteGet(ip.AsSlice()); len(routes) > 0 && routes[0].Gw == nil {
		index = routes[0].LinkIndex
	}
	if link, err := net.InterfaceByIndex(index); err == nil {
		return link.Name
	}
	return ""
}

// routesOn returns the main table's routes through a link whose destination matches.
func routesOn(index int, match func(netip.Prefix) bool) ([]netlink.Route, error) {
	routes, err := netlink.RouteList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}, syscall.AF_UNSPEC)
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	return slices.DeleteFunc(routes, func(r netlink.Route) bool {
		to, err := netip.ParsePrefix(r.Dst.String())
		return err != nil || !match(to)
	}), nil
}

func hasDefaultRoute(link address.Link) (bool, error) {
	routes, err := routesOn(link.Index, func(to netip.Prefix) bool { return to.Bits() == 0 })
	return len(routes) > 0, err
}

// checkNetwork refuses what looks like the machine's own network.
func checkNetwork(a *address.Address) error {
	entries, err := a.Link.Global()
	if err != nil || slices.ContainsFunc(entries, func(e address.Entry) bool { return a.Prefix.Contains(e.Prefix.Addr()) }) {
		return err
	}
	if err = a.CheckNetwork(); err == nil && len(entries) > 0 {
		// Its addresses are of the other family, which alone says little.
		var uplink bool
		if uplink, err = hasDefaultRoute(a.Link); uplink {
			err = fmt.Errorf("interface %s %w: it has the default route and nothing in %s", a.Link.Name, address.ErrOtherNetwork, a.Prefix.Masked())
		}
	}
	if errors.Is(err, address.ErrOtherNetwork) {
		return fmt.Errorf("%w; correct PROVISIONING_INTERFACE, PROVISIONING_MACS or PROVISIONING_IP", err)
	}
	return err
}

// repairIPv6 undoes two things that happen on OpenShift nodes: the link loses its
// link-local address, and a route on lo swallows the subnet.
func repairIPv6(a *address.Address) error {
	const loopback = 1
	stray, err := routesOn(loopback, func(to netip.Prefix) bool { return to == a.Prefix.Masked() })
	for _, route := range stray {
		if failed := netlink.RouteDel(&route); failed != nil {
			err = fmt.Errorf("remove the route to %s from lo: %w", route.Dst, failed)
		}
	}
	return errors.Join(err, a.Link.RestoreLinkLocal())
}
