package compute

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

// findPlaces gives each host its fault domain.
func (c *Controller) findPlaces(l *layout) {
	from := c.settings.Policy.Move.Domains.From
	kinds, labels := map[string][]string{}, map[string][]string{}
	for _, a := range l.aggregates {
		label := marks.FaultDomain(a)
		for _, host := range a.Hosts {
			if kinds[host] = append(kinds[host], a.Name); label != "" && !slices.Contains(labels[host], label) {
				labels[host] = append(labels[host], label)
			}
		}
	}
	l.places, l.domains = make(map[string]move.Place, len(c.sorted)), map[string]bool{}
	for _, h := range c.sorted {
		place := move.Place{Zone: h.Heartbeat.Row.Zone, Kind: strings.Join(kinds[h.Name], "\n")}
		switch own := labels[h.Name]; {
		case from == move.DomainZones:
			place.Domain = place.Zone
		case from != move.DomainAggregates:
		case len(own) == 1:
			place.Domain = own[0]
		case len(own) > 1:
			l.problems = append(l.problems, reason.New("two-domains", "%s is in fault domains %s, so it counts as in none", h.Name, strings.Join(own, " and ")).
				Fix("remove it from all but one of those aggregates"))
		}
		if l.places[h.Name] = place; place.Domain != "" {
			l.domains[place.Domain] = true
		}
	}
	if from == move.DomainAggregates && len(l.domains) == 0 {
		l.problems = append(l.problems, reason.New("no-domains", "fault domains come from aggregates, but none is marked as one").
			Fix("run `openstack aggregate set --property lifeboat:fault_domain=true AGGREGATE` for each"))
	}
}

// homeOf returns the home of a server that is known to be away from it.
func (c *Controller) homeOf(serverID string) string {
	if home := c.displaced[serverID].Home; c.layout.domains[home] {
		return home
	}
	return ""
}

func (c *Controller) setDisplaced(b *batch, d maintenance.Displaced) {
	if c.displaced[d.ServerID] != d {
		b.add(func() { c.displaced[d.ServerID] = d }, encode(kindDisplaced, d.ServerID, d))
	}
}

func (c *Controller) dropDisplaced(b *batch, id string) {
	if _, ok := c.displaced[id]; ok {
		b.add(func() { delete(c.displaced, id) }, store.Record{Kind: kindDisplaced, Key: id})
	}
}

// noteLandings keeps the displaced servers up to date, in the write that records their moves.
func (c *Controller) noteLandings(b *batch, now time.Time, before, after []move.Move) {
	was := byServer(before)
	for _, m := range after {
		if !m.Gone() || was[m.ServerID].Gone() || c.layout == nil {
			continue
		}
		old, known := c.displaced[m.ServerID]
		// Whoever moves a server by hand chooses its home, unless it had been displaced already.
		if m.Status == move.Deleted || m.Dest == "" || !c.layout.domains[m.Home] || c.layout.places[m.Dest].Domain == m.Home || m.Attempts == 0 && !known {
			c.dropDisplaced(b, m.ServerID)
			continue
		}
		d := maintenance.Displaced{ServerID: m.ServerID, Name: m.Name, Home: m.Home, Host: m.Dest, Since: cmp.Or(old.Since, now.UTC())}
		c.setDisplaced(b, d)
		b.add(func() {
			c.logReason(reason.New("displaced", "it is outside its home domain %s", d.Home), slog.String("host", d.Host), slog.String("server", d.ServerID), slog.String("name", d.Name))
		})
	}
}

func (c *Controller) listDisplaced() []maintenance.Displaced {
	list := slices.AppendSeq([]maintenance.Displaced{}, maps.Values(c.displaced))
	if len(list) == 0 {
		return list
	}
	hold := c.upkeepHold(c.now())
	if !c.settings.Policy.Move.Domains.ReturnHome {
		hold = reason.New("no-return", "return_home is off").Fix("run `lifeboat server move SERVER`")
	}
	for i := range list {
		list[i].Why = cmp.Or(hold, list[i].Why, reason.New("returning", "it returns when its turn comes"))
	}
	slices.SortFunc(list, func(a, b maintenance.Displaced) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ServerID, b.ServerID))
	})
	return list
}
