//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// beginWithDatabase also returns the URL that takes updates of groups.
func beginWithDatabase(t *testing.T) (story, string) {
	t.Helper()
	s := unstarted(t, harness.Config{Recover: quickRejoin})
	address, err := harness.FreeAddress()
	check(t, err)
	check(t, s.daemon.UseGroupDatabase("", `listen: "`+address+`"`))
	check(t, s.daemon.Start())
	return s, "http://" + address
}

func (s story) policy(group string) string {
	s.Helper()
	var reply novaGroup
	check(s.T, s.lab.Nova(s.Context(), http.MethodGet, "os-server-groups/"+group, nil, &reply))
	return reply.Group.Policy
}

// wantGroup checks Nova's word on a policy, and on how many hosts its running members are. It returns those.
func (s story) wantGroup(group, policy string, members []string, spread int) (hosts []string) {
	s.Helper()
	servers := s.servers()
	for _, id := range members {
		if server := servers[id]; server.Status != "ACTIVE" || server.Task != "" {
			s.Fatalf("a member is not running and idle: %+v", server)
		}
		hosts = append(hosts, servers[id].Host)
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	if got := s.policy(group); got != policy || len(hosts) != spread {
		s.Fatalf("the group is %s on %v, want %s on %d hosts", got, hosts, policy, spread)
	}
	return hosts
}

func (s story) wantDrained(host string) {
	s.Helper()
	for _, server := range s.servers() {
		if server.Host == host {
			s.Fatalf("still on the drained host: %+v", server)
		}
	}
	if service := s.service(host); service.Status != "disabled" {
		s.Fatalf("the drained host takes servers: %+v", service)
	}
}

func (s story) release(host string, flags ...string) {
	s.Helper()
	s.lifeboat(0, append([]string{"host", "release", host, "--yes"}, flags...)...)
	if service := s.service(host); !service.InService() {
		s.Fatalf("not in service after its release: %+v", service)
	}
}

func (s story) says(out string, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(out, word) {
			s.Errorf("want %q in:\n%s", word, out)
		}
	}
}

func TestDrainWithAMemberOnEveryHost(t *testing.T) {
	s, url := beginWithDatabase(t)
	group := s.newGroup(harness.JSON{"name": "one-each", "policy": "anti-affinity"})
	var members []string
	for _, host := range lab.Hosts {
		members = append(members, s.boot(1, host, "--group", group)...)
	}
	client, err := s.lab.InstallPlugin(t.Context(), t.TempDir())
	check(t, err)
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))
	host, all, since := lab.Hosts[0], len(lab.Hosts), time.Now()
	heal := func() {
		t.Helper()
		s.says(s.lifeboat(0, "server-group", "show", group), "NOT met")
		s.lifeboat(0, "server-group", "heal", group, "--yes")
		s.wantGroup(group, "anti-affinity", members, all)
		s.says(s.lifeboat(0, "server-group", "show", group), "is met")
	}

	t.Log("the group blocks the drain")
	s.says(s.lifeboat(3, "host", "drain", host, "--dry-run"), "one-each", "anti-affinity", "--ignore-group-policy")
	s.says(s.lifeboat(1, "host", "drain", host, "--yes"), "one-each", "nothing was changed")
	if events := s.events(since); len(events) > 0 {
		t.Fatalf("a refusal changed something:\n%s", events)
	}

	t.Log("it drains once the policy is soft")
	_, err = client.Run(t.Context(), "overcloud", s.lab.NovaAddress(), "server", "group", "update", "--policy", "soft-anti-affinity", "--lifeboat-url", url, group)
	check(t, err)
	s.lifeboat(0, "host", "drain", host, "--yes")
	s.wantDrained(host)
	s.wantGroup(group, "soft-anti-affinity", members, all-1)
	s.lifeboat(0, "host", "maintain", host)
	s.release(host)
	s.lifeboat(1, "server-group", "update", group, "--policy", "anti-affinity", "--yes")
	s.lifeboat(0, "server-group", "update", group, "--policy", "anti-affinity", "--yes", "--force")
	heal()

	t.Log("it drains with the policy set aside, though the daemon is killed meanwhile")
	s.mark(members, harness.JSON{"lab_migrate_seconds": "3"})
	since = time.Now()
	drained := make(chan error, 1)
	go func() {
		_, err := s.daemon.Command(t.Context(), "host", "drain", host, "--ignore-group-policy", "--yes")
		drained <- err
	}()
	s.awaitEvents(since, 1, "live migrations", func(e harness.Events) harness.Events { return e.Named("live-migrate") })
	s.daemon.Kill()
	if policy := s.policy(group); policy != "soft-anti-affinity" {
		t.Fatalf("the daemon was killed while the group was %s, not relaxed", policy)
	}
	check(t, s.daemon.Start())
	check(t, <-drained)
	s.wantDrained(host)
	s.wantGroup(group, "anti-affinity", members, all-1)
	if requests := s.events(since).Named("live-migrate"); len(requests) != 1 {
		t.Errorf("want one request:\n%s", requests)
	}
	s.says(s.lifeboat(0, "server-group", "list"), "by root at", "restored after")
	s.release(host)
	heal()
}

func TestAffinityGroupStaysTogether(t *testing.T) {
	s, _ := beginWithDatabase(t)
	host := lab.Hosts[2]
	group := s.newGroup(harness.JSON{"name": "together", "policy": "affinity"})
	members, stopped := s.boot(3, host, "--group", group), s.boot(1, host)
	s.stop(stopped, host)
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))

	t.Log("a drain moves it, and a stopped server without starting that")
	since := time.Now()
	s.lifeboat(0, "host", "drain", host, "--yes")
	s.wantDrained(host)
	landed := s.wantGroup(group, "affinity", members, 1)[0]
	events := s.events(since)
	if len(events.Named("live-migrate")) != len(members) || len(events.Named("guest-stop")) > 0 || len(events.Named("guest-start", stopped[0])) > 0 {
		t.Errorf("want one live migration of each member, and no guest stopped or started otherwise:\n%s", events)
	}
	s.release(host)
	if server := s.servers()[stopped[0]]; server.Status != "SHUTOFF" {
		t.Errorf("the stopped server is %+v", server)
	}

	t.Log("its new host crashes")
	crash := s.fail("crash", landed)
	s.awaitServers(members, "ACTIVE", crash.elsewhere)
	s.awaitInService(crash)
	s.wantGroup(group, "affinity", members, 1)
	s.movedOnce(crash, members)
	s.untouched(crash.at, landed)
}

// Of three servers, one is too slow to migrate, and one cannot.
func TestDrainCancelForceAndBringBack(t *testing.T) {
	if !*slow {
		t.Skip("needs -slow")
	}
	s, host := begin(t, harness.Config{}), lab.Hosts[4]
	ids := s.boot(3, host)
	tooSlow, failing, plain := ids[:1], ids[1:2], ids[2:]
	s.mark(ids, harness.JSON{"lab_migrate_seconds": "600"})
	check(t, s.daemon.AwaitWitnesses(t.Context(), lab.Hosts...))

	t.Log("a cancel aborts what is under way, and sends no more")
	since := time.Now()
	s.lifeboat(0, "host", "drain", host, "--yes", "--no-wait", "--parallel", "1")
	s.awaitEvents(since, 1, "migrations", func(e harness.Events) harness.Events { return e.Named("migration-start") })
	s.lifeboat(0, "host", "drain", host, "--cancel")
	s.awaitServers(ids, "ACTIVE", on(host))
	if requests := s.events(since).Named("live-migrate"); len(requests) != 1 {
		t.Errorf("want one request:\n%s", requests)
	}
	s.lifeboat(1, "host", "maintain", host)

	t.Log("force stops what cannot move")
	s.mark(failing, harness.JSON{"lab_migrate_seconds": "0", "lab_fail_migrate": "1"})
	s.mark(plain, harness.JSON{"lab_migrate_seconds": "0"})
	s.lifeboat(0, "host", "drain", host, "--yes", "--force", "--timeout", "20s", "--parallel", "1")
	s.awaitServers(slices.Concat(tooSlow, failing), "SHUTOFF", on(host))
	s.awaitServers(plain, "ACTIVE", on(lab.Hosts[5]))

	t.Log("a host in maintenance may be switched off")
	s.lifeboat(0, "host", "maintain", host)
	off := s.fail("crash", host)
	time.Sleep(10 * time.Second)
	check(t, s.lab.Run(t.Context(), "restore", host))
	s.awaitEvents(off.at, 1, "boots", func(e harness.Events) harness.Events { return e.Named("agent-started") })
	check(t, s.daemon.AwaitWitnesses(t.Context(), host))
	if events := s.events(off.at); len(events.Named("power-off", "bmc"))+len(events.Named("forced-down")) > 0 {
		t.Errorf("the host was fenced:\n%s", events)
	}
	s.release(host, "--bring-back")
	s.awaitServers(ids, "ACTIVE", on(host))
}
