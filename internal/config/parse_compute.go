package config

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/dropin/instanceha/dialect"
	"lifeboat/internal/probe"
)

// The defaults of sections that are off unless present. The ports are those of the stock senders.
const (
	defaultKdumpListen      = ":7410"
	defaultKdumpWait        = 90 * time.Second
	defaultHeartbeatListen  = ":7411"
	defaultHeartbeatTimeout = 2 * time.Minute
)

func (d *decoder) compute(v value) *Compute {
	c := DefaultCompute()
	detection, moves := &c.Policy.Detect, &c.Policy.Move
	d.section(v, fields{
		"cloud":          d.text(&c.Cloud),
		"region":         d.text(&c.Region),
		"shared_storage": d.texts(&moves.SharedStorage),
		"tag":            d.text(&moves.Tag),
		"markers":        choice(d, &c.Policy.Dialect, map[string]marks.Dialect{"lifeboat": marks.Native(), "instanceha": dialect.InstanceHA()}),
		"select":         d.selection(&moves.Select),
		"probe": d.nested(fields{
			"method": choice(d, &c.Probe.Method, map[string]probe.Method{
				"auto": probe.Auto, "icmp": probe.ICMP, "tcp": probe.TCP, "none": NoProbe,
			}),
			"port":      d.integer(&c.Probe.Port),
			"addresses": func(v value) { c.Probe.Addresses = d.addresses(v) },
		}),
		"kdump":     func(v value) { c.Kdump = d.kdump(v, &c.Policy.Recover.KdumpWait) },
		"heartbeat": func(v value) { c.Heartbeat = d.heartbeat(v, &detection.Heartbeats) },
		"detect": d.nested(fields{
			"silent_for":            d.duration(&detection.SilentFor),
			"unsure_for":            d.duration(&detection.UnsureFor),
			"fence_reachable_after": d.durationOrNever(&detection.FenceReachableAfter),
			"max_down":              parsed(d, &detection.MaxDown, "a number of hosts such as 3, or a share such as 50%", parseLimit),
			"vital":                 d.nested(fields{"networks": d.networks(&detection.Vital.Networks), "lost_for": d.duration(&detection.Vital.LostFor)}),
		}),
		"recover":       d.recover(&c.Policy),
		"fault_domains": d.faultDomains(&moves.Domains),
		"server_groups": func(v value) { c.ServerGroups = d.serverGroups(v) },
	})
	return c
}

func (d *decoder) selection(s *move.Selection) field {
	return d.nested(fields{
		"aggregates":       d.boolean(&s.Aggregates),
		"flavors":          d.boolean(&s.Flavors),
		"images":           d.boolean(&s.Images),
		"metadata":         d.boolean(&s.Metadata),
		"all_until_tagged": d.boolean(&s.AllUntilTagged),
		"names":            d.texts(&s.Names),
		"skip_names":       d.texts(&s.SkipNames),
	})
}

func (d *decoder) faultDomains(to *move.Domains) field {
	return d.nested(fields{
		"from": choice(d, &to.From, map[string]move.DomainSource{
			"zones": move.DomainZones, "aggregates": move.DomainAggregates, "none": move.NoDomains,
		}),
		"strict":             d.boolean(&to.Strict),
		"return_home":        d.boolean(&to.ReturnHome),
		"cross_zone_volumes": d.negated(&to.VolumesStay),
	})
}

// negated reads a key that is true by default into a field that is false by default.
func (d *decoder) negated(to *bool) field {
	return func(v value) {
		set := !*to
		d.boolean(&set)(v)
		*to = !set
	}
}

// networks takes an address with a prefix length, as `ip address` shows it, for its network.
func (d *decoder) networks(to *[]netip.Prefix) field {
	return func(v value) {
		for _, item := range d.items(v) {
			d.origins[fmt.Sprintf("%s[%d]", v.key, len(*to))] = origin{item.key, item.line}
			d.scalar("a network with its prefix length, such as 10.2.0.0/24", func(s string) bool {
				network, err := netip.ParsePrefix(strings.TrimSpace(s))
				ok := err == nil && !network.Addr().Is4In6()
				if ok {
					*to = append(*to, network.Masked())
				}
				return ok
			})(item)
		}
	}
}

func (d *decoder) recover(p *compute.Policy) field {
	r, m := &p.Recover, &p.Move
	return d.nested(fields{
		"wait_for_return": d.duration(&r.WaitForReturn),
		"max_fences":      d.integer(&r.MaxFences),
		"fence_window":    d.duration(&r.FenceWindow),
		"delay":           d.duration(&r.Delay),
		"spares": choice(d, &r.Spares, map[string]recovery.Spares{
			"none": recovery.NoSpares, "aggregate": recovery.SparesByAggregate, "zone": recovery.SparesByZone,
		}),
		"spare_target":  d.boolean(&r.SpareTarget),
		"stopped":       choice(d, &m.MoveStopped, map[string]bool{"leave": false, "move": true}),
		"parallel":      d.integer(&m.Parallel),
		"per_host":      d.integer(&m.PerHost),
		"stagger":       d.duration(&m.Stagger),
		"ordered":       d.boolean(&m.Ordered),
		"attempts":      d.integer(&m.Attempts),
		"timeout":       d.duration(&m.Timeout),
		"late_requests": d.duration(&m.LateRequests),
		"rejoin":        d.boolean(&r.Rejoin),
		"steady_for":    d.duration(&r.SteadyFor),
		"force_enable":  d.boolean(&r.ForceEnable),
		"rejoin_only":   d.boolean(&r.RejoinOnly),

		"reboot_migration":    d.negated(&m.InPlace),
		"restart_crashed":     d.boolean(&p.RestartCrashed),
		"ignore_group_policy": d.boolean(&m.IgnoreGroups),
	})
}

func (d *decoder) kdump(v value, wait *time.Duration) *Kdump {
	k := &Kdump{Listen: defaultKdumpListen}
	*wait = defaultKdumpWait
	d.section(v, fields{
		"listen":    d.text(&k.Listen),
		"wait":      d.duration(wait),
		"addresses": func(v value) { k.Addresses = d.addresses(v) },
	})
	return k
}

func (d *decoder) heartbeat(v value, p *detect.Heartbeats) *Heartbeat {
	h := &Heartbeat{Listen: defaultHeartbeatListen}
	p.Timeout = defaultHeartbeatTimeout
	d.section(v, fields{
		"listen":            d.text(&h.Listen),
		"key_file":          d.path(&h.KeyFile),
		"previous_key_file": d.path(&h.PreviousKeyFile),
		"timeout":           d.duration(&p.Timeout),
		"cliff": parsed(d, &p.CliffPercent, "a share such as 50%", func(s string) (int, bool) {
			share, ok := parseLimit(s)
			return share.N, ok && share.Percent
		}),
		"cliff_for": d.duration(&p.CliffFor),
	})
	return h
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
