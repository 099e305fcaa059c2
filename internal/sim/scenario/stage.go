package scenario

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/dropin/instanceha/dialect"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

// entry is one host's line under fencing.
type entry struct {
	host      string
	pdu, noop bool
	password  string
}

func cloudOptions(l *line) sim.Options {
	return sim.Options{
		ReportInterval: l.duration("report", 0), ServiceDownTime: l.duration("down-time", 0), BootTime: l.duration("boot", 0),
		SpawnTime: l.duration("spawn", 0), PowerSyncDelay: l.duration("power-sync", 0), TokenLife: l.duration("token-life", 0),
		ClockSkew: l.duration("skew", 0), PageLimit: l.int("page", 0), MaxMicroversion: l.int("microversion", 0),
		ResumeGuests: l.flag("resume-guests"), NoUptime: l.flag("no-uptime"), NoCrossZoneAttach: l.flag("no-cross-zone-attach"),
	}
}

// stage does a line that builds the cloud or the configuration, and reports whether it was one.
func (r *run) stage(l *line) bool {
	switch l.verb {
	case "hosts":
		r.addHosts(l)
	case "servers":
		r.addServers(l)
	case "group":
		l.note(r.world.AddGroup(sim.GroupSpec{Name: l.word(), Policy: sim.Policy(l.word()), MaxPerHost: l.int("max", 0)}))
	case "flavor":
		r.world.AddFlavor(sim.Flavor{Name: l.word(), Specs: l.pairs("specs"), Private: l.flag("private")})
	case "image":
		r.world.AddImage(sim.Image{Name: l.word(), Tags: l.list("tags"), Properties: l.pairs("properties")})
	case "quirks":
		device, err := r.world.BMC(l.word())
		if l.note(err); err == nil {
			device.Set(bmc.Quirks{Vendor: l.str("vendor"), OffDelay: l.duration("off-delay", 0), OnDelay: l.duration("on-delay", 0),
				RefuseOff: l.int("refuse-off", 0), RefuseOnFor: l.duration("refuse-on-for", 0), RequireETag: l.flag("require-etag"),
				SessionSlots: l.int("session-slots", 0), HidePower: l.flag("hide-power")})
		}
	case "entry":
		// The fence entry of a host, under another name, with another password, or none.
		host := l.word()
		e := r.entries[host]
		delete(r.entries, host)
		e.host, e.password, e.noop = host, cmp.Or(l.str("password"), sim.Password), l.flag("noop")
		if !l.flag("none") {
			r.entries[cmp.Or(l.str("as"), host)] = e
		}
	case "policy":
		r.setPolicy(l)
	default:
		return false
	}
	return true
}

func (r *run) addHosts(l *line) {
	spec := sim.HostSpec{Zone: l.str("zone"), Cell: l.str("cell"), Pool: l.str("pool"), Hypervisor: l.str("hypervisor"),
		VCPUs: int64(l.int("vcpus", 0)), RAMMiB: int64(l.int("ram", 0)) << 10, PDU: l.flag("pdu"), Ironic: l.flag("ironic"),
		Address: parsed(l, "address", netip.Addr{}, netip.ParseAddr)}
	if spec.Aggregates = l.list("in"); spec.Pool != "" {
		spec.Aggregates = append(spec.Aggregates, spec.Pool)
	}
	second := l.flag("two-networks")
	for _, name := range l.rest() {
		spec.Name = name
		if second {
			spec.SecondAddress = netip.AddrFrom4([4]byte{127, 200, 0, byte(len(r.addresses) + 1)})
			r.addresses[name] = []netip.Addr{spec.SecondAddress}
		}
		l.note(r.world.AddHost(spec))
		if !spec.Ironic {
			r.entries[name] = entry{host: name, pdu: spec.PDU, password: sim.Password}
		}
	}
}

func (r *run) addServers(l *line) {
	spec := sim.ServerSpec{Host: l.str("on"), State: sim.State(l.str("state")), Zone: l.str("pin"), Group: l.str("group"),
		Image: l.str("image"), Tags: l.list("tags"), Metadata: l.pairs("metadata"), SpawnTime: l.duration("spawn", 0),
		LocalDisk: l.flag("local"), Locked: l.flag("locked"), LockReason: l.str("lock-reason"), VTPM: l.flag("vtpm"), Running: l.flag("running"), FailSpawn: l.flag("fail-spawn"),
		MigrateTime: l.duration("migrate", 0), CrashAfter: l.duration("crash-after", 0),
		Migration: map[string]sim.Fate{"never-ends": sim.NeverEnds, "fails": sim.AlwaysFails}[l.str("migration")],
		Flavor:    sim.Flavor{RAMMiB: int64(l.int("ram", 0)) << 10, EphemeralGiB: int64(l.int("ephemeral", 0)), Specs: l.pairs("specs")}}
	if priority := l.str("priority"); priority != "" {
		spec.Metadata[marks.Native().Priority] = priority
	}
	count := l.int("count", 0)
	for _, name := range l.rest() {
		for i := range max(count, 1) {
			if spec.Name = name; count > 0 {
				spec.Name = fmt.Sprintf("%s-%d", name, i+1)
			}
			l.note(r.world.AddServer(spec))
		}
	}
}

func (r *run) setPolicy(l *line) {
	d, rec, m := &r.policy.Detect, &r.policy.Recover, &r.policy.Move
	d.SilentFor, d.UnsureFor = l.duration("silent_for", d.SilentFor), l.duration("unsure_for", d.UnsureFor)
	d.FenceReachableAfter = l.duration("fence_reachable_after", d.FenceReachableAfter)
	rec.WaitForReturn, rec.Rejoin = l.duration("wait_for_return", rec.WaitForReturn), parsed(l, "rejoin", rec.Rejoin, strconv.ParseBool)
	rec.SteadyFor, d.Vital.LostFor = l.duration("steady_for", rec.SteadyFor), l.duration("lost_for", d.Vital.LostFor)
	m.Parallel, m.Attempts = l.int("parallel", m.Parallel), l.int("attempts", m.Attempts)
	m.SharedStorage = slices.Concat(m.SharedStorage, l.list("shared_storage"))
	d.Heartbeats.Timeout, rec.KdumpWait = l.duration("heartbeat_timeout", d.Heartbeats.Timeout), l.duration("kdump_wait", rec.KdumpWait)
	rec.Spares, rec.SpareTarget = cmp.Or(recovery.Spares(l.str("spares")), rec.Spares), rec.SpareTarget || l.flag("spare_target")
	rec.MaxFences, rec.Delay = l.int("max_fences", rec.MaxFences), l.duration("delay", rec.Delay)
	m.MoveStopped, m.Ordered, m.Stagger = m.MoveStopped || l.flag("move_stopped"), m.Ordered || l.flag("ordered"), l.duration("stagger", m.Stagger)
	if m.MoveStopped {
		r.world.AllowStoppedMoves()
	}
	for _, by := range l.list("select") {
		field := map[string]*bool{"aggregates": &m.Select.Aggregates, "flavors": &m.Select.Flavors, "images": &m.Select.Images,
			"metadata": &m.Select.Metadata, "all_until_tagged": &m.Select.AllUntilTagged}[by]
		if field == nil {
			l.failf("cannot select by %s", by)
			return
		}
		*field = true
	}
	m.Select.SkipNames = slices.Concat(m.Select.SkipNames, l.list("skip_names"))
	if l.flag("instanceha") {
		r.policy.Dialect = dialect.InstanceHA()
	}
	m.InPlace, m.IgnoreGroups = m.InPlace || l.flag("in-place"), m.IgnoreGroups || l.flag("ignore-group-policy")
	m.Domains = move.Domains{From: cmp.Or(move.DomainSource(l.str("domains")), m.Domains.From), Strict: m.Domains.Strict || l.flag("strict"),
		ReturnHome: parsed(l, "return_home", m.Domains.ReturnHome, strconv.ParseBool), VolumesStay: m.Domains.VolumesStay || l.flag("volumes-stay")}
	r.policy.RestartCrashed, r.policy.HealGroups = r.policy.RestartCrashed || l.flag("restart_crashed"), r.policy.HealGroups || l.flag("heal")
	if l.flag("vital") {
		r.world.MakeVital()
		d.Vital.Networks = []netip.Prefix{netip.MustParsePrefix("127.200.0.0/24")}
	}
	r.noDatabase = r.noDatabase || l.flag("no-database")
	r.noProbes = r.noProbes || l.flag("no-probes")
	r.dryRun = parsed(l, "dry-run", r.dryRun, strconv.ParseBool)
	r.self.Name = cmp.Or(l.str("runs-on"), r.self.Name)
	if server, ok := r.world.Server(l.str("runs-in")); ok {
		r.self.ServerID = server.ID
	}
}
