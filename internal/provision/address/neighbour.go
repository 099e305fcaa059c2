package address

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
)

// EtherTypes.
const (
	etherARP  = 0x0806
	etherIPv6 = 0x86dd
)

const (
	probes = 3 // in case one is lost

	ipv6Header = 40
	icmpv6     = 58
)

// frame is a packet for the link layer, which works before the link has any address.
type frame struct {
	etherType uint16
	to        net.HardwareAddr
	payload   []byte
}

// Probe asks the link who has the address, and listens for wait. It returns
// ErrInUse, naming the MAC, if another machine answers. It claims nothing, so no
// neighbour's cache changes.
func (a *Address) Probe(ctx context.Context, wait time.Duration) error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	question := probe(a.Link.MAC, a.Prefix.Addr())
	conn, err := openLink(a.Link.Index, question.etherType)
	if err != nil {
		return explain(fmt.Errorf("probe for %s: %w", a, err))
	}
	defer conn.close()
	for range probes {
		if err := conn.send(ctx, question); err != nil {
			return fmt.Errorf("probe for %s: %w", a, err)
		}
		var rival net.HardwareAddr
		err := conn.receive(ctx, wait/probes, func(from net.HardwareAddr, packet []byte) (done bool) {
			// Linux answers for an address on all its links.
			ours := slices.ContainsFunc(links, func(l net.Interface) bool { return bytes.Equal(l.HardwareAddr, from) })
			if !ours && claims(packet, a.Prefix.Addr()) {
				rival = from
			}
			return rival != nil
		})
		if err != nil {
			return fmt.Errorf("probe for %s: %w", a, err)
		}
		if rival != nil {
			return fmt.Errorf("%s %w: %s answers for it on %s; take it off that machine, or choose another address",
				a.Prefix.Addr(), ErrInUse, rival, a.Link.Name)
		}
	}
	return nil
}

// Announce tells the link's neighbours that the address is here now. Without it
// they keep sending to its last holder for half a minute.
func (a *Address) Announce(ctx context.Context) error {
	conn, err := openLink(a.Link.Index, 0)
	if err == nil {
		defer conn.close()
		err = conn.send(ctx, announcement(a.Link.MAC, a.Prefix.Addr()))
	}
	if err != nil {
		return explain(fmt.Errorf("announce %s: %w", a, err))
	}
	return nil
}

// probe follows RFC 5227 section 2.1.1 and RFC 4862 section 5.4.2.
func probe(mac net.HardwareAddr, ip netip.Addr) frame {
	if ip.Is4() {
		return arpRequest(mac, netip.IPv4Unspecified(), ip)
	}
	b := ip.As16()
	solicited := netip.AddrFrom16([16]byte{0xff, 2, 11: 1, 0xff, b[13], b[14], b[15]})
	return discovery(ipv6.ICMPTypeNeighborSolicitation, netip.IPv6Unspecified(), solicited, slices.Concat([]byte{0, 0, 0, 0}, b[:]))
}

// announcement follows RFC 5227 section 2.3 and RFC 4861 section 7.2.6.
func announcement(mac net.HardwareAddr, ip netip.Addr) frame {
	if ip.Is4() {
		return arpRequest(mac, ip, ip)
	}
	override, targetMAC := []byte{0x20, 0, 0, 0}, []byte{2, 1}
	return discovery(ipv6.ICMPTypeNeighborAdvertisement, ip, netip.IPv6LinkLocalAllNodes(), slices.Concat(override, ip.AsSlice(), targetMAC, mac))
}

func arpRequest(mac net.HardwareAddr, sender, target netip.Addr) frame {
	ethernetIPv4Request := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	return frame{etherARP, bytes.Repeat([]byte{0xff}, 6),
		slices.Concat(ethernetIPv4Request, mac, sender.AsSlice(), make([]byte, 6), target.AsSlice())}
}

func discovery(kind ipv6.ICMPType, from, group netip.Addr, body []byte) frame {
	message := icmp.Message{Type: kind, Body: &icmp.RawBody{Data: body}}
	packet, _ := message.Marshal(icmp.IPv6PseudoHeader(from.AsSlice(), group.AsSlice())) // a raw body cannot fail
	header := append(binary.BigEndian.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(packet))), icmpv6, 255)
	return frame{etherIPv6, slices.Concat([]byte{0x33, 0x33}, group.AsSlice()[12:]),
		slices.Concat(header, from.AsSlice(), group.AsSlice(), packet)}
}

// claims reports whether an ARP packet comes from ip, or an IPv6 packet advertises it.
func claims(packet []byte, ip netip.Addr) bool {
	if ip.Is4() {
		return len(packet) >= 28 && bytes.Equal(packet[14:18], ip.AsSlice())
	}
	return len(packet) >= ipv6Header+24 && packet[6] == icmpv6 &&
		packet[ipv6Header] == byte(ipv6.ICMPTypeNeighborAdvertisement) && bytes.Equal(packet[ipv6Header+8:][:16], ip.AsSlice())
}
