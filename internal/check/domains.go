package check

import (
	"fmt"
	"maps"
	"slices"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
)

var (
	domainNoRoom = reason.New("domain-no-room", "if the whole fault domain failed, the others would not have room for its servers").
			Fix("free or add room in other domains, or add domain-no-room to check.accept")
	domainBound = reason.New("domain-bound", "if the whole fault domain failed, the servers that a pin, their storage or strict domains keep in it would wait for it")
	domainHeld  = reason.New("domain-held", "if the whole fault domain failed, Lifeboat would wait for an operator").
			Fix("run `lifeboat host confirm-off --domain DOMAIN` then, or raise the limit now")
)

// domainLoss is the forecast for one domain, with the rule that strands each server.
type domainLoss struct {
	Domain
	rules map[string]placement.Rule
	// running lists the IDs of the servers that run, and movable counts those that could move.
	running []string
	movable int
}

// loseDomains changes nothing in the analysis. It has nothing to say of a cloud that is all one domain.
func (a *analysis) loseDomains() (all []domainLoss) {
	places, members, losses := a.Outlook.Env.Places, map[string][]*site{}, a.newLosses()
	for i := range a.sites {
		domain := places[a.sites[i].Name].Domain
		members[domain] = append(members[domain], &a.sites[i])
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		sites, gone := members[name], func(host string) bool { return places[host].Domain == name }
		if name == "" || len(members) == 1 || !slices.ContainsFunc(sites, func(s *site) bool { return !s.Unprotected }) {
			continue
		}
		d := domainLoss{Domain: Domain{Name: name, Hosts: len(sites), Held: a.holdOn(gone)}, rules: map[string]placement.Rule{}}
		a.forecast(losses, sites, gone, func(src move.Source, prospects []move.Prospect) {
			for _, p := range prospects {
				runs, movable := snapshot.Runs(src.Survey.Servers[p.ServerID]), p.Rule != "" || p.Status == move.Queued
				if p.Rule != "" {
					d.rules[p.ServerID] = p.Rule
				}
				if runs {
					d.running = append(d.running, p.ServerID)
				}
				if movable {
					d.movable++
				}
				if runs || movable {
					d.Servers++
				}
			}
		})
		d.Stranded = len(d.rules)
		all = append(all, d)
	}
	return all
}

// judgeDomain does not count again the servers that the loss of their host alone would strand.
func (a *analysis) judgeDomain(d domainLoss) {
	for _, id := range d.running {
		if sure, unprotected := a.ends[id]; sure || d.rules[id] != "" {
			d.Down++
		} else if unprotected {
			d.Unsure++
		}
	}
	var crowded, bound int
	for id, rule := range d.rules {
		switch {
		case a.stranded[id]:
		case rule == placement.Capacity || rule == placement.Group:
			crowded++
		default:
			bound++
		}
	}
	note := func(severity Severity, why reason.Reason, n int) {
		if n > 0 {
			a.AddFor(severity, why, Domains, Subject{Name: d.Name, Detail: fmt.Sprintf("%d of %s", n, reason.Count(d.Servers, "server"))})
		}
	}
	note(Trouble, domainNoRoom, crowded)
	note(Note, domainBound, bound)
	if !d.Held.IsZero() && d.movable > 0 {
		a.AddFor(Note, domainHeld, Domains, Subject{Name: d.Name, Detail: d.Held.Text})
	}
	a.cloud.Domains = append(a.cloud.Domains, d.Domain)
}
