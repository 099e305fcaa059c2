// Package compute is the loop that recovers failed compute hosts: observe, decide, record, act.
//
// One goroutine owns all state. I/O runs beside it as tasks, whose results come
// back through its inbox; only the store is written on the loop itself, so that
// nothing is sent before it is recorded.
package compute

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

const (
	tickEvery = 250 * time.Millisecond
	// restPerThousand hosts is the least time between two ticks. It is about four times what they cost.
	restPerThousand = 3 * time.Millisecond
	// hungAfter is how long the loop may miss its ticks before it counts as hung.
	hungAfter = 15 * time.Second
)

// Options are fixed for a controller's life, except for Settings.
type Options struct {
	Settings Settings
	Store    store.Store
	Self     Self
	// DryRun decides and records, but changes nothing in the cloud or on a BMC.
	DryRun bool
	Log    *slog.Logger
	// Notify, if set, is called on the loop after each event is recorded. It must not block.
	Notify func(Event)
	// Polled, if set, is called on the loop after each reading of Nova's service list. It must not block.
	Polled func(took time.Duration, err error)
	// Clock, if set, replaces the time, for a rehearsal that moves it on between calls of Step. It is called from any goroutine.
	Clock func() time.Time
}

// Controller runs the loop. Its methods are safe to call at once. A request
// that is turned down returns a *reason.Refusal. Hosts may be named short or in full.
type Controller struct {
	store   store.Store
	self    Self
	dryRun  bool
	log     *slog.Logger
	notify  func(Event)
	polled  func(time.Duration, error)
	clock   func() time.Time
	started time.Time
	// blank is for a store that knew no host, and so may have been lost. See blankUntil.
	blank bool

	inbox   chan func()
	done    chan struct{}
	workers sync.WaitGroup
	health  atomic.Pointer[health]

	// The rest belongs to the loop.
	ctx         context.Context
	awake       time.Time // since when it has run without a stall
	settings    Settings
	hosts       map[string]*host
	sorted      []*host         // those that are not Ironic's, by name
	evidence    []*detect.Host  // those of sorted whose hypervisor is known
	probes      []*detect.Probe // those of sorted; replaced, never changed, as is probed
	probed      []netip.Addr    // their addresses
	topology    *topology
	layout      *layout
	pauses      map[string]Pause
	history     []pastRecord
	flying      int // moves in flight that are not stuck
	catalog     move.Catalog
	claimed     map[string]bool // the spares of open incidents
	fenceStarts []time.Time     // within the policy's window
	locked      []string        // the hosts that are, as of the last tick
	jobs        []*job          // the open ones, oldest first
	pastJobs    []pastRecord
	displaced   map[string]maintenance.Displaced
	upkeep      upkeep
	overrides   overrides
	watch       watch
	tester      tester

	polling, mapping, probing, cataloguing    task
	observed                                  time.Time
	pollCost                                  time.Duration // of the last poll that was answered
	schedulersUp                              int
	remap                                     bool // a host has appeared that the topology lacks
	unlisted                                  bool // the last poll left a host out
	urgent                                    bool // a verdict waits for the next poll
	routineReads, routineSurveys, routineAsks int
	readRate                                  *rate.Limiter

	// noNews is set by a function from the inbox that has changed nothing which cannot wait for the next regular tick.
	noNews   bool
	tasks    int // under way
	stepping []chan struct{}

	holds []reason.Reason
	// blocked says why Nova could not take a move.
	blocked  reason.Reason
	storeErr error
	// blind is true while Placement may not be read.
	blind bool
}

// health is what the loop publishes for callers that must not wait for it.
type health struct {
	ticked  time.Time
	unready error
}

var errStarting = errors.New("Nova has not been read yet") //nolint:staticcheck // Nova is a name

var errStopping = errors.New("the daemon is stopping")

// New loads the stored records.
func New(ctx context.Context, o Options) (*Controller, error) {
	c := &Controller{
		store: o.Store, self: o.Self, dryRun: o.DryRun, log: o.Log, notify: o.Notify, polled: o.Polled, settings: o.Settings,
		inbox: make(chan func(), 256), done: make(chan struct{}), readRate: rate.NewLimiter(idleReadRate, idleReadRate/2),
		hosts: map[string]*host{}, pauses: map[string]Pause{}, claimed: map[string]bool{}, clock: o.Clock,
		displaced: map[string]maintenance.Displaced{}, upkeep: upkeep{healed: map[string]time.Time{}}, overrides: overrides{groups: map[string]*groupState{}},
		watch: watch{seen: map[string]time.Time{}, pending: map[string]changed{}, crashes: map[string]guests.Crash{}},
	}
	c.started = c.now()
	c.awake = c.started
	c.health.Store(&health{ticked: c.started, unready: errStarting})
	if err := c.loadRecords(ctx); err != nil {
		return nil, err
	}
	c.blank = len(c.hosts) == 0
	return c, nil
}

func (c *Controller) addHost(name string) *host {
	if c.hosts[name] == nil {
		c.hosts[name] = &host{Host: detect.Host{Name: name}, jitter: jitter(name)}
	}
	return c.hosts[name]
}

// Run works until ctx ends, and returns when all its goroutines have. What is unfinished stays resumable.
func (c *Controller) Run(ctx context.Context) {
	c.ctx = ctx
	defer c.workers.Wait()
	defer close(c.done)
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	if c.clock != nil {
		ticker.Stop()
	}
	for ctx.Err() == nil {
		c.tick(c.now())
		c.endStep()
		c.awaitNews(ctx, ticker.C)
		// One tick serves everything that has arrived.
		for range len(c.inbox) {
			(<-c.inbox)()
		}
		c.awaitTasks(ctx)
	}
}

// awaitNews serves the inbox until a tick is due. A tick looks at every host, so in a large cloud news is gathered for a moment.
func (c *Controller) awaitNews(ctx context.Context, ticks <-chan time.Time) {
	var gathered <-chan time.Time
	rest := time.Duration(len(c.sorted)/1000) * restPerThousand
	for ticked := c.now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			return
		case <-gathered:
			return
		case f := <-c.inbox:
			c.noNews = false
			f()
			switch left := rest - c.now().Sub(ticked); {
			case c.clock != nil:
				return
			case c.noNews || gathered != nil:
			case left <= 0:
				return
			default:
				gathered = time.After(left)
			}
		}
	}
}

// ask runs f on the loop and returns its result.
func ask[T any](ctx context.Context, c *Controller, f func(now time.Time) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	request := func() {
		// A caller that has given up was told that nothing happened.
		if ctx.Err() == nil {
			value, err := f(c.now())
			answers <- answer{value, err}
		}
	}
	var zero T
	for inbox := c.inbox; ; {
		select {
		case inbox <- request:
			inbox = nil
		case a := <-answers:
			return a.value, a.err
		case <-c.done:
			return zero, errStopping
		case <-ctx.Done():
			return zero, fmt.Errorf("the controller did not answer: %w", ctx.Err())
		}
	}
}

// Reload replaces the settings.
func (c *Controller) Reload(ctx context.Context, s Settings) error {
	_, err := ask(ctx, c, func(time.Time) (struct{}, error) {
		if old := c.settings.Policy.Move; old.Tag != s.Policy.Move.Tag || !reflect.DeepEqual(old.Select, s.Policy.Move.Select) {
			c.cataloguing.stop()
			c.catalog, c.cataloguing.began = move.Catalog{}, time.Time{}
		}
		c.settings, c.remap = s, true
		c.probing.stop()
		c.overrides.failure, c.overrides.scanning.began = reason.Reason{}, time.Time{}
		c.arrange()
		return struct{}{}, nil
	})
	return err
}

// Live fails when the loop has hung. It never blocks.
func (c *Controller) Live() error {
	if idle := c.now().Sub(c.health.Load().ticked); idle > hungAfter {
		return fmt.Errorf("the loop has not run for %s; check the store, and restart Lifeboat", idle.Round(time.Second))
	}
	return nil
}

// Ready fails when Nova or the store does not answer. It never blocks.
func (c *Controller) Ready() error {
	if err := c.Live(); err != nil {
		return err
	}
	return c.health.Load().unready
}
