package sim_test

import (
	"slices"
	"testing"
	"time"

	"lifeboat/internal/sim"
)

// moves is a story in which a server is evacuated from one crashed host to another host.
func moves(spec sim.ServerSpec, from, to string) func(*stage) {
	return func(s *stage) {
		s.AddImage(sim.Image{Name: "tagged", Tags: []string{"evacuable"}})
		s.AddImage(sim.Image{Name: "marked", Properties: map[string]string{"evacuable": "true"}})
		spec.Name, spec.Host = "db", from
		s.add(spec)
		s.down(from)
		s.evacuate("db", to)
		settle()
		s.equal("host", s.server("db").Host, to)
	}
}

func poweredOffAfter(fault func(*sim.World, string) error) func(*stage) {
	return func(s *stage) {
		s.must(fault(s.World, "a"))
		s.off("a")
	}
}

func TestPromises(t *testing.T) {
	yes, no := map[string]string{"evacuable": "True"}, map[string]string{"evacuable": "false"}
	const (
		guestsRun = "promise 3: a is powered off while its guests run"
		diskLost  = "promise 3: db loses its local disk, and nobody opted in"
	)
	for _, c := range []struct {
		name  string
		story func(*stage)
		want  []string
	}{
		{"a proper recovery", func(s *stage) {
			s.must(s.Hang("a"))
			s.off("a")
			s.forceDown("a")
			s.evacuate("web", "b")
			settle()
			s.on("a")
			settle()
			s.putService("a", `{"forced_down":false}`)
			s.equal("guests", s.server("web").RunsOn, []string{"b"})
		}, nil},

		{"evacuating a hung host", func(s *stage) {
			s.must(s.Hang("a"))
			settle()
			s.evacuate("web", "b")
		}, []string{"promise 1: web is rebuilt while a still holds its guest", "promise 1: web has guests on both a and b"}},
		{"evacuating twice", func(s *stage) {
			s.down("a")
			s.evacuate("web", "b")
			time.Sleep(time.Second)
			s.evacuate("web", "c")
		}, []string{"promise 1: web is being rebuilt twice at once, on b and c", "promise 1: web has guests on both b and c"}},
		{"resending after the destination died", func(s *stage) {
			s.down("a")
			s.evacuate("web", "b")
			time.Sleep(time.Second)
			s.must(s.Hang("b"))
			s.off("b")
			s.evacuate("web", "c")
		}, nil},

		{"powering off a healthy host", func(s *stage) { s.off("a") }, []string{guestsRun}},
		{"powering off a cut host", poweredOffAfter((*sim.World).Cut), []string{guestsRun}},
		{"powering off an agentless host", poweredOffAfter((*sim.World).KillAgent), []string{guestsRun}},
		{"powering off a booting host", poweredOffAfter((*sim.World).Reboot), nil},
		{"cutting a healthy host's outlet", func(s *stage) { s.power(sim.PDUURL("a"), "ForceOff") }, []string{guestsRun}},
		{"powering off an empty host", func(s *stage) { s.off("b") }, []string{"promise 2: b is powered off while it is alive"}},
		{"powering off an empty hung host", func(s *stage) {
			s.must(s.Hang("b"))
			s.off("b")
		}, []string{"promise 3: b is powered off with nothing to move"}},
		{"powering off a host that has rebooted", func(s *stage) {
			s.must(s.Reboot("a"))
			settle()
			s.off("a")
		}, []string{"promise 2: a is powered off while it is alive"}},
		{"powering off through a miswired BMC", func(s *stage) {
			s.must(s.Miswire("b", "a"))
			s.off("b")
		}, []string{guestsRun}},
		{"powering off by order", func(s *stage) {
			s.must(s.Waive("a", true))
			s.forceDown("a")
			s.off("a")
		}, nil},
		{"fencing again a source that came on", func(s *stage) {
			s.down("a")
			s.must(s.PowerOn("a"))
			settle()
			s.off("a")
		}, nil},
		{"fencing again once a guest runs there", func(s *stage) {
			s.down("a")
			s.must(s.PowerOn("a"))
			settle()
			s.act(`{"os-start":null}`)
			settle()
			s.off("a")
		}, []string{guestsRun}},
		{"forcing down a host with guests", func(s *stage) { s.forceDown("a") },
			[]string{"promise 2: a is forced down while it is powered and holds guests"}},
		{"powering on mid-move", func(s *stage) {
			s.down("a")
			s.evacuate("web", "b")
			s.on("a")
		}, []string{"promise 3: a is powered on while web is still moving from it"}},

		{"a local disk", moves(sim.ServerSpec{LocalDisk: true}, "c", "b"), []string{diskLost}},
		{"a local disk opted out", moves(sim.ServerSpec{LocalDisk: true, Metadata: no}, "c", "b"), []string{diskLost}},
		{"an ephemeral disk", moves(sim.ServerSpec{Flavor: sim.Flavor{EphemeralGiB: 1}}, "c", "b"), []string{diskLost}},
		{"opting in by tag", moves(sim.ServerSpec{LocalDisk: true, Tags: []string{"evacuable"}}, "c", "b"), nil},
		{"opting in by metadata", moves(sim.ServerSpec{LocalDisk: true, Metadata: yes}, "c", "b"), nil},
		{"opting in by flavor", moves(sim.ServerSpec{LocalDisk: true, Flavor: sim.Flavor{Specs: yes}}, "c", "b"), nil},
		{"opting in by image tag", moves(sim.ServerSpec{LocalDisk: true, Image: "tagged"}, "c", "b"), nil},
		{"opting in by image property", moves(sim.ServerSpec{LocalDisk: true, Image: "marked"}, "c", "b"), nil},
		{"a shared disk inside its pool", moves(sim.ServerSpec{LocalDisk: true}, "a", "b"), nil},
		{"a shared disk outside its pool", moves(sim.ServerSpec{LocalDisk: true}, "a", "c"),
			[]string{"promise 3: db is rebuilt outside pool ceph, and nobody opted in"}},

		{"moving a stopped server", moves(sim.ServerSpec{State: sim.Stopped}, "a", "b"), nil},
		{"starting a stopped server", func(s *stage) {
			s.must(s.Stop("web"))
			settle()
			s.act(`{"reboot":{"type":"HARD"}}`)
		}, []string{"promise 4: web is started, though its owner stopped it", "promise 4: web runs, though its owner stopped it"}},
		{"moving over a pending stop", func(s *stage) {
			s.down("a")
			s.must(s.Stop("web"))
			s.evacuate("web", "b")
		}, []string{"promise 4: web runs, though its owner stopped it"}},
		{"moving over a pending delete", func(s *stage) {
			s.must(s.Crash("a"))
			s.must(s.Delete("web"))
			s.forceDown("a")
			s.evacuate("web", "b")
		}, []string{"promise 4: web lives on, though its owner deleted it"}},
		{"a delete mid-move", func(s *stage) {
			s.down("a")
			s.evacuate("web", "b")
			time.Sleep(time.Second)
			s.must(s.Delete("web"))
		}, nil},
		{"unlocking", func(s *stage) {
			s.must(s.Lock("web", true))
			s.act(`{"unlock":null}`)
		}, []string{"promise 4: web loses somebody else's lock"}},
		{"undoing somebody's disable", func(s *stage) {
			s.must(s.Disable("a", "fan"))
			settle()
			s.putService("a", `{"status":"disabled","disabled_reason":"fan"}`)
			s.putService("a", `{"status":"disabled","disabled_reason":"ours"}`)
			s.putService("a", `{"status":"enabled"}`)
		}, []string{`promise 4: a loses somebody else's disable reason "fan"`, "promise 4: a is enabled, though somebody else disabled it"}},
		{"undoing our own disable", func(s *stage) {
			s.putService("a", `{"status":"disabled","disabled_reason":"ours"}`)
			s.putService("a", `{"status":"enabled"}`)
		}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			play(t, sim.Options{}, func(s *stage) {
				c.story(s)
				settle()
				if got := append(s.Violations(), s.Settled()...); !slices.Equal(got, c.want) {
					s.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestStrandedListsWhatShouldRun(t *testing.T) {
	play(t, sim.Options{}, func(s *stage) {
		s.add(sim.ServerSpec{Name: "paused", Host: "a", State: sim.Paused})
		s.add(sim.ServerSpec{Name: "stopped", Host: "a", State: sim.Stopped})
		s.equal("at first", s.Stranded(), []string(nil))
		s.must(s.Reboot("a"))
		settle()
		s.equal("after Nova has stopped them", s.Stranded(), []string{"web"})
		s.act(`{"os-start":null}`)
		settle()
		s.equal("after a start", s.Stranded(), []string(nil))
	})
}
