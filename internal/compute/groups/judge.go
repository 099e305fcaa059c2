package groups

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
)

// byHost returns the members on each host. One with no host, such as a shelved one, breaks no policy.
func byHost(members []Member) map[string][]Member {
	hosts := map[string][]Member{}
	for _, m := range members {
		if m.Host != "" {
			hosts[m.Host] = append(hosts[m.Host], m)
		}
	}
	return hosts
}

// Breach says how the members' hosts break a policy, if they do.
func Breach(spec inventory.GroupSpec, members []Member) reason.Reason {
	hosts := byHost(members)
	names := slices.Sorted(maps.Keys(hosts))
	if spec.Policy.Firm() == inventory.Affinity {
		if len(hosts) > 1 {
			return reason.New("apart", "its members are on %d hosts: %s", len(hosts), strings.Join(names, ", "))
		}
		return reason.Reason{}
	}
	var crowded []string
	for _, host := range names {
		if n := len(hosts[host]); n > spec.Limit() {
			crowded = append(crowded, fmt.Sprintf("%d on %s", n, host))
		}
	}
	if len(crowded) > 0 {
		return reason.New("crowded", "a host should have at most %s, but there are %s", reason.Count(spec.Limit(), "member"), strings.Join(crowded, ", "))
	}
	return reason.Reason{}
}

// Judge returns the report of a group.
func Judge(g inventory.Group, servers map[string]inventory.Server) Report {
	r := Report{ID: g.ID, GroupSpec: g.Spec(), ProjectID: g.ProjectID, UserID: g.UserID, Members: []Member{}}
	for _, id := range g.Members {
		if s, ok := servers[id]; ok {
			r.Members = append(r.Members, Member{ID: id, Name: s.Name, Host: s.Host})
		}
	}
	slices.SortFunc(r.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	r.Why = Breach(r.GroupSpec, r.Members)
	if r.Met = r.Why.IsZero(); !r.Met {
		r.Why = r.Why.Fix("run `lifeboat server-group heal %s`", g.ID)
	}
	return r
}

// Cure is one way to meet a policy: these members move, to a host or, if To is empty, to any that the policy allows.
type Cure struct {
	Members []Member
	To      string
}

// Cures returns the ways to meet a group's policy, fewest moves first. Order says which of a host's members should move first.
func Cures(r Report, order func(a, b Member) int) []Cure {
	hosts := byHost(r.Members)
	names := slices.Sorted(maps.Keys(hosts))
	var cures []Cure
	if r.Policy.Firm() == inventory.Affinity {
		for _, host := range names {
			cures = append(cures, Cure{To: host, Members: slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Host == host || m.Host == "" })})
		}
		slices.SortStableFunc(cures, func(a, b Cure) int { return cmp.Compare(len(a.Members), len(b.Members)) })
		return cures
	}
	// If the first choice cannot move, the others on its host may.
	cures = make([]Cure, 2)
	for _, host := range names {
		members := slices.SortedStableFunc(slices.Values(hosts[host]), order)
		extra := max(len(members)-r.Limit(), 0)
		cures[0].Members, cures[1].Members = append(cures[0].Members, members[:extra]...), append(cures[1].Members, members[len(members)-extra:]...)
	}
	return cures
}

// Nova's column holds so many characters, of at most three bytes.
const (
	maxName = 255
	maxRune = 0xFFFF
)

// Apply returns a group as an update would leave it, or what is wrong with the update.
func (u Update) Apply(old inventory.GroupSpec) (next inventory.GroupSpec, problems []reason.Reason) {
	bad := func(wrong bool, remedy, format string, args ...any) {
		if wrong {
			problems = append(problems, reason.New(BadUpdate, format, args...).Fix("%s", remedy))
		}
	}
	bad(u.Name == nil && u.Policy == nil && u.MaxPerHost == nil, "give a name, a policy or a rule", "the update of group %s changes nothing", old.Name)
	next = old
	if u.Name != nil {
		next.Name = *u.Name
		bad(next.Name == "" || utf8.RuneCountInString(next.Name) > maxName || strings.TrimSpace(next.Name) != next.Name ||
			strings.ContainsFunc(next.Name, func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError || r > maxRune }),
			"use 1 to 255 printable characters, with no emoji, and no space at either end", "Nova would not take that name for group %s", old.Name)
	}
	if u.Policy != nil {
		next.Policy = *u.Policy
		known := []inventory.GroupPolicy{inventory.Affinity, inventory.AntiAffinity, inventory.SoftAffinity, inventory.SoftAntiAffinity}
		bad(!slices.Contains(known, next.Policy), "use affinity, anti-affinity, soft-affinity or soft-anti-affinity", "%q is not a policy", next.Policy)
	}
	if next.Policy != inventory.AntiAffinity {
		next.MaxPerHost = 0
	}
	if u.MaxPerHost != nil {
		next.MaxPerHost = *u.MaxPerHost
		bad(next.MaxPerHost < 0, "use 1 or more", "max_server_per_host cannot be %d", next.MaxPerHost)
		bad(next.MaxPerHost > 0 && next.Policy != inventory.AntiAffinity, "leave the rule out, or choose anti-affinity",
			"group %s would have the policy %s, and only anti-affinity takes a rule", old.Name, next.Policy)
	}
	return next, problems
}
