// Package neighbour says which MAC answers for an address on this machine's own links.
package neighbour

import (
	"net/netip"

	"github.com/vishvananda/netlink"
)

// Table returns what the kernel has learned, which probes keep fresh. It sends nothing.
// A host behind a router is not in it, and where the table cannot be read, none is.
func Table() map[netip.Addr]string {
	const anyLink, anyFamily = 0, 0
	entries, _ := netlink.NeighList(anyLink, anyFamily)
	table := map[netip.Addr]string{}
	for _, e := range entries {
		if addr, ok := netip.AddrFromSlice(e.IP); ok && len(e.HardwareAddr) > 0 {
			table[addr.Unmap()] = e.HardwareAddr.String()
		}
	}
	return table
}
