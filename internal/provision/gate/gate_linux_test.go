//go:build e2e

package gate_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/provision/address"
	"lifeboat/internal/provision/gate"
	"lifeboat/internal/provision/netlab"
)

func TestMain(m *testing.M) {
	netlab.Enter()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGate(t *testing.T) {
	sh := func(script string) string {
		out, err := netlab.Shell("%s", script)
		must(t, err)
		return out
	}
	sh(`ip link add eth1 up type veth peer name far; ip link set far up
		ip address add 198.19.78.4/24 dev eth1; ip address add fd78::4/64 dev eth1 nodad`)
	link, err := address.Find("eth1", nil)
	must(t, err)
	for prefix, dhcp := range map[string]string{"198.19.78.3/24": "198.19.78.4:67", "fd78::3/64": "[fd78::4]:547"} {
		held, server := address.On(link, netip.MustParsePrefix(prefix)), netip.MustParseAddrPort(dhcp)
		must(t, held.Add(time.Minute))
		send := func(from netip.AddrPort) error {
			to := netip.AddrPortFrom(server.Addr().Next(), 9)
			conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(from), net.UDPAddrFromAddrPort(to))
			must(t, err)
			defer conn.Close()
			_, err = conn.Write([]byte("x"))
			return err
		}
		expect := func(when string, open bool) {
			t.Helper()
			for what, err := range map[string]error{
				"traffic":      send(netip.AddrPortFrom(held.Prefix.Addr(), 0)),
				"DHCP":         send(server),
				"announcement": held.Announce(t.Context()),
			} {
				if dropped := errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOBUFS); open && err != nil || !open && !dropped {
					t.Errorf("%s, %s: %s gives %v", prefix, when, what, err)
				}
			}
			must(t, send(netip.AddrPortFrom(server.Addr(), 0)))
		}
		g, err := gate.New()
		must(t, err)
		s := gate.Subject{Address: held.Prefix.Addr(), LinkName: link.Name, LinkIndex: link.Index, Boot: true}

		must(t, g.Open(s, time.Now().Add(100*time.Millisecond)))
		must(t, g.Open(s, time.Now().Add(time.Minute)))
		time.Sleep(150 * time.Millisecond)
		expect("after a refresh", true)
		rules := sh("nft list ruleset")
		if !strings.Contains(rules, "meta time <") || !strings.Contains(rules, "expires") {
			t.Errorf("nft shows:\n%s", rules)
		}
		for _, left := range []time.Duration{50 * time.Millisecond, 500 * time.Microsecond, -time.Second} {
			deadline := time.Now().Add(left)
			must(t, g.Open(s, deadline))
			time.Sleep(time.Until(deadline))
			expect("at a deadline "+left.String()+" away", false)
		}
		sh("nft flush ruleset")
		must(t, g.Open(s, time.Time{}))
		expect("after a flush", false)
		existed := g.Exists(s)
		must(t, g.Remove(s))
		expect("after removal", true)
		if left := sh("nft list ruleset"); left != "" || !existed || g.Exists(s) {
			t.Errorf("existed: %v; left:\n%s", existed, left)
		}
		must(t, g.Close())
	}
}
