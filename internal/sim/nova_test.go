package sim_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/sim"
)

// These cover what the lab cannot show, or not reliably. The rest is in e2e/contract.

type serviceRow struct {
	Host, Status, State string
	UpdatedAt           string `json:"updated_at"`
}

func (s *stage) services(version, host string) []serviceRow {
	var reply struct{ Services []serviceRow }
	s.get(version, "/os-services?binary=nova-compute&host="+host, &reply)
	return reply.Services
}

func (s *stage) records() (statuses []string) {
	var reply struct{ Migrations []struct{ Status string } }
	s.get("2.87", "/os-migrations?source_compute=a", &reply)
	for _, m := range reply.Migrations {
		statuses = append(statuses, m.Status)
	}
	return statuses
}

func TestHeartbeatsAreStaggeredOnNovasClock(t *testing.T) {
	play(t, sim.Options{ClockSkew: time.Hour}, func(s *stage) {
		settle()
		seen := map[string]bool{}
		for _, row := range s.services("2.87", "") {
			at, err := time.Parse("2006-01-02T15:04:05", row.UpdatedAt)
			s.must(err)
			if age := time.Hour - time.Until(at); age < 0 || age > 11*time.Second || row.State != "up" {
				s.Errorf("%+v is %s old", row, age)
			}
			seen[row.UpdatedAt] = true
		}
		s.equal("distinct times", len(seen), 3)
	})
}

func TestFreshHostHasNoUpdatedAt(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.AddHost(sim.HostSpec{Name: "d", Fresh: true}))
		s.equal("row", s.services("2.87", "d"), []serviceRow{{"d", "enabled", "up", ""}})
		time.Sleep(5 * time.Second)
		s.equal("updated_at", s.services("2.87", "d")[0].UpdatedAt, "2000-01-01T00:00:05.000000")
	})
}

func TestDownCell(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.AddHost(sim.HostSpec{Name: "d", Cell: "cell2"}))
		s.must(s.SetCellDown("cell1", true))
		s.equal("row", s.services("2.69", "a"), []serviceRow{{Host: "a", Status: "UNKNOWN"}})
		s.equal("rows before 2.69", len(s.services("2.68", "")), 1)
		var reply struct {
			Servers []struct{}
			Server  struct{ Status string }
		}
		s.get("2.87", "/servers/detail?all_tenants=1&host=a", &reply)
		s.get("2.87", "/servers/"+s.server("web").ID, &reply)
		s.equal("list and server", fmt.Sprint(reply), "{[] {UNKNOWN}}")
		s.send(http.StatusInternalServerError, "2.87", http.MethodPost, s.actionURL("web"), `{"evacuate":{}}`)

		settle()
		s.must(s.SetCellDown("cell1", false))
		s.equal("up just after", s.host("a").Up, false)
		time.Sleep(10 * time.Second)
		s.equal("up", s.host("a").Up, true)
	})
}

func TestNewerMicroversions(t *testing.T) {
	play(t, sim.Options{MaxMicroversion: 104}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "pinned", Host: "a", Zone: "nova"})
		for version, want := range map[string]string{"2.95": "", "2.96": "nova"} {
			var reply struct {
				Server struct {
					Pin string `json:"pinned_availability_zone"`
				}
			}
			s.get(version, "/servers/"+s.server("pinned").ID, &reply)
			s.equal("pin at "+version, reply.Server.Pin, want)
		}
		s.down("a")
		s.send(http.StatusOK, "2.95", http.MethodPost, s.actionURL("web"), `{"evacuate":{}}`)
		settle()
		s.equal("state", s.server("web").State, sim.Stopped)
	})
}

func TestUptimeMakesTheHypervisorListWaitForADeadHost(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.Crash("a"))
		s.send(http.StatusOK, "2.87", http.MethodGet, novaURL+"/os-hypervisors/detail", "")
		s.send(http.StatusInternalServerError, "2.88", http.MethodGet, novaURL+"/os-hypervisors/detail", "")
	})
}

func TestReturningHostObeysAStaleDisable(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.KillAgent("b"))
		s.putService("b", `{"status":"disabled"}`)
		s.putService("b", `{"status":"enabled"}`) // b counts as down by now, so it is not told
		s.must(s.Restore("b"))
		s.down("a")
		time.Sleep(10 * time.Second)
		s.evacuate("web", "b")
		settle()
		s.evacuate("web", "b")
		settle()
		s.equal("records, newest first", s.records(), []string{"done", "error"})
	})
}

func TestServersThatCannotMove(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "vtpm", Host: "a", VTPM: true})
		s.must(s.AddHost(sim.HostSpec{Name: "metal", Ironic: true}))
		s.add(sim.ServerSpec{Name: "node", Host: "metal"})
		states := []sim.State{sim.Paused, sim.Suspended, sim.Rescued, sim.Resized}
		for _, state := range states {
			s.add(sim.ServerSpec{Name: string(state), Host: "a", State: state})
		}
		s.down("a")
		s.down("metal")
		s.send(http.StatusBadRequest, "2.87", http.MethodPost, s.actionURL("vtpm"), `{"evacuate":{}}`)
		for _, state := range states {
			s.send(http.StatusConflict, "2.87", http.MethodPost, s.actionURL(string(state)), `{"evacuate":{}}`)
		}
		s.evacuate("node", "b")
		settle()
		s.equal("ironic server", s.server("node").State, sim.Error)
	})
}

func TestActiveComesBeforeTheNewHost(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.down("a")
		s.evacuate("web", "b")
		for s.server("web").Task != "" {
			time.Sleep(10 * time.Millisecond)
		}
		web := s.server("web")
		s.equal("server", []any{web.State, web.Host, web.RunsOn, s.records()}, []any{sim.Active, "a", []string{"b"}, []string{"pre-migrating"}})
	})
}

func TestRacingGroupMembersBothFail(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.AddGroup(sim.GroupSpec{Name: "apart", Policy: sim.AntiAffinity}))
		s.add(sim.ServerSpec{Name: "one", Host: "a", Group: "apart"})
		s.add(sim.ServerSpec{Name: "two", Host: "a", Group: "apart"})
		s.down("a")
		s.evacuate("one", "b")
		s.evacuate("two", "b")
		settle()
		s.equal("records", s.records(), []string{"failed", "failed"})
	})
}

func TestControlPlaneOutagesUnderAMove(t *testing.T) {
	for _, c := range []struct {
		part    sim.Part
		lasts   time.Duration
		record  string
		state   sim.State
		hostsUp bool
	}{
		{sim.Bus, 30 * time.Second, "done", sim.Active, true},
		{sim.Conductor, 2 * time.Minute, "error", sim.Error, false}, // no host has reported yet
		{sim.Scheduler, 30 * time.Second, "done", sim.Active, true},
		{sim.Scheduler, 2 * time.Minute, "accepted", sim.Active, true},
		{sim.Placement, time.Second, "error", sim.Error, true},
	} {
		t.Run(fmt.Sprint(c.part, c.lasts), func(t *testing.T) {
			play(t, sim.Options{}, func(s *stage) {
				s.down("a")
				s.must(s.SetPart(c.part, sim.Down))
				s.evacuate("web", "b")
				time.Sleep(c.lasts)
				s.equal("meanwhile", []any{s.server("web").Rebuilds, s.host("b").Up}, []any{0, c.hostsUp})
				s.must(s.SetPart(c.part, sim.Up))
				settle()
				s.equal("afterwards", []any{s.records(), s.server("web").State}, []any{[]string{c.record}, c.state})
			})
		})
	}
}

func TestGuestsResumeOnlyWhenConfigured(t *testing.T) {
	for resume, want := range map[bool]sim.State{true: sim.Active, false: sim.Stopped} {
		play(t, sim.Options{ResumeGuests: resume}, func(s *stage) {
			s.must(s.Reboot("a"))
			time.Sleep(70 * time.Second)
			s.equal("state before the power sync", s.server("web").State, sim.Active)
			settle()
			s.equal("server", []any{s.server("web").State, s.server("web").RunsOn != nil}, []any{want, resume})
		})
	}
}

func TestLargeCloudPagesOneHost(t *testing.T) {
	play(t, sim.Options{PageLimit: 7}, func(s *stage) {
		for h := range 5000 {
			host := fmt.Sprint("host-", h)
			s.must(s.AddHost(sim.HostSpec{Name: host}))
			for n := range 20 {
				s.add(sim.ServerSpec{Name: fmt.Sprint(host, "-", n), Host: host})
			}
		}
		time.Sleep(24 * time.Hour)
		s.logIn()
		s.down("host-7")
		seen := map[string]bool{}
		for path := "/servers/detail?all_tenants=1&host=host-7"; path != ""; {
			var reply struct {
				Servers []struct{ Name string }
				Links   []struct{ Href string } `json:"servers_links"`
			}
			s.get("2.87", path, &reply)
			for _, server := range reply.Servers {
				seen[server.Name] = true
				s.send(http.StatusOK, "2.87", http.MethodPost, s.actionURL(server.Name), `{"evacuate":{}}`)
			}
			settle() // so that the marker has left the host
			if path = ""; reply.Links != nil {
				path = strings.TrimPrefix(reply.Links[0].Href, novaURL)
			}
		}
		s.equal("servers listed", len(seen), 20)
		s.equal("trouble", append(s.Stranded(), s.Violations()...), []string(nil))
	})
}
