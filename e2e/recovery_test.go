//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"lifeboat/e2e/harness"
)

// The second host hangs while the first is on its way back, which saves a minute.
func TestCrashAndHang(t *testing.T) {
	s := begin(t, harness.Config{})
	first, second := lab.Hosts[0], lab.Hosts[2]
	crashed := s.boot(10, first)
	hung := s.boot(10, second)

	crash := s.fail("crash", first)
	// Each stays in its zone, whose only other host is the next.
	s.awaitServers(crashed, "ACTIVE", on(lab.Hosts[1]))
	hang := s.fail("hang", second)
	s.awaitServers(hung, "ACTIVE", on(lab.Hosts[3]))

	s.awaitInService(crash)
	s.awaitInService(hang)
	s.movedOnce(crash, crashed)
	s.movedOnce(hang, hung)
	s.untouched(crash.at, first, second)

	incidents, err := s.daemon.Command(t.Context(), "incidents", "--json")
	check(t, err)
	for _, host := range []string{first, second} {
		if !strings.Contains(incidents, host) {
			t.Errorf("no incident names %s:\n%s", host, incidents)
		}
	}
	// In service means that it takes a server again.
	s.boot(1, first)
	s.boot(1, second)
}

func TestNoRoom(t *testing.T) {
	s := begin(t, harness.Config{Recover: quickRejoin})
	host := lab.Hosts[1]
	s.addLargeFlavors()
	ids := s.boot(2, host, "--flavor", fitsTwice)
	var fillers []string
	for _, other := range lab.Hosts {
		if other != host {
			fillers = append(fillers, s.boot(1, other, "--flavor", filler)...)
		}
	}

	t.Log("a crashed host's servers restart in place")
	crash := s.fail("crash", host)
	s.restartedInPlace(crash, ids)
	s.awaitInService(crash)

	t.Log("a wrecked host's servers move when room appears")
	wreck := s.fail("wreck", host)
	s.awaitEvents(wreck.at, 1, "attempts to power on", func(e harness.Events) harness.Events { return e.On(host).Named("power-on", "bmc") })
	s.notMoved(wreck, ids)
	for _, id := range fillers[:2] {
		s.nova(http.MethodDelete, "servers/"+id, nil)
	}
	s.awaitServers(ids, "ACTIVE", wreck.elsewhere)
	s.movedOnce(wreck, ids)
	s.untouched(crash.at, host)
	if service := s.service(host); service.InService() {
		t.Errorf("the wreck is in service: %+v", service)
	}
}

// No storage is shared here, so only the flavor small-ha, which is tagged, may move.
func TestEachKindOfServer(t *testing.T) {
	// The group's members must leave their zone, and are judged where they land.
	s := begin(t, harness.Config{LocalDisks: true, Recover: quickRejoin, Domains: "return_home: false"})
	host := lab.Hosts[3]
	ids := s.boot(4, host)
	plain, locked, stopped, paused := ids[0], ids[1], ids[2], ids[3]
	localDisk := s.boot(1, host, "--flavor", "small")[0]
	for id, action := range map[string]string{locked: "lock", stopped: "os-stop", paused: "pause"} {
		check(t, s.lab.Act(t.Context(), id, action, nil))
	}

	// Two members share the host, and every host but two is full of members.
	// Sent at once, both could pick the same place, where Nova would fail them.
	group := s.newGroup(harness.JSON{"name": "apart", "policy": "anti-affinity", "rules": harness.JSON{"max_server_per_host": 2}})
	members := s.boot(2, host, "--group", group)
	var others []string
	for other, count := range map[string]int{lab.Hosts[0]: 2, lab.Hosts[1]: 2, lab.Hosts[2]: 2, lab.Hosts[4]: 1, lab.Hosts[5]: 1} {
		others = append(others, s.boot(count, other, "--group", group)...)
	}
	s.slowSpawns(members, "2")
	s.awaitServers([]string{stopped}, "SHUTOFF", on(host))
	s.awaitServers([]string{paused}, "PAUSED", on(host))

	crash := s.fail("crash", host)
	moving := append([]string{plain, locked}, members...)
	s.awaitServers(moving, "ACTIVE", crash.elsewhere)
	s.restartedInPlace(crash, []string{localDisk})
	s.awaitInService(crash)
	s.movedOnce(crash, moving)
	s.notMoved(crash, []string{stopped, paused})
	s.untouched(crash.at, host)

	servers, events := s.servers(), s.events(crash.at)
	if !servers[locked].Locked {
		t.Error("the lock is gone")
	}
	if starts := events.Named("guest-start", stopped); len(starts) > 0 || servers[stopped].Status != "SHUTOFF" {
		t.Errorf("the stopped server is %+v after:\n%s", servers[stopped], starts)
	}
	if server := servers[paused]; server.Host != host || server.Status == "ERROR" {
		t.Errorf("the paused server is %+v, want it left on its host", server)
	}
	perHost := map[string]int{}
	for _, id := range slices.Concat(members, others) {
		if perHost[servers[id].Host]++; perHost[servers[id].Host] > 2 {
			t.Errorf("%s has more than two members of the group", servers[id].Host)
		}
	}
	var order []string
	for _, e := range events {
		if (e.Is("evacuate") || e.Is("guest-start")) && slices.Contains(members, e.Args[0]) {
			order = append(order, e.Name)
		}
	}
	if want := []string{"evacuate", "guest-start", "evacuate", "guest-start"}; !slices.Equal(order, want) {
		t.Errorf("the members moved as %v, want one after the other", order)
	}
}
