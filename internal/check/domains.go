package check

import (
	"fmt"
	"maps"
	"slices"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

var (
	domainNoRoom = reason.New("domain-no-room", "if the whole fault domain failed, the others would not have room for its servers").
			Fix("free or add room in other domains, or add domain-no-room to check.accept")
	domainBound = reason.New("domain-bound", "if the whole fault domain failed, the servers that a pin, their storage or strict domains keep in it would wait for it")
	domainHeld  = reason.New("domain-held", "if the whole fault domain failed, Lifeboat would wait for an operator").
			Fix("run `lifeboat host confirm-off --domain DOMAIN` then, or raise the limit now")
)

// judgeDomains has nothing to say of a cloud that is all one domain.
func (a *analysis) judgeDomains() {
	places, members := a.Outlook.Env.Places, map[string][]*site{}
	for i := range a.sites {
		domain := places[a.sites[i].Name].Domain
		members[domain] = append(members[domain], &a.sites[i])
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if sites := members[name]; name != "" && len(members) > 1 && protectedHosts(sites) {
			a.cloud.Domains = append(a.cloud.Domains, a.judgeDomain(name, sites, func(host string) bool { return places[host].Domain == name }))
		}
	}
}

func (a *analysis) judgeDomain(name string, sites []*site, gone func(host string) bool) Domain {
	d := Domain{Name: name, Hosts: len(sites)}
	var crowded, bound int
	for i, prospects := range a.forecast(sites, gone) {
		for _, p := range prospects {
			if p.Status == move.Queued || p.Rule != "" {
				d.Servers++
			}
			if p.Rule != "" {
				d.Stranded++
			}
			switch {
			case p.Rule == "" || sites[i].stranded[p.ServerID]:
			case p.Rule == placement.Capacity || p.Rule == placement.Group:
				crowded++
			default:
				bound++
			}
		}
	}
	note := func(severity Severity, why reason.Reason, n int) {
		if n > 0 {
			a.AddFor(severity, why, Domains, Subject{Name: name, Detail: fmt.Sprintf("%d of %s", n, reason.Count(d.Servers, "server"))})
		}
	}
	note(Trouble, domainNoRoom, crowded)
	note(Note, domainBound, bound)
	if d.Held = a.holdOn(gone); !d.Held.IsZero() && d.Servers > 0 {
		a.AddFor(Note, domainHeld, Domains, Subject{Name: name, Detail: d.Held.Text})
	}
	return d
}
