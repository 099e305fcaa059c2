//go:build e2e

package provision

import (
	"bytes"
	"context"
	enc "encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/provision/site"
)

// The client has a fixed address, which dnsmasq offers without a ping first.
const clientMAC = "02:00:00:00:80:02"

func dhcpConfig(s *site.Site) string {
	if s.Address.Addr().Is6() {
		return `  dhcp: {range: "fd80::100,fd80::1ff", dns: "fd80::2"}`
	}
	return `  dhcp: {range: "198.19.80.100,198.19.80.200", dns: 198.19.80.2, hosts: "` + clientMAC + `,198.19.80.50"}`
}

// dhcpClient sends DISCOVER or SOLICIT, and keeps the offers by transaction.
type dhcpClient struct {
	conn   net.PacketConn
	ipv6   bool
	mu     sync.Mutex
	asked  uint32
	offers map[uint32][][]byte
}

func newDHCPClient(t *testing.T, s *site.Site) *dhcpClient {
	c := &dhcpClient{ipv6: s.Address.Addr().Is6(), offers: map[uint32][][]byte{}}
	network, port := "udp4", ":68"
	if c.ipv6 {
		network, port = "udp6", ":546"
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { must(t, syscall.BindToDevice(int(fd), site.Bridge)) })
	}}
	var err error
	c.conn, err = config.ListenPacket(context.Background(), network, port)
	must(t, err)
	t.Cleanup(func() { c.conn.Close() })
	go func() {
		for {
			packet := make([]byte, 1500)
			n, _, err := c.conn.ReadFrom(packet)
			if err != nil {
				return
			}
			id := enc.BigEndian.Uint32(packet[4:])
			if c.ipv6 {
				id = enc.BigEndian.Uint32(packet) & 0xffffff
			}
			c.mu.Lock()
			c.offers[id] = append(c.offers[id], packet[:n])
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *dhcpClient) ask(architecture byte, ipxe bool) uint32 {
	c.mu.Lock()
	c.asked++
	id := c.asked
	c.mu.Unlock()
	mac, _ := net.ParseMAC(clientMAC)
	transaction := enc.BigEndian.AppendUint32(nil, id)
	packet := slices.Concat([]byte{1, 1, 6, 0}, transaction, []byte{0, 0, 0x80, 0}, make([]byte, 16), mac, make([]byte, 202),
		[]byte{99, 130, 83, 99, 53, 1, 1, 55, 3, 3, 6, 67, 93, 2, 0, architecture})
	to, mark, end := &net.UDPAddr{IP: net.IPv4bcast, Port: 67}, []byte{175, 3, 19, 1, 1}, []byte{255}
	if c.ipv6 {
		packet = slices.Concat([]byte{1}, transaction[1:], []byte{0, 1, 0, 10, 0, 3, 0, 1}, mac,
			[]byte{0, 3, 0, 12, 0, 0, 0, 1, 15: 0}, []byte{0, 6, 0, 4, 0, 59, 0, 23, 0, 61, 0, 2, 0, architecture})
		to, mark, end = &net.UDPAddr{IP: net.ParseIP("ff02::1:2"), Port: 547}, []byte("\x00\x0f\x00\x06\x00\x04iPXE"), nil
	}
	if ipxe {
		packet = append(packet, mark...)
	}
	_, _ = c.conn.WriteTo(append(packet, end...), to) // a loss shows as no offer
	return id
}

func (c *dhcpClient) offer(t *testing.T, architecture byte, ipxe bool) (offer []byte) {
	t.Helper()
	await(t, "a DHCP offer", func() bool {
		id := c.ask(architecture, ipxe)
		time.Sleep(100 * time.Millisecond)
		c.mu.Lock()
		defer c.mu.Unlock()
		offer = slices.Concat(c.offers[id]...)
		return len(offer) > 0
	})
	return offer
}

// keepAsking fails the test if one request ever gets two offers.
func (c *dhcpClient) keepAsking(t *testing.T) {
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(25 * time.Millisecond) {
			c.ask(0, true)
		}
	}()
	t.Cleanup(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.Logf("%d DHCP requests, of which %d got an offer", c.asked, len(c.offers))
		for id, offers := range c.offers {
			if len(offers) > 1 {
				t.Fatalf("request %d got %d offers", id, len(offers))
			}
		}
	})
}

// checkBootOffers asks as each kind of firmware does, and fetches one's file.
func checkBootOffers(t *testing.T, s *site.Site, c *dhcpClient) {
	files := map[byte]string{0: "undionly.kpxe", 7: "snponly-x86_64.efi", 9: "snponly-x86_64.efi", 11: "snponly-arm64.efi"}
	identity := append([]byte{54, 4}, s.Address.Addr().AsSlice()...)
	if c.ipv6 {
		delete(files, 0)
		identity = []byte("tftp://[fd80::3]/")
	}
	for architecture, file := range files {
		offer := c.offer(t, architecture, false)
		if !bytes.Contains(offer, []byte(file)) || !bytes.Contains(offer, identity) || !bytes.Contains(offer, s.Client.AsSlice()) {
			t.Errorf("architecture %d wants %s from %v, and a DNS server; got %q", architecture, file, s.Address, offer)
		}
		if offer := c.offer(t, architecture, true); !bytes.Contains(offer, []byte(s.URL("/boot.ipxe"))) {
			t.Errorf("iPXE on architecture %d got %q", architecture, offer)
		}
	}
	conn, err := net.ListenUDP("udp", nil)
	must(t, err)
	defer conn.Close()
	_, err = conn.WriteToUDPAddrPort([]byte("\x00\x01undionly.kpxe\x00octet\x00"), netip.AddrPortFrom(s.Address.Addr(), 69))
	must(t, err)
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	block := make([]byte, 1024)
	n, err := conn.Read(block)
	must(t, err)
	if firmware := sh(t, "cat /usr/lib/ipxe/undionly.kpxe"); n != 516 || !strings.HasPrefix(firmware, string(block[4:n])) {
		t.Errorf("TFTP sent %q", block[:n])
	}
}
