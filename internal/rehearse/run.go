package rehearse

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/snapshot"
)

const (
	// stepTime is the pace of heartbeats, so hosts that fail together are missed together.
	// It is time enough for one wave of moves, and too little for the loop to think that Nova hangs.
	stepTime = 10 * time.Second
	// warmUp is the steps that the controller needs to learn that pace and to trust the fence devices.
	warmUp = 3
	// idleSteps with no event outlast every wait of the controller's.
	idleSteps = 12
	// timeLimit bounds the real time of one rehearsal.
	timeLimit = 2 * time.Minute
	// MaxServers bounds the servers on the hosts of one rehearsal.
	MaxServers = 5000
)

var wrongDevice = detect.WrongDevice().Code

var errTooSlow = fmt.Errorf("the rehearsal had not ended after %s; name fewer hosts, or run `lifeboat check`, which estimates the loss of every fault domain", timeLimit)

// Run rehearses a failure. A request that it turns down returns a *reason.Refusal.
func Run(ctx context.Context, s *snapshot.Snapshot, setup Setup, request Request) (Result, error) {
	if tag := setup.Policy.Move.Tag; s.Tag != tag {
		return Result{}, reason.Refuse(reason.New("other-tag", "the snapshot kept only the tag %q, and compute.tag is %q", s.Tag, tag).
			Fix("take a new snapshot with this configuration"))
	}
	c, err := newCast(s, request)
	if err != nil {
		return Result{}, err
	}
	if len(c.victims) > MaxServers {
		return Result{}, reason.Refuse(reason.New("too-large", "these hosts have %d servers, and one rehearsal takes up to %d", len(c.victims), MaxServers).
			Fix("name fewer hosts, or run `lifeboat check`, which estimates the loss of every fault domain"))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errTooSlow)
	var loop sync.WaitGroup
	defer loop.Wait()
	defer cancel()
	r, err := stage(ctx, c, setup)
	if err != nil {
		return Result{}, err
	}
	defer r.cloud.World.Close()
	loop.Go(func() { r.controller.Run(ctx) })
	status, err := r.play(ctx)
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	} else if err != nil {
		return Result{}, err
	}
	result := r.result(ctx, status)
	result.Domain = request.Domain
	return result, nil
}

// run is one rehearsal.
type run struct {
	*cast
	setup      Setup
	clock      clock
	cloud      cloud
	controller *compute.Controller
	// problems are the fence entries that match no host.
	problems []reason.Reason

	// The loop writes the rest during a step.
	events int
	fenced map[string]bool
	// starts holds each server's latest departure, and departures counts them all.
	starts     map[string]start
	departures int
}

type start struct {
	order   int
	at      time.Time
	named   bool   // its destination
	relaxed string // a group's ID
}

func stage(ctx context.Context, c *cast, setup Setup) (*run, error) {
	r := &run{cast: c, setup: setup, clock: clock{at: c.Taken}, fenced: map[string]bool{}, starts: map[string]start{}}
	world, err := sim.Load(sim.Options{Clock: r.clock.now, ReportInterval: stepTime, TokenLife: 10 * 365 * 24 * time.Hour}, c.inventory(setup.Policy.Dialect))
	if err != nil {
		return nil, err
	}
	if r.cloud, err = newCloud(c, world, r.starts); err != nil {
		return nil, err
	}
	// There are no probes: they would need a step each 3 s, and only speed up a verdict.
	settings := compute.Settings{Cloud: r.cloud, Fencers: map[string]compute.Fencer{}, Policy: setup.policy()}
	if setup.GroupDatabase {
		settings.GroupDatabase = world.World.GroupDatabase()
	}
	daemon := c.daemon()
	devices, problems := compute.Assign(c.names, "fencing", setup.Devices)
	// Only the failed hosts get their devices, which spares a read of every other.
	for _, host := range c.failed {
		if d, ok := devices[host]; ok {
			settings.Fencers[host] = &device{d, world, host, daemon.Devices[host]}
		}
	}
	r.problems = problems
	displaced := slices.DeleteFunc(slices.Clone(daemon.Displaced), func(d maintenance.Displaced) bool { return !c.fails(d.Host) })
	r.controller, err = compute.New(ctx, compute.Options{
		Settings: settings, Store: records(compute.Remembered(daemon.Pauses, daemon.Locks, displaced)), Self: compute.Self{Name: daemon.Self},
		Log: slog.New(slog.DiscardHandler), Notify: r.note, Clock: r.clock.now,
	})
	return r, err
}

func (r *run) note(e compute.Event) {
	if !r.fails(e.Host) {
		return
	}
	r.events++
	switch m := e.Server; {
	case m == nil:
		r.fenced[e.Host] = r.fenced[e.Host] || e.Step.Phase == recovery.Fenced
	case m.Status == move.Moving && e.Entered:
		r.departures++
		r.starts[m.ServerID] = start{r.departures, e.Step.At, m.Dest != "", m.Tracking.Relax}
	}
}

// play fails the hosts, and returns the controller's view once it has done all that it can.
func (r *run) play(ctx context.Context) (compute.Status, error) {
	for step := range warmUp {
		if step > 0 {
			r.clock.advance(stepTime)
		}
		if err := r.controller.Step(ctx); err != nil {
			return compute.Status{}, err
		}
	}
	for _, host := range r.failed {
		if err := r.cloud.World.Wreck(host); err != nil {
			return compute.Status{}, err
		}
	}
	for idle := 0; ; {
		before := r.events
		r.clock.advance(stepTime)
		if err := r.controller.Step(ctx); err != nil {
			return compute.Status{}, err
		}
		if idle++; r.events > before {
			idle = 0
			continue
		}
		status, err := r.controller.Status(ctx)
		if err != nil || idle == idleSteps || !slices.ContainsFunc(status.Hosts, r.busy) {
			return status, err
		}
	}
}

// busy reports a failed host for which time alone may yet change something.
func (r *run) busy(h compute.HostStatus) bool {
	switch {
	case !r.fails(h.Name), h.State == compute.Held, h.State == compute.Down:
		return false
	case h.Incident == "":
		return true
	}
	lasting := []string{"no-device", "fence-failed", "nothing-to-move"}
	pending := func(m move.Move) bool {
		return m.Status == move.Queued || m.Status == move.Moving || m.Status == move.Stopping
	}
	return !slices.Contains(lasting, h.Why.Code) && (!r.fenced[h.Name] || slices.ContainsFunc(h.Servers, pending))
}
