// Package placement estimates where a server fits. It does not copy Nova's
// scheduler: it rules out what is known to fail, and keeps requests that run at
// once from taking each other's room. It does no I/O.
package placement

import (
	"maps"
	"slices"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
)

// Host is one that Nova would schedule to.
type Host struct {
	Name   string
	Zone   string
	Traits []string
	// Free is nil when Placement may not be read. Everything then fits.
	Free inventory.Resources
	// Doubtful hosts have fallen silent, which Nova has not noticed yet.
	Doubtful bool
}

// Room is the hosts, and the servers on their way whose room Placement does not show yet.
type Room struct {
	hosts []Host
	// loose are the claims whose host Nova chooses; named have theirs.
	loose []Need
	named map[string][]Need
}

// NewRoom keeps hosts and does not change them.
func NewRoom(hosts []Host) *Room { return &Room{hosts: hosts, named: map[string][]Need{}} }

// Fit is where a server could go.
type Fit struct {
	// Hosts counts those with room. If it is zero, Why says what stands in the way.
	Hosts int
	Why   reason.Reason
	// Dest is set only when Nova, left to choose, could choose wrongly.
	Dest string
}

func (h *Host) suits(n Need) bool {
	for trait, wanted := range n.Traits {
		if h.Free != nil && slices.Contains(h.Traits, trait) != wanted {
			return false
		}
	}
	return n.Zone == "" || n.Zone == h.Zone
}

func (h *Host) slots(size inventory.Resources, most int) int {
	if h.Free == nil {
		return most
	}
	return slots(h.Free, size, most)
}

func allows(rule func(string) bool, host string) bool { return rule == nil || rule(host) }

// Fit is the one placement function. It counts hosts as if there were no claims; Safe considers those.
func (r *Room) Fit(n Need) Fit {
	var fit Fit
	var grouped, outside, doubtful bool
	fitting := make([]*Host, 0, len(r.hosts))
	for i := range r.hosts {
		switch h := &r.hosts[i]; {
		case !h.suits(n) || h.slots(n.Resources, 1) == 0:
		case !allows(n.Group, h.Name):
			grouped = true
		case !allows(n.Within, h.Name):
			outside = true
		case h.Doubtful:
			doubtful = true
		default:
			fitting = append(fitting, h)
		}
	}
	// A host outside can gain room before Nova chooses, so Within always takes a name.
	must := n.Within != nil || doubtful
	switch fit.Hosts = len(fitting); {
	case fit.Hosts > 0:
		if !must && n.Target == "" {
			break
		}
		if best := r.best(fitting, n); must || best.Name == n.Target && best.slots(n.Resources, 1) > 0 {
			fit.Dest = best.Name
		}
	case outside:
		fit.Why = reason.New(NoRoom, "no host that shares its storage has room").Fix("free or add room in that aggregate")
	case grouped:
		fit.Why = reason.New(NoRoom, "its server group's policy rules out every host with room").Fix("free or add a host that the policy allows")
	case n.Zone != "":
		fit.Why = reason.New(NoRoom, "no host in zone %s, to which Nova pins it, has room", n.Zone).Fix("free or add room in that zone")
	default:
		fit.Why = reason.New(NoRoom, "no host has room").Fix("free or add room, and it moves by itself")
	}
	return fit
}

// NoRoom is the code of every reason that Fit gives.
const NoRoom = "no-room"

// best prefers a host that still has room, is the target, is new to the server, is near, and is empty.
func (r *Room) best(hosts []*Host, n Need) (best Host) {
	var top [6]int64
	for i, h := range hosts {
		left := r.left(h)
		rank := [...]int64{int64(left.slots(n.Resources, 1)), one(h.Name == n.Target), one(!slices.Contains(n.Tried, h.Name)),
			one(h.Zone == n.Near), left.Free[memory], -int64(len(r.named[h.Name]))}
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

// left returns the host less the claims that name it.
func (r *Room) left(h *Host) Host {
	left := *h
	if claims := r.named[h.Name]; len(claims) > 0 && h.Free != nil {
		left.Free = maps.Clone(h.Free)
		for _, n := range claims {
			for class, amount := range n.Resources {
				if charged, counted := classOn(h.Free, class); counted {
					left.Free[charged] -= amount
				}
			}
		}
	}
	return left
}

// Claim notes a server that is on its way, or is next in line, to dest or, if
// dest is empty, to a host of Nova's choice.
func (r *Room) Claim(n Need, dest string) {
	if dest == "" {
		r.loose = append(r.loose, n)
	} else {
		r.named[dest] = append(r.named[dest], n)
	}
}

// Safe reports whether every claim will find room, in whatever order Nova takes
// them and whichever hosts it picks. That holds if each has as many slots open
// to it as there are loose claims, a slot being big enough for any of them.
func (r *Room) Safe() bool {
	slot := inventory.Resources{}
	for _, n := range r.loose {
		for class, amount := range n.Resources {
			slot[class] = max(slot[class], amount)
		}
	}
	want := len(r.loose)
	for i := 0; i < len(r.hosts) && len(r.named) > 0; i++ {
		if h := &r.hosts[i]; len(r.named[h.Name]) > 0 {
			left := r.left(h)
			if overdrawn(left.Free, h.Free) || left.slots(slot, want) < want {
				return false
			}
		}
	}
	for _, n := range r.loose {
		open := 0
		for i := 0; i < len(r.hosts) && open < want; i++ {
			if h := &r.hosts[i]; !h.Doubtful && h.suits(n) && allows(n.Group, h.Name) {
				left := r.left(h)
				open += left.slots(slot, want)
			}
		}
		if open < want {
			return false
		}
	}
	return true
}

func overdrawn(left, free inventory.Resources) bool {
	for class, amount := range left {
		if amount < min(0, free[class]) {
			return true
		}
	}
	return false
}
