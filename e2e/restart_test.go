//go:build e2e

package e2e

import (
	"os"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// twoAtATime leaves servers unsent while others are in flight.
const twoAtATime = quickRejoin + ", parallel: 2"

// interrupt crashes a host, and makes each stop in turn when two more of its servers have
// moved, two are in flight and some are unsent. After each it starts the daemon again.
func (s story) interrupt(host string, ids []string, stops ...func()) {
	s.Helper()
	s.slowSpawns(ids, "5")
	crash := s.fail("crash", host)
	for i, stop := range stops {
		s.awaitEvents(crash.at, 4+2*i, "evacuate requests", func(e harness.Events) harness.Events { return e.Named("evacuate") })
		stop()
		events := s.events(crash.at)
		if sent, built := len(events.Named("evacuate")), len(events.Named("guest-start")); sent == len(ids) || built >= sent {
			s.Fatalf("the daemon stopped after %d requests and %d rebuilds of %d, which is not mid-recovery", sent, built, len(ids))
		}
		check(s.T, s.daemon.Start())
	}

	s.awaitServers(ids, "ACTIVE", crash.elsewhere)
	s.awaitInService(crash)
	s.movedOnce(crash, ids)
	s.untouched(crash.at, host)
}

func TestKilledMidRecoveryAndStoreDeleted(t *testing.T) {
	// With no record of what was sent, the daemon waits out late_requests.
	s := begin(t, harness.Config{Recover: twoAtATime + ", late_requests: 30s"})
	host := lab.Hosts[5]
	s.interrupt(host, s.boot(6, host), func() {
		s.daemon.Kill()
		_, err := os.Stat(s.daemon.StoreDir())
		check(t, err)
		check(t, os.RemoveAll(s.daemon.StoreDir()))
	})
}

// The host gets its fence device by a reload, and keeps it through a bad one.
// Only then can the recovery begin that SIGTERM interrupts, and then SIGKILL.
func TestReloadTerminateAndKill(t *testing.T) {
	host := lab.Hosts[1]
	config := harness.Config{Recover: twoAtATime}
	s := begin(t, harness.Config{Recover: twoAtATime, Unfenced: []string{host}})
	ids := s.boot(8, host)
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts[0]))

	check(t, s.daemon.Configure(config))
	check(t, s.daemon.Signal(syscall.SIGHUP))
	check(t, s.daemon.AwaitWitnesses(t.Context(), host))

	check(t, os.WriteFile(s.daemon.ConfigFile(), []byte("fencing: [\n"), 0o600))
	check(t, s.daemon.Signal(syscall.SIGHUP))
	time.Sleep(2 * time.Second)
	// Commands find the socket through the file. The daemon gets no further signal to read it.
	check(t, s.daemon.Configure(config))

	s.interrupt(host, ids, func() { check(t, s.daemon.Terminate()) }, s.daemon.Kill)
}
