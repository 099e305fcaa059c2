package sim

import (
	"fmt"
	"slices"
)

// Policy is a server group's policy.
type Policy string

// Nova's four policies.
const (
	Affinity         Policy = "affinity"
	AntiAffinity     Policy = "anti-affinity"
	SoftAffinity     Policy = "soft-affinity"
	SoftAntiAffinity Policy = "soft-anti-affinity"
)

// GroupSpec describes a server group.
type GroupSpec struct {
	Name       string
	Policy     Policy
	MaxPerHost int // for AntiAffinity: 1 if zero
}

type group struct {
	GroupSpec
	id       string
	key      string // the name that it was added under
	owner    actor
	original *GroupSpec // while it is relaxed
	members  []*server
}

// AddGroup adds an empty group, which servers join by its name.
func (w *World) AddGroup(spec GroupSpec) error {
	defer w.enter()()
	_, err := w.addGroup(spec)
	return err
}

func (w *World) addGroup(spec GroupSpec) (*group, error) {
	if !slices.Contains([]Policy{Affinity, AntiAffinity, SoftAffinity, SoftAntiAffinity}, spec.Policy) {
		return nil, fmt.Errorf("group %q: policy %q is not affinity, anti-affinity, soft-affinity or soft-anti-affinity", spec.Name, spec.Policy)
	}
	if spec.MaxPerHost != 0 && spec.Policy != AntiAffinity {
		return nil, fmt.Errorf("group %q: only anti-affinity takes a limit per host", spec.Name)
	}
	g := &group{GroupSpec: spec, id: uuid("group", w.next()), key: spec.Name, owner: tenant}
	w.groups = append(w.groups, g)
	w.groupBy[g.id], w.groupBy[g.Name] = g, g
	return g, nil
}

func (w *World) deleteGroup(g *group) {
	for _, s := range g.members {
		s.group = nil
	}
	w.groups = without(w.groups, g)
	delete(w.groupBy, g.id)
	delete(w.groupBy, g.key)
}

func (g *group) limit() int { return max(g.MaxPerHost, 1) }

// placed counts members by the host that Nova has them on.
func (g *group) placed(except *server) map[*host]int {
	count := map[*host]int{}
	for _, s := range g.members {
		if s != except && s.host != nil {
			count[s.host]++
		}
	}
	return count
}

func (w *World) groupByID(id string) *group {
	if g := w.groupBy[id]; g != nil && g.id == id {
		return g
	}
	return nil
}

// Group is a server group as it is now.
type Group struct {
	GroupSpec
	ID      string
	Relaxed bool
	Members []string // names, oldest first
	Hosts   []string // where Nova has each of Members
}

// Group returns one group, by its ID or by the name that it was added under.
func (w *World) Group(nameOrID string) (Group, bool) {
	defer w.enter()()
	if g := w.groupBy[nameOrID]; g != nil {
		return g.view(), true
	}
	return Group{}, false
}

// Groups returns all groups, oldest first.
func (w *World) Groups() []Group {
	defer w.enter()()
	return mapped(w.groups, (*group).view)
}

func (g *group) view() Group {
	return Group{
		GroupSpec: g.GroupSpec, ID: g.id, Relaxed: g.original != nil,
		Members: mapped(g.members, func(s *server) string { return s.spec.Name }),
		Hosts:   mapped(g.members, func(s *server) string { return s.host.name() }),
	}
}
