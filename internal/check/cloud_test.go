package check_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/check"
	"lifeboat/internal/check/checktest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
)

// site is a clean cloud: c1 to c6, two to a zone, each with 8 GiB free and one server of 2 GiB, s1 to s6.
type site struct {
	*snapshot.Snapshot
	policy  compute.Policy
	options []func(*compute.Options)
	extra   check.Evidence
}

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 1, byte(n)}) }

func newSite() *site {
	s := &site{Snapshot: &snapshot.Snapshot{Services: inventory.Services{SchedulersUp: 1}}, policy: compute.DefaultPolicy()}
	for n := 1; n <= 6; n++ {
		host := fmt.Sprint("c", n)
		s.Services.Compute = append(s.Services.Compute, inventory.Service{Host: host, Zone: fmt.Sprint("az", (n+1)/2), Up: true})
		s.Hypervisors = append(s.Hypervisors, inventory.Hypervisor{ID: host, Host: host, Address: address(n).String()})
		s.Providers = append(s.Providers, inventory.Provider{ID: host, Free: inventory.Resources{"MEMORY_MB": 8192, "VCPU": 8}})
		s.Servers = append(s.Servers, inventory.Server{ID: fmt.Sprint("s", n), Name: fmt.Sprint("s", n), Host: host, State: inventory.Active,
			Power: inventory.GuestRunning, Launched: true, Volumes: 1, Flavor: inventory.Flavor{VCPUs: 1, RAMMiB: 2048}})
	}
	return s
}

func (s *site) server(n int) *inventory.Server   { return &s.Servers[n-1] }
func (s *site) service(n int) *inventory.Service { return &s.Services.Compute[n-1] }

func (s *site) fill(hosts ...int) {
	for _, n := range hosts {
		s.Providers[n-1].Free["MEMORY_MB"] = 1024
	}
}

func (s *site) set(change func(*compute.Settings)) {
	s.options = append(s.options, func(o *compute.Options) { change(&o.Settings) })
}

func (s *site) bmc(host string, power fence.Power, err error) {
	s.set(func(c *compute.Settings) { c.Fencers[host] = &checktest.BMC{Name: "bmc", Power: power, Err: err} })
}

func (s *site) silence(n int) {
	s.set(func(c *compute.Settings) { c.Prober = checktest.Network{address(n)} })
}

func (s *site) pin(host string, levels ...compute.PinnedLevel) {
	s.extra.Pins = append(s.extra.Pins, compute.Pin{Host: host, Levels: levels})
}

func (s *site) check(t *testing.T) check.Report {
	t.Helper()
	e, err := checktest.Evidence(t.Context(), s.Snapshot, s.policy, s.options...)
	if err != nil {
		t.Fatal(err)
	}
	e.Encrypted, e.Pins = s.extra.Encrypted, s.extra.Pins
	var found check.Findings
	cloud := check.Analyse(e, &found)
	report := found.Report(time.Now())
	report.Compute = cloud
	return report
}

// summary writes each finding as "trouble no-device c1,c2".
func summary(r check.Report) string {
	var lines []string
	for _, f := range r.Findings {
		var names []string
		for _, s := range f.Subjects {
			names = append(names, s.Name)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Code, " ", strings.Join(names, ","))))
	}
	return strings.Join(lines, "; ")
}

func TestEachCauseIsFoundAndNoOther(t *testing.T) {
	identity := func(uuid, mac string) compute.PinnedLevel {
		return compute.PinnedLevel{Identities: []fence.Identity{{UUID: uuid, BMCMAC: mac}}}
	}
	for name, tt := range map[string]struct {
		plant func(*site)
		want  string
		// down lists the servers that are not protected.
		down string
	}{
		"clean":       {func(*site) {}, "", ""},
		"no entry":    {func(s *site) { s.set(func(c *compute.Settings) { delete(c.Fencers, "c1"); delete(c.Fencers, "c4") }) }, "trouble no-device c1,c4", "s1 s4"},
		"stray entry": {func(s *site) { s.bmc("c9", fence.On, nil) }, "trouble no-such-host", ""},
		"full name": {func(s *site) {
			s.set(func(c *compute.Settings) { c.Fencers["C1.site."] = c.Fencers["c1"]; delete(c.Fencers, "c1") })
		}, "", ""},
		"refused login": {func(s *site) {
			s.bmc("c2", fence.Unknown, fence.ErrLogin)
			s.bmc("c3", fence.Unknown, errors.New("no answer"))
		}, "trouble bmc-failing c2,c3", "s2 s3"},
		"another machine's BMC": {func(s *site) { s.bmc("c2", fence.Off, nil) }, "trouble wrong-bmc c2", "s2"},
		"the same, with no probes": {func(s *site) {
			s.bmc("c2", fence.Off, nil)
			s.set(func(c *compute.Settings) { c.Prober = nil })
		}, "trouble bmc-reads-off c2", "s2"},
		"blind device":                 {func(s *site) { s.bmc("c2", fence.Unknown, nil) }, "note bmc-blind c2", ""},
		"one BMC twice":                {func(s *site) { s.pin("c1", identity("u", "")); s.pin("c5", identity("u", "m")) }, "trouble bmc-shared c1,c5", "s1 s5"},
		"blades":                       {func(s *site) { s.pin("c1", identity("u1", "m")); s.pin("c2", identity("u2", "m")) }, "", ""},
		"two ways to it":               {func(s *site) { s.pin("c1", identity("u", ""), identity("u", "")) }, "", ""},
		"a pin of a host that is gone": {func(s *site) { s.pin("c0", identity("u", "")); s.pin("c1", identity("u", "")) }, "", ""},
		"firewall":                     {func(s *site) { s.silence(3) }, "trouble no-probe c3", ""},
		"shared address":               {func(s *site) { s.Hypervisors[0].Address = address(2).String() }, "trouble no-probe c1,c2", ""},
		"dead host":                    {func(s *site) { s.service(1).Up = false; s.silence(1) }, "trouble host-unwell c1", "s1"},
		"cell down":                    {func(s *site) { *s.service(1) = inventory.Service{Host: "c1", Unknown: true} }, "trouble host-unwell c1", "s1"},
		"retired host": {func(s *site) {
			s.service(6).Up, s.service(6).Disabled, s.Servers = false, true, s.Servers[:5]
			s.silence(6)
			s.bmc("c6", fence.Off, nil)
		}, "note out-of-service c6", ""},
		"disabled host":  {func(s *site) { s.service(6).Disabled = true }, "note disabled c6", ""},
		"runs on a host": {func(s *site) { s.options = append(s.options, func(o *compute.Options) { o.Self.ServerID = "s4" }) }, "trouble runs-lifeboat c4", "s4"},
		"no scheduler":   {func(s *site) { s.Services.SchedulersUp = 0 }, "trouble no-scheduler", "s1 s2 s3 s4 s5 s6"},
		"no placement":   {func(s *site) { s.Providers, s.Unread.Providers = nil, "403" }, "trouble no-placement", ""},
		"unknown pool":   {func(s *site) { s.policy.Move.SharedStorage = []string{"ceph"} }, "trouble no-such-aggregate", ""},
		"max_down 1":     {func(s *site) { s.policy.Detect.MaxDown = detect.Limit{N: 1} }, "note domain-held az1,az2,az3", ""},
		"max_failures 0": {func(s *site) {
			s.Aggregates = []inventory.Aggregate{{Name: "rack", Hosts: []string{"c1"}, Metadata: map[string]string{s.policy.Dialect.MaxFailures: "0"}}}
		}, "trouble held c1; note domain-held az1", "s1"},

		"local disk":  {func(s *site) { s.server(1).ImageID = "plain" }, "trouble local-disk s1", "s1"},
		"shared disk": {func(s *site) { s.server(1).ImageID, s.policy.Move.SharedStorage = "plain", []string{"all"} }, "", ""},
		"tagged image": {func(s *site) {
			s.server(1).ImageID, s.Images = "i", []inventory.Image{{ID: "i", Tags: []string{"evacuable"}}}
		}, "note rebuilt s1", ""},
		"Glance is down": {func(s *site) { s.server(1).ImageID, s.Unread.Images = "i", "no answer" }, "trouble image-unknown s1", "s1"},
		"vTPM": {func(s *site) {
			s.policy.Move.SharedStorage, s.server(1).Flavor.Specs = []string{"all"}, map[string]string{"hw:tpm_version": "2.0"}
			s.server(2).ImageID, s.Images = "i", []inventory.Image{{ID: "i", Properties: map[string]string{"hw_tpm_version": "2.0"}}}
		}, "trouble vtpm s1,s2", "s1 s2"},
		"passthrough": {func(s *site) { s.server(3).Flavor.Specs = map[string]string{"pci_passthrough:alias": "gpu:1"} }, "trouble passthrough s3", "s3"},
		"encrypted":   {func(s *site) { s.extra.Encrypted = map[string]bool{"s4": true} }, "trouble encrypted-volume s4", "s4"},
		"resized":     {func(s *site) { s.server(1).State = inventory.Resized }, "trouble resized s1", "s1"},
		"migrating":   {func(s *site) { s.server(1).Task = "migrating" }, "", ""},
		"chosen": {func(s *site) {
			s.server(1).State, s.server(1).ImageID, s.server(2).State = inventory.Stopped, "plain", inventory.Paused
			s.policy.Move.Select.SkipNames = []string{"s3"}
		}, "note not-selected s3; note state s2; note stopped s1", "s1 s2 s3"},
		"unselected hosts need no entry": {func(s *site) {
			s.Aggregates = []inventory.Aggregate{{Name: "ha", Hosts: []string{"c1", "c2", "c3", "c4", "c5"}, Metadata: map[string]string{"evacuable": "true"}}}
			s.policy.Move.Select.Aggregates = true
			s.set(func(c *compute.Settings) { delete(c.Fencers, "c6") })
		}, "note not-selected c6", "s6"},

		"too large": {func(s *site) { s.server(1).Flavor.RAMMiB = 16384 }, "trouble no-room s1", "s1"},
		"a spare has room": {func(s *site) {
			s.server(1).Flavor.RAMMiB, s.Providers[1].Free["MEMORY_MB"], s.Servers = 16384, 16384, slices.Delete(s.Servers, 1, 2)
			s.service(2).Flags, s.policy.Recover.Spares = inventory.Flags{Disabled: true, DisabledReason: "reserved"}, recovery.SparesByZone
		}, "trouble domain-no-room az1", ""},
		"pinned": {func(s *site) { s.server(1).PinnedZone, s.server(3).PinnedZone = "az1", "az2"; s.fill(2) }, "trouble zone-pin s1; note domain-bound az2", "s1"},
		"strict": {func(s *site) { s.policy.Move.Domains.Strict = true; s.fill(2) }, "trouble strict-domain s1; note domain-bound az1,az2,az3", "s1"},
		"alone in its pool": {func(s *site) {
			s.server(1).ImageID, s.policy.Move.SharedStorage = "plain", []string{"nfs"}
			s.Aggregates = []inventory.Aggregate{{Name: "nfs", Hosts: []string{"c1"}}}
		}, "trouble storage s1", "s1"},
		"a member on every host": {func(s *site) {
			s.Groups = []inventory.Group{{ID: "g", Policy: inventory.AntiAffinity, MaxPerHost: 1, Members: strings.Fields("s1 s2 s3 s4 s5 s6")}}
		}, "trouble group-policy s1,s2,s3,s4,s5,s6", "s1 s2 s3 s4 s5 s6"},
		"one free host for two members": {func(s *site) {
			s.Groups = []inventory.Group{{ID: "g", Policy: inventory.AntiAffinity, MaxPerHost: 1, Members: strings.Fields("s1 s2 s3 s4 s5")}}
		}, "trouble domain-no-room az1,az2,az3", ""},
		"all room is in one zone": {func(s *site) { s.fill(3, 4, 5, 6) }, "trouble domain-no-room az1", ""},
		"no domains":              {func(s *site) { s.fill(3, 4, 5, 6); s.policy.Move.Domains.From = move.NoDomains }, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite()
			tt.plant(s)
			r := s.check(t)
			if got := summary(r); got != tt.want || r.Troubled() != strings.HasPrefix(tt.want, "trouble") {
				t.Errorf("found %q, want %q", got, tt.want)
			}
			var down []string
			for _, server := range r.Compute.Servers {
				if server.Protection != check.Protected && !server.Why.IsZero() {
					down = append(down, server.Name)
				}
			}
			if tally := r.Compute.Tally; strings.Join(down, " ") != tt.down || tally.Protected != len(s.Servers)-len(down) {
				t.Errorf("not protected: %v, want %s; %+v", down, tt.down, tally)
			}
			for _, f := range r.Findings {
				if f.Severity == check.Trouble && f.Remedy == "" && f.Code != "image-unknown" {
					t.Errorf("%s has no remedy", f.Code)
				}
			}
		})
	}
}

func TestTimeToDetect(t *testing.T) {
	const second = time.Second
	twoNetworks := func(other string) func(*site) {
		return func(s *site) {
			s.policy.Detect.SilentFor = 5 * second
			s.set(func(c *compute.Settings) { c.Addresses = map[string][]netip.Addr{"c1": {netip.MustParseAddr(other)}} })
		}
	}
	for name, tt := range map[string]struct {
		plant func(*site)
		want  check.Detect
	}{
		"every witness":   {func(*site) {}, check.Detect{PowerLoss: 2 * second, Hang: 21 * second}},
		"no probe":        {func(s *site) { s.silence(1) }, check.Detect{PowerLoss: 16 * second, Hang: 301 * second}},
		"no BMC":          {func(s *site) { s.bmc("c1", fence.Unknown, nil) }, check.Detect{PowerLoss: 21 * second, Hang: 21 * second}},
		"two networks":    {twoNetworks("127.0.2.1"), check.Detect{PowerLoss: 2 * second, Hang: 6 * second}},
		"twice on one":    {twoNetworks("127.0.1.99"), check.Detect{PowerLoss: 2 * second, Hang: 16 * second}},
		"a disabled host": {func(s *site) { s.service(1).Disabled = true }, check.Detect{PowerLoss: 2 * second}},
	} {
		s := newSite()
		tt.plant(s)
		if got := s.check(t).Compute.Hosts[0].Detect; got != tt.want {
			t.Errorf("%s: %+v, want %+v", name, got, tt.want)
		}
	}
}

func TestAcceptAndBrief(t *testing.T) {
	s := newSite()
	s.server(6).ImageID = "plain"
	for range 300 {
		s.Servers = append(s.Servers, *s.server(6))
		s.Servers[len(s.Servers)-1].ID += fmt.Sprint("-", len(s.Servers))
	}
	full := s.check(t)
	brief := full.Brief().Accept([]string{"local-disk"})
	if f := brief.Findings[0]; brief.Troubled() || f.Count != 301 || len(f.Subjects) != 100 || len(brief.Compute.Servers) != 0 || brief.Compute.Tally.Unprotected != 301 {
		t.Errorf("in brief: %s with %d of %d, and %+v", f.Severity, len(f.Subjects), f.Count, brief.Compute.Tally)
	}
	if !full.Troubled() || len(full.Findings[0].Subjects) != 301 || len(full.Compute.Servers) != 306 {
		t.Error("the full report has changed")
	}
}

func TestADomainCountsEveryServerThatStaysDown(t *testing.T) {
	for name, tt := range map[string]struct {
		plant                 func(*site)
		servers, down, unsure int
	}{
		"clean":         {func(*site) {}, 2, 0, 0},
		"local disks":   {func(s *site) { s.server(1).ImageID, s.server(2).ImageID = "plain", "plain" }, 2, 2, 0},
		"refused login": {func(s *site) { s.bmc("c1", fence.Unknown, fence.ErrLogin) }, 2, 1, 0},
		"no room":       {func(s *site) { s.fill(3, 4, 5, 6); s.server(1).ImageID = "plain" }, 2, 2, 0},
		"not selected":  {func(s *site) { s.policy.Move.Select.SkipNames = []string{"s1"} }, 2, 1, 0},
		"stopped":       {func(s *site) { s.server(1).State = inventory.Stopped }, 1, 0, 0},
		"encrypted":     {func(s *site) { s.extra.Encrypted = map[string]bool{"s1": true} }, 2, 0, 1},
	} {
		s := newSite()
		tt.plant(s)
		if d := s.check(t).Compute.Domains[0]; d.Servers != tt.servers || d.Down != tt.down || d.Unsure != tt.unsure {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestUnprovedDevicesAreNamed(t *testing.T) {
	s := newSite()
	s.pin("c1", compute.PinnedLevel{Test: &compute.FenceTest{Outcome: compute.Own}})
	s.pin("c2", compute.PinnedLevel{Identities: []fence.Identity{{HostName: "c2"}}})
	s.pin("c3", compute.PinnedLevel{Identities: []fence.Identity{{UUID: "u"}}})
	r := s.check(t).NoteUnused([]string{"bmc-unproved", "vtmp"})
	r.Findings = r.WithAdvice()
	if got := summary(r); got != "note accept-unused; note bmc-unproved c3,c4,c5,c6" || !strings.Contains(r.Findings[0].Text, "vtmp") {
		t.Error(r.Findings)
	}
}

func TestAHeldHostIsListedOnceUnderItsCause(t *testing.T) {
	s := newSite()
	e, err := checktest.Evidence(t.Context(), s.Snapshot, s.policy)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 2 {
		h := &e.Outlook.Hosts[i]
		h.Power.Wrong, h.Power.Condemned, h.Device = true, true, detect.WrongDevice()
		e.Pins = append(e.Pins, compute.Pin{Host: h.Name, Held: compute.PinHold{Why: reason.New("bmc-shared", "twins")},
			Levels: []compute.PinnedLevel{{Identities: []fence.Identity{{UUID: "u"}}}}})
	}
	var found check.Findings
	cloud := check.Analyse(e, &found)
	if got := summary(found.Report(time.Now())); got != "trouble bmc-shared c1,c2" || cloud.Domains[0].Down != 2 {
		t.Errorf("%s, and %+v", got, cloud.Domains[0])
	}
}
