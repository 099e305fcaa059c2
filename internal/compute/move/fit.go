package move

import (
	"cmp"
	"slices"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// choice is where a server could go, and on what terms.
type choice struct {
	placement.Fit
	need placement.Need
	// relax means that its group's policy must be set aside. With leads, need is that of the whole group.
	relax, leads bool
}

// need adds the rules of domains, storage and groups to what the flavor asks.
func (p *planner) need(m Move, s inventory.Server, room *Room) placement.Need {
	n, here := placement.NeedOf(s), p.Places[s.Host]
	n.Near, n.Kind, n.Tried, n.Only, n.Not = here.Zone, here.Kind, m.Tracking.Tried, m.To, s.Host
	if p.Domains[m.Home] {
		// Once Nova has refused our choice, it knows of a filter that we do not.
		n.Home, n.Unbound = m.Home, m.Tracking.Unplaced > 0
		n.Strict = p.Policy.Domains.Strict || p.Job != nil && p.Job.Homeward
	}
	pools := p.Pools[s.Host]
	pooled, zoned := hasDiskOnHost(s) && !p.allShared() && len(pools) > 0, p.Policy.Domains.VolumesStay && s.Volumes > 0
	if pooled || zoned {
		n.Within = func(host string) bool {
			return (!zoned || p.Places[host].Zone == here.Zone) &&
				(!pooled || slices.ContainsFunc(p.Pools[host], func(pool string) bool { return slices.Contains(pools, pool) }))
		}
	}
	if room == nil || room.groupOf(s.ID).ID == "" {
		return n
	}
	switch group, members := room.groupOf(s.ID), p.others(s.ID, room); group.Policy {
	case inventory.SoftAffinity:
		for host := range members {
			members[host] *= -1
		}
		n.Crowd = members
	case inventory.SoftAntiAffinity:
		n.Crowd = members
	case inventory.Affinity:
		n.Group, n.Named = func(host string) bool { return members[host] > 0 }, true
	case inventory.AntiAffinity:
		n.Group, n.Crowd = func(host string) bool { return members[host] < group.MaxPerHost }, members
		// Nova cannot be left to apply a policy that it does not have just now, and overlooks members on their way.
		n.Named = p.Override(group.ID) != InForce || len(p.bound[group.ID]) > 0 || p.Job != nil && p.Job.Group == group.ID
	}
	return n
}

// others counts the other members of a server's group on each host.
func (p *planner) others(id string, room *Room) map[string]int {
	group, members := room.groupOf(id), map[string]int{}
	for _, member := range group.Members {
		if host := cmp.Or(p.landed[member], room.Members[member].Host); member != id && host != "" {
			members[host]++
		}
	}
	for _, host := range p.bound[group.ID] {
		members[host]++
	}
	return members
}

// follows reports that a server's affinity group has a member on another living host, which it must join.
func (p *planner) follows(id string) bool {
	room := p.sv.Room
	if room.Groups[id].Policy != inventory.Affinity {
		return false
	}
	group := room.Groups[id]
	hosts := slices.Clone(p.bound[group.ID])
	for _, member := range group.Members {
		// One that does not run is no reason to keep the others down.
		if s := room.Members[member]; member != id && (p.Job != nil || Runs(s)) {
			hosts = append(hosts, cmp.Or(p.landed[member], s.Host))
		}
	}
	return slices.ContainsFunc(hosts, func(host string) bool {
		state := p.Host(host)
		return host != "" && host != room.Members[id].Host && !state.Dark && state.FencedAt.IsZero()
	})
}

func (p *planner) try(m Move, s inventory.Server, need placement.Need) choice {
	if m.Attempts == 0 {
		need.Target = p.target
	}
	need.Named = need.Named || p.landed != nil
	fit := p.room.Fit(need)
	// Nova may pack requests that arrive together badly. Once it has refused our choice, it knows better.
	if fit.Hosts > 1 && fit.Dest == "" && m.Tracking.Unplaced == 0 && p.scarce != nil && p.scarce() {
		need.Named = true
		fit = p.room.Fit(need)
	}
	// Hosts that keep its disk come first, even for a server that may lose it.
	zoned := p.Policy.Domains.VolumesStay && s.Volumes > 0
	if fit.Hosts == 0 && need.Within != nil && p.Job == nil && !zoned && p.optedIn(s, p.sv.Images[s.ImageID]) {
		need.Within = nil
		fit = p.room.Fit(need)
	}
	if fit.Hosts == 0 {
		fit.Why = p.explain(need, fit, zoned)
	}
	return choice{Fit: fit, need: need}
}

// explain adds what placement does not know to its reason for finding no room.
func (p *planner) explain(need placement.Need, fit placement.Fit, zoned bool) reason.Reason {
	why := fit.Why
	switch {
	case fit.Rule == placement.Storage && zoned:
		why = reason.New(placement.NoRoom, "it has volumes, which cannot leave zone %s, and no host there has room", need.Near).Fix("free or add room in that zone")
	case fit.Rule == placement.Domain && !p.Policy.Domains.Strict:
		why.Text = "its home domain " + need.Home + " has no room for it"
	case slices.Contains(p.Locked, need.Only):
		return reason.New(placement.NoRoom, "it cannot go to %s, which is locked", need.Only).Fix("run `lifeboat host release %s`", need.Only)
	}
	for _, host := range p.Locked {
		place := p.Places[host]
		if host != need.Not && need.Only == "" && (!need.Strict || place.Domain == need.Home) && (need.Zone == "" || place.Zone == need.Zone) {
			why.Remedy += "; or run `lifeboat host release " + host + "`, which is locked"
			break
		}
	}
	return why
}

// fit finds room within the policy of the server's group, else for the whole group, else in spite of it.
func (p *planner) fit(m Move, s inventory.Server) choice {
	need := p.need(m, s, p.sv.Room)
	kept := p.try(m, s, need)
	if kept.Hosts > 0 || need.Group == nil {
		return kept
	}
	group := p.sv.Room.Groups[s.ID]
	need.Group, need.Named = nil, true
	alone := p.try(m, s, need)
	if alone.relax = true; alone.Hosts == 0 {
		return choice{Fit: alone.Fit}
	}
	kept.Rule = placement.Group
	kept.Why = reason.New(placement.NoRoom, "its %s group %s rules out every host with room", group.Policy, group.Name).Fix("free or add a host that the policy allows")
	if i := slices.IndexFunc(p.Locked, func(host string) bool { return host != s.Host && kept.need.Group(host) }); i >= 0 {
		kept.Why.Remedy += "; or run `lifeboat host release " + p.Locked[i] + "`, which is locked"
	}
	if m.To != "" {
		kept.Why = reason.New(placement.NoRoom, "its %s group %s rules out %s", group.Policy, group.Name, m.To).Fix("choose a host that the policy allows")
	}
	var best choice
	if group.Policy == inventory.Affinity && !p.follows(s.ID) {
		if best = p.together(m, s, need); best.Hosts == 0 {
			kept.Why = best.Why
		}
	}
	ignore := p.Job == nil && p.Policy.IgnoreGroups || p.Job != nil && p.Job.IgnoreGroups
	if best.Hosts == 0 && ignore {
		best = alone
	}
	switch {
	case best.Hosts > 0 && p.CannotRelax.IsZero():
		return best
	case best.Hosts > 0:
		kept.Why = reason.New(placement.NoRoom, "it can move only while the %s policy of its group %s is set aside, but %s", group.Policy, group.Name, p.CannotRelax.Text).
			Fix("%s", p.CannotRelax.Remedy)
	case p.Job != nil && !p.Job.Homeward && p.Job.Group == "":
		kept.Why.Remedy += "; or add --ignore-group-policy; or run `lifeboat server-group update " + group.ID + " --policy soft-" + string(group.Policy) + "`"
	}
	return kept
}

// together finds a host for all of an affinity group. Its first member needs the policy set aside; the rest follow.
func (p *planner) together(m Move, s inventory.Server, need placement.Need) choice {
	room := p.sv.Room
	group := room.Groups[s.ID]
	for _, id := range group.Members {
		member := room.Members[id]
		if id == s.ID || member.Host != s.Host {
			continue
		}
		i := slices.IndexFunc(p.moves, func(other Move) bool { return other.ServerID == id })
		switch {
		case i >= 0 && (p.moves[i].Movable() || p.moves[i].busy()):
			need = need.With(p.need(p.moves[i], member, nil))
		case i >= 0 && p.Job == nil && !p.moves[i].WasRunning:
			// A member that does not run is no reason to keep the others down.
		case p.Job == nil && m.InFlight():
			// The host stays off until this one has moved, so waiting for the other would keep both down.
		default:
			return choice{Fit: placement.Fit{Why: reason.New(placement.NoRoom, "its affinity group %s moves only as a whole, and member %s cannot move", group.Name, member.Name).
				Fix("clear what keeps that member")}}
		}
	}
	c := p.try(m, s, need)
	if c.relax, c.leads = true, true; c.Hosts == 0 {
		c.Why = reason.New(placement.NoRoom, "no host that it may go to has room for all of its affinity group %s", group.Name).Fix("free or add room on one host")
	}
	return c
}
