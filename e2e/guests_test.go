//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute/guests"
)

func TestRebootedHostStartsWhatRan(t *testing.T) {
	s := begin(t, harness.Config{Recover: quickRejoin + ", reboot_migration: false"})
	host := lab.Hosts[2]
	ids := s.boot(4, host)
	running, stopped, optedOut := ids[:2], ids[2:3], ids[3:]
	s.mark(optedOut, harness.JSON{"lifeboat:recovery_action": "stop"})
	s.stop(stopped, host)

	reboot := s.fail("crash", host)
	time.Sleep(5 * time.Second) // the firmware's tests
	check(t, s.lab.Run(t.Context(), "restore", host))
	s.restartedInPlace(reboot, running)
	// Until its incident has closed, the daemon could still start the others.
	s.await(func() error {
		status, err := s.daemon.Status(t.Context())
		for _, h := range status.Hosts {
			if h.Incident != "" {
				return fmt.Errorf("still open: %+v", h)
			}
		}
		return err
	})

	s.notMoved(reboot, ids)
	s.awaitServers(stopped, "SHUTOFF", on(host))
	for _, id := range ids {
		want := 0
		if slices.Contains(running, id) {
			want = 1
		}
		if starts := s.events(reboot.at).Named("guest-start", id); len(starts) != want {
			t.Errorf("server %s was started %d times, want %d", id, len(starts), want)
		}
	}
	if service := s.service(host); !service.InService() {
		t.Errorf("not back in service: %+v", service)
	}
}

// crashGuests is a part of TestLivingHostsAreLeftAlone.
func (s story) crashGuests(host string) {
	const restarts = 5
	ids := s.boot(3, host)
	flaky, stopped, notOptedIn := ids[0], ids[1], ids[2]
	s.mark(ids[:2], harness.JSON{"lifeboat:restart_crashed": "true", "lab_crash_seconds": "2"})
	check(s.T, s.daemon.AwaitWitnesses(s.Context(), host))

	since := time.Now()
	check(s.T, s.lab.Run(s.Context(), "crash-guest", flaky))
	check(s.T, s.lab.Run(s.Context(), "crash-guest", notOptedIn))
	s.stop([]string{stopped}, host)
	s.awaitEvents(since, restarts+1, "crashes", func(e harness.Events) harness.Events { return e.Named("guest-crash", flaky) })
	s.await(func() error {
		status, err := s.daemon.Status(s.Context())
		if !slices.ContainsFunc(status.Crashed, func(c guests.Crash) bool { return c.ServerID == flaky && c.GaveUp }) {
			return fmt.Errorf("the guest is not reported as given up: %+v (%w)", status.Crashed, err)
		}
		return nil
	})
	if *slow {
		time.Sleep(75 * time.Second) // a sixth restart would come after 64 s
	}

	s.awaitServers(ids, "SHUTOFF", on(host))
	events := s.events(since)
	crashes, starts := events.Named("guest-crash", flaky), events.Named("guest-start", flaky)
	if all := events.On(host).Named("guest-start"); len(starts) != restarts || len(all) != restarts {
		s.Fatalf("want %d starts, all of %s:\n%s", restarts, flaky, all)
	}
	for i, start := range starts {
		if waited, least := start.At.Sub(crashes[i].At), 2*time.Second<<i; waited < least {
			s.Errorf("restart %d came %s after its crash, want %s or more", i+1, waited, least)
		}
	}
}
