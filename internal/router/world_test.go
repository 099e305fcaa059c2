package router_test

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry"
	"lifeboat/internal/sim/timed"
	"lifeboat/internal/when"
)

const longestDelay = 8 * time.Second

var sessions = [...]string{"s1", "s2"}

func sessionID(session int) router.SessionID {
	return router.SessionID{Interface: "e0", VRID: session + 1}
}

// resource is something that follows a session. The cloud knows it by id.
type resource struct {
	name, id string
	session  int
	action   router.Action
}

func vip(name, address string, session int) *resource {
	return &resource{name, address, session, aws.VIP{Address: netip.MustParseAddr(address), DeviceIndex: 1}}
}

// Addresses of one family share a call, though their sessions differ.
var resources = []*resource{
	vip("ip4a", "10.0.2.100", 0), vip("ip4b", "10.0.2.101", 1), vip("ip6a", "2001:db8:2::100", 0), vip("ip6b", "2001:db8:2::101", 1),
	{"route1", "192.0.2.0/24", 0, aws.Route{Table: ec2test.Table, Destination: "192.0.2.0/24", Target: aws.Interface{DeviceIndex: 1}}},
	{"eip1", ec2test.Allocation, 1, aws.ElasticIP{Allocation: ec2test.Allocation, Target: aws.Interface{DeviceIndex: 1}}},
}

func find(match func(*resource) bool) *resource {
	if i := slices.IndexFunc(resources, match); i >= 0 {
		return resources[i]
	}
	return nil
}

func named(name string) *resource { return find(func(r *resource) bool { return r.name == name }) }

// world is two routers and their cloud. Methods need the lock unless they sleep.
type world struct {
	*timed.Stage
	moves      []*resource
	check, lag time.Duration
	adapter    bool

	ec2    *ec2test.EC2
	given  []gift // for reads that lag
	sites  [2]*site
	master [len(sessions)]*site
	split  [len(sessions)]int // while above zero, both are master
	// landing is when the last request or message that is on its way will have arrived.
	landing time.Time
}

type gift struct {
	at       time.Time
	resource *resource
	to       string
}

func newWorld(stage *timed.Stage) *world {
	w := &world{Stage: stage, check: max(stage.Time("check", 10*time.Second), time.Second), lag: stage.Time("lag", 0)}
	w.ec2, w.adapter = ec2test.New(ec2test.Options{Lag: w.lag}), slices.Contains(stage.Settings["adapter"], "aws")
	for _, name := range stage.Settings["moves"] {
		if r := named(name); r != nil {
			w.moves = append(w.moves, r)
		} else {
			w.Malformed(name)
		}
	}
	w.sites = [...]*site{{name: "r1", instance: ec2test.InstanceA, eni: ec2test.InterfaceA}, {name: "r2", instance: ec2test.InstanceB, eni: ec2test.InterfaceB}}
	w.master = [...]*site{w.sites[0], w.sites[0]}
	w.Do(func() {
		for _, s := range w.sites {
			s.world, s.faults, s.delays = w, map[string]int{}, map[string]time.Duration{}
			s.start()
		}
	})
	return w
}

func (w *world) give(r *resource, eni string) {
	w.ec2.Give(r.id, eni)
	w.given = append(w.given, gift{time.Now(), r, eni})
}

func (w *world) landsIn(d time.Duration) time.Duration {
	w.landing = when.Later(w.landing, time.Now().Add(d))
	return d
}

// vrrp has each router report what change did to it.
func (w *world) vrrp(change func()) {
	before := [...][]router.Report{w.sites[0].states(), w.sites[1].states()}
	change()
	for i, s := range w.sites {
		for session, now := range s.states() {
			if now != before[i][session] {
				s.say(now)
			}
		}
	}
}

// site is one router, and the machine beside it.
type site struct {
	*world
	name, instance, eni string
	faults              map[string]int
	delays              map[string]time.Duration
	troubled            time.Time // when a fault last ended
	boat                *boat     // nil while killed
	stream              *stream   // nil while cut
}

// suffer begins a fault. Its end calls after, unless another of its kind lasts.
func (s *site) suffer(fault string, after func()) (end func()) {
	s.faults[fault]++
	return func() {
		s.troubled = time.Now()
		if s.faults[fault]--; s.faults[fault] == 0 {
			delete(s.faults, fault)
			after()
		}
	}
}

func (s *site) delay(fault string) time.Duration {
	if s.faults[fault] == 0 {
		return 0
	}
	return timed.Jitter(s.delays[fault])
}

func (s *site) states() (all []router.Report) {
	for session := range sessions {
		r := router.Report{Session: sessionID(session), State: router.Backup}
		if s.master[session] == s || s.split[session] > 0 {
			r.State = router.Master
		}
		all = append(all, r)
	}
	return all
}

// stream is a router's connection. Its messages arrive in order.
type stream struct {
	router.Source
	waiting [][]router.Report
}

func (s *site) sayAll(contested bool) {
	all := s.states()
	for i := range all {
		all[i].Contested = contested && all[i].State == router.Master
	}
	s.say(all...)
}

func (s *site) say(reports ...router.Report) {
	st := s.stream
	if st == nil {
		return
	}
	st.waiting = append(st.waiting, reports)
	s.after(s.landsIn(s.delay("delay")), func() {
		if s.stream == st {
			s.boat.hear(st, st.waiting[0])
			st.waiting = st.waiting[1:]
		}
	})
}

func (w *world) after(d time.Duration, f func()) { time.AfterFunc(d, func() { w.Do(f) }) }

func (s *site) dialOut() {
	if s.boat != nil && s.boat.wants != nil && s.faults["cut"] == 0 && s.stream == nil {
		s.stream = &stream{Source: router.Source{Name: s.name}}
		s.sayAll(false)
	}
}

func (s *site) hangUp() {
	if b, st := s.boat, s.stream; st != nil {
		s.stream = nil
		s.after(telemetry.FrozenAfter, func() { b.lose(st) })
	}
}

func (s *site) start() {
	s.boat = &boat{site: s, engine: router.New(false), ledger: map[*resource]*entry{}}
	s.boat.life, s.boat.end = context.WithCancel(context.Background())
	for _, r := range resources {
		s.boat.ledger[r] = &entry{}
	}
	log := timed.Log(s.name)
	go s.boat.engine.Tell(func(e router.Event) { e.Log(log) })
	s.reload()
}

func (s *site) kill() {
	if b := s.boat; b != nil {
		s.boat, s.stream = nil, nil
		b.end()
		go b.engine.Stop()
	}
}

// boat is one run of Lifeboat.
type boat struct {
	*site
	engine *router.Engine
	life   context.Context
	end    context.CancelFunc

	loads  int
	wants  []*resource // nil until it is configured
	seated *stream
	heard  [len(sessions)]router.State
	ledger map[*resource]*entry
	reads  allowance
}

// reload surveys first, as the daemon does. A daemon that starts hears its router only afterwards.
func (s *site) reload() {
	b := s.boat
	if b == nil {
		return
	}
	b.loads++
	b.reads.grant(burst)
	load, wants := b.loads, slices.DeleteFunc(append([]*resource{}, s.moves...), func(r *resource) bool { return s.faults["without "+r.name] > 0 })
	setup := router.Setup{CheckEvery: s.check}
	for session := range sessions {
		group := router.Group{Session: sessionID(session)}
		for _, r := range wants {
			if r.session == session {
				group.Actions = append(group.Actions, r.action)
			}
		}
		if len(group.Actions) > 0 {
			setup.Groups = append(setup.Groups, group)
		}
	}
	setup.Clouds = map[string]router.Cloud{aws.Name: b.cloud(router.ActionsIn(setup.Groups, aws.Name))}
	go func() {
		setup.Survey(b.life)
		s.Do(func() {
			if s.boat != b || b.loads != load {
				setup.Discard()
				return
			}
			b.wants = wants
			b.review()
			b.engine.Configure(setup)
			s.dialOut()
		})
	}()
}

// hear replaces an older stream, as the listener does.
func (b *boat) hear(st *stream, reports []router.Report) {
	if b.seated != st {
		b.lose(b.seated)
		b.seated = st
	}
	for _, r := range reports {
		b.heard[r.Session.VRID-1] = r.State
	}
	b.review()
	b.engine.Report(&st.Source, reports)
}

func (b *boat) lose(st *stream) {
	if st != nil && b.seated == st {
		b.seated, b.heard = nil, [len(sessions)]router.State{}
		b.review()
		b.engine.Lost(&st.Source)
	}
}
