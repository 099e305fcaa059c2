package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/compute/detect"
)

func computeSection(c *Compute) pairs {
	base := DefaultCompute()
	base.Kdump, base.Policy.Recover.KdumpWait = &Kdump{Listen: defaultKdumpListen}, defaultKdumpWait
	base.Heartbeat, base.Policy.Detect.Heartbeats.Timeout = &Heartbeat{Listen: defaultHeartbeatListen}, defaultHeartbeatTimeout
	changed := func(section func(*Compute) pairs) pairs { return differ(section(c), section(base)) }

	ps := slices.Concat(changed(computeKeys), changed(selectKeys).under("select"), changed(probeKeys).under("probe"))
	// These two are on by being present, even when empty.
	if c.Kdump != nil {
		ps = append(ps, pair{"kdump", changed(kdumpKeys).node()})
	}
	if c.Heartbeat != nil {
		ps = append(ps, pair{"heartbeat", changed(heartbeatKeys).node()})
	}
	return slices.Concat(ps, append(changed(detectKeys), changed(vitalKeys).under("vital")...).under("detect"),
		changed(recoverKeys).under("recover"), changed(domainKeys).under("fault_domains"),
		serverGroupsSection(c.ServerGroups).under("server_groups"))
}

func computeKeys(c *Compute) pairs {
	return pairs{
		{"cloud", text(c.Cloud)},
		{"region", text(c.Region)},
		{"shared_storage", list(c.Policy.Move.SharedStorage)},
		{"tag", text(c.Policy.Move.Tag)},
		{"markers", text(c.Policy.Dialect.Name)},
	}
}

func selectKeys(c *Compute) pairs {
	s := c.Policy.Move.Select
	return pairs{
		{"aggregates", truth(s.Aggregates)},
		{"flavors", truth(s.Flavors)},
		{"images", truth(s.Images)},
		{"metadata", truth(s.Metadata)},
		{"all_until_tagged", truth(s.AllUntilTagged)},
		{"names", list(s.Names)},
		{"skip_names", list(s.SkipNames)},
	}
}

func probeKeys(c *Compute) pairs {
	return pairs{{"method", text(string(c.Probe.Method))}, {"port", number(c.Probe.Port)}, {"addresses", byHost(c.Probe.Addresses)}}
}

func kdumpKeys(c *Compute) pairs {
	return pairs{{"listen", text(c.Kdump.Listen)}, {"wait", span(c.Policy.Recover.KdumpWait)}, {"addresses", byHost(c.Kdump.Addresses)}}
}

func heartbeatKeys(c *Compute) pairs {
	p := c.Policy.Detect.Heartbeats
	return pairs{
		{"listen", text(c.Heartbeat.Listen)},
		{"key_file", text(c.Heartbeat.KeyFile)},
		{"previous_key_file", text(c.Heartbeat.PreviousKeyFile)},
		{"timeout", span(p.Timeout)},
		{"cliff", limit(detect.Limit{N: p.CliffPercent, Percent: true})},
		{"cliff_for", span(p.CliffFor)},
	}
}

func detectKeys(c *Compute) pairs {
	p := c.Policy.Detect
	return pairs{
		{"silent_for", span(p.SilentFor)},
		{"unsure_for", span(p.UnsureFor)},
		{"fence_reachable_after", span(p.FenceReachableAfter)},
		{"max_down", limit(p.MaxDown)},
	}
}

func vitalKeys(c *Compute) pairs {
	v := c.Policy.Detect.Vital
	return pairs{{"networks", list(v.Networks)}, {"lost_for", span(v.LostFor)}}
}

func domainKeys(c *Compute) pairs {
	d := c.Policy.Move.Domains
	return pairs{
		{"from", text(string(d.From))},
		{"strict", truth(d.Strict)},
		{"return_home", truth(d.ReturnHome)},
		{"cross_zone_volumes", truth(!d.VolumesStay)},
	}
}

func recoverKeys(c *Compute) pairs {
	r, m := c.Policy.Recover, c.Policy.Move
	return pairs{
		{"wait_for_return", span(r.WaitForReturn)},
		{"max_fences", number(r.MaxFences)},
		{"fence_window", span(r.FenceWindow)},
		{"delay", span(r.Delay)},
		{"spares", text(string(r.Spares))},
		{"spare_target", truth(r.SpareTarget)},
		{"stopped", either(m.MoveStopped, "move", "leave")},
		{"parallel", number(m.Parallel)},
		{"per_host", number(m.PerHost)},
		{"stagger", span(m.Stagger)},
		{"ordered", truth(m.Ordered)},
		{"attempts", number(m.Attempts)},
		{"timeout", span(m.Timeout)},
		{"late_requests", span(m.LateRequests)},
		{"rejoin", truth(r.Rejoin)},
		{"steady_for", span(r.SteadyFor)},
		{"force_enable", truth(r.ForceEnable)},
		{"rejoin_only", truth(r.RejoinOnly)},
		{"reboot_migration", truth(!m.InPlace)},
		{"restart_crashed", truth(c.Policy.RestartCrashed)},
		{"ignore_group_policy", truth(m.IgnoreGroups)},
	}
}

func limit(l detect.Limit) *yaml.Node {
	return either(l.Percent, fmt.Sprint(l.N, "%"), fmt.Sprint(l.N))
}

func byHost(addresses map[string][]netip.Addr) *yaml.Node {
	var ps pairs
	for _, host := range slices.Sorted(maps.Keys(addresses)) {
		ps = append(ps, pair{host, list(addresses[host])})
	}
	return ps.node()
}
