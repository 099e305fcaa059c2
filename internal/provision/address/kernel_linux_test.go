//go:build e2e

package address_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/provision/address"
	"lifeboat/internal/provision/netlab"
)

func TestMain(m *testing.M) {
	netlab.Enter()
	os.Exit(m.Run())
}

func sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	out, err := netlab.Shell(format, args...)
	must(t, err)
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wire joins this machine's eth1 to a peer's.
func wire(t *testing.T) address.Link {
	sh(t, `ip netns add peer
		ip link add eth1 address 02:00:00:00:00:01 type veth peer name eth1 address 02:00:00:00:00:02 netns peer
		echo 0 >/proc/sys/net/ipv4/conf/all/promote_secondaries
		echo 0 >/proc/sys/net/ipv4/conf/eth1/promote_secondaries
		ip link set eth1 up; ip -n peer link set eth1 up
		until ip link show eth1 | grep -q 'state UP' && ip -n peer link show eth1 | grep -q 'state UP'; do sleep 0.02; done`)
	t.Cleanup(func() { sh(t, "ip link delete eth1; ip netns delete peer") })
	link, err := address.Find("eth1", nil)
	must(t, err)
	return link
}

func families(t *testing.T, test func(t *testing.T, a *address.Address, own string)) {
	for held, own := range map[string]string{"198.19.78.3/24": "198.19.78.4/24", "fd78::3/64": "fd78::4/64 nodad"} {
		t.Run(held, func(t *testing.T) { test(t, address.On(wire(t), netip.MustParsePrefix(held)), own) })
	}
}

func present(t *testing.T, a *address.Address) bool {
	is, err := a.Present()
	must(t, err)
	return is
}

func TestExpiryLeavesTheRestOfTheSubnet(t *testing.T) {
	families(t, func(t *testing.T, a *address.Address, own string) {
		// Each family has its own bad order.
		if a.Prefix.Addr().Is4() {
			must(t, a.Add(time.Second))
		}
		sh(t, "ip address add %s dev eth1", own)
		for range 2 {
			must(t, a.Add(1900*time.Millisecond))
		}
		if !present(t, a) {
			t.Fatal("not added")
		}
		for limit := time.Now().Add(time.Second + address.ExpiryLag); present(t, a); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(limit) {
				t.Fatal("the address outlived its lifetime")
			}
		}
		time.Sleep(100 * time.Millisecond)
		left, err := a.Link.Global()
		must(t, err)
		routes := sh(t, "ip -4 route; ip -6 route")
		if len(left) != 1 || !strings.Contains(routes, a.Prefix.Masked().String()) || strings.Contains(routes, "expires") {
			t.Errorf("left %v, with routes:\n%s", left, routes)
		}
	})
}

func TestNoTimeLeftRemoves(t *testing.T) {
	families(t, func(t *testing.T, a *address.Address, _ string) {
		must(t, a.Add(time.Minute))
		must(t, a.CheckLocal())
		must(t, a.Add(999*time.Millisecond))
		must(t, a.Remove())
		if present(t, a) {
			t.Error("still there")
		}
	})
}

func TestProbeFindsAnotherHolder(t *testing.T) {
	families(t, func(t *testing.T, a *address.Address, own string) {
		sh(t, "ip -n peer address add %s dev eth1", own)
		must(t, a.Probe(t.Context(), 100*time.Millisecond))
		sh(t, "ip -n peer address add %s dev eth1", strings.Replace(own, "4/", "3/", 1))
		if err := a.Probe(t.Context(), 3*time.Second); !errors.Is(err, address.ErrInUse) || !strings.Contains(err.Error(), "02:00:00:00:00:02") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnnouncementCorrectsANeighbour(t *testing.T) {
	families(t, func(t *testing.T, a *address.Address, own string) {
		sh(t, "ip -n peer address add %s dev eth1", own)
		sh(t, "ip -n peer neighbour add %s lladdr 02:00:00:00:00:99 dev eth1 nud reachable", a.Prefix.Addr())
		must(t, a.Announce(t.Context()))
		sh(t, "timeout 5 sh -c 'until ip -n peer neighbour show %s | grep -q 02:00:00:00:00:01; do sleep 0.02; done'", a.Prefix.Addr())
	})
}

func TestChecks(t *testing.T) {
	families(t, func(t *testing.T, a *address.Address, own string) {
		must(t, errors.Join(a.CheckNetwork(), a.Link.Up()))
		sh(t, "ip address add 198.19.79.1/24 dev eth1; ip address add fd79::1/64 dev eth1")
		if err := a.CheckNetwork(); !errors.Is(err, address.ErrOtherNetwork) {
			t.Errorf("on another network: %v", err)
		}
		sh(t, "ip address add %s dev eth1; ip address add %s dev eth1", own, a.Prefix)
		must(t, a.CheckNetwork())
		if err := a.CheckLocal(); !errors.Is(err, address.ErrInUse) {
			t.Errorf("beside a permanent address: %v", err)
		}
		sh(t, "ip -n peer link set eth1 down")
		if err := a.Link.Up(); err == nil || !strings.Contains(err.Error(), "no carrier") {
			t.Errorf("unplugged: %v", err)
		}
	})
}

func TestFind(t *testing.T) {
	link := wire(t)
	sh(t, "ip link add br0 address %s up type bridge", link.MAC)
	defer sh(t, "ip link delete br0")
	macs := []net.HardwareAddr{{2, 0, 0, 0, 0, 9}, link.MAC}
	for _, want := range []string{"eth1", "br0"} {
		if got, err := address.Find("", macs); got.Name != want {
			t.Errorf("found %v, %v; want %s", got, err, want)
		}
		sh(t, "ip address replace 198.19.78.4/24 dev br0")
	}
	for name, want := range map[string]string{"eth9": "eth1 (02:00:00:00:00:01)", "": "02:00:00:00:00:09", "lo": "not an Ethernet"} {
		if _, err := address.Find(name, macs[:1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestRestoreLinkLocal(t *testing.T) {
	link := wire(t)
	sh(t, "ip -6 address flush dev eth1")
	must(t, link.RestoreLinkLocal())
	sh(t, "ip address show dev eth1 | grep 'fe80::ff:fe00:1/64 scope link'")
}
