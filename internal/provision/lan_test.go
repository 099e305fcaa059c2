package provision

import (
	"context"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/lease"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/permit"
	"lifeboat/internal/provision/address"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/sim/timed"
	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

const (
	// kernelLag is the latest that Linux was seen to remove an address whose lifetime was over.
	kernelLag = 1010 * time.Millisecond
	// fencedFor is how soon an operator powers a fenced node on.
	fencedFor = 10 * time.Second
)

// lan is a provisioning network with its store. Methods need the lock unless they sleep or implement an interface.
type lan struct {
	*timed.Stage
	settings Settings
	stopping time.Duration // of the command, if there is one
	leases   leasetest.Memory
	records  map[string]store.Record
	boxes    []*box
	over     bool
	verdicts
}

func newLAN(stage *timed.Stage) *lan {
	l := &lan{Stage: stage, records: map[string]store.Record{}, stopping: stage.Time("command", 0)}
	l.settings = Settings{Lease: max(stage.Time("lease", 5*time.Second), MinLease), FencePrevious: len(stage.Settings["fence_previous"]) > 0}
	for _, name := range stage.Settings["nodes"] {
		l.boxes = append(l.boxes, &box{lan: l, name: name, nftables: !slices.Contains(stage.Settings["no-nftables"], name),
			faults: map[string]int{}, delays: map[string]time.Duration{}, traps: map[string]trap{}, changed: make(chan struct{})})
	}
	if len(l.boxes) == 0 {
		l.Malformed("nodes")
	}
	for i, b := range l.boxes {
		l.Do(func() { b.restartAt(time.Now().Add(time.Duration(i) * time.Millisecond)) })
	}
	return l
}

func (l *lan) lease() store.Lease {
	current, _ := l.leases.ReadLease(context.Background(), string(role.Provision))
	return current
}

// box is one node, with what its kernel and keepers go on doing without Lifeboat.
type box struct {
	*lan
	name      string
	nftables  bool
	faults    map[string]int
	delays    map[string]time.Duration
	traps     map[string]trap
	changed   chan struct{} // closes when faults do
	process   *process
	downUntil time.Time

	table                                bool // of the gate
	gateUntil, addressUntil, keeperUntil time.Time
	running                              map[string]context.Context // the latest run of each kind of program
	// dirty means that it had the address, and has neither dropped it nor lost power.
	dirty bool
	// undroppable means that the kernel refused to take the address off.
	undroppable bool
	// overdue means that a freeze made the address's lifetime start late, and excused that no promise covers what is left of it.
	overdue, excused bool
	heldAt           time.Time
}

// trap strikes the process that next makes one kind of call.
type trap struct {
	strike func(*process)
	until  time.Time
}

func (b *box) has(fault string) bool { return b.faults[fault] > 0 }

func (b *box) changeFault(fault string, by int) {
	b.faults[fault] += by
	close(b.changed)
	b.changed = make(chan struct{})
}

// await sleeps until the node has a fault, or is rid of it, or done closes.
func (b *box) await(done <-chan struct{}, fault string, present bool) (came bool) {
	for {
		var changed chan struct{}
		if b.Do(func() { came, changed = b.has(fault) == present, b.changed }); came {
			return true
		}
		select {
		case <-changed:
		case <-done:
			return false
		}
	}
}

func (b *box) powerOff() {
	if b.process != nil {
		b.process.kill()
	}
	b.table, b.addressUntil, b.dirty = false, time.Time{}, false
}

func (b *box) restartAt(at time.Time) {
	b.downUntil = when.Later(b.downUntil, at)
	time.AfterFunc(time.Until(b.downUntil), func() {
		var p *process
		b.Do(func() {
			if b.process == nil && !b.over && !time.Now().Before(b.downUntil) {
				p = b.start()
			}
		})
		if p != nil {
			_ = p.role.Run(p.ctx) // which returns only nil
			b.Do(func() {
				if !p.dead {
					b.tally()
					p.kill()
					b.restartAt(time.Now())
				}
			})
		}
	})
}

// start begins as the real machine does: a gate that is in place goes, with the address behind it.
func (b *box) start() *process {
	if b.tally(); b.table {
		b.table, b.addressUntil = false, time.Time{}
	}
	p := &process{box: b, fencers: map[string]Fencer{}}
	for _, other := range b.boxes {
		p.fencers[other.name] = bmc{p, other}
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.role = newRole(Options{Settings: b.settings, Fencers: p.fencers, Store: client{p}, Shared: true, Node: b.name, Log: timed.Log(b.name)}, p)
	b.process, b.running = p, map[string]context.Context{}
	return p
}

// process is one run of Lifeboat, and implements its machine. While it is
// frozen, each of its calls waits, whatever its context says. Once it is dead, none has any effect.
type process struct {
	*box
	role        *Role
	fencers     map[string]Fencer
	ctx         context.Context
	cancel      func()
	dead        bool
	frozenUntil time.Time
}

var errDead = errors.New("killed")

func (p *process) kill() {
	p.dead, p.process, p.running = true, nil, nil
	p.cancel()
}

func (p *process) signal(handle func()) {
	go func() {
		if p.call("", func() error { return nil }) == nil {
			handle()
		}
	}()
}

func (p *process) reload() { _, _ = p.role.Reload(p.ctx, p.settings, p.fencers) } // Vet finds nothing

// call sleeps through a freeze, and then does f under the lock.
func (p *process) call(kind string, f func() error) error {
	p.Lock()
	defer p.Unlock()
	p.tally()
	if t := p.traps[kind]; !p.dead && time.Now().Before(t.until) {
		delete(p.traps, kind)
		t.strike(p)
	}
	for wait := time.Until(p.frozenUntil); wait > 0 && !p.dead; wait = time.Until(p.frozenUntil) {
		p.Unlock()
		time.Sleep(wait)
		p.Lock()
		p.tally()
	}
	if p.dead {
		return errDead
	}
	return f()
}

func (p *process) Describe() (string, bool)          { return "eth1", p.nftables }
func (*process) Vet(context.Context, Settings) error { return nil }
func (*process) Announce(context.Context) error      { return nil }
func (*process) Close() error                        { return nil }

// fails is the error of a call that meets a fault.
func (b *box) fails(faults ...string) error {
	if i := slices.IndexFunc(faults, b.has); i >= 0 {
		return problem{reason.New(faults[i], "fault %s", faults[i])}
	}
	return nil
}

func (p *process) Carrier() error { return p.call("", func() error { return p.fails("unplug") }) }

func (p *process) Fit() error {
	p.await(nil, "mount", false)
	return p.call("fit", func() error { return p.fails("unplug", "readonly") })
}

// Probe hears nothing on a link that has no carrier.
func (p *process) Probe(ctx context.Context) error {
	for range 3 {
		if err := p.call("probe", func() error {
			if !p.has("unplug") && (p.strangers > 0 || slices.ContainsFunc(p.boxes, func(b *box) bool { return b != p.box && b.answersUntil().After(time.Now()) })) {
				return address.ErrInUse
			}
			return p.fails("kernel")
		}); err != nil {
			return err
		}
		when.Sleep(ctx, probeWait/3)
	}
	return ctx.Err()
}

// Hold works the lifetime out before a freeze can come. The gate and the keepers are given the deadline itself.
func (p *process) Hold(deadline time.Time) error {
	asked, lasts := time.Now(), lifetime(time.Until(deadline))
	p.Do(func() {
		if p.tally(); !p.dead {
			p.keeperUntil = deadline
		}
	})
	return p.call("hold", func() error {
		if err := p.fails("kernel"); err != nil {
			return err
		}
		p.judgeHold(deadline)
		p.table, p.gateUntil, p.addressUntil = p.nftables, deadline, time.Now().Add(lasts+kernelLag)
		p.dirty, p.heldAt, p.overdue, p.excused, p.undroppable = true, time.Now(), time.Now().After(asked), false, false
		return nil
	})
}

func (p *process) Drop() error {
	return p.call("drop", func() error {
		err := p.fails("kernel")
		if p.undroppable = err != nil; err == nil {
			p.table, p.gateUntil, p.addressUntil, p.dirty = p.nftables, time.Time{}, time.Time{}, false
		}
		return err
	})
}

func (p *process) Clear() error {
	return p.call("", func() error { p.table = false; return nil })
}

func (p *process) Jobs(Settings) []job {
	all := []job{p.program(job{kind: "dhcp", name: "dnsmasq", spec: "same", stage: stageDHCP, grace: dnsmasqGrace}, dnsmasqGrace)}
	if p.stopping > 0 { // without a spec, each reload restarts it
		all = append(all, p.program(job{kind: "command", name: "ironic", stage: stageCommands, grace: commandGrace}, min(p.stopping, commandGrace)))
	}
	return all
}

// program is supervised as a real one is. On a mount that hangs, it falls silent but is never reaped.
func (p *process) program(j job, stopping time.Duration) job {
	j.run = func(ctx context.Context, term *lease.Term, show func(func(*Service))) {
		// A run that wakes from a freeze must not be taken for a later one.
		set := func(running bool) error {
			return p.call("", func() error {
				if running && ctx.Err() == nil {
					p.running[j.kind] = ctx
				} else if p.running[j.kind] == ctx {
					delete(p.running, j.kind)
				}
				return nil
			})
		}
		for ctx.Err() == nil && term.Check() == nil && set(true) == nil {
			show(func(s *Service) { s.Up, s.Problem = true, reason.Reason{} })
			crashed := p.await(ctx.Done(), j.name, true)
			if !crashed {
				when.Sleep(term.Context(), stopping)
			}
			if _ = set(false); crashed {
				show(func(s *Service) { s.Up, s.Problem = false, reason.New(codeServiceFailed, "%s ended", j.name) })
				when.Sleep(ctx, 4*time.Second)
			}
		}
		p.await(nil, "mount", false)
	}
	return j
}

// bmc is one node's fence device, as one process reaches it.
type bmc struct {
	*process
	target *box
}

func (d bmc) Fence(ctx context.Context) (fence.Proof, error) {
	// Logging in takes a while, and a freeze can fall into it.
	when.Sleep(ctx, 300*time.Millisecond)
	return fence.Proof{Device: "bmc"}, d.call("fence", func() error {
		if err := errors.Join(permit.Check(ctx), d.target.fails("bmc")); err != nil {
			return err
		}
		d.judgeFence(d.target)
		d.target.powerOff()
		d.target.restartAt(time.Now().Add(fencedFor))
		return nil
	})
}
