package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/placement"
)

// Loss is a host that is supposed to fail.
type Loss struct {
	Host string
	// Source is called once, in its turn: the moves of a whole fault domain would not fit in a daemon's memory.
	Source func() Source
	// Spare, if set, is enabled for it.
	Spare string
}

// Losses forecasts failure after failure in one cloud. It gives Forecast only the
// few hosts that could be chosen, and so has the same answers without a look at
// every host for every server.
type Losses struct {
	env Env
	// room is a copy, in which members land and return.
	room  *Room
	hosts []candidate
	index map[string]int
	// order lists the hosts, roomiest first.
	order []int32
	// labels numbers the names of domains, zones and kinds.
	labels map[string]int32
	cells  int
	// What has been learned so far: by host for each size, and by cell for each set of rules.
	sizes map[string][]admission
	rules map[ruleKey][]admission
	// undo holds what takes the cloud back to before a loss.
	undo     []func()
	landedOn map[int]bool
}

type candidate struct {
	placement.Host
	out                bool
	domain, zone, kind int32
	// cell is equal for hosts that every rule treats alike.
	cell int
}

// NewLosses takes the hosts that Nova would schedule to, and among them the spares, which it would not yet.
func NewLosses(e Env, room *Room, hosts []placement.Host, spare func(host string) bool) *Losses {
	l := &Losses{env: e, room: &Room{Groups: room.Groups, Members: maps.Clone(room.Members)},
		index: map[string]int{}, landedOn: map[int]bool{}, labels: map[string]int32{}, sizes: map[string][]admission{}, rules: map[ruleKey][]admission{}}
	cells := map[string]int{}
	for i, h := range hosts {
		key := fmt.Sprintf("%q %q %q %t", h.Zone, h.Domain, e.Pools[h.Name], h.Doubtful)
		if _, known := cells[key]; !known {
			cells[key] = len(cells)
		}
		l.hosts = append(l.hosts, candidate{h, spare(h.Name), l.label(h.Domain), l.label(h.Zone), l.label(h.Kind), cells[key]})
		l.index[h.Name], l.order = i, append(l.order, int32(i))
	}
	l.cells = len(cells)
	slices.SortFunc(l.order, l.roomier)
	return l
}

func (l *Losses) label(name string) int32 {
	if _, known := l.labels[name]; !known {
		l.labels[name] = int32(len(l.labels))
	}
	return l.labels[name]
}

func (l *Losses) roomier(a, b int32) int {
	const memory = "MEMORY_MB"
	return cmp.Or(cmp.Compare(l.hosts[b].Free[memory], l.hosts[a].Free[memory]), cmp.Compare(a, b))
}

// Forecast passes on the prospects of each host's servers, if all of the hosts failed together.
// Earlier hosts get room first. Their surveys need no Room.
func (l *Losses) Forecast(losses []Loss, found func(Source, []Prospect)) {
	defer func() {
		for _, undo := range slices.Backward(l.undo) {
			undo()
		}
		l.undo = nil
		clear(l.landedOn)
	}()
	lost := make(map[string]bool, len(losses))
	for _, loss := range losses {
		lost[loss.Host] = true
		l.setOut(loss.Spare, false)
	}
	for host := range lost {
		l.setOut(host, true)
	}
	e := l.env
	e.Host = func(name string) HostState {
		if lost[name] {
			return HostState{Dark: true, FencedAt: e.Now}
		}
		return l.env.Host(name)
	}
	for i, loss := range losses {
		src := loss.Source()
		sv := *src.Survey
		sv.Room, src.Survey = l.room, &sv
		prospects := Forecast(e, src, l.shortList(e, src))
		if i < len(losses)-1 {
			l.land(&sv, prospects)
		}
		found(src, prospects)
	}
}

func (l *Losses) setOut(host string, out bool) {
	if i, ok := l.index[host]; ok {
		was := l.hosts[i].out
		l.hosts[i].out, l.undo = out, append(l.undo, func() { l.hosts[i].out = was })
	}
}

// land counts servers at their destinations, for the hosts that come after theirs.
func (l *Losses) land(sv *Survey, prospects []Prospect) {
	for _, p := range prospects {
		if p.Status != Queued {
			continue
		}
		i := l.index[p.Dest]
		was := l.hosts[i].Host
		l.replace(i, was.Less(placement.NeedOf(sv.Servers[p.ServerID])))
		if !l.landedOn[i] {
			l.landedOn[i], l.undo = true, append(l.undo, func() { l.replace(i, was) })
		}
		if member, ok := sv.Room.Members[p.ServerID]; ok {
			moved := member
			moved.Host = p.Dest
			sv.Room.Members[member.ID], l.undo = moved, append(l.undo, func() { sv.Room.Members[member.ID] = member })
		}
	}
}

func (l *Losses) replace(i int, h placement.Host) {
	at, _ := slices.BinarySearchFunc(l.order, int32(i), l.roomier)
	l.order, l.hosts[i].Host = slices.Delete(l.order, at, at+1), h
	at, _ = slices.BinarySearchFunc(l.order, int32(i), l.roomier)
	l.order = slices.Insert(l.order, at, int32(i))
	for _, room := range l.sizes {
		room[i] = unasked
	}
}

// ruleKey holds all that the rules of a need depend on, but for its group.
type ruleKey struct {
	pin, home, near, pools string
	strict, disk, volumes  bool
}

// shortList returns the hosts that matter to a source, in their order among all.
func (l *Losses) shortList(e Env, src Source) []placement.Host {
	type alike struct {
		rules       ruleKey
		size, group string
	}
	p, room := newPlanner(e, src, nil), src.Survey.Room
	movable := slices.DeleteFunc(slices.Clone(src.Moves), func(m Move) bool { return !m.Movable() })
	pools := strings.Join(e.Pools[src.Survey.Host], "\n")
	named, done := []string{src.Target}, map[alike]bool{}
	var picked []int32
	for _, m := range movable {
		s, group := src.Survey.Servers[m.ServerID], room.Groups[m.ServerID]
		need := p.need(m, s, room)
		key := alike{ruleKey{need.Zone, need.Home, need.Near, pools, need.Strict, hasDiskOnHost(s), s.Volumes > 0}, sizeOf(need), group.ID}
		if done[key] {
			continue
		}
		done[key] = true
		picked = append(picked, l.pick(need, memo(l.sizes, key.size, len(l.hosts)), memo(l.rules, key.rules, l.cells), len(movable))...)
		if group.Policy != inventory.Affinity {
			continue
		}
		// It may join other members, or lead those beside it to a host that holds them all.
		for host := range p.others(s.ID, room) {
			named = append(named, host)
		}
		for _, other := range movable {
			if other.ServerID != s.ID && room.Groups[other.ServerID].ID == group.ID {
				need = need.With(p.need(other, src.Survey.Servers[other.ServerID], nil))
			}
		}
		picked = append(picked, l.pick(need, memo(l.sizes, sizeOf(need), len(l.hosts)), make([]admission, l.cells), len(movable))...)
	}
	for _, host := range named {
		if i, ok := l.index[host]; ok && !l.hosts[i].out {
			picked = append(picked, int32(i))
		}
	}
	slices.Sort(picked)
	picked = slices.Compact(picked)
	hosts := make([]placement.Host, len(picked))
	for i, at := range picked {
		hosts[i] = l.hosts[at].Host
	}
	return hosts
}

func sizeOf(n placement.Need) string { return fmt.Sprint(n.Resources, n.Traits) }

func memo[K comparable](known map[K][]admission, key K, n int) []admission {
	if known[key] == nil {
		known[key] = make([]admission, n)
	}
	return known[key]
}

// admission is placement's answer for one host.
type admission uint8

const (
	unasked admission = iota
	refused
	admitted
	// One value for each of bars follows.
)

var bars = [...]placement.Rule{placement.Pin, placement.Domain, placement.Storage}

func admit(h placement.Host, n placement.Need) admission {
	fit := placement.NewRoom([]placement.Host{h}).Fit(n)
	if fit.Hosts > 0 {
		return admitted
	}
	if i := slices.Index(bars[:], fit.Rule); i >= 0 {
		return admitted + 1 + admission(i)
	}
	return refused
}

// The tiers of placement's preference add up from these. Within one, the roomiest host wins.
const (
	nearTier = 1 << iota
	kindTier
	homeTier
	tiers
)

// pick returns the n hosts that placement likes best for a need. Fewer than n servers land
// before this one, so one of those is untouched, and beats every host that is left out.
// If there are not so many, it adds the best that each rule bars, which explain a failure.
func (l *Losses) pick(need placement.Need, room, rules []admission, n int) (picked []int32) {
	size := placement.Need{Resources: need.Resources, Traits: need.Traits}
	place := placement.Need{Zone: need.Zone, Home: need.Home, Strict: need.Strict, Within: need.Within}
	home, kind, near, top := l.label(need.Home), l.label(need.Kind), l.label(need.Near), tiers-1
	if need.Home == "" {
		home, top = -1, homeTier-1
	}
	var best [1 + len(bars)][tiers][]int32
	// The n best so far are all in this tier or above, so no later host in it or below can be among them.
	floor := -1
	for _, i := range l.order {
		h, tier := &l.hosts[i], 0
		if h.domain == home {
			tier += homeTier
		}
		if h.kind == kind {
			tier += kindTier
		}
		if h.zone == near {
			tier += nearTier
		}
		if tier <= floor || room[i] == refused || h.out {
			continue
		}
		if rules[h.cell] == unasked {
			rules[h.cell] = admit(placement.Host{Name: h.Name, Zone: h.Zone, Domain: h.Domain, Doubtful: h.Doubtful}, place)
		}
		if rules[h.cell] == refused || len(best[rules[h.cell]-admitted][tier]) == n {
			continue
		}
		if room[i] == unasked {
			room[i] = admit(placement.Host{Name: h.Name, Free: h.Free, Traits: h.Traits}, size)
		}
		switch list := &best[rules[h.cell]-admitted][tier]; {
		case room[i] != admitted:
		case need.Crowd[h.Name] > 0, h.Doubtful:
			// It can explain a failure, but may not take the server, so it is not one of the n.
			picked = append(picked, i)
		default:
			*list = append(*list, i)
		}
		for t, found := top, 0; t > floor; t-- {
			if found += len(best[0][t]); found >= n {
				floor = t
			}
		}
		if floor == top {
			break
		}
	}
	for rule, byTier := range best {
		slices.Reverse(byTier[:])
		all := slices.Concat(byTier[:]...)
		if picked = append(picked, all[:min(len(all), n)]...); rule == 0 && len(all) >= n {
			break
		}
	}
	return picked
}

// LosesDiskAt reports that a server would be rebuilt from its image at a destination.
func (e Env) LosesDiskAt(s inventory.Server, dest string) bool {
	return hasDiskOnHost(s) && !e.allShared() && !slices.ContainsFunc(e.Pools[dest], func(pool string) bool { return slices.Contains(e.Pools[s.Host], pool) })
}
