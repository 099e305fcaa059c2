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
		services, err := s.lab.Services(s.Context())
		for _, host := range hosts {
			if service := services[host]; service.State != state {
				return fmt.Errorf("want %s, got %+v (%w)", state, service, err)
			}
		}
		return nil
	})
}

// watchServers gives each host a server, since one with nothing to move would be spared anyway.
func (s story) watchServers(hosts ...string) {
	s.Helper()
	for _, host := range hosts {
		s.boot(1, host)
	}
	check(s.T, s.daemon.AwaitWitnesses(s.Context(), lab.Hosts...))
}

func (s story) leftAlone(since time.Time) {
	s.Helper()
	s.untouched(since)
	if requests := s.events(since).Named("evacuate"); len(requests) > 0 {
		s.Errorf("servers of living hosts were evacuated:\n%s", requests)
	}
}

// Both parts mostly wait.
func TestLivingHostsAreLeftAlone(t *testing.T) {
	s, since := begin(t, harness.Config{}), time.Now()
	agentless, cut := lab.Hosts[0], lab.Hosts[3]
	s.together(map[string]func(story){
		"nova-compute dies on one, and another's address goes silent": func(s story) {
			s.watchServers(agentless, cut)
			s.fail("kill-agent", agentless)
			s.fail("cut", cut)
			s.awaitState("down", agentless)
			time.Sleep(10 * time.Second) // for Lifeboat to see Nova's verdict
		},
		"a guest keeps crashing": func(s story) { s.crashGuests(lab.Hosts[5]) },
	})
	s.leftAlone(since)
}

func TestMessageBusOutage(t *testing.T) {
	s := begin(t, harness.Config{})
	s.watchServers(lab.Hosts[0], lab.Hosts[3], lab.Hosts[5])

	since := time.Now()
	check(t, s.lab.Run(t.Context(), "pause", "rabbitmq"))
	s.awaitState("down", lab.Hosts...)
	time.Sleep(5 * time.Second)
	check(t, s.lab.Run(t.Context(), "resume", "rabbitmq"))
	resumed := time.Now()
	s.awaitState("up", lab.Hosts...)
	time.Sleep(time.Until(resumed.Add(beyondSilence)))
	s.leftAlone(since)
}
