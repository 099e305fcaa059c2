package move_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// randomCloud has every rule in play, and anything from much room to none.
type randomCloud struct {
	env     move.Env
	hosts   []placement.Host
	room    *move.Room
	sources []move.Source
}

func newRandomCloud(seed uint64) randomCloud {
	r := rand.New(rand.NewPCG(seed, 1))
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	name := func(prefix string, of int) string { return prefix + strconv.Itoa(r.IntN(of)) }
	c := randomCloud{room: &move.Room{Groups: map[string]inventory.Group{}, Members: map[string]inventory.Server{}}, env: move.Env{
		Policy: move.DefaultPolicy(), Dialect: marks.Native(), Pools: map[string][]string{}, Places: map[string]move.Place{}, Domains: map[string]bool{},
		Displaced: func(string) string { return "" }, Host: func(string) move.HostState { return move.HostState{} },
		Override: func(string) move.Override { return move.InForce },
	}}
	policy := &c.env.Policy
	policy.Domains.Strict, policy.Domains.VolumesStay, policy.IgnoreGroups = oneIn(3), oneIn(3), oneIn(3)
	if oneIn(2) {
		c.env.CannotRelax = reason.New("no-database", "there is no database")
	}
	size, slack, domains, blind := 20+r.IntN(60), 1+r.IntN(12), r.IntN(5), oneIn(20)
	for i := range size {
		h := placement.Host{Name: fmt.Sprintf("h%02d", i), Zone: name("az", 3), Kind: name("kind", 3), Doubtful: oneIn(20)}
		if domains > 0 && !oneIn(10) {
			h.Domain = name("rack", domains)
			c.env.Domains[h.Domain] = true
		}
		if !blind {
			h.Free = inventory.Resources{"MEMORY_MB": 1024 * r.Int64N(int64(slack)), "VCPU": r.Int64N(int64(slack) + 2), "DISK_GB": 100}
		}
		if oneIn(3) {
			h.Traits = []string{"CUSTOM_FAST"}
		}
		if !oneIn(4) {
			c.env.Pools[h.Name] = []string{name("pool", 3)}
		}
		c.env.Places[h.Name], c.hosts = move.Place{Zone: h.Zone, Domain: h.Domain, Kind: h.Kind}, append(c.hosts, h)
	}
	surveys := make([]*move.Survey, size)
	for i, h := range c.hosts {
		surveys[i] = &move.Survey{Host: h.Name, Room: c.room, Servers: map[string]inventory.Server{}, Images: map[string]inventory.Image{"image": {}}}
	}
	add := func(host int) inventory.Server {
		s := inventory.Server{ID: strconv.FormatUint(r.Uint64(), 36), Host: c.hosts[host].Name, State: inventory.Active, Launched: true, Volumes: r.IntN(2),
			Flavor: inventory.Flavor{RAMMiB: 1024 << r.IntN(3), VCPUs: 1 + r.Int64N(3)}, Metadata: map[string]string{marks.Native().Priority: name("", 900)}}
		if oneIn(3) {
			s.ImageID, s.Metadata["evacuable"] = "image", strconv.FormatBool(oneIn(2))
		}
		if oneIn(5) {
			s.PinnedZone = c.hosts[host].Zone
		}
		if oneIn(8) {
			s.Flavor.Specs = map[string]string{"trait:CUSTOM_FAST": "required"}
		}
		surveys[host].Servers[s.ID] = s
		return s
	}
	for range 2 * size {
		add(r.IntN(size))
	}
	for n := range size / 4 {
		g, host := inventory.Group{ID: strconv.Itoa(n), Policy: inventory.Affinity, MaxPerHost: 1 + r.IntN(2)}, r.IntN(size)
		members := 1 + r.IntN(3)
		if oneIn(2) {
			g.Policy, members = inventory.AntiAffinity, 1+r.IntN(size/2)
		}
		for range members {
			if g.Policy == inventory.AntiAffinity || oneIn(6) {
				host = r.IntN(size)
			}
			s := add(host)
			g.Members, c.room.Members[s.ID] = append(g.Members, s.ID), s
		}
		for _, id := range g.Members {
			c.room.Groups[id] = g
		}
	}
	for _, sv := range surveys {
		c.sources = append(c.sources, move.Source{Moves: move.Track(c.env, nil, sv, time.Time{}), Survey: sv})
	}
	return c
}

// longWay forecasts each lost host on all the hosts that are left.
func (c randomCloud) longWay(lost []move.Source) (all [][]move.Prospect) {
	gone := func(host string) bool {
		return slices.ContainsFunc(lost, func(l move.Source) bool { return l.Survey.Host == host })
	}
	e, room := c.env, &move.Room{Groups: c.room.Groups, Members: maps.Clone(c.room.Members)}
	e.Host = func(host string) move.HostState { return move.HostState{Dark: gone(host)} }
	hosts := slices.DeleteFunc(slices.Clone(c.hosts), func(h placement.Host) bool { return gone(h.Name) })
	for _, loss := range lost {
		sv := *loss.Survey
		sv.Room = room
		prospects := move.Forecast(e, move.Source{Moves: loss.Moves, Survey: &sv}, hosts)
		for _, p := range prospects {
			if i := slices.IndexFunc(hosts, func(h placement.Host) bool { return h.Name == p.Dest }); i >= 0 {
				s := sv.Servers[p.ServerID]
				hosts[i], s.Host = hosts[i].Less(placement.NeedOf(s)), p.Dest
				room.Members[s.ID] = s
			}
		}
		all = append(all, prospects)
	}
	return all
}

func TestShortListsGiveTheAnswersOfAllHosts(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(60) {
		c := newRandomCloud(seed)
		short := move.NewLosses(c.env, c.room, c.hosts, func(string) bool { return false })
		// Whole zones come between single hosts, so that anything that a loss leaves behind would show.
		for i, src := range c.sources {
			lost := []move.Source{src}
			for j, h := range c.hosts {
				if i%20 == 0 && j != i && h.Zone == c.hosts[i].Zone {
					lost = append(lost, c.sources[j])
				}
			}
			var losses []move.Loss
			for _, src := range lost {
				losses = append(losses, move.Loss{Host: src.Survey.Host, Source: func() move.Source { return src }})
			}
			var got []move.Prospect
			short.Forecast(losses, func(_ move.Source, prospects []move.Prospect) { got = append(got, prospects...) })
			want := slices.Concat(c.longWay(lost)...)
			for k, p := range want {
				if !reflect.DeepEqual(got[k], p) {
					t.Fatalf("seed %d, loss of %d hosts from %s:\n got %+v\nwant %+v", seed, len(lost), src.Survey.Host, got[k], p)
				}
				outcomes[fmt.Sprint(p.Status, " ", p.Rule, " ", p.Leads, " ", p.Away)]++
			}
		}
	}
	for _, outcome := range []string{"queued  false false", "queued  true false", "queued  false true", "waiting no-room false false",
		"waiting zone-pin false false", "waiting group-policy false false", "waiting storage false false", "waiting strict-domain false false"} {
		if outcomes[outcome] < 20 {
			t.Errorf("%q came up only %d times: %v", outcome, outcomes[outcome], outcomes)
		}
	}
}
