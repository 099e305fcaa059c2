package config

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
)

const (
	// minSilence is four rounds of probes.
	minSilence = 2 * time.Second
	// minLateRequests is the timeout of a request to the cloud.
	minLateRequests = 30 * time.Second
	// minLostFor outlasts a switch's failover, and a spanning tree's change.
	minLostFor  = 30 * time.Second
	maxParallel = 1000
)

func (ps *Problems) compute(c Config) {
	ps.probe(c.Compute.Probe)
	ps.detect(c.Compute.Policy.Detect)
	ps.vital(c.Compute.Policy.Detect.Vital, c.Compute.Probe)
	ps.packets(c.Compute)
	ps.recover(c.Compute.Policy.Recover, c.Compute.Policy.Move)
	ps.selection(c.Compute.Policy.Move)
	ps.serverGroups(c)
	if c.Compute.Policy.Move.IgnoreGroups && c.Compute.ServerGroups.Database == "" {
		ps.add("compute.recover.ignore_group_policy", "needs an account in Nova's API database, where alone a policy can be set aside",
			"set compute.server_groups.database, or remove the key")
	}
	if d := c.Compute.Policy.Move.Domains; d.Strict && d.From == move.NoDomains {
		ps.add("compute.fault_domains.strict", "would keep no server at home, because from is none", "remove it, or set from to zones or aggregates")
	}
}

// strict refuses, in lifeboat.yaml, what the daemon can make safe by itself. Another tool's files may hold it.
func (c Config) strict() (ps Problems) {
	if c.Compute == nil {
		return nil
	}
	if wait := c.Compute.Policy.Detect.SilentFor; wait >= minSilence && wait < detect.OneNetworkFloor && len(c.Compute.Probe.Addresses) == 0 {
		ps.add("compute.detect.silent_for", fmt.Sprintf("under %s, a short outage of one network would fence healthy hosts", detect.OneNetworkFloor),
			"raise it, or list each host's address on a second network under compute.probe.addresses")
	}
	if c.Compute.Heartbeat != nil {
		ps.keyFiles(c.Compute.Heartbeat)
	}
	return ps
}

func (ps *Problems) probe(p Probe) {
	const key = "compute.probe.addresses"
	within(ps, "compute.probe.port", p.Port, 1, math.MaxUint16)
	if p.Method == NoProbe && len(p.Addresses) > 0 {
		ps.add(key, "would not be probed, because the method is none", "remove the addresses, or choose another method")
	}
	ps.addresses(key, p.Addresses)
}

func (ps *Problems) addresses(key string, addresses map[string][]netip.Addr) {
	hosts := slices.Sorted(maps.Keys(addresses))
	twins, owners := sameHosts(hosts), map[netip.Addr]string{}
	for _, host := range hosts {
		if other := twins[host]; other != "" {
			ps.sameHost(key, host, other)
		}
		key := key + "." + host
		if len(addresses[host]) == 0 {
			ps.add(key, "has no address", "list the host's other addresses, or remove it")
		}
		for _, addr := range addresses[host] {
			if owner, taken := owners[addr]; taken {
				ps.add(key, fmt.Sprintf("%s is already listed for %s", addr, owner), "list each address once, under the host that has it")
			} else if addr.IsUnspecified() || addr.IsMulticast() {
				ps.add(key, fmt.Sprintf("%s is not the address of one host", addr), "give the host's own address")
			}
			owners[addr] = host
		}
	}
}

func (ps *Problems) detect(p detect.Policy) {
	const key = "compute.detect."
	within(ps, key+"silent_for", p.SilentFor, minSilence, day)
	notBeforeSilence := func(name string, wait time.Duration) {
		if wait < p.SilentFor {
			ps.add(key+name, fmt.Sprintf("%s is shorter than silent_for (%s), so weaker evidence would fail a host sooner", wait, p.SilentFor),
				fmt.Sprintf("set it to %s or more", p.SilentFor))
		} else {
			within(ps, key+name, wait, min(p.SilentFor, day), 7*day)
		}
	}
	notBeforeSilence("unsure_for", p.UnsureFor)
	if p.FenceReachableAfter != 0 {
		notBeforeSilence("fence_reachable_after", p.FenceReachableAfter)
	}
	if p.MaxDown.N < 0 || p.MaxDown.Percent && p.MaxDown.N > 100 {
		ps.add(key+"max_down", "is out of range", "use 0% to 100%, or a number of hosts from 0")
	}
}

func (ps *Problems) vital(v detect.Vital, probes Probe) {
	const key = "compute.detect.vital."
	within(ps, key+"lost_for", v.LostFor, minLostFor, day)
	if len(v.Networks) > 0 && probes.Method == NoProbe {
		ps.add(key+"networks", "would not be watched, because compute.probe.method is none", "remove the networks, or choose another method")
	}
	for i, network := range v.Networks {
		key := fmt.Sprintf("%snetworks[%d]", key, i)
		if network.Bits() == 0 || network.IsSingleIP() {
			ps.add(key, fmt.Sprintf("%s is not one network that hosts share", network), "give the prefix length that the hosts' interfaces have")
		} else if first := slices.IndexFunc(v.Networks, network.Overlaps); first < i && v.Networks[first].Bits() > 0 {
			ps.add(key, fmt.Sprintf("%s overlaps %s", network, v.Networks[first]), "list each network once")
		}
	}
}

func (ps *Problems) recover(r recovery.Policy, m move.Policy) {
	const key = "compute.recover."
	within(ps, key+"wait_for_return", r.WaitForReturn, 0, day)
	within(ps, key+"steady_for", r.SteadyFor, 0, day)
	within(ps, key+"max_fences", r.MaxFences, 0, 10000)
	within(ps, key+"fence_window", r.FenceWindow, time.Second, day)
	within(ps, key+"delay", r.Delay, 0, day)
	within(ps, key+"per_host", m.PerHost, 0, maxParallel)
	within(ps, key+"stagger", m.Stagger, 0, time.Hour)
	within(ps, key+"parallel", m.Parallel, 1, maxParallel)
	within(ps, key+"attempts", m.Attempts, 1, 100)
	within(ps, key+"timeout", m.Timeout, 10*time.Second, day)
	if m.LateRequests < minLateRequests {
		ps.add(key+"late_requests", "is shorter than the timeout of a request to Nova, so a server could be rebuilt twice",
			fmt.Sprintf("set it to %s or more", minLateRequests))
	} else {
		within(ps, key+"late_requests", m.LateRequests, minLateRequests, time.Hour)
	}
}

func (ps *Problems) selection(m move.Policy) {
	if m.Tag == "" {
		ps.add("compute.tag", "is empty", "name a tag, or remove the key")
	}
	ps.globs("compute.select.names", m.Select.Names)
	ps.globs("compute.select.skip_names", m.Select.SkipNames)
	switch {
	case slices.Contains(m.SharedStorage, ""):
		ps.add("compute.shared_storage", "has an empty name", "list aggregates by name, or write [] for none")
	case slices.Contains(m.SharedStorage, move.AllHosts) && len(m.SharedStorage) > 1:
		ps.add("compute.shared_storage", "has both all and named aggregates", "write [all] only if every host shares one set of disks; else list only the aggregates")
	}
}

func (ps *Problems) globs(key string, patterns []string) {
	for i, pattern := range patterns {
		if pattern == "" || move.CheckGlob(pattern) != nil {
			ps.add(fmt.Sprintf("%s[%d]", key, i), fmt.Sprintf("%q is not a name pattern", pattern), "use *, ? and closed classes such as [a-c]; [[] is a plain bracket")
		}
	}
}
