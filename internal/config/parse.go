package config

import (
	"log/slog"
	"net/netip"
	"strings"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/probe"
)

func (d *decoder) config(root value) Config {
	c := Default()
	var defaults, fencing *value
	d.section(root, fields{
		"store":   d.store(&c.Store),
		"socket":  d.path(&c.Socket),
		"metrics": d.scalar(`HOST:PORT, or "" for none`, func(s string) bool { c.Metrics = strings.TrimSpace(s); return true }),
		"log": d.nested(fields{
			"level": choice(d, &c.Log.Level, map[string]slog.Level{
				"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
			}),
			"format": choice(d, &c.Log.JSON, map[string]bool{"text": false, "json": true}),
		}),
		"fence_defaults": func(v value) { defaults = &v },
		"fencing":        func(v value) { fencing = &v },
		"compute":        func(v value) { c.Compute = d.compute(v) },
		"api":            unsupported,
		"router":         unsupported,
		"provision":      unsupported,
	})
	var shared []value
	if defaults != nil {
		shared = d.section(*defaults, d.deviceFields(new(Device)))
	}
	if fencing != nil {
		c.Fencing = d.fencing(*fencing, shared)
	}
	return c
}

func (d *decoder) store(to *string) field {
	return d.scalar("a URL such as file:///var/lib/lifeboat", func(s string) bool {
		*to = strings.TrimSpace(s)
		if scheme, dir, ok := strings.Cut(*to, "://"); ok && fold(scheme) == "file" {
			// Validate refuses file://var/lib, which may be relative or lack a slash.
			if first, _, _ := strings.Cut(dir, "/"); first == "." || first == ".." {
				dir = d.absolute(dir)
			}
			*to = fileScheme + dir
		}
		return true
	})
}

func (d *decoder) compute(v value) *Compute {
	c := DefaultCompute()
	detection, recovery, moves := &c.Policy.Detect, &c.Policy.Recover, &c.Policy.Move
	d.section(v, fields{
		"cloud":          d.text(&c.Cloud),
		"shared_storage": d.texts(&moves.SharedStorage),
		"tag":            d.text(&moves.Tag),
		"probe": d.nested(fields{
			"method": choice(d, &c.Probe.Method, map[string]probe.Method{
				"auto": probe.Auto, "icmp": probe.ICMP, "tcp": probe.TCP, "none": NoProbe,
			}),
			"port":      d.integer(&c.Probe.Port),
			"addresses": func(v value) { c.Probe.Addresses = d.addresses(v) },
		}),
		"detect": d.nested(fields{
			"silent_for":            d.duration(&detection.SilentFor),
			"unsure_for":            d.duration(&detection.UnsureFor),
			"fence_reachable_after": d.durationOrNever(&detection.FenceReachableAfter),
			"max_down":              parsed(d, &detection.MaxDown, "a number of hosts such as 3, or a share such as 50%", parseLimit),
		}),
		"recover": d.nested(fields{
			"wait_for_return": d.duration(&recovery.WaitForReturn),
			"stopped": parsed(d, &moves.MoveStopped, "leave, the only value that this version supports",
				lookup(map[string]bool{"leave": false})),
			"rejoin":        d.boolean(&recovery.Rejoin),
			"steady_for":    d.duration(&recovery.SteadyFor),
			"parallel":      d.integer(&moves.Parallel),
			"attempts":      d.integer(&moves.Attempts),
			"timeout":       d.duration(&moves.Timeout),
			"late_requests": d.duration(&moves.LateRequests),
		}),
		"fault_domains": unsupported,
		"server_groups": unsupported,
	})
	return c
}

func parseLimit(s string) (detect.Limit, bool) {
	digits, percent := strings.CutSuffix(s, "%")
	n, ok := parseInt(strings.TrimSpace(digits))
	return detect.Limit{N: n, Percent: percent}, ok
}

func (d *decoder) addresses(v value) map[string][]netip.Addr {
	all := map[string][]netip.Addr{}
	for _, host := range d.entries(v) {
		d.origins[host.key] = origin{host.key, host.line}
		all[host.name] = nil
		for _, item := range d.items(host) {
			d.scalar("an IP address, with no port or prefix length", func(s string) bool {
				addr, err := netip.ParseAddr(strings.TrimSpace(s))
				if err == nil {
					all[host.name] = append(all[host.name], addr.Unmap())
				}
				return err == nil
			})(item)
			d.failed[host.key] = d.failed[host.key] || d.failed[item.key]
		}
	}
	return all
}
