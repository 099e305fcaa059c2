package scenario

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/sim"
)

// Options vary one run of a script.
type Options struct {
	// KillAtStep kills the daemon at one of the points that Result.Steps counts, from 1.
	// The run then goes on for longer, and only the script's last expectations are checked.
	KillAtStep int
	// DownFor is how long the killed daemon stays dead, and Forget deletes its store meanwhile.
	DownFor time.Duration
	Forget  bool
}

// Result is what a run showed.
type Result struct {
	// Transcript holds the codes of what Lifeboat logged; Log holds its sentences too.
	Transcript, Log string
	// Failures lists the broken promises and expectations.
	Failures []string
	// Steps counts the moments just before and just after each lasting effect.
	Steps int
}

// afterKill is the time that a killed daemon gets to catch up: unsure_for, a boot, and some.
const afterKill = 8 * time.Minute

type run struct {
	opts    Options
	world   *sim.World
	network network

	// The daemon's configuration.
	policy                       compute.Policy
	entries                      map[string]entry
	addresses                    map[string][]netip.Addr
	self                         compute.Self
	noProbes, dryRun, noDatabase bool

	packets  packets
	store    disk
	current  atomic.Pointer[daemon]
	starting sync.Mutex
	lives    sync.WaitGroup
	steps    atomic.Int64
	death    atomic.Pointer[death]
	killed   chan death
	// ended stops a revival that is due after the story.
	ended chan struct{}
	// forgot is set once the store has been deleted, and with it the reasons given so far.
	forgot bool

	beforeEvacuate atomic.Pointer[string]
	transcript     transcript
	down           map[string]*outage
	failures       struct {
		sync.Mutex
		list []string
	}
}

// Run plays a script.
func Run(s Script, opts Options) Result {
	r := &run{opts: opts, policy: compute.DefaultPolicy(), self: compute.Self{Name: "controller"},
		entries: map[string]entry{}, addresses: map[string][]netip.Addr{}, killed: make(chan death, 16), ended: make(chan struct{})}
	r.death.Store(&death{int64(opts.KillAtStep), opts.DownFor, opts.Forget})
	r.transcript.start = time.Now()
	r.store.clear()
	setup, cloud := s.setup, sim.Options{}
	if len(setup) > 0 && strings.HasPrefix(setup[0].text, "cloud ") {
		l := setup[0].read()
		setup, cloud = setup[1:], cloudOptions(l)
		r.check(l.done())
	}
	r.world = sim.New(cloud)
	r.network.wire = r.world.Transport()
	r.packets.world, r.packets.dumping, r.packets.sent = r.world, map[string]bool{}, map[inventory.Packet]time.Time{}
	for _, l := range setup {
		r.play(l)
	}
	if r.check(r.start(false)) {
		r.playTimed(s)
		close(r.ended)
		r.daemon().kill()
	}
	failures := append(r.world.Violations(), r.world.Settled()...)
	r.world.Close()
	r.lives.Wait()
	return Result{Transcript: r.transcript.render(false), Log: r.transcript.render(true),
		Failures: append(failures, r.failures.list...), Steps: int(r.steps.Load())}
}

func (r *run) playTimed(s Script) {
	for _, l := range s.timed {
		at, expects := l.at, strings.HasPrefix(l.text, "expect ")
		if expects && r.opts.KillAtStep > 0 {
			if at < s.end() {
				continue
			}
			at = r.catchUp(at)
		}
		// The offset keeps the script's acts clear of the daemon's ticks.
		r.waitUntil(r.transcript.start.Add(at + 123*time.Millisecond))
		if !expects {
			r.transcript.add("", "> "+l.text, "", "")
		}
		r.play(l)
	}
}

// catchUp gives a daemon that was killed the time that it needs beyond the script's end.
func (r *run) catchUp(end time.Duration) time.Duration {
	for at := end; ; at += 10 * time.Second {
		r.waitUntil(r.transcript.start.Add(at))
		status, _, answered := r.opinion()
		busy := slices.ContainsFunc(status.Hosts, func(h compute.HostStatus) bool { return h.Incident != "" || h.State == compute.Suspect })
		busy = busy || len(status.Jobs)+len(status.Relaxed)+len(status.Displaced)+len(status.Crashed) > 0
		if answered && !busy && time.Since(r.daemon().started) > time.Minute || at > end+r.opts.DownFor+afterKill {
			return at
		}
	}
}

// waitUntil lets time pass, watching promise 5 and reviving a killed daemon.
func (r *run) waitUntil(then time.Time) {
	for time.Now().Before(then) {
		select {
		case <-time.After(min(time.Until(then), 5*time.Second)):
			r.checkExplained()
		case death := <-r.killed:
			r.transcript.add("", "> killed", "", "")
			r.forgot = r.forgot || death.forget
			r.lives.Go(func() {
				select {
				case <-time.After(death.downFor):
					r.check(r.start(death.forget))
				case <-r.ended:
				}
			})
		}
	}
}

func (r *run) play(template *line) {
	l := template.read()
	r.do(l)
	r.check(l.done())
}

func (r *run) check(err error) bool {
	if err != nil {
		r.fail(err.Error())
	}
	return err == nil
}

func (r *run) fail(text string) {
	r.failures.Lock()
	defer r.failures.Unlock()
	r.failures.list = append(r.failures.list, text)
}
