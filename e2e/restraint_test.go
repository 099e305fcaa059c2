//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// beyondSilence is longer than silent_for and one heartbeat together.
const beyondSilence = 35 * time.Second

func (s story) awaitState(state string, hosts ...string) {
	s.Helper()
	s.await(func() error {
		services, err := lab.Services(s.Context())
		for _, host := range hosts {
			if service := services[host]; service.State != state {
				return fmt.Errorf("want %s, got %+v (%w)", state, service, err)
			}
		}
		return nil
	})
}

func TestLivingHostsAreLeftAlone(t *testing.T) {
	s := begin(t, harness.Config{})
	// A host with nothing to move would be spared anyway, so each of these has a server.
	agentless, cut, plain := lab.Hosts[0], lab.Hosts[3], lab.Hosts[5]
	for _, host := range []string{agentless, cut, plain} {
		s.boot(1, host)
	}
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))

	t.Log("nova-compute dies on one host, and another's address goes silent")
	since := s.fail("kill-agent", agentless).at
	s.fail("cut", cut)
	s.awaitState("down", agentless)
	time.Sleep(10 * time.Second) // for Lifeboat to see Nova's verdict
	s.untouched(since)
	check(t, lab.Run(t.Context(), "restore", agentless))
	check(t, lab.Run(t.Context(), "restore", cut))
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))

	t.Log("RabbitMQ stops until Nova counts every host as down")
	check(t, lab.Run(t.Context(), "pause", "rabbitmq"))
	s.awaitState("down", lab.Hosts...)
	time.Sleep(5 * time.Second)
	check(t, lab.Run(t.Context(), "resume", "rabbitmq"))
	resumed := time.Now()
	s.awaitState("up", lab.Hosts...)
	time.Sleep(time.Until(resumed.Add(beyondSilence)))

	s.untouched(since)
	if requests := s.events(since).Named("evacuate"); len(requests) > 0 {
		t.Errorf("servers of living hosts were evacuated:\n%s", requests)
	}
}
