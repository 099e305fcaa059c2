package sim

import (
	"cmp"
	"container/heap"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Options describe the cloud as a whole. A zero field takes the default shown.
type Options struct {
	ReportInterval  time.Duration // between heartbeats: 10 s
	ServiceDownTime time.Duration // silence after which Nova counts a service as down: 60 s
	BootTime        time.Duration // from power-on until the kernel answers: 60 s
	SpawnTime       time.Duration // to build one guest: 5 s
	MigrateTime     time.Duration // to copy one server, live or cold: 10 s
	CrashNotice     time.Duration // from a guest's crash until nova-compute acts on it: 15 s, as with libvirt
	StepTime        time.Duration // one hop between Nova's parts: 100 ms; nova-compute takes 30 to start
	PowerSyncDelay  time.Duration // from nova-compute's start to its first power sync: 30 s
	RPCTimeout      time.Duration // how long Nova waits for a part that does not answer: 60 s
	TokenLife       time.Duration // 1 h
	Latency         time.Duration // before each API request takes effect: none
	ClockSkew       time.Duration // how far Nova's clock is ahead: none
	PageLimit       int           // rows in one page: 1000
	MaxMicroversion int           // the N of Nova's newest 2.N, from 93 (Zed, the default) to 104
	ResumeGuests    bool          // resume_guests_state_on_host_boot
	NoUptime        bool          // the hypervisors' driver cannot tell their uptime
	// NoCrossZoneAttach is cross_az_attach=false: evacuating a server with volumes
	// to another zone than the one it was added in fails there. Migrations do not check.
	NoCrossZoneAttach bool
	// Clock replaces the time. The world then has no timer: work that is due runs when somebody
	// looks, and a call to a host that does not answer fails at once. Nothing may hang or have latency.
	Clock func() time.Time
}

func (o Options) now() time.Time {
	if o.Clock != nil {
		return o.Clock()
	}
	return time.Now()
}

func (o Options) withDefaults() Options {
	o.ReportInterval = cmp.Or(o.ReportInterval, 10*time.Second)
	o.ServiceDownTime = cmp.Or(o.ServiceDownTime, time.Minute)
	o.BootTime = cmp.Or(o.BootTime, time.Minute)
	o.SpawnTime = cmp.Or(o.SpawnTime, 5*time.Second)
	o.MigrateTime = cmp.Or(o.MigrateTime, 10*time.Second)
	o.CrashNotice = cmp.Or(o.CrashNotice, 15*time.Second)
	o.StepTime = cmp.Or(o.StepTime, 100*time.Millisecond)
	o.PowerSyncDelay = cmp.Or(o.PowerSyncDelay, 30*time.Second)
	o.RPCTimeout = cmp.Or(o.RPCTimeout, time.Minute)
	o.TokenLife = cmp.Or(o.TokenLife, time.Hour)
	o.PageLimit = cmp.Or(o.PageLimit, 1000)
	o.MaxMicroversion = cmp.Or(o.MaxMicroversion, 93)
	return o
}

// World is one cloud with its machines. Its methods are safe to call at once.
type World struct {
	opt    Options
	closed chan struct{}

	mu       sync.Mutex
	now      time.Time // of the change being made
	agenda   agenda
	timer    *time.Timer // for the head of the agenda
	serial   int
	requests int // counts request IDs

	hosts      []*host
	hostByName map[string]*host
	hostByNode map[string]*host
	hostsAt    map[netip.Addr][]*host
	servers    []*server // oldest first, deleted ones too
	serverBy   map[string]*server
	migrations []*migration // oldest first
	aggregates []*aggregate
	groups     []*group
	groupBy    map[string]*group
	images     []Image
	flavors    []Flavor
	tokens     map[string]*token

	parts            map[Part]Health
	downCells        map[string]bool
	cutAddresses     map[netip.Addr]bool
	isolated, probed bool
	mended           chan struct{} // closed and replaced when a health changes
	schedulerBeat    heartbeat
	conductorBeat    heartbeat
	conductorQueue   []func() bool
	loseReply        bool
	evacuateDelay    time.Duration

	events           []Event
	violations       []string
	movesStopped     bool
	forcedStops      bool
	lostStops, vital bool
}

// New returns a cloud with no hosts. Under synctest, call it inside the bubble.
func New(opt Options) *World {
	w := &World{
		opt:          opt.withDefaults(),
		closed:       make(chan struct{}),
		now:          opt.now(),
		hostByName:   map[string]*host{},
		hostByNode:   map[string]*host{},
		hostsAt:      map[netip.Addr][]*host{},
		serverBy:     map[string]*server{},
		tokens:       map[string]*token{},
		groupBy:      map[string]*group{},
		parts:        map[Part]Health{},
		downCells:    map[string]bool{},
		cutAddresses: map[netip.Addr]bool{},
		mended:       make(chan struct{}),
	}
	w.schedulerBeat = w.beatingSince(w.now)
	w.conductorBeat = w.beatingSince(w.now)
	return w
}

// Close stops the world's work and releases every blocked request. Views,
// events and violations stay readable.
func (w *World) Close() {
	defer w.enter()()
	if w.isClosed() {
		return
	}
	close(w.closed)
	w.agenda = nil
}

func (w *World) isClosed() bool {
	select {
	case <-w.closed:
		return true
	default:
		return false
	}
}

// enter locks the world and returns the way out. Work that is due runs first,
// so what a caller sees never depends on which goroutine woke first.
func (w *World) enter() (leave func()) {
	w.mu.Lock()
	now := w.opt.now()
	for len(w.agenda) > 0 && !w.agenda[0].at.After(now) {
		next := heap.Pop(&w.agenda).(entry)
		w.now = next.at
		next.run()
	}
	w.now = now
	return w.leave
}

func (w *World) leave() {
	defer w.mu.Unlock()
	switch {
	case w.opt.Clock != nil:
	case len(w.agenda) > 0 && w.timer == nil:
		w.timer = time.AfterFunc(time.Until(w.agenda[0].at), func() { w.enter()() })
	case len(w.agenda) > 0:
		w.timer.Reset(time.Until(w.agenda[0].at))
	case w.timer != nil:
		w.timer.Stop()
	}
}

// after runs f under the lock once d has passed.
func (w *World) after(d time.Duration, f func()) {
	if !w.isClosed() {
		heap.Push(&w.agenda, entry{w.now.Add(d), w.next(), f})
	}
}

// sleep is for callers without the lock. It is false if the world closed first.
func (w *World) sleep(d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-w.closed:
		}
	}
	return !w.isClosed()
}

func (w *World) next() int {
	w.serial++
	return w.serial
}

type entry struct {
	at    time.Time
	order int
	run   func()
}

// agenda is a heap of future work: by time, then in the order it was added.
type agenda []entry

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return cmp.Or(a[i].at.Compare(a[j].at), a[i].order-a[j].order) < 0
}
func (a *agenda) Push(x any) { *a = append(*a, x.(entry)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// uuid gives the same thing the same ID in every run.
func uuid[K string | int](kind string, key K) string {
	b := sha256.Sum256(fmt.Appendf(nil, "%s/%v", kind, key))
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(x T) bool { return x == item })
}

// Event is one thing that really happened.
type Event struct {
	At     time.Time
	Host   string // empty for the control plane
	What   string // such as power-off, guest-start or evacuate
	Detail string // a cause, or a server's name and a cause
}

// Events returns the log, oldest first.
func (w *World) Events() []Event {
	defer w.enter()()
	return slices.Clone(w.events)
}

func (w *World) log(h *host, what, detail string) {
	w.events = append(w.events, Event{w.now, h.name(), what, detail})
}
