//go:build e2e

package provision

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/provision/site"
	"lifeboat/internal/kube/kubetest"
)

var unclean = []site.Fault{site.Kill, site.Freeze, site.Partition}

func TestNeverTwoHolders(t *testing.T) {
	if ranApart(t) {
		return
	}
	var faults []site.Fault
	for i := range *handovers {
		faults = append(faults, unclean[i%len(unclean)])
	}
	s := newSite(t, false)
	handOver(t, s, "interface: eth1", append(faults, site.Term))
}

func TestIPv6Only(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, true)
	handOver(t, s, fmt.Sprintf("macs: [%s, %s, %s]", s.Nodes[0].MAC, s.Nodes[1].MAC, s.Nodes[2].MAC), append(unclean, site.Term))
}

func TestKubernetesLease(t *testing.T) {
	if ranApart(t) {
		return
	}
	s, cluster := newSite(t, false), kubetest.Start(t)
	cluster.Namespace(t, "metal")
	login := cluster.Account(t, "metal", "lifeboat", kubetest.StoreRules...)
	s.Store = fmt.Sprintf("store: kubernetes://metal/site\nstore_login: {server: '%s', token_file: %s, ca_file: %s}", login.Server, login.TokenFile, login.CAFile)
	for _, n := range s.Nodes {
		relay(t, n, "127.0.0.1:"+cluster.Port)
	}
	handOver(t, s, "interface: eth1", []site.Fault{site.Kill, site.Freeze, site.Term})
}

// relay lets a node reach a port of this namespace's loopback as its own.
func relay(t *testing.T, n *site.Node, address string) {
	l, err := n.Listen(address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", address); err == nil {
				go pump(near, far)
				go pump(far, near)
			}
		}
	}()
}

// handOver fails the holder again and again. Each comes back while a client goes on asking.
func handOver(t *testing.T, s *site.Site, link string, faults []site.Fault) {
	start(t, s, "  lease: 1s\n  "+link+"\n  commands: [{run: [sh, -c, 'sleep 1001 & exec sleep 1002']}]\n"+dhcpConfig(s), s.Nodes...)
	client := newDHCPClient(t, s)
	checkBootOffers(t, s, client)
	seen := witness(t, s)
	client.keepAsking(t)
	for i, fault := range faults {
		// A real fault comes at any point between two renewals.
		time.Sleep(time.Duration(i*37%250) * time.Millisecond)
		old := successor(t, s, nil)
		must(t, old.Suffer(fault))
		next := successor(t, s, old)
		client.offer(t, 0, true)
		await(t, "the services of "+old.Name+" to end after "+string(fault), func() bool {
			left := processes(t, old)
			return !strings.Contains(left, "dnsmasq") && !strings.Contains(left, "sleep")
		})
		if fault == site.Term {
			awaitOutput(t, next, "status", "leased to "+next.Name, "holding for", old.Name+" to "+next.Name+", released")
			awaitOutput(t, next, "/metrics", `lifeboat_provision_holding{address="`+s.Address.String()+`"} 1`, `lifeboat_provision_holder{node="`+next.Name+`"} 1`)
		}
		must(t, old.Recover(fault))
		must(t, old.AwaitReady())
		must(t, next.AwaitReady())
	}
	awaitOutput(t, s.Nodes[0], "incidents", "lease ran out", "released")
	tally := seen()
	t.Logf("%d handovers: %+v", len(faults), tally)
	if len(tally.Answers) < 2 {
		t.Errorf("the witness heard only %v", tally.Answers)
	}
	for _, n := range s.Nodes {
		must(t, n.Suffer(site.Term))
	}
	for _, n := range s.Nodes {
		status, err := n.Wait()
		must(t, err)
		addresses, rules := sh(t, "ip -n %s -o address show dev eth1 scope global", n.Name), sh(t, "ip netns exec %s nft list ruleset", n.Name)
		if status != 0 || rules != "" || strings.Count(addresses, "\n") != 1 || !strings.Contains(addresses, "forever") {
			t.Errorf("%s exited with %d, leaving:\n%s%s", n.Name, status, addresses, rules)
		}
	}
}

func TestTheWitnessSeesTwoHolders(t *testing.T) {
	if ranApart(t) {
		return
	}
	for _, ipv6 := range []bool{false, true} {
		t.Run(fmt.Sprint("ipv6=", ipv6), func(t *testing.T) {
			s := newSite(t, ipv6)
			sh(t, "for n in a b; do ip -n $n address add %s dev eth1; done", s.Address)
			await(t, "a double answer", func() bool {
				stop, err := s.Witness()
				must(t, err)
				time.Sleep(50 * time.Millisecond)
				return stop().Doubles > 0
			})
		})
	}
}
