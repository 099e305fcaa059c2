//go:build e2e

package e2e

import (
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// A second host hangs, and sends no packet, while the first waits to rejoin.
func TestKdumpAndFenceAgent(t *testing.T) {
	const kdumpWait = 15 * time.Second
	dumping, hanging := lab.Hosts[0], lab.Hosts[2]
	s := begin(t, harness.Config{KdumpWait: kdumpWait, ByAgent: []string{hanging}, Recover: quickRejoin})
	// Pinned to its zone, so that none of these lands on the host that hangs.
	dumped := s.boot(2, dumping, "--az", "az1")
	hung := s.boot(2, hanging)

	t.Log("a host that writes a dump keeps its power")
	crash := s.fail("panic", dumping)
	time.Sleep(3 * time.Second) // the crash kernel boots
	sender := s.lab.KdumpSender(t.TempDir(), dumping)
	check(t, sender.Start())
	defer sender.Kill()
	s.awaitServers(dumped, "ACTIVE", crash.elsewhere)
	if !sender.Running() {
		t.Fatalf("fence_kdump_send has ended: %s", sender.Log())
	}
	sender.Kill()
	dumpEnded := time.Now()
	check(t, s.lab.Run(t.Context(), "restore", dumping))

	t.Log("fence_ipmilan powers off a host that writes none")
	hang := s.fail("hang", hanging)
	s.awaitServers(hung, "ACTIVE", hang.elsewhere)
	s.awaitInService(crash)
	s.awaitInService(hang)
	s.movedOnce(hang, hung)
	s.untouched(crash.at, dumping, hanging)

	events := s.events(crash.at)
	for _, id := range dumped {
		if requests := events.Named("evacuate", id); len(requests) != 1 {
			t.Errorf("server %s had %d evacuate requests, want one", id, len(requests))
		}
	}
	for _, e := range events.On(dumping) {
		if e.Is("power-off") || e.Is("power-on") {
			t.Errorf("the dump was disturbed: %s", e)
		}
		// A minute counts from the last packet, and one is sent each 10 s.
		if quiet := e.At.Sub(dumpEnded); e.Is("enabled") && quiet < 45*time.Second {
			t.Errorf("the host was enabled %s after its dump ended", quiet)
		}
	}
}

func TestTwoNetworks(t *testing.T) {
	// oneNetwork is the least silence that fails a host probed on one network.
	const oneNetwork = 15 * time.Second
	s := begin(t, harness.Config{TwoNetworks: true, Detect: "silent_for: 3s", Recover: quickRejoin})
	cut, host := map[string]string{lab.Hosts[1]: "1", lab.Hosts[3]: "2"}, lab.Hosts[4]
	// A host with nothing to move would be spared anyway, so each has a server.
	for host := range cut {
		s.boot(1, host)
	}
	ids := s.boot(1, host)
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))

	t.Log("one host loses its first network, and another its second")
	since := time.Now()
	for host, network := range cut {
		check(t, s.lab.Run(t.Context(), "cut", host, network))
	}
	time.Sleep(oneNetwork + 5*time.Second) // also two gaps between heartbeats
	s.untouched(since)

	t.Log("a third hangs")
	hang := s.fail("hang", host)
	s.awaitServers(ids, "ACTIVE", hang.elsewhere)
	s.movedOnce(hang, ids)
	s.untouched(since, host)
	if offs := s.events(hang.at).Named("power-off"); len(offs) == 0 || offs[0].At.Sub(hang.at) >= oneNetwork {
		t.Errorf("the second network did not count; after a hang at %s:\n%s", hang.at.UTC(), offs)
	}
}
