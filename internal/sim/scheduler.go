package sim

const noValidHost = "No valid host was found. There are not enough hosts available."

// schedule picks a host as Nova's default filters and weighers would, or nil.
// It goes by Nova's rows, so it can pick a host that has just died, and it
// does not see group members that are on their way: a real scheduler worker
// remembers only its own picks, and a real cloud has many workers.
func (w *World) schedule(s *server, named *host, ignored map[*host]bool) *host {
	if w.parts[Placement] != Up {
		return nil
	}
	candidates := w.hosts
	if named != nil {
		candidates = []*host{named}
	}
	var members map[*host]int
	var policy Policy
	if s.group != nil {
		members, policy = s.group.placed(nil), s.group.Policy
	}
	liking := map[Policy]int{SoftAffinity: 1, SoftAntiAffinity: -1}[policy]

	var best *host
	for _, h := range candidates {
		switch {
		case !w.offers(h, s) || ignored[h]:
		case policy == Affinity && len(members) > 0 && members[h] == 0:
		case policy == AntiAffinity && members[h] >= s.group.limit():
		case best == nil:
			best = h
		case liking*members[h] != liking*members[best]:
			best = pick(liking*members[h] > liking*members[best], h, best)
		case h.free().ram > best.free().ram:
			best = h
		}
	}
	return best
}

func (w *World) offers(h *host, s *server) bool {
	return h != s.host && !h.spec.Ironic && !h.disabled && !h.disabledTrait &&
		(s.spec.Zone == "" || s.spec.Zone == h.spec.Zone) &&
		(s.host == nil || s.host.spec.Cell == h.spec.Cell) &&
		h.free().holds(s.demand()) && s.loaded.suits(h) && w.countsAsUp(h) && !w.cellDown(h)
}

// groupObjection is the destination's late check, which does see members on their way.
func groupObjection(s *server, h *host) string {
	g := s.group
	if g == nil {
		return ""
	}
	others := g.placed(s)
	here := others[h]
	for _, member := range g.members {
		if member != s && member.host != h && member.passingThrough(h) {
			here++
		}
	}
	switch {
	case g.Policy == AntiAffinity && here >= g.limit():
		return "Anti-affinity instance group policy was violated"
	case g.Policy == Affinity && len(others) > 0 && others[h] == 0:
		return "Affinity instance group policy was violated"
	}
	return ""
}
