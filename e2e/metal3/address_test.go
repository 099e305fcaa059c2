//go:build e2e && linux

package metal3

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/provision/netlab"
)

var realWait = flag.Bool("real-wait", false, "wait out set-static-ip's five minutes instead of shortening them")

// family is a provisioning network that has one IP version and nothing of the other.
type family struct{ name, ip, bits, client, lease, elsewhere string }

var (
	v4 = family{"IPv4", "172.22.0.3", "/24", "172.22.0.200", "172.22.0.50/24", "10.9.0.1/24"}
	v6 = family{"IPv6", "fd00:1101::3", "/64", "fd00:1101::200", "fd00:1101::50/128", "fd00:9::1/64"}
)

func (f family) address() string { return f.ip + f.bits }

// network is two nodes and a client on one bridge.
type network struct {
	family
	a, b, client node
}

type node struct {
	family
	t       *testing.T
	ns, mac string
}

var networks atomic.Int32

func newNetwork(t *testing.T, f family) network {
	id := networks.Add(1)
	shell(t, "ip link add br%d up type bridge mcast_snooping 0", id)
	add := func(i int) node {
		n := node{f, t, fmt.Sprintf("n%d-%d", id, i), fmt.Sprintf("52:54:00:aa:bb:%02x", i)}
		shell(t, "ip netns add %s; ip -n %[1]s link set lo up", n.ns)
		n.plug()
		return n
	}
	n := network{f, add(1), add(2), add(3)}
	n.client.ip("addr add %s%s dev eth1 nodad", f.client, f.bits)
	return n
}

func (n node) plug() {
	bridge, _, _ := strings.Cut(n.ns[1:], "-")
	shell(n.t, "ip link add %s up master br%s type veth peer eth1 address %s netns %[1]s; ip -n %[1]s link set eth1 up", n.ns, bridge, n.mac)
	await(n.t, "the link forwards", func() bool {
		return strings.Contains(shell(n.t, "ip -d link show %s", n.ns), "state forwarding") && strings.Contains(n.ip("link show eth1"), "state UP")
	})
}

// inBoth runs a test on an IPv4 network and on an IPv6-only one.
func inBoth(t *testing.T, test func(*testing.T, network)) {
	t.Parallel()
	for _, f := range []family{v4, v6} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, newNetwork(t, f))
		})
	}
}

func (n node) ip(format string, args ...any) string {
	n.t.Helper()
	return shell(n.t, "ip -n %s %s", n.ns, fmt.Sprintf(format, args...))
}

// run starts a script with only the capabilities that it is documented to need. Later variables win.
func (n node) run(script string, env ...string) *process {
	n.t.Helper()
	return n.runWith("+net_admin,+net_raw", script, env...)
}

func (n node) runWith(capabilities, script string, env ...string) *process {
	n.t.Helper()
	env = append([]string{"PROVISIONING_IP=" + n.address(), "PROVISIONING_INTERFACE=eth1"}, env...)
	return start(n.t, env, "ip", "netns", "exec", n.ns, "setpriv", "--bounding-set=-all,"+capabilities, filepath.Join(scripts, script))
}

func (n node) refresh() *process {
	n.t.Helper()
	return n.run("refresh-static-ip").says("holding the address")
}

// addresses returns the seconds that each of eth1's addresses in a scope has left.
func (n node) addresses(scope string) map[string]int64 {
	n.t.Helper()
	var links []struct {
		Addresses []struct {
			Local     string
			Prefixlen int
			Left      int64 `json:"valid_life_time"`
		} `json:"addr_info"`
	}
	must(n.t, json.Unmarshal([]byte(n.ip("-j addr show dev eth1 scope %s", scope)), &links))
	left := map[string]int64{}
	for _, link := range links {
		for _, a := range link.Addresses {
			if a.Local != "" {
				left[fmt.Sprintf("%s/%d", a.Local, a.Prefixlen)] = a.Left
			}
		}
	}
	return left
}

func (n node) holds() bool {
	_, ok := n.addresses("global")[n.address()]
	return ok
}

func (n node) has(want ...string) {
	n.t.Helper()
	got := n.addresses("global")
	if len(got) != len(want) || slices.ContainsFunc(want, func(a string) bool { _, ok := got[a]; return !ok }) {
		n.t.Fatalf("%s has %v, want %v", n.ns, got, want)
	}
}

func (n node) lifetime(least, most int64) {
	n.t.Helper()
	if left := n.addresses("global")[n.address()]; left < least || left > most {
		n.t.Fatalf("the address has %d s left, want %d to %d", left, least, most)
	}
}

// knows waits until the client's neighbour cache names the node. It sends nothing.
func (n network) knows(holder node) {
	holder.t.Helper()
	await(holder.t, "the client knows "+holder.mac, func() bool { return strings.Contains(n.client.ip("neigh show %s", n.ip), holder.mac) })
}

func (n network) reaches(holder node) {
	holder.t.Helper()
	await(holder.t, "the address answers", func() bool {
		_, err := netlab.Shell("ip netns exec %s ping -c1 -W1 %s", n.client.ns, n.ip)
		return err == nil
	})
	n.knows(holder)
}

func TestThePodsLife(t *testing.T) {
	inBoth(t, func(t *testing.T, n network) {
		n.a.ip("addr add %s dev eth1 valid_lft 3600 preferred_lft 3600", n.lease)
		n.a.ip("addr add %s dev eth1", n.elsewhere)
		n.a.run("set-static-ip").exits(0, n.address()+" is on eth1 for 300 s", "removed another address", "kept another address")
		n.a.has(n.address(), n.elsewhere)
		n.a.lifetime(240, 300)
		if len(n.a.addresses("link")) != 1 {
			t.Fatal("the link-local address is gone")
		}
		n.reaches(n.a)
		n.a.run("set-static-ip").exits(0) // the pod starts again

		refresh := n.a.refresh()
		for end := time.Now().Add(13 * time.Second); time.Now().Before(end); time.Sleep(time.Second) {
			n.a.lifetime(1, 10)
		}
		n.reaches(n.a)
		refresh.signal(syscall.SIGTERM).exits(0, "released the address")
		n.a.has(n.elsewhere)

		// The client sends nothing, so only an announcement can tell it.
		n.b.run("set-static-ip", "PROVISIONING_INTERFACE=", "PROVISIONING_MACS=52:54:00:00:00:09, "+strings.ToUpper(n.b.mac)+",\n").exits(0)
		n.knows(n.b)
		n.reaches(n.b)
	})
}

func (n node) fiveMinutesPass() {
	if *realWait {
		time.Sleep(300 * time.Second)
	} else {
		n.ip("addr change %s dev eth1 valid_lft 1 preferred_lft 1", n.address())
	}
	await(n.t, "the address lapses", func() bool { return !n.holds() })
}

func TestServicesStartFiveMinutesAfterInit(t *testing.T) {
	inBoth(t, func(_ *testing.T, n network) {
		n.a.run("set-static-ip").exits(0)
		n.a.fiveMinutesPass()
		n.a.refresh()
		n.a.lifetime(1, 10)
		n.reaches(n.a)
	})
}

func TestAnotherNodeTookTheAddressInThoseFiveMinutes(t *testing.T) {
	inBoth(t, func(_ *testing.T, n network) {
		n.a.run("set-static-ip").exits(0)
		n.a.fiveMinutesPass()
		n.b.refresh()
		n.a.run("refresh-static-ip").exits(1, "is in use: "+n.b.mac+" answers for it")
		n.a.has()
		n.reaches(n.b)
	})
}

func TestAFrozenRefreshDoesNotTakeTheAddressBack(t *testing.T) {
	inBoth(t, func(t *testing.T, n network) {
		old := n.a.refresh().signal(syscall.SIGSTOP)
		await(t, "the address lapses", func() bool { return !n.a.holds() })
		successor := n.b.refresh()
		old.signal(syscall.SIGCONT).says("is in use: " + n.b.mac)
		n.a.has()
		n.reaches(n.b)
		successor.signal(syscall.SIGTERM).exits(0)
		await(t, "the address is free and taken again", n.a.holds)
		n.knows(n.a)
	})
}

func TestANodeThatLostItsCarrierYields(t *testing.T) {
	inBoth(t, func(t *testing.T, n network) {
		old := n.a.refresh()
		shell(t, "ip link set %s down", n.a.ns)
		old.says("has no carrier")
		n.b.refresh()
		n.a.has(n.address())
		shell(t, "ip link set %s up", n.a.ns)
		old.says("released the address")
		n.a.has()
		n.b.has(n.address())
	})
}

func TestAStrayMachineDoesNotDisplaceTheHolder(t *testing.T) {
	inBoth(t, func(_ *testing.T, n network) {
		holder := n.a.refresh()
		n.b.ip("addr add %s dev eth1 nodad", n.address())
		holder.says("is in use: " + n.b.mac)
		n.a.has(n.address())
	})
}

func TestTheAddressReturnsWithItsInterface(t *testing.T) {
	inBoth(t, func(t *testing.T, n network) {
		refresh := n.a.refresh()
		n.a.ip("link del eth1")
		refresh.says("has no interface")
		n.a.plug()
		await(t, "the address is back", n.a.holds)
		n.reaches(n.a)
	})
}

func TestIPv6Repairs(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, v6)
	n.a.ip("addr flush dev eth1 scope link")
	n.a.ip("route add fd00:1101::/64 dev lo metric 1")
	n.a.ip("route add fd00:9::/64 dev lo")
	n.a.refresh()
	await(t, "the link-local address is back", func() bool { return len(n.a.addresses("link")) == 1 })
	n.reaches(n.a)
	if routes := n.a.ip("-6 route show dev lo"); strings.Contains(routes, "fd00:1101") || !strings.Contains(routes, "fd00:9") {
		t.Fatalf("lo has these routes: %s", routes)
	}
}

func TestBadInputChangesNoAddress(t *testing.T) {
	inBoth(t, func(_ *testing.T, n network) {
		refused := func(text string, env ...string) {
			for _, script := range []string{"set-static-ip", "refresh-static-ip"} {
				n.a.run(script, env...).exits(1, text)
			}
		}
		n.a.ip("addr add %s dev eth1", n.elsewhere)
		refused("interface eth1 seems to be on another network")
		refused("no interface is on the network of", "PROVISIONING_INTERFACE=")
		n.a.has(n.elsewhere)

		n.a.ip("addr add %s dev eth1 valid_lft 3600 preferred_lft 3600", n.lease)
		refused(`no interface "eth9"; name one of eth1`, "PROVISIONING_INTERFACE=eth9")
		refused("no interface that is up has a MAC", "PROVISIONING_INTERFACE=", "PROVISIONING_MACS="+n.b.mac)
		n.b.ip("addr add %s dev eth1 nodad", n.address())
		refused("is in use: " + n.b.mac)
		n.a.has(n.elsewhere, n.lease)

		n.b.ip("addr del %s dev eth1", n.address())
		n.a.ip("addr add %s dev eth1", n.address())
		refused("something else put " + n.address())
		n.a.has(n.elsewhere, n.lease, n.address())
		n.a.lifetime(1<<32-1, 1<<32-1)
	})
}

func TestTheMachinesOwnNetworkIsLeftAlone(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, v4)
	n.a.ip("addr add %s dev eth1", v4.lease)
	n.a.run("set-static-ip", "PROVISIONING_INTERFACE=").exits(0, "is on eth1")
	n.a.has(v4.lease, v4.address())
	n.a.ip("route add default via %s", v4.client)
	n.a.run("set-static-ip").exits(0, "kept another address")
	n.a.run("set-static-ip", "PROVISIONING_IP="+v6.address()).exits(1, "it has the default route")
	n.a.run("refresh-static-ip", "PROVISIONING_INTERFACE=").says("holding").signal(syscall.SIGTERM).exits(0)
	n.a.has(v4.lease)
}

func TestCapabilitiesAndTheProbesSwitch(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, v4)
	n.a.runWith("+net_raw", "set-static-ip").exits(1, "NET_ADMIN")
	n.a.runWith("+net_admin", "set-static-ip").exits(0, "without a check for a conflict", "NET_RAW")
	n.reaches(n.a)
	n.b.run("set-static-ip", "LIFEBOAT_PROBE=False").exits(0)
	n.b.has(n.address())
}
