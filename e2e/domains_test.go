//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"lifeboat/e2e/harness"
)

// fillHome gives the second zone one server that its other host has no room for.
func (s story) fillHome() (host, neighbour string, ids []string, fillerID string) {
	s.Helper()
	s.addLargeFlavors()
	host, neighbour = lab.Hosts[2], lab.Hosts[3]
	return host, neighbour, s.boot(1, host, "--flavor", fitsTwice), s.boot(1, neighbour, "--flavor", filler)[0]
}

func (s story) awaitDisplaced(want int) {
	s.Helper()
	s.await(func() error {
		status, err := s.daemon.Status(s.Context())
		if len(status.Displaced) != want {
			return fmt.Errorf("want %d displaced, got %+v", want, status.Displaced)
		}
		return err
	})
}

func TestSoftDomainDisplacesAndReturns(t *testing.T) {
	s := begin(t, harness.Config{Recover: quickRejoin})
	host, neighbour, ids, _ := s.fillHome()

	crash := s.fail("crash", host)
	s.awaitServers(ids, "ACTIVE", func(at string) bool { return at != host && at != neighbour })
	s.awaitDisplaced(1)
	s.lifeboat(0, "status")

	t.Log("its host returns, and with it room at home")
	s.awaitInService(crash)
	s.awaitServers(ids, "ACTIVE", on(host))
	s.awaitDisplaced(0)
	s.movedOnce(crash, ids)
	s.untouched(crash.at, host)
	events := s.events(crash.at)
	if back := events.Named("live-migrate"); len(back) != 1 || back[0].At.Before(events.On(host).Named("enabled")[0].At) {
		t.Errorf("want one live migration, after the incident:\n%s", back)
	}
}

func TestStrictDomainHoldsAndRecovers(t *testing.T) {
	s := begin(t, harness.Config{Domains: "strict: true"})
	host, neighbour, ids, fillerID := s.fillHome()

	wreck := s.fail("wreck", host)
	// The daemon powers a host on only when nothing more can move.
	s.awaitEvents(wreck.at, 1, "attempts to power on", func(e harness.Events) harness.Events { return e.On(host).Named("power-on", "bmc") })
	s.notMoved(wreck, ids)
	s.lifeboat(0, "status")

	t.Log("room appears at home")
	s.nova(http.MethodDelete, "servers/"+fillerID, nil)
	s.awaitServers(ids, "ACTIVE", on(neighbour))
	s.movedOnce(wreck, ids)
	s.untouched(wreck.at, host)
}
