package compute

import (
	"reflect"
	"slices"
	"time"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/compute/recovery"
)

func (c *Controller) moveEnv(now time.Time) move.Env {
	return move.Env{Now: now, Policy: c.settings.Policy.Move, Dialect: c.settings.Policy.Dialect,
		Catalog: c.catalog, TaggedHosts: c.layout.tagged, Pools: c.layout.pools, Places: c.layout.places, Domains: c.layout.domains,
		Host: c.hostState, Override: c.overrides.state, CannotRelax: c.cannotRelax(now), Displaced: c.homeOf, Tended: c.watch.tends, Locked: c.locked}
}

func (c *Controller) hostState(name string) (s move.HostState) {
	if h := c.hosts[name]; h != nil {
		s.Dark, s.OffAt, s.Reports, s.Recovering = h.Dark(), h.OffAt(), h.reports(), h.incident != nil && !h.incident.Back
		s.Unsettled = s.Recovering || h.blip != nil || h.outage != nil || h.incident != nil && move.Count(h.incident.Servers, move.Move.Unfinished) > 0
		if h.incident != nil && h.flags().ForcedDown {
			s.OutSince = h.incident.FencedAt
		}
		if h.incident != nil && h.incident.Proof != nil && h.decision.ProofHolds {
			s.FencedAt = h.incident.Proof.At
		}
	}
	return s
}

// plan lets the mover use a host's latest survey, if it is fresh and has led to no request yet.
func (c *Controller) plan(env move.Env, changes []change, i int, known destinationsOf) {
	ch := &changes[i]
	h, work := ch.host, ch.host.decision.Work
	if h.survey == nil || h.spent || h.plannedFor == work || env.Now.Sub(h.surveyEnded) > sendWithin || work == recovery.Rest {
		return
	}
	h.plannedFor = work
	moves := ch.incident.Servers
	if h.survey.Room != nil && c.blocked.IsZero() && (work == recovery.Estimate || work == recovery.Send) {
		var others []move.Source
		for j, other := range changes {
			if j != i {
				others = append(others, other.source())
			}
		}
		others = append(others, c.jobSources(nil)...)
		src := move.Source{Moves: moves, Survey: h.survey, Sending: work == recovery.Send}
		if spare := ch.incident.Spare; spare != nil && c.settings.Policy.Recover.SpareTarget {
			src.Target = spare.Host
		}
		moves, ch.commands = move.Plan(env, src, known.get(c, h.survey.Room), others)
	}
	if c.frozen(env.Now, h).IsZero() {
		env.LateUntil = c.lateRestartsUntil(ch.incident)
		var more []move.Command
		moves, more = move.Settle(env, moves, h.survey, work == recovery.Restart && h.surveyedBack)
		ch.commands = append(ch.commands, more...)
	}
	ch.incident.Servers = moves
	h.spent = len(ch.commands) > 0
}

func (ch change) source() move.Source {
	d := ch.host.decision
	// A host whose fence is going well will soon want room too.
	soon := d.Fence && ch.host.fencing.err == nil || d.ProofHolds && d.Service != nil && ch.host.updating.err == nil ||
		d.ProofHolds && d.Incident.Phase == recovery.Fenced && d.Next == "evacuate" && ch.host.surveying.err == nil
	return move.Source{Moves: ch.incident.Servers, Survey: ch.host.survey, Sending: d.Work == recovery.Send || soon}
}

// destinationsOf keeps the destinations of each reading of Placement, for the plans of one tick.
type destinationsOf map[uintptr][]placement.Host

func (known destinationsOf) get(c *Controller, room *move.Room) []placement.Host {
	reading := reflect.ValueOf(room.Providers).Pointer() // maps cannot be compared
	if known[reading] == nil {
		known[reading] = c.destinations(room, nil)
	}
	return known[reading]
}

// destinations returns the hosts that Nova would schedule to, counting freed as unlocked already.
func (c *Controller) destinations(room *move.Room, freed *host) []placement.Host {
	hosts := make([]placement.Host, 0, len(c.sorted))
	for _, h := range c.sorted {
		row := h.Heartbeat.Row
		provider, hasRoom := room.Providers[h.Name]
		if _, ours := maintenance.Marked(row.Flags); ours && h == freed {
			row.Disabled = false
		}
		if h.node == nil || !h.Heartbeat.Known || !row.Up || row.Disabled || row.ForcedDown || !hasRoom && room.Providers != nil {
			continue
		}
		// An enable can miss Placement, which Nova mends within a minute.
		shunned := h != freed && slices.Contains(provider.Traits, "COMPUTE_STATUS_DISABLED")
		place := c.layout.places[h.Name]
		hosts = append(hosts, placement.Host{Name: h.Name, Zone: row.Zone, Domain: place.Domain, Kind: place.Kind, Free: provider.Free, Traits: provider.Traits,
			Doubtful: shunned || h.Dark() || h.Overdue() || h.Verdict.Cut || h.locked() && h != freed || h.incident != nil && h.incident.Phase != recovery.Rejoining})
		hosts[len(hosts)-1].Index()
	}
	return hosts
}
