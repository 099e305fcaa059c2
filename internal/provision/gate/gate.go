// Package gate has the kernel silence a holder when its lease runs out. Rules in
// nftables drop the address's traffic unless a deadline is still ahead, so a
// holder that is killed, frozen or cut off needs to do nothing to fall silent.
package gate

import "net/netip"

// Subject is what a gate silences.
type Subject struct {
	Address   netip.Addr
	LinkName  string
	LinkIndex int
	// Boot adds DHCP, TFTP and router advertisements on the link, from any address.
	Boot bool
}
