package sim_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/sim"
)

const (
	liveAnywhere = `{"os-migrateLive":{"host":null,"block_migration":"auto"}}`
	coldAnywhere = `{"migrate":null}`
	start        = `{"os-start":null}`
	stop         = `{"os-stop":null}`
)

func (s *stage) post(want int, server, body string) string {
	s.Helper()
	return s.send(want, "2.87", http.MethodPost, s.actionURL(server), body).body
}

// watch returns each state that web and its newest record pass through in two minutes.
func (s *stage) watch() (seen []string) {
	for range 1200 {
		var reply struct{ Migrations []struct{ Status string } }
		s.get("2.87", "/os-migrations", &reply)
		web, status := s.server("web"), "-"
		if len(reply.Migrations) > 0 {
			status = reply.Migrations[0].Status
		}
		seen = append(seen, strings.Join(strings.Fields(fmt.Sprint(web.Host, " ", web.State, " ", web.Task, " ", status)), " "))
		time.Sleep(100 * time.Millisecond)
	}
	return slices.Compact(seen)
}

func TestTheOrderInWhichAMigrationEnds(t *testing.T) {
	for name, c := range map[string]struct {
		story func(*stage)
		want  []string
	}{
		"live": {func(s *stage) { s.act(liveAnywhere) },
			[]string{"a active migrating running", "b active running", "b active completed"}},
		"live, failing": {func(s *stage) {
			s.must(s.SetMigration("web", time.Minute, sim.AlwaysFails))
			s.act(liveAnywhere)
		}, []string{"a active migrating running", "a active running", "a active failed"}},
		"live, past a dead host that counts as up": {func(s *stage) {
			s.must(s.Crash("b"))
			s.act(liveAnywhere)
		}, []string{"c active running", "c active completed"}},
		"live, with no scheduler": {func(s *stage) {
			s.must(s.SetPart(sim.Scheduler, sim.Down))
			s.act(liveAnywhere)
		}, []string{"a active migrating accepted", "a error accepted", "a error error"}},
		"cold": {func(s *stage) { s.act(coldAnywhere) },
			[]string{"a active resize_migrating migrating", "b active resize_migrated post-migrating", "b active resize_finish finished", "b resized finished"}},
		"cold, with no host": {func(s *stage) {
			s.must(errors.Join(s.Disable("b", ""), s.Disable("c", "")))
			s.act(coldAnywhere)
		}, []string{"a active resize_prep pre-migrating", "a active resize_prep error", "a active error"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{}, func(s *stage) {
				c.story(s)
				seen := s.watch()
				s.equal("the last states", seen[max(len(seen)-len(c.want), 0):], c.want)
			})
		})
	}
}

func TestTheLateGroupCheckLeavesError(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.AddGroup(sim.GroupSpec{Name: "g", Policy: sim.AntiAffinity}))
		s.add(sim.ServerSpec{Name: "first", Host: "a", Group: "g", Migration: sim.NeverEnds})
		s.add(sim.ServerSpec{Name: "second", Host: "b", Group: "g"})
		s.must(s.LiveMigrate("first", "c"))
		settle()
		s.must(s.LiveMigrate("second", "c"))
		settle()
		s.equal("second", []any{s.server("second").State, s.server("second").RunsOn}, []any{sim.Error, []string{"b"}})
	})
}

func TestSomeServersCannotMigrateLive(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		for spec, want := range map[string]string{"hw:tpm_version": "vTPM", "hw:mem_encryption": "SEV", "accel:device_profile": "accelerators"} {
			s.add(sim.ServerSpec{Name: want, Host: "a", Flavor: sim.Flavor{Specs: map[string]string{spec: "true"}}})
			s.equal(want, strings.Contains(s.post(http.StatusBadRequest, want, liveAnywhere), want), true)
			s.equal("asked", s.server(want).Asked, sim.Asked{})
		}
	})
}

func TestDeletingAMigratingServerFreesItsQueue(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "db", Host: "a", Migration: sim.NeverEnds})
		s.post(http.StatusAccepted, "db", liveAnywhere)
		s.act(liveAnywhere)
		settle()
		s.equal("host while it queues", s.server("web").Host, "a")
		s.must(s.Delete("db"))
		settle()
		s.equal("left on a", s.host("a").Servers, []string{})
		s.must(s.AddServer(sim.ServerSpec{Name: "whole", Host: "a", Flavor: sim.Flavor{VCPUs: 64}}))
	})
}

func TestCrashedGuests(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "lost", Host: "a"})
		s.must(errors.Join(s.SetCrashAfter("web", 30*time.Second), s.CrashGuest("web"), s.LoseGuest("lost")))
		settle()
		s.act(start)
		time.Sleep(29 * time.Second)
		s.equal("after a start", s.server("web").RunsOn, []string{"a"})
		settle()
		s.equal("web", []any{s.server("web").State, s.server("web").Starts}, []any{sim.Stopped, 1})

		var lost struct{ Server map[string]any }
		s.get("2.87", "/servers/"+s.server("lost").ID, &lost)
		s.equal("lost", []any{lost.Server["status"], lost.Server["OS-EXT-STS:power_state"]}, []any{"ACTIVE", 0.0})
		s.equal("stranded", s.Stranded(), []string(nil))
		s.post(http.StatusAccepted, "lost", `{"reboot":{"type":"HARD"}}`)
		settle()
		s.must(s.Crash("a"))
		s.equal("stranded once its host dies", s.Stranded(), []string{"lost"})
		s.equal("violations", s.Violations(), []string(nil))
	})
}

func TestVolumesStayInTheirZone(t *testing.T) {
	play(t, sim.Options{NoCrossZoneAttach: true}, func(s *stage) {
		s.must(s.AddHost(sim.HostSpec{Name: "far", Zone: "az2"}))
		s.add(sim.ServerSpec{Name: "local", Host: "a", LocalDisk: true})
		s.down("a")
		s.evacuate("web", "far")
		s.evacuate("local", "far")
		settle()
		s.equal("web, and the zone of local", []any{s.server("web").State, s.server("local").Zone}, []any{sim.Error, "az2"})
	})
}

func TestUptime(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		var nodes struct{ Hypervisors []struct{ ID string } }
		s.get("2.87", "/os-hypervisors/detail", &nodes)
		says := func(want string) {
			body := s.send(http.StatusOK, "2.87", http.MethodGet, novaURL+"/os-hypervisors/"+nodes.Hypervisors[0].ID+"/uptime", "").body
			s.equal(body, strings.Contains(body, want), true)
		}
		says(" up 30 days, 0 min,")
		s.must(s.Reboot("a"))
		time.Sleep(63 * time.Minute)
		s.logIn()
		says(" up  1:02,")
	})
}

func TestGroupDatabaseFails(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.AddGroup(sim.GroupSpec{Name: "g", Policy: sim.AntiAffinity, MaxPerHost: 2}))
		db, id := s.GroupDatabase(), s.Groups()[0].ID
		s.equal("an unknown group", errors.Is(db.Relax(s.Context(), "g"), inventory.ErrNotFound), true)
		s.must(s.SetPart(sim.Database, sim.Down))
		s.equal("down", errors.Is(db.Relax(s.Context(), id), inventory.ErrNotSent), true)
		s.must(s.SetPart(sim.Database, sim.Hanging))
		s.equal("hanging", db.Relax(s.Context(), id) != nil, true)
		s.equal("relaxed", s.Groups()[0].Relaxed, false)

		time.AfterFunc(time.Second, func() { _ = s.SetPart(sim.Database, sim.Up) })
		s.must(errors.Join(db.Relax(s.Context(), id), db.Relax(s.Context(), id)))
		s.equal("lost", s.Settled(), []string{"promise 4: group g is left relaxed"})
		s.must(db.Restore(s.Context(), id))
		old, next := inventory.GroupSpec{Name: "g", Policy: inventory.AntiAffinity, MaxPerHost: 2}, inventory.GroupSpec{Name: "h", Policy: inventory.Affinity}
		s.must(db.Update(s.Context(), id, old, next))
		s.equal("a stale update", errors.Is(db.Update(s.Context(), id, old, next), inventory.ErrRefused), true)
		g, _ := s.Group("g")
		s.equal("group", g.GroupSpec, sim.GroupSpec{Name: "h", Policy: sim.Affinity})
	})
}

func TestPromisesOnLivingHosts(t *testing.T) {
	staysDown := func(then ...string) func(*stage) {
		return func(s *stage) {
			s.must(s.Delete("web"))
			s.add(sim.ServerSpec{Name: "db", Host: "a", Metadata: map[string]string{"lifeboat:recovery_action": "stop"}})
			settle()
			s.down("a")
			s.equal("stranded", s.Stranded(), []string(nil))
			s.evacuate("db", "b")
			for _, body := range then {
				settle()
				s.post(http.StatusAccepted, "db", body)
			}
		}
	}
	for name, c := range map[string]struct {
		story func(*stage)
		want  []string
	}{
		"a live migration": {func(s *stage) {
			s.act(liveAnywhere)
			settle()
			s.equal("web", []any{s.server("web").RunsOn, s.server("web").Asked}, []any{[]string{"b"}, sim.Asked{LiveMigrations: 1}})
		}, nil},
		"stopping what runs":       {func(s *stage) { s.act(stop) }, []string{"promise 3: web is stopped while it runs, and nobody asked for that"}},
		"cold-migrating what runs": {func(s *stage) { s.act(coldAnywhere) }, []string{"promise 3: web is cold-migrated while it runs, and nobody asked for that"}},
		"rebooting what runs": {func(s *stage) { s.act(`{"reboot":{"type":"HARD"}}`) },
			[]string{"promise 3: web is rebooted while it runs, and nobody asked for that"}},
		"a forced stop, and its start": {func(s *stage) {
			s.AllowForcedStops()
			s.act(stop)
			settle()
			s.equal("stranded", s.Stranded(), []string(nil))
			s.act(start)
		}, nil},
		"confirming somebody else's migration": {func(s *stage) {
			s.must(s.ColdMigrate("web", ""))
			settle()
			s.post(http.StatusNoContent, "web", `{"confirmResize":null}`)
		}, []string{"promise 4: somebody else's migration of web is confirmed"}},
		"aborting somebody else's migration": {func(s *stage) {
			s.must(s.LiveMigrate("web", "c"))
			time.Sleep(5 * time.Second)
			s.send(http.StatusAccepted, "2.87", http.MethodDelete, novaURL+"/servers/"+s.server("web").ID+"/migrations/1", "")
		}, []string{"promise 4: somebody else's migration of web is aborted"}},
		"lifting an admin's lock": {func(s *stage) {
			s.must(s.LockAsAdmin("web", "audit"))
			s.act(`{"unlock":null}`)
		}, []string{"promise 4: web loses somebody else's lock"}},
		"moving what stays down, and stopping it": {staysDown(stop), nil},
		"leaving it to run":                       {staysDown(), []string{"promise 4: db runs, though its recovery action is stop"}},
		"starting it": {staysDown(stop, start),
			[]string{"promise 4: db is started, though its recovery action is stop", "promise 4: db runs, though its recovery action is stop"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{}, func(s *stage) {
				c.story(s)
				settle()
				s.equal("broken", append(s.Violations(), s.Settled()...), c.want)
			})
		})
	}
}
