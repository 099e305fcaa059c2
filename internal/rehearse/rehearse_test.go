package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
	"lifeboat/internal/snapshot/snapshottest"
)

// small is hosts c1 and c2 in az1 and c3 and c4 in az2, each with room for one server. Servers a and b run on c1.
type small struct {
	*snapshot.Snapshot
	Setup
}

func newSmall() *small {
	s := &small{&snapshot.Snapshot{Taken: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Tag: "evacuable", Pins: true, Daemon: &snapshot.Daemon{}},
		Setup{Policy: compute.DefaultPolicy(), Devices: map[string]Device{}}}
	s.Services.SchedulersUp = 1
	for n := range 4 {
		host := fmt.Sprint("c", n+1)
		s.Services.Compute = append(s.Services.Compute, inventory.Service{Host: host, Zone: fmt.Sprint("az", n/2+1), Up: true})
		s.Hypervisors = append(s.Hypervisors, inventory.Hypervisor{ID: host, Host: host})
		s.Providers = append(s.Providers, inventory.Provider{ID: host, Free: inventory.Resources{"VCPU": 4, "MEMORY_MB": 1024, "DISK_GB": 100}})
		s.Devices[strings.ToUpper(host)+".example.test"] = Device{Name: "bmc"}
	}
	s.add("a", "c1")
	s.add("b", "c1").Metadata = map[string]string{"lifeboat:priority": "900"}
	return s
}

func (s *small) add(name, host string) *inventory.Server {
	s.Servers = append(s.Servers, inventory.Server{ID: "id-" + name, Name: name, Host: host, State: inventory.Active, Power: inventory.GuestRunning,
		Launched: true, Flavor: inventory.Flavor{VCPUs: 1, RAMMiB: 1024, RootGiB: 10}})
	return &s.Servers[len(s.Servers)-1]
}

func (s *small) a() *inventory.Server { return &s.Servers[0] }

// summary has "server>host" for each move in order, then "server:code" for each that stays down, then the holds.
func summary(r Result) string {
	var words []string
	for _, m := range r.Moves {
		word := m.Name + ">" + m.To
		for flag, set := range map[string]bool{"+rebuilt": m.Rebuilt, "+relaxed": m.Relaxed != "", "+stopped": m.Stopped} {
			if set {
				word += flag
			}
		}
		words = append(words, word)
	}
	for _, s := range r.Down {
		words = append(words, s.Name+":"+s.Why.Code)
	}
	for _, s := range r.Idle {
		words = append(words, s.Name+":idle")
	}
	for _, note := range slices.Concat(r.Holds, r.Warnings) {
		words = append(words, "!"+note.Code)
	}
	return strings.Join(words, " ")
}

func TestOutcomes(t *testing.T) {
	group := func(s *small, policy inventory.GroupPolicy, members ...string) {
		s.Groups = []inventory.Group{{ID: "g", Name: "g", Policy: policy, MaxPerHost: 1, Members: members}}
	}
	trouble := func(s *small, why reason.Reason, backed bool) {
		s.Daemon.Devices, s.Devices["c1"] = map[string]reason.Reason{"c1": why}, Device{Name: "bmc", Backed: backed}
	}
	failing := reason.New("bmc-failing", "login refused")
	for _, c := range []struct {
		name, fail string
		change     func(*small)
		want       string
	}{
		{"home first, by priority", "c1", func(*small) {}, "b>c2 a>c3"},
		{"scarce room", "c1", func(s *small) { s.Providers = s.Providers[:2] }, "b>c2 a:no-room"},
		{"two hosts want one place", "c1 c2", func(s *small) {
			s.Providers, s.add("z", "c2").Metadata = s.Providers[:3], map[string]string{"instanceha:restart_priority": "1", "lifeboat:priority": "999"}
		}, "z>c3 b:no-room a:no-room"},
		{"max_down", "c1 c2 c3", func(*small) {}, "a:too-many-down b:too-many-down !too-many-down"},
		{"max_down counts hosts that are down", "c1 c2", func(s *small) { s.Services.Compute[3].Up = false },
			"a:too-many-down b:too-many-down !too-many-down !others-down"},
		{"no scheduler", "c1", func(s *small) { s.Services.SchedulersUp = 0 }, "a:no-scheduler b:no-scheduler !no-scheduler"},
		{"no fence entry", "c1", func(s *small) { s.Devices = map[string]Device{"c9": {}} }, "b:no-device a:no-device !no-such-host"},
		{"failing device", "c1", func(s *small) { trouble(s, failing, false) }, "b:bmc-failing a:bmc-failing"},
		{"second level", "c1", func(s *small) { trouble(s, failing, true) }, "b>c2 a>c3"},
		{"wrong device", "c1", func(s *small) { trouble(s, reason.New(wrongDevice, "it lies"), true) }, "b:wrong-bmc a:wrong-bmc"},
		{"blind device", "c1", func(s *small) { s.Devices["c1"] = Device{Name: "noop", Blind: true} }, "b>c2 a>c3"},
		{"paused", "c1", func(s *small) { s.Daemon.Pauses = []compute.Pause{{Host: "c1", By: "ann"}} }, "a:paused b:paused"},
		{"runs Lifeboat", "c1", func(s *small) { s.Daemon.Self = "c1" }, "a:runs-lifeboat b:runs-lifeboat"},
		{"locked destination", "c1", func(s *small) { s.Daemon.Locks = []maintenance.Lock{{Host: "c2", By: "ann"}} }, "b>c3 a>c4"},
		{"displaced goes home", "c1", func(s *small) {
			s.Daemon.Displaced = []maintenance.Displaced{{ServerID: "id-b", Home: "az2", Host: "c1"}}
		}, "b>c3 a>c2"},
		{"down already", "c1", func(s *small) {
			s.Services.Compute[0].Up = false
			s.Services.Compute[0].Flags = inventory.Flags{ForcedDown: true, Disabled: true, DisabledReason: "lifeboat: recovering since 2027-01-01T00:00:00Z"}
		}, "b>c2 a>c3 !already-down"},
		{"local disk", "c1", func(s *small) { s.a().ImageID = "plain" }, "b>c2 a:local-disk"},
		{"tagged image", "c1", func(s *small) {
			s.a().ImageID, s.Images = "ha", []inventory.Image{{ID: "ha", Tags: []string{"evacuable"}}}
		}, "b>c2 a>c3+rebuilt"},
		{"images unread", "c1", func(s *small) { s.a().ImageID, s.Unread.Images = "ha", "Glance is down" }, "b>c2 a:image-unknown"},
		{"shared storage", "c1", func(s *small) {
			s.Aggregates, s.Policy.Move.SharedStorage = []inventory.Aggregate{{Name: "ceph", Hosts: []string{"c1", "c4"}}}, []string{"ceph"}
			s.a().ImageID = "plain"
		}, "b>c2 a>c4"},
		{"pin", "c1", func(s *small) { s.a().PinnedZone = "az1" }, "b>c2 a:no-room"},
		{"strict domain", "c1", func(s *small) { s.Policy.Move.Domains.Strict = true }, "b>c2 a:no-room"},
		{"trait", "c1", func(s *small) {
			s.a().Flavor.Specs, s.Providers[3].Traits = map[string]string{"trait:CUSTOM_X": "required"}, []string{"CUSTOM_X"}
		}, "b>c2 a>c4"},
		{"one GPU for two", "c1", func(s *small) {
			gpu := map[string]string{"resources:VGPU": "1"}
			s.a().Flavor.Specs, s.Servers[1].Flavor.Specs = gpu, gpu
			s.Providers[3].Free["VGPU"], s.Providers[3].Free["MEMORY_MB"] = 1, 4096
		}, "b>c4 a:no-room"},
		{"pinned CPUs on old hosts", "c1", func(s *small) { s.a().Flavor.Specs = map[string]string{"hw:cpu_policy": "dedicated"} }, "b>c2 a>c3"},
		{"anti-affinity", "c1", func(s *small) { s.add("m", "c3"); group(s, inventory.AntiAffinity, "id-a", "id-m") }, "b>c2 a>c4"},
		{"affinity", "c1", func(s *small) {
			group(s, inventory.Affinity, "id-a", "id-b")
			s.Providers[3].Free["MEMORY_MB"] = 2048
		}, "b:no-room a:no-room"},
		{"affinity with the database", "c1", func(s *small) {
			group(s, inventory.Affinity, "id-a", "id-b")
			s.Providers[3].Free["MEMORY_MB"], s.GroupDatabase = 2048, true
		}, "b>c4+relaxed a>c4"},
		{"stopped", "c1", func(s *small) { s.a().State, s.a().Power = inventory.Stopped, inventory.GuestShutdown }, "b>c2 a:idle"},
		{"stopped moves", "c1", func(s *small) {
			s.a().State, s.a().Power, s.Policy.Move.MoveStopped = inventory.Stopped, inventory.GuestShutdown, true
		}, "b>c2 a>c3+stopped"},
		{"recovery action", "c1", func(s *small) {
			s.a().Metadata, s.Policy.Move.MoveStopped = map[string]string{"lifeboat:recovery_action": "stop"}, true
		}, "b>c2 a>c3+stopped a:recovery-action"},
		{"paused guest", "c1", func(s *small) { s.a().State, s.a().Power = inventory.Paused, inventory.GuestPaused }, "b>c2 a:state"},
		{"none selected", "c1", func(s *small) { s.Policy.Move.Select.Metadata = true }, "b:not-selected a:not-selected"},
		{"spare", "c1", func(s *small) {
			s.Providers, s.Policy.Recover.Spares = s.Providers[:2], recovery.SparesByZone
			s.Services.Compute[1].Flags = inventory.Flags{Disabled: true, DisabledReason: "reserved"}
		}, "b>c2 a:no-room"},
		{"long waits", "c1", func(s *small) {
			s.Policy.Recover.WaitForReturn, s.Policy.Recover.Delay, s.Policy.Move.Stagger = time.Hour, time.Hour, time.Hour
		}, "b>c2 a>c3"},
		{"no Placement", "c1", func(s *small) { s.Providers, s.Unread.Providers = nil, "denied" }, "b>c2 a>c2 !no-placement"},
		{"empty host", "c4", func(*small) {}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSmall()
			c.change(s)
			r, err := Run(t.Context(), s.Snapshot, s.Setup, Request{Hosts: strings.Fields(c.fail)})
			if got := summary(r); err != nil || got != c.want {
				t.Errorf("got %q (%v), want %q\n%+v %+v", got, err, c.want, r.Hosts, r.Down)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	s := newSmall()
	s.Services.Compute[2] = inventory.Service{Host: "c3", Unknown: true}
	refused := func(cloud *snapshot.Snapshot, r Request, want ...string) {
		t.Helper()
		_, err := Run(t.Context(), cloud, s.Setup, r)
		var codes []string
		if refusal, ok := errors.AsType[*reason.Refusal](err); ok {
			for _, b := range refusal.Blockers {
				codes = append(codes, b.Code)
			}
		}
		if !slices.Equal(codes, want) {
			t.Errorf("%+v: got %v, want %v", r, err, want)
		}
	}
	refused(s.Snapshot, Request{Hosts: []string{"c9", "c1", "c3", "c9"}}, "no-such-host", "unknown")
	refused(s.Snapshot, Request{Domain: "az9"}, "no-such-domain")
	refused(snapshottest.Generate(snapshottest.Shape{Hosts: 2, Zones: 1, Servers: MaxServers + 1}), Request{Domain: "az1"}, "too-large")
	s.Policy.Move.Tag = "ha"
	refused(s.Snapshot, Request{Hosts: []string{"c1"}}, "other-tag")
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := newSmall()
	if _, err := Run(ctx, s.Snapshot, s.Setup, Request{Domain: "az1"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLimits(t *testing.T) {
	s := newSmall()
	s.Pins, s.Daemon, s.Providers = false, nil, s.Providers[:3]
	r, err := Run(t.Context(), s.Snapshot, s.Setup, Request{Hosts: []string{"c1"}})
	var codes []string
	for _, limit := range r.Limits {
		codes = append(codes, limit.Code)
	}
	if want := []string{"estimate", "filters", "pins", "rebuilds", "no-daemon"}; err != nil || !slices.Equal(codes, want) {
		t.Fatalf("got %v (%v), want %v", codes, err, want)
	}
	// Lifeboat names a host at home, and leaves it to Nova to find the only other.
	if home, away := r.Moves[0], r.Moves[1]; home.Estimate || home.Away || !away.Estimate || !away.Away || away.Domain != "az2" {
		t.Errorf("moves: %+v", r.Moves)
	}
}

func TestTightDomainRepeatsAndAccountsForEveryServer(t *testing.T) {
	shape := snapshottest.Shape{Seed: 7, Hosts: 9, Servers: 150, Full: 0.85}
	cloud := snapshottest.Generate(shape)
	setup := Setup{Policy: compute.DefaultPolicy(), Devices: map[string]Device{}}
	for n := range shape.Hosts {
		setup.Devices[snapshottest.Host(n)] = Device{Name: "bmc"}
	}
	first, err := Run(t.Context(), cloud, setup, Request{Domain: "AZ2"})
	if err != nil || len(first.Hosts) != 3 || len(first.Moves) == 0 || !strings.Contains(summary(first), "no-room") {
		t.Fatalf("%v: %s", err, summary(first))
	}
	lost := 0
	for _, s := range cloud.Servers {
		if slices.ContainsFunc(first.Hosts, func(h Host) bool { return h.Name == s.Host }) {
			lost++
		}
	}
	if n := len(first.Moves) + len(first.Down) + len(first.Idle); n != lost {
		t.Errorf("the result has %d of %d servers", n, lost)
	}
	for range 5 {
		if again, err := Run(t.Context(), cloud, setup, Request{Domain: "AZ2"}); err != nil || !reflect.DeepEqual(again, first) {
			t.Fatalf("%v\nfirst %s\nthen  %s", cmp.Or(err, errors.New("the result changed")), summary(first), summary(again))
		}
	}
	if !reflect.DeepEqual(cloud, snapshottest.Generate(shape)) {
		t.Error("a rehearsal changed its snapshot")
	}
}
