// Package placement estimates where a server fits. It does not copy Nova's
// scheduler: it rules out what is known to fail, and keeps requests that run at
// once from taking each other's room. It does no I/O.
package placement

import (
	"maps"
	"slices"

	"lifeboat/internal/compute/inventory"
)

// Host is one that Nova would schedule to.
type Host struct {
	Name   string
	Zone   string
	Domain string
	// Kind is equal for hosts in the same aggregates.
	Kind   string
	Traits []string
	// Free is nil when Placement may not be read. Everything then fits.
	Free inventory.Resources
	// Doubtful hosts have fallen silent, which Nova has not noticed yet.
	Doubtful bool

	indexed bool
	index   [len(columns)]int64
}

// Room is the hosts, and the servers on their way whose room Placement does not show yet.
type Room struct {
	hosts []Host
	owned bool // hosts is a copy
	// loose are the claims whose host Nova chooses; named have theirs.
	loose []Need
	named map[string][]Need
}

// NewRoom keeps hosts and does not change them.
func NewRoom(hosts []Host) *Room { return &Room{hosts: hosts, named: map[string][]Need{}} }

func (h *Host) suits(n *Need) bool { return h.offers(n) && (n.Zone == "" || n.Zone == h.Zone) }

func (h *Host) offers(n *Need) bool {
	if h.Name == n.Not || n.Only != "" && h.Name != n.Only {
		return false
	}
	if len(n.Traits) == 0 {
		return true
	}
	for trait, wanted := range n.Traits {
		if h.Free != nil && slices.Contains(h.Traits, trait) != wanted {
			return false
		}
	}
	return true
}

func allows(rule func(string) bool, host string) bool { return rule == nil || rule(host) }

// left returns the host less the claims that name it.
func (r *Room) left(h *Host) *Host {
	claims := r.named[h.Name]
	if len(claims) == 0 || h.Free == nil {
		return h
	}
	left := *h
	left.Free = maps.Clone(h.Free)
	for _, n := range claims {
		for class, amount := range n.Resources {
			if charged, counted := classOn(h.Free, class); counted {
				left.Free[charged] -= amount
			}
		}
	}
	if left.indexed {
		left.Index()
	}
	return &left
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

// Take counts a server as landed on dest, for a forecast. The room must have no claims.
func (r *Room) Take(n Need, dest string) {
	if !r.owned {
		r.hosts, r.owned = slices.Clone(r.hosts), true
	}
	i := slices.IndexFunc(r.hosts, func(h Host) bool { return h.Name == dest })
	r.Claim(n, dest)
	r.hosts[i] = *r.left(&r.hosts[i])
	delete(r.named, dest)
}

// Safe reports whether every claim will find room, in whatever order Nova takes
// them and whichever hosts it picks. That holds if each has as many slots open
// to it as there are loose claims, a slot being big enough for any of them.
func (r *Room) Safe() bool {
	return r.safe(func(n *Need, h *Host) bool { return allows(n.Group, h.Name) })
}

// Ample reports the same within every rule, those that Nova does not know included. No claim can then take another's room.
func (r *Room) Ample() bool {
	allowed := func(n *Need, h *Host) bool {
		return (n.Home == "" || n.Home == h.Domain) && allows(n.Group, h.Name) && allows(n.Within, h.Name)
	}
	fits := func(n Need) bool {
		size := sizeOf(n.Resources)
		for i := range r.hosts {
			if h := &r.hosts[i]; size.slots(h, 1) > 0 && !h.Doubtful && allowed(&n, h) && h.suits(&n) {
				return true
			}
		}
		return false
	}
	// A claim with no room at home goes elsewhere, and one with no room at all takes none.
	rivals := Room{hosts: r.hosts, named: r.named}
	for _, n := range r.loose {
		lands := fits(n)
		if !lands && !n.Strict && n.Home != "" {
			n.Home = ""
			lands = fits(n)
		}
		if lands {
			rivals.loose = append(rivals.loose, n)
		}
	}
	return rivals.safe(allowed)
}

func (r *Room) safe(allowed func(*Need, *Host) bool) bool {
	largest := inventory.Resources{}
	for _, n := range r.loose {
		for class, amount := range n.Resources {
			largest[class] = max(largest[class], amount)
		}
	}
	slot, want := sizeOf(largest), len(r.loose)
	for i := 0; i < len(r.hosts) && len(r.named) > 0; i++ {
		if h := &r.hosts[i]; len(r.named[h.Name]) > 0 {
			left := r.left(h)
			if overdrawn(left.Free, h.Free) || slot.slots(left, want) < want {
				return false
			}
		}
	}
	var slots []int // of the hosts that have been looked at
	// Most claims of a failed host are open to the same hosts, which are then counted once.
	type reach struct{ zone, home, only, not string }
	counted := map[reach]bool{}
	for _, n := range r.loose {
		if n.Group == nil && n.Within == nil && len(n.Traits) == 0 {
			key := reach{n.Zone, n.Home, n.Only, n.Not}
			if counted[key] {
				continue
			}
			counted[key] = true
		}
		open := 0
		for i := 0; i < len(r.hosts) && open < want; i++ {
			h := &r.hosts[i]
			if i == len(slots) {
				slots = append(slots, slot.slots(r.left(h), want))
			}
			if slots[i] > 0 && !h.Doubtful && allowed(&n, h) && h.suits(&n) {
				open += slots[i]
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

// Less returns the host once a server has landed on it.
func (h Host) Less(n Need) Host {
	r := NewRoom([]Host{h})
	r.Take(n, h.Name)
	return r.hosts[0]
}
