package sim_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/sim"
)

func (s *stage) probe(addrs ...netip.Addr) []bool {
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	answers, err := s.Probe(ctx, addrs)
	s.must(err)
	return answers
}

func TestHostFaultsAndTheirUndoing(t *testing.T) {
	type signs struct{ powered, answers, reports, guest bool }
	for _, c := range []struct {
		name        string
		fault       func(*sim.World, string) error
		want, cycle signs // after the fault; after a power cycle
	}{
		{"crash", (*sim.World).Crash, signs{}, signs{true, true, true, false}},
		{"wreck", (*sim.World).Wreck, signs{}, signs{powered: true}},
		{"hang", (*sim.World).Hang, signs{powered: true}, signs{true, true, true, false}},
		{"kill-agent", (*sim.World).KillAgent, signs{true, true, false, true}, signs{true, true, true, false}},
		{"cut", (*sim.World).Cut, signs{true, false, true, true}, signs{true, false, true, false}},
	} {
		for _, cycle := range []bool{false, true} {
			play(t, sim.Options{}, func(s *stage) {
				look := func() signs {
					settle()
					a := s.host("a")
					return signs{a.Powered, s.probe(a.Address)[0], a.Up, a.Guests != nil}
				}
				s.must(c.fault(s.World, "a"))
				s.equal(c.name, look(), c.want)
				if cycle {
					s.must(s.Reboot("a"))
					s.equal(c.name+" and a power cycle", look(), c.cycle)
				}
				s.must(s.Restore("a"))
				s.equal(c.name+" undone", look(), signs{true, true, true, c.want.powered && !cycle})
			})
		}
	}
}

func TestProbe(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		second := netip.MustParseAddr("127.2.0.1")
		s.must(s.AddHost(sim.HostSpec{Name: "d", SecondAddress: second}))
		first, began := s.host("d").Address, time.Now()
		s.equal("all answer at once", []any{s.probe(first, second), time.Since(began)}, []any{[]bool{true, true}, time.Duration(0)})
		s.CutAddress(first, true)
		s.equal("silence takes the whole round", []any{s.probe(first, second), time.Since(began)}, []any{[]bool{false, true}, time.Second})
		s.Isolate(true)
		s.equal("isolated", s.probe(second), []bool{false})
	})
}

func (s *stage) refused(url string) bool {
	_, err := s.try(s.Context(), "2.87", http.MethodGet, url, "")
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func TestDownRefusesConnections(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		for part, url := range map[sim.Part]string{
			sim.NovaAPI: novaURL, sim.Keystone: sim.AuthURL,
			sim.Placement: "http://cloud.invalid/placement", sim.Glance: "http://cloud.invalid/image",
		} {
			s.equal(url+" refused while up", s.refused(url), false)
			s.must(s.SetPart(part, sim.Down))
			s.equal(url+" refused", s.refused(url), true)
		}
		s.must(s.SetBMC("b", sim.Down))
		s.must(s.SetPDU("a", sim.Down))
		for _, url := range []string{sim.BMCURL("b"), sim.PDUURL("a"), sim.PDUURL("c"), sim.BMCURL("z"), "http://other-a.invalid"} {
			s.equal(url+" refused", s.refused(url), true)
		}
	})
}

func TestPDUCutsTheHostAndItsBMC(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.power(sim.PDUURL("a"), "ForceOff")
		s.must(s.PowerOn("a"))
		s.equal("powered, BMC refused", []bool{s.host("a").Powered, s.refused(sim.BMCURL("a"))}, []bool{false, true})
		s.power(sim.PDUURL("a"), "On")
		s.equal("powered, BMC refused", []bool{s.host("a").Powered, s.refused(sim.BMCURL("a"))}, []bool{true, false})
	})
}

func TestAnEvacuateOutlivesItsCaller(t *testing.T) {
	for name, c := range map[string]struct {
		fault   func(*stage)
		err     error
		arrived int
	}{
		"delayed":    {func(s *stage) { s.DelayNextEvacuate(time.Minute) }, context.DeadlineExceeded, 0},
		"hanging":    {func(s *stage) { s.must(s.SetPart(sim.NovaAPI, sim.Hanging)) }, context.DeadlineExceeded, 0},
		"reply lost": {func(s *stage) { s.LoseNextEvacuateReply(true) }, io.EOF, 1},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{}, func(s *stage) {
				s.add(sim.ServerSpec{Name: "next", Host: "a"})
				s.down("a")
				c.fault(s)
				ctx, cancel := context.WithTimeout(s.Context(), time.Second)
				defer cancel()
				_, err := s.try(ctx, "2.87", http.MethodPost, s.actionURL("web"), `{"evacuate":{}}`)
				if !errors.Is(err, c.err) {
					s.Errorf("got %v, want %v", err, c.err)
				}
				s.equal("requests arrived", s.server("web").Evacuates, c.arrived)
				s.must(s.SetPart(sim.NovaAPI, sim.Up))
				s.evacuate("next", "b")
				settle()
				s.equal("stranded", s.Stranded(), []string(nil))
			})
		})
	}
}

func TestTokens(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		list := func(want int) { s.send(want, "2.87", http.MethodGet, novaURL+"/os-services", "") }
		list(http.StatusOK)
		s.must(s.SetPart(sim.Keystone, sim.Down))
		list(http.StatusOK)
		time.Sleep(5 * time.Minute)
		list(http.StatusServiceUnavailable)
		s.must(s.SetPart(sim.Keystone, sim.Up))
		time.Sleep(55 * time.Minute)
		list(http.StatusUnauthorized)
		s.send(http.StatusUnauthorized, "", http.MethodPost, sim.AuthURL+"/auth/tokens",
			`{"auth":{"identity":{"password":{"user":{"name":"admin","password":"wrong"}}},"scope":{"project":{"name":"admin"}}}}`)
	})
}

func TestCloseReleasesWhatIsBlocked(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.must(s.Crash("a"))
		s.must(s.Reboot("b"))
		s.must(s.SetBMC("c", sim.Hanging))
		s.DelayNextEvacuate(time.Hour)
		calls := [][3]string{
			{http.MethodPut, novaURL + "/os-services/" + s.host("a").ServiceID, `{"status":"disabled"}`},
			{http.MethodPost, s.actionURL("web"), `{"evacuate":{}}`},
			{http.MethodGet, sim.BMCURL("c") + "/redfish/v1/Systems", ""},
		}
		ended := make(chan error, len(calls))
		for _, call := range calls {
			go func() {
				_, err := s.try(s.Context(), "2.87", call[0], call[1], call[2])
				ended <- err
			}()
		}
		synctest.Wait()
		s.equal("ended before", len(ended), 0)
		s.Close()
		synctest.Wait()
		s.equal("ended after", len(ended), len(calls))
		settle()
		s.equal("a host boots after the end", s.host("b").Alive, false)
	})
}

func TestEventsTellWhatHappened(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		began := time.Now()
		s.down("a")
		s.must(s.FailSpawns("b", true))
		s.evacuate("web", "b")
		time.Sleep(time.Second)
		s.evacuate("web", "c")
		settle()
		var lines []string
		for _, e := range s.Events() {
			lines = append(lines, strings.TrimSpace(strings.Join([]string{e.At.Sub(began).String(), e.Host, e.What, e.Detail}, " ")))
		}
		s.equal("events", strings.Join(lines, "\n"), `0s a power-off crash
0s a forced-down
0s a evacuate web 200
300ms b rebuild web from a
400ms b rebuild-failed web the simulator was told to fail this spawn
1s a evacuate web 200
1.3s c rebuild web from a
6.3s c guest-start web spawn
6.4s c landed web`)
		s.equal("counts", []int{s.server("web").Evacuates, s.server("web").Rebuilds}, []int{2, 2})
	})
}

func TestBadInputNamesItsCause(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		for want, err := range map[string]error{
			"name of its own": s.AddHost(sim.HostSpec{Name: "a"}),
			"127.0.0.0/8":     s.AddHost(sim.HostSpec{Name: "d", Address: netip.IPv6Loopback()}),
			`no host "z"`:     s.Crash("z"),
			`no server "z"`:   s.Stop("z"),
			"no room":         s.AddServer(sim.ServerSpec{Name: "big", Host: "a", Flavor: sim.Flavor{VCPUs: 64}}),
			`add group "z"`:   s.AddServer(sim.ServerSpec{Name: "db", Host: "a", Group: "z"}),
			`state "asleep"`:  s.AddServer(sim.ServerSpec{Name: "db", Host: "a", State: "asleep"}),
			`policy "near"`:   s.AddGroup(sim.GroupSpec{Name: "g", Policy: "near"}),
			`no part "z"`:     s.SetPart("z", sim.Down),
			`cell "z"`:        s.SetCellDown("z", true),
			"no PDU":          s.SetPDU("b", sim.Down),
			"vm_state active": s.Start("web"),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				s.Errorf("got %v, want it to hold %q", err, want)
			}
		}
	})
}

func TestOtherPeoplesActsBreakNoPromise(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "old", Host: "a"})
		s.must(s.Pause("web"))
		s.must(s.Delete("old"))
		s.must(s.Disable("b", "fan"))
		s.must(s.Enable("b"))
		s.must(s.ForceDown("a", true))
		settle()
		hosts, servers := s.Hosts(), s.Servers()
		s.equal("hosts", []any{hosts[0].ForcedDown, hosts[0].Guests, hosts[1].Disabled}, []any{true, []string{"web"}, false})
		s.equal("servers", []sim.State{servers[0].State, servers[1].State}, []sim.State{sim.Paused, sim.Deleted})
		s.equal("violations", append(s.Violations(), s.Settled()...), []string(nil))
	})
}
