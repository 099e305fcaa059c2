package placement

import (
	"slices"

	"lifeboat/internal/reason"
)

// Fit is where a server could go.
type Fit struct {
	// Hosts counts those with room. If it is zero, Why says what stands in the way, and Rule which rule does.
	Hosts int
	Why   reason.Reason
	Rule  Rule
	// Dest is set only when Nova, left to choose, could choose wrongly.
	Dest string
	// Away means that its home domain has no room.
	Away bool
	// Doubtful means that a host which has fallen silent would have room.
	Doubtful bool
}

// NoRoom is the code of every reason that Fit gives.
const NoRoom = "no-room"

// AddRoom is the remedy when no rule is to blame.
const AddRoom = "free or add room, and it moves by itself"

// Rule is what keeps a server off a host.
type Rule string

// The rules.
const (
	Capacity Rule = NoRoom
	Pin      Rule = "zone-pin"
	Group    Rule = "group-policy"
	Storage  Rule = "storage"
	Domain   Rule = "strict-domain"
)

// Fit is the one placement function. It counts hosts as if there were no claims; Safe considers those.
func (r *Room) Fit(n Need) Fit {
	var abroad bool
	fit := Fit{Rule: Capacity, Away: n.Home != ""}
	// Of the rules that keep it off hosts with room, the one tested last is the closest to a cure.
	var nearest int
	bar := func(rank int, rule Rule) {
		if rank > nearest {
			nearest, fit.Rule = rank, rule
		}
	}
	size := sizeOf(n.Resources)
	fitting := make([]*Host, 0, len(r.hosts))
	for i := range r.hosts {
		h := &r.hosts[i]
		away := n.Home != "" && h.Domain != n.Home
		abroad = abroad || away && h.suits(&n)
		switch {
		case size.slots(h, 1) == 0 || !h.offers(&n):
		case n.Zone != "" && n.Zone != h.Zone:
			bar(1, Pin)
		case away && n.Strict:
			bar(2, Domain)
		case !allows(n.Group, h.Name):
			bar(3, Group)
		case !allows(n.Within, h.Name):
			bar(4, Storage)
		case h.Doubtful:
			fit.Doubtful = true
		default:
			fitting, fit.Away = append(fitting, h), fit.Away && away
		}
	}
	if fit.Hosts = len(fitting); fit.Hosts == 0 {
		fit.Why = explain(n, fit.Rule)
		return fit
	}
	// A host outside can gain room before Nova chooses, so a rule that Nova does not know always takes a name.
	must := n.Named || n.Only != "" || n.Within != nil || fit.Doubtful || abroad && n.Strict
	if abroad && !n.Unbound {
		home := fitting[:0] // which leaves fitting whole if it stays empty
		for _, h := range fitting {
			if h.Name == n.Target || h.Domain == n.Home && !slices.Contains(n.Tried, h.Name) {
				home = append(home, h)
			}
		}
		if len(home) > 0 {
			fitting, must = home, true
		}
	}
	if must || n.Target != "" {
		if best := r.best(fitting, n); must || best.Name == n.Target && size.slots(best, 1) > 0 {
			fit.Dest = best.Name
		}
	}
	return fit
}

func explain(n Need, rule Rule) reason.Reason {
	why := func(format string, args ...any) reason.Reason { return reason.New(NoRoom, format, args...) }
	switch {
	case rule == Storage:
		return why("no host that shares its storage has room").Fix("free or add room in that aggregate")
	case rule == Group:
		return why("its server group's policy rules out every host with room").Fix("free or add a host that the policy allows")
	case rule == Domain:
		return why("no host in its home domain %s has room, and it may not go to another", n.Home).Fix("free or add room in %s", n.Home)
	case rule == Pin && n.Only != "":
		return why("Nova pins it to zone %s, and %s is in another", n.Zone, n.Only).Fix("choose a host in %s", n.Zone)
	case n.Only != "":
		return why("%s has no room for it, or takes no servers", n.Only).Fix("free room there, or choose another host")
	case n.Zone != "":
		return why("no host in zone %s, to which Nova pins it, has room", n.Zone).Fix("free or add room in that zone")
	}
	return why("no host has room").Fix(AddRoom)
}

// best prefers a host that still has room, is the target, is new to the server, is not crowded, is alike, is near, and is empty.
func (r *Room) best(hosts []*Host, n Need) (best *Host) {
	var top [8]int64
	size := sizeOf(n.Resources)
	for i, h := range hosts {
		left := r.left(h)
		rank := [...]int64{int64(size.slots(left, 1)), one(h.Name == n.Target), one(!slices.Contains(n.Tried, h.Name)),
			-int64(n.Crowd[h.Name]), one(h.Kind == n.Kind), one(h.Zone == n.Near), left.freeMemory(), -int64(len(r.named[h.Name]))}
		if i == 0 || slices.Compare(rank[:], top[:]) > 0 {
			best, top = left, rank
		}
	}
	return best
}

func one(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
