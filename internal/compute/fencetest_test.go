package compute_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

const mac = "02:00:00:00:00:0a"

func (b *bench) answers(host string) {
	h, _ := b.world.Host(host)
	b.macs[h.Address] = mac
}

func TestCompareFence(t *testing.T) {
	for name, tc := range map[string]struct {
		tells   bmc.Identity
		answers []string // with mac
		outcome compute.Outcome
		code    string
	}{
		"nothing told":          {outcome: compute.Undecided, code: "no-identity"},
		"only placeholders":     {tells: bmc.Identity{SerialNumber: "To Be Filled By O.E.M.", HostName: "localhost"}, outcome: compute.Undecided, code: "no-identity"},
		"nothing in common":     {tells: bmc.Identity{SerialNumber: "S1", HostName: "installer", MACs: []string{mac}}, outcome: compute.Undecided, code: "no-match"},
		"service name":          {tells: bmc.Identity{HostName: "C1.example."}, outcome: compute.Own, code: "matches"},
		"hypervisor name":       {tells: bmc.Identity{HostName: "node-c1"}, outcome: compute.Own, code: "matches"},
		"another's name":        {tells: bmc.Identity{HostName: "c3"}, outcome: compute.Foreign, code: "foreign"},
		"MAC over a stale name": {tells: bmc.Identity{HostName: "c3", MACs: []string{"02-00-00-00-00-0A"}}, answers: []string{"c1"}, outcome: compute.Own, code: "matches"},
		"another's MAC":         {tells: bmc.Identity{HostName: "c1", MACs: []string{mac}}, answers: []string{"c3"}, outcome: compute.Foreign, code: "foreign"},
		"a MAC for two hosts":   {tells: bmc.Identity{MACs: []string{mac}}, answers: []string{"c1", "c3"}, outcome: compute.Undecided, code: "no-match"},
	} {
		onBench(t, name, nil, func(b *bench) {
			b.bmc("c1").SetIdentity(tc.tells)
			for _, host := range tc.answers {
				b.answers(host)
			}
			if got := b.compare("c1"); got.Outcome != tc.outcome || got.Reason.Code != tc.code || len(b.events("power-off")) > 0 {
				b.Fatalf("got %+v, want %s (%s)", got, tc.outcome, tc.code)
			}
		})
	}
	onBench(t, "swapped", func(b *bench) { b.swap("c3", "c4") }, func(b *bench) {
		b.bmc("c3").SetIdentity(bmc.Identity{HostName: "c3"})
		b.bmc("c4").SetIdentity(bmc.Identity{HostName: "c4"})
		if got := b.compare("c3").Reason.Text; !strings.Contains(got, "c3 and c4 are swapped") {
			b.Fatal(got)
		}
	})
}

func TestAChangedIdentityIsAFindingUntilATestPasses(t *testing.T) {
	onBench(t, "", nil, func(b *bench) {
		b.bmc("c1").SetIdentity(bmc.Identity{SerialNumber: "old"})
		b.must(b.begin("c1", 1))
		b.end(compute.Own, "proved")
		b.bmc("c1").SetIdentity(bmc.Identity{SerialNumber: "new"})
		for range 2 {
			if got, pin := b.compare("c1"), b.pin("c1", 1); got.Outcome != compute.Undecided || pin.Proved() || pin.Finding().Code != "bmc-changed" || pin.Identities[0].Serial != "old" {
				b.Fatalf("after the change: %+v, %+v", got, pin)
			}
		}
		b.must(b.begin("c1", 1))
		b.end(compute.Own, "proved")
		if pin := b.pin("c1", 1); !pin.Proved() || !pin.Finding().IsZero() || pin.Identities[0].Serial != "new" {
			b.Fatalf("after the test: %+v", pin)
		}
		// A match of names pins again, but the old machine's proof does not pass to the new one.
		b.bmc("c1").SetIdentity(bmc.Identity{SerialNumber: "third", HostName: "c1"})
		if b.compare("c1"); b.pin("c1", 1).Proved() || !b.pin("c1", 1).Finding().IsZero() {
			b.Fatalf("after the match: %+v", b.pin("c1", 1))
		}
	})
}

func TestPowerOffProves(t *testing.T) {
	for name, tc := range map[string]struct {
		setup func(*bench)
		level int
	}{
		"a BMC":          {level: 1},
		"without probes": {func(b *bench) { b.noProbes = true }, 1},
		"a slow BMC": {func(b *bench) {
			b.bmc("c1").Set(bmc.Quirks{Vendor: "idrac10", OffDelay: 45 * time.Second, OnDelay: 45 * time.Second})
		}, 1},
		"a PDU": {func(b *bench) { b.entries["c1"] = append(b.entries["c1"], sim.PDUURL("c1")) }, 2},
	} {
		onBench(t, name, tc.setup, func(b *bench) {
			b.must(b.begin("c1", tc.level))
			test := b.end(compute.Own, "proved")
			c1, _ := b.world.Host("c1")
			if pin := b.pin("c1", tc.level); !c1.Alive || !pin.Proved() || pin.Test.By != "ann" || !pin.Test.Ended.Equal(test.Ended) || len(b.events("power-off")) != 1 {
				b.Fatalf("alive = %t, pin = %+v, events = %v", c1.Alive, pin, b.world.Events())
			}
			if pdu := len(b.events("outlet-off")) > 0; pdu != (tc.level == 2) || pdu && b.pin("c1", 1).Proved() {
				b.Fatalf("another level was used or proved: %v", b.world.Events())
			}
		})
	}
}

func TestPowerOffIsRefused(t *testing.T) {
	onBench(t, "", nil, func(b *bench) {
		b.refused("c3", 1, "has-servers", "not-in-maintenance")
		b.refused("c4", 1, "not-in-maintenance")
		b.refused("c1", 2, "bad-request")
		if _, err := b.StartFenceTest(b.ctx, compute.FenceTestRequest{Host: "c1", Level: 1, Device: "redfish other"}, b.neighbours, "ann"); err == nil {
			b.Fatal("a device that nobody agreed to was accepted")
		}
		b.bmc("c1").SetIdentity(bmc.Identity{HostName: "c3"})
		b.refused("c1", 1, "foreign", "has-servers")
		b.bmc("c1").SetIdentity(bmc.Identity{HostName: "c4"})
		b.refused("c1", 1, "foreign", "not-in-maintenance")
		b.bmc("c1").SetIdentity(bmc.Identity{})
		b.must(b.world.SetBMC("c1", sim.Down))
		b.refused("c1", 1, "unreadable")
		b.must(b.world.SetBMC("c1", sim.Up))
		b.must(b.world.Hang("c2"))
		time.Sleep(time.Minute)
		b.refused("c2", 1, "silent")
		b.must(b.begin("c1", 1))
		time.Sleep(10 * time.Second)
		b.refused("c1", 1, "testing")
	})
	onBench(t, "Lifeboat's own machine", func(b *bench) { b.self.ServerID = "ab-12" }, func(b *bench) {
		b.bmc("c1").SetIdentity(bmc.Identity{UUID: "AB-12"})
		b.refused("c1", 1, "runs-lifeboat")
	})
	onBench(t, "no record, no power-off", nil, func(b *bench) {
		b.compare("c1")
		b.storeDown.Store(true)
		err := b.begin("c1", 1)
		if time.Sleep(time.Minute); err == nil || len(b.events("power-off")) > 0 {
			b.Fatalf("error = %v, events = %v", err, b.world.Events())
		}
	})
}

func TestPowerOffFindsSwappedEntries(t *testing.T) {
	onBench(t, "", func(b *bench) { b.swap("c1", "c2") }, func(b *bench) {
		for _, step := range [][2]string{{"c1", "c1 and c2 look swapped"}, {"c2", "c2 and c1 are swapped"}} {
			b.must(b.begin(step[0], 1))
			if got := b.end(compute.Foreign, "swapped").Reason.Text; !strings.Contains(got, step[1]) || b.pin(step[0], 1).Finding().Code != "swapped" {
				b.Fatal(got)
			}
		}
		b.swap("c1", "c2")
		b.must(b.Reload(b.ctx, b.settings()))
		for _, host := range []string{"c1", "c2"} {
			b.must(b.begin(host, 1))
			b.end(compute.Own, "proved")
		}
	})
}

func TestAWrongEntryHitsAHostWithServers(t *testing.T) {
	for name, setup := range map[string]func(*bench){
		"swapped":            func(b *bench) { b.swap("c1", "c3") },
		"the same BMC twice": func(b *bench) { b.must(b.world.Miswire("c1", "c3")) },
	} {
		onBench(t, name, setup, func(b *bench) {
			b.must(b.begin("c1", 1))
			test := b.end(compute.Foreign, "foreign")
			time.Sleep(3 * time.Minute)
			offs, ons := b.events("power-off"), b.events("power-on")
			if !slices.Equal(test.Silent, []string{"c3"}) || len(offs) != 1 || ons[0].At.Sub(offs[0].At) > 3*time.Second {
				b.Fatalf("silent = %v, events = %v", test.Silent, b.world.Events())
			}
			if c3, _ := b.world.Host("c3"); len(c3.Guests) != 1 {
				b.Fatalf("its server was not restarted in place: %+v", c3)
			}
			b.refused("c1", 1, "foreign", "has-servers")
			if _, err := b.Power(b.ctx, "c1", compute.PowerOff, true, "ann"); err == nil {
				b.Fatal("the wrong device is still used")
			}
		})
	}
	onBench(t, "no compute host", func(b *bench) {
		b.must(b.world.AddHost(sim.HostSpec{Name: "other", Ironic: true}))
		b.entries["c1"] = []string{sim.BMCURL("other")}
	}, func(b *bench) {
		b.must(b.begin("c1", 1))
		b.end(compute.Foreign, "foreign")
		b.refused("c1", 1, "wrong-bmc")
	})
}

func TestPowerComesBackWhateverHappens(t *testing.T) {
	for name, tc := range map[string]struct {
		quirks    bmc.Quirks
		meanwhile func(*bench)
		outcome   compute.Outcome
		code      string
	}{
		"off is refused": {quirks: bmc.Quirks{RefuseOff: 500}, outcome: compute.Undecided, code: "not-off"},
		"off comes late": {quirks: bmc.Quirks{OffDelay: 3 * time.Minute}, outcome: compute.Undecided, code: "not-off"},
		"the BMC is away": {outcome: compute.Own, code: "proved", meanwhile: func(b *bench) {
			b.must(b.world.SetBMC("c1", sim.Down))
			time.Sleep(20 * time.Minute)
			b.must(b.world.SetBMC("c1", sim.Up))
		}},
		"Nova and the store are down": {outcome: compute.Own, code: "proved", meanwhile: func(b *bench) {
			b.storeDown.Store(true)
			b.must(b.world.SetPart(sim.NovaAPI, sim.Down))
			time.Sleep(10 * time.Second)
			b.allPowered()
			b.storeDown.Store(false)
		}},
		"the entry is changed": {outcome: compute.Own, code: "proved", meanwhile: func(b *bench) {
			delete(b.entries, "c1")
			b.must(b.Reload(b.ctx, b.settings()))
		}},
		"the host does not boot": {outcome: compute.Undecided, code: "no-return", meanwhile: func(b *bench) { b.must(b.world.Wreck("c1")) }},
		"another host fails too": {outcome: compute.Undecided, code: "not-alone", meanwhile: func(b *bench) {
			b.must(b.world.Crash("c3"))
			time.Sleep(30 * time.Second)
			if web, _ := b.world.Server("web"); web.Host != "c4" {
				b.Fatalf("the test held up a real recovery: %+v", web)
			}
		}},
	} {
		onBench(t, name, nil, func(b *bench) {
			b.bmc("c1").Set(tc.quirks)
			b.must(b.begin("c1", 1))
			if time.Sleep(500 * time.Millisecond); tc.meanwhile != nil {
				tc.meanwhile(b)
			}
			b.end(tc.outcome, tc.code)
			time.Sleep(2 * time.Minute)
			b.allPowered()
		})
	}
}

func TestFenceTestKilledAtEachStep(t *testing.T) {
	for name, tc := range map[string]struct {
		setup   func(*bench)
		level   int
		outcome compute.Outcome
		code    string
	}{
		"right":   {nil, 1, compute.Own, "proved"},
		"slow":    {func(b *bench) { b.bmc("c1").Set(bmc.Quirks{OffDelay: 45 * time.Second}) }, 1, compute.Own, "proved"},
		"PDU":     {func(b *bench) { b.entries["c1"] = append(b.entries["c1"], sim.PDUURL("c1")) }, 2, compute.Own, "proved"},
		"swapped": {func(b *bench) { b.swap("c1", "c2") }, 1, compute.Foreign, "swapped"},
		"hits c3": {func(b *bench) { b.must(b.world.Miswire("c1", "c3")) }, 1, compute.Foreign, "foreign"},
	} {
		var steps int64
		onBench(t, name, tc.setup, func(b *bench) {
			before := b.steps.Load()
			b.must(b.begin("c1", tc.level))
			b.end(tc.outcome, tc.code)
			if steps = b.steps.Load() - before; steps < 12 {
				b.Fatalf("only %d steps were counted", steps)
			}
		})
		for step := range steps {
			downFor := []time.Duration{time.Second, time.Second, 3 * time.Minute}[step%3]
			onBench(t, fmt.Sprintf("%s, step %d", name, step+1), tc.setup, func(b *bench) {
				b.killAt.Store(b.steps.Load() + step + 1)
				_ = b.begin("c1", tc.level) // it fails if the kill comes first
				select {
				case <-b.ctx.Done():
				case <-time.After(5 * time.Minute):
					b.Fatal("the daemon was never killed")
				}
				time.Sleep(downFor)
				b.start()
				var test compute.FenceTest
				for range 5 {
					time.Sleep(time.Minute)
					var err error
					test, err = b.LatestFenceTest(b.ctx)
					if b.must(err); (test.Host == "" || !test.Ended.IsZero()) && len(b.world.Stranded()) == 0 {
						break
					}
				}
				b.allPowered()
				if test.Host != "" && (test.Ended.IsZero() || test.Outcome != tc.outcome && test.Reason.Code != "interrupted") {
					b.Fatalf("the test is %+v", test)
				}
				// The simulator objects to any power-off of a living host, which is the test's purpose.
				broken := slices.DeleteFunc(b.world.Violations(), func(v string) bool { return strings.Contains(v, "is powered off") })
				if stranded := b.world.Stranded(); len(broken)+len(stranded) > 0 {
					b.Fatal(broken, stranded)
				}
			})
		}
	}
}

func TestALateOffStartsNoRecovery(t *testing.T) {
	for delay := 3 * time.Minute; delay < 3*time.Minute+5*time.Second; delay += time.Second {
		onBench(t, delay.String(), func(b *bench) { b.entries["c1"] = []string{sim.BMCURL("c3")} }, func(b *bench) {
			b.bmc("c3").Set(bmc.Quirks{OffDelay: delay})
			b.must(b.begin("c1", 1))
			time.Sleep(10 * time.Second)
			b.bmc("c3").Set(bmc.Quirks{})
			test := b.end(compute.Undecided, "not-off")
			time.Sleep(3 * time.Minute)
			broken := slices.DeleteFunc(b.world.Violations(), func(v string) bool { return strings.Contains(v, "is powered off") })
			if web, _ := b.world.Server("web"); web.Host != "c3" || !slices.Equal(test.Silent, []string{"c3"}) || len(broken) > 0 {
				b.Fatalf("web is on %s, silent = %v, violations = %q", web.Host, test.Silent, broken)
			}
		})
	}
}

func TestLifeboatsOwnMachineIsKnownByName(t *testing.T) {
	onBench(t, "", func(b *bench) { b.self.Name = "ctl.example" }, func(b *bench) {
		b.bmc("c1").SetIdentity(bmc.Identity{HostName: "CTL"})
		b.refused("c1", 1, "runs-lifeboat")
	})
}

func TestAWrongLaterLevelIsNotUsed(t *testing.T) {
	onBench(t, "", func(b *bench) { b.entries["c1"] = append(b.entries["c1"], sim.PDUURL("c2")) }, func(b *bench) {
		b.bmc("c1").SetIdentity(bmc.Identity{HostName: "c1"})
		b.must(b.begin("c1", 2))
		b.end(compute.Foreign, "foreign")
		b.must(b.begin("c1", 1))
		b.end(compute.Own, "proved")
		b.must(b.world.SetBMC("c1", sim.Down))
		before := len(b.events("outlet-off"))
		if _, err := b.Power(b.ctx, "c1", compute.PowerOff, true, "ann"); err == nil || len(b.events("outlet-off")) > before {
			b.Fatal("the wrong outlet is still used")
		}
	})
}

func TestStatusSaysThatATestHasLeftThePowerOff(t *testing.T) {
	onBench(t, "", nil, func(b *bench) {
		b.must(b.begin("c1", 1))
		time.Sleep(500 * time.Millisecond)
		b.must(b.world.SetBMC("c1", sim.Down))
		time.Sleep(time.Minute)
		s, err := b.Status(b.ctx)
		if b.must(err); len(s.Warnings) != 1 || s.Warnings[0].Code != "test-left-off" || s.Warnings[0].Remedy == "" {
			b.Fatalf("warnings = %+v", s.Warnings)
		}
	})
}
