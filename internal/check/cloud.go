package check

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
)

// Evidence is all that was read for the compute role.
type Evidence struct {
	Snapshot *snapshot.Snapshot
	Outlook  compute.Outlook
	// Encrypted holds the IDs of servers that have an encrypted volume.
	Encrypted map[string]bool
	Pins      []compute.Pin
	// MACs is what answers for each address on Lifeboat's own links.
	MACs map[netip.Addr]string
	// Devices is by host.
	Devices map[string]Answers
}

// analysis is one pass over the evidence.
type analysis struct {
	Evidence
	*Findings
	cloud Cloud
	// sites holds what was worked out for each host, in the order of Outlook.Hosts.
	sites  []site
	images map[string]inventory.Image
	pins   map[string]pinned
	room   *move.Room
	// stranded holds the servers that find no room when their host alone fails.
	stranded map[string]bool
	// ends holds, for each running server that is not protected, whether it is sure to stay down.
	ends   map[string]bool
	advice Findings
	// Equal hosts share their answers.
	timings map[string]Detect
	holds   map[string]reason.Reason
}

// site is one host with its servers.
type site struct {
	*compute.HostOutlook
	servers []inventory.Server
	// running counts those of them that run, and needy says that one would move.
	running int
	needy   bool
}

// Analyse says what would become of each server if its host, or its fault domain, failed. It does no I/O.
func Analyse(e Evidence, found *Findings) *Cloud {
	a := &analysis{Evidence: e, Findings: found, stranded: map[string]bool{}, ends: map[string]bool{}, advice: Findings{Role: found.Role},
		timings: map[string]Detect{}, holds: map[string]reason.Reason{},
		cloud: Cloud{Hosts: []Host{}, Domains: []Domain{}, Servers: make([]Server, 0, len(e.Snapshot.Servers))}}
	a.pins = a.readPins()
	a.prepare()
	a.judgeSetup()
	// The two halves of the work are about as long.
	domains := make(chan []domainLoss)
	go func() { domains <- a.loseDomains() }()
	losses := a.newLosses()
	free := make(map[string]inventory.Resources, len(a.sites))
	for _, h := range e.Outlook.Destinations {
		free[h.Name] = h.Free
	}
	for i := range a.sites {
		s := &a.sites[i]
		host, fate := a.judgeHost(s)
		host.Free = free[s.Name]
		a.forecast(losses, []*site{s}, func(name string) bool { return name == s.Name }, func(src move.Source, prospects []move.Prospect) {
			a.judgeServers(s, src.Survey, &host, fate, prospects)
		})
		a.cloud.Hosts = append(a.cloud.Hosts, host)
	}
	for _, d := range <-domains {
		a.judgeDomain(d)
	}
	a.cloud.Advice = a.advice.list
	return &a.cloud
}

// prepare gives the mover what a survey of each host would.
func (a *analysis) prepare() {
	o := a.Outlook
	a.room, a.images = &move.Room{Groups: map[string]inventory.Group{}, Members: map[string]inventory.Server{}}, map[string]inventory.Image{}
	for _, g := range a.Snapshot.Groups {
		if original, relaxed := o.Originals[g.ID]; relaxed {
			g = g.Under(original)
		}
		for _, id := range g.Members {
			if g.Hard() {
				a.room.Groups[id] = g
			}
		}
	}
	for _, image := range a.Snapshot.Images {
		a.images[image.ID] = image
	}
	servers := a.Snapshot.Servers
	for _, s := range servers {
		if _, grouped := a.room.Groups[s.ID]; grouped {
			a.room.Members[s.ID] = s
		}
		// The snapshot leaves out images that have no mark.
		if _, marked := a.images[s.ImageID]; !marked && a.Snapshot.Unread.Images == "" {
			a.images[s.ImageID] = inventory.Image{}
		}
	}
	for i := range o.Hosts {
		h := &o.Hosts[i]
		from, _ := slices.BinarySearchFunc(servers, h.Name, func(s inventory.Server, host string) int { return cmp.Compare(s.Host, host) })
		to := from
		for to < len(servers) && servers[to].Host == h.Name {
			to++
		}
		moves := a.survey(h.Name, servers[from:to]).Moves
		a.sites = append(a.sites, site{HostOutlook: h, servers: servers[from:to],
			running: move.Count(moves, func(m move.Move) bool { return m.WasRunning }), needy: slices.ContainsFunc(moves, move.Move.Movable)})
	}
}

func (a *analysis) newLosses() *move.Losses {
	spares := map[string]bool{}
	for _, h := range a.Outlook.Hosts {
		spares[h.Name] = h.Spare
	}
	return move.NewLosses(a.Outlook.Env, a.room, a.Outlook.Destinations, func(host string) bool { return spares[host] })
}

func (a *analysis) survey(host string, servers []inventory.Server) move.Source {
	sv := &move.Survey{Host: host, Images: a.images, ImageErr: errors.New(a.Snapshot.Unread.Images),
		Servers: make(map[string]inventory.Server, len(servers)), Unstarted: map[string]bool{}}
	for _, s := range servers {
		// A migration that is under way will have ended by the time that anything fails.
		if sv.Servers[s.ID] = s; s.Task != "" {
			sv.Unstarted[s.ID] = true
		}
	}
	return move.Source{Moves: move.Track(a.Outlook.Env, nil, sv, time.Time{}), Survey: sv}
}

// forecast passes on the prospects on each of some hosts, if those that are gone failed together.
func (a *analysis) forecast(cloud *move.Losses, sites []*site, gone func(host string) bool, found func(move.Source, []move.Prospect)) {
	losses := make([]move.Loss, len(sites))
	var needy []string
	for _, s := range sites {
		if s.needy {
			needy = append(needy, s.Name)
		}
	}
	spares := a.Outlook.Spares(needy, gone)
	for i, s := range sites {
		var spare string
		if s.needy {
			spare, spares = spares[0], spares[1:]
		}
		losses[i] = move.Loss{Host: s.Name, Spare: spare, Source: func() move.Source {
			src := a.survey(s.Name, s.servers)
			if a.Outlook.Policy.Recover.SpareTarget {
				src.Target = spare
			}
			return src
		}}
	}
	cloud.Forecast(losses, found)
}

func (a *analysis) judgeSetup() {
	o := a.Outlook
	for _, hold := range o.Holds {
		a.Add(severityOfHold(hold), hold)
	}
	for _, problem := range o.Problems {
		a.Add(Trouble, problem)
	}
	if cause := a.Snapshot.Unread.Providers; cause != "" {
		a.Add(Trouble, reason.New("no-placement", "Placement may not be read, so nothing is known of room, and every server counts as fitting: %s", cause).
			Fix("let Lifeboat's login read Placement"))
	}
	if len(o.Hosts) == 0 {
		a.Add(Trouble, reason.New("no-hosts", "Nova lists no compute host").Fix("check compute.cloud and compute.region"))
	}
	if o.DryRun {
		a.Add(Note, dryRun)
	}
}

func severityOfHold(hold reason.Reason) Severity {
	if hold.Code == recovery.RejoinOnly().Code {
		return Note
	}
	return Trouble
}
