//go:build e2e

package probe_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/probe"
)

const (
	limit  = 450 * time.Millisecond
	inside = "LIFEBOAT_TEST_INSIDE" // set in the namespace
)

// The prober is .1 and its peer .2. Nobody has .3, so asking ends in an ICMP
// error; the peer ignores .4; it answers for all of fd77:1::/64, and sends an
// ICMP error for fd77:2::/64.
const network = `
ip netns add $A
ip netns add $B
ip -n $A link add eth0 type veth peer name eth0 address 02:00:00:00:00:02 netns $B
n=1
for ns in $A $B; do
	ip -n $ns link set lo up
	ip -n $ns link set eth0 up
	ip -n $ns address add 198.19.77.$n/25 dev eth0
	ip -n $ns address add fd77::$n/64 dev eth0 nodad
	ip -n $ns address add fe80::$n/64 dev eth0 nodad
	n=2
done
for addr in 198.19.77.2 fd77::2 fe80::2 198.19.77.4 fd77::4; do
	ip -n $A neighbour add $addr lladdr 02:00:00:00:00:02 dev eth0
done
ip -n $B neighbour add fd77::1 lladdr $(ip netns exec $A cat /sys/class/net/eth0/address) dev eth0
ip -n $A ntable change name arp_cache dev eth0 retrans 20
ip -n $A ntable change name ndisc_cache dev eth0 retrans 20
ip -n $A route add blackhole 198.19.77.201
ip -n $A route add prohibit 198.19.77.202
ip -n $A route add fd77:1::/64 via fd77::2
ip -n $A route add fd77:2::/64 via fd77::2
ip -n $B route add local fd77:1::/64 dev lo
ip -n $B route add prohibit fd77:2::/64
ip netns exec $B sh -c 'cd /proc/sys/net/ipv6; echo 1 >ip_nonlocal_bind; echo 0 >icmp/ratelimit'
ip netns exec $A sh -c "echo $PING_GROUPS >/proc/sys/net/ipv4/ping_group_range"
`

type privilege struct {
	pingGroups string
	wrapper    []string
}

var (
	noCapabilities = []string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}

	rawSocket  = privilege{"1 0", nil}
	pingSocket = privilege{"0 0", noCapabilities}
	noICMP     = privilege{"1 0", noCapabilities}
)

func shell(t *testing.T, script string, env ...string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v (this test needs root and iproute2)\n%s", err, out)
	}
}

// isolated runs test in a process of its own, inside a new network that leads nowhere else.
func isolated(t *testing.T, p privilege, test func(*testing.T)) {
	if os.Getenv(inside) != "" {
		test(t)
		return
	}
	a := fmt.Sprintf("lifeboat-probe-%d", os.Getpid())
	b := a + "-peer"
	defer shell(t, "for ns in $A $B; do ip netns delete $ns || true; done", "A="+a, "B="+b)
	shell(t, network, "A="+a, "B="+b, "PING_GROUPS="+p.pingGroups)
	only := "-test.run=^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	cmd := exec.Command("ip", slices.Concat([]string{"netns", "exec", a}, p.wrapper, []string{os.Args[0], only, "-test.v"})...)
	cmd.Env = append(os.Environ(), inside+"=1")
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("inside the namespace: %v", err)
	}
}

func eachSocket(t *testing.T, test func(*testing.T, *probe.Prober)) {
	for name, p := range map[string]privilege{"raw": rawSocket, "ping": pingSocket, "tcp": noICMP} {
		t.Run(name, func(t *testing.T) {
			isolated(t, p, func(t *testing.T) {
				prober := newProber(t, probe.Auto, 22)
				if (prober.Method() == probe.TCP) != (name == "tcp") {
					t.Fatalf("auto chose %s", prober.Method())
				}
				test(t, prober)
			})
		})
	}
}

func series(first string, n int) []netip.Addr {
	addrs := parse(first)
	for len(addrs) < n {
		addrs = append(addrs, addrs[len(addrs)-1].Next())
	}
	return addrs
}

func TestLifeAndSilence(t *testing.T) {
	eachSocket(t, func(t *testing.T, p *probe.Prober) {
		silent := parse("198.19.77.3", "198.19.77.4", "198.19.77.200", "198.19.77.201", "198.19.77.202", "fd77::3", "fd77::4", "fd77:2::1", "fd77:3::1")
		var addrs []netip.Addr
		var want []bool
		for _, addr := range silent { // so that an error about one could be blamed on the next
			addrs = slices.Concat(addrs, []netip.Addr{addr}, parse("198.19.77.2", "fd77::2", "fe80::2%eth0"))
			want = append(want, false, true, true, true)
		}
		for range 3 {
			wantRound(t, p, limit, addrs, want...)
		}
	})
}

func TestManyAddresses(t *testing.T) {
	eachSocket(t, func(t *testing.T, p *probe.Prober) {
		addrs := series("fd77:1::1", 10_000)
		for range 3 {
			began := time.Now()
			alive, err := round(t, p, time.Minute, addrs)
			if err != nil || slices.Contains(alive, false) {
				t.Fatalf("lost answers: %v", err)
			}
			t.Logf("%d answers in %s", len(alive), time.Since(began))
		}
	})
}

func TestADeadRackHidesNobody(t *testing.T) {
	isolated(t, rawSocket, func(t *testing.T) {
		shell(t, "ip ntable change name arp_cache dev eth0 retrans 1000")
		p := newProber(t, probe.ICMP, 0)
		addrs := append(series("198.19.77.10", 110), parse("198.19.77.2")...)
		for range 9 {
			wantRound(t, p, limit, addrs, append(make([]bool, 110), true)...)
		}
	})
}

func TestICMPWithoutTheRight(t *testing.T) {
	isolated(t, noICMP, func(t *testing.T) {
		_, err := probe.New(probe.ICMP, 22)
		wantError(t, err, "CAP_NET_RAW")
	})
}

func TestALocalDropIsNotSilence(t *testing.T) {
	isolated(t, rawSocket, func(t *testing.T) {
		p := newProber(t, probe.ICMP, 0)
		shell(t, "tc qdisc add dev eth0 root pfifo limit 0")
		for _, addr := range []string{"198.19.77.2", "fd77::2"} {
			_, err := round(t, p, limit, parse(addr))
			wantError(t, err, "this machine dropped the question")
		}
	})
}

func TestNoDescriptorIsNotSilence(t *testing.T) {
	isolated(t, rawSocket, func(t *testing.T) {
		p := newProber(t, probe.TCP, 22)
		wantRound(t, p, limit, parse("198.19.77.2"), true)
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 20, Max: 20}); err != nil {
			t.Fatal(err)
		}
		_, err := round(t, p, limit, slices.Repeat(parse("198.19.77.4"), 40))
		wantError(t, err, "too many open files")
	})
}

func TestCloseFailsTheRound(t *testing.T) {
	eachSocket(t, func(t *testing.T, p *probe.Prober) {
		time.AfterFunc(50*time.Millisecond, func() { p.Close() })
		_, err := round(t, p, time.Hour, parse("198.19.77.4"))
		wantError(t, err, "closed")
	})
}
