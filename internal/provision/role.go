package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/lease"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

const (
	// stuckAfter is how long a call into the kernel may take before a restart is the better hope.
	stuckAfter = 30 * time.Second
	// fenceGrace lets a holder that lost only its storage or its link release, and so not be powered off.
	fenceGrace = time.Second
)

// Fencer powers one node off and proves it.
type Fencer interface {
	Fence(ctx context.Context) (fence.Proof, error)
}

// Options say what a role runs with.
type Options struct {
	Settings Settings
	// Fencers are by node name, short or full.
	Fencers map[string]Fencer
	Store   store.Backend
	// Shared means that other nodes may use the store, and so take over.
	Shared bool
	// Node is this machine's name.
	Node   string
	DryRun bool
	Log    *slog.Logger
}

// machine is all that the role does to the node it runs on.
type machine interface {
	// Describe names the interface, and says whether an nftables gate works.
	Describe() (link string, gated bool)
	// Vet fails if the programs that s asks for are missing, or refuse it.
	Vet(ctx context.Context, s Settings) error
	// Fit returns why this node should not hold the address. It may hang with the shared folder.
	Fit() error
	// Carrier fails unless the link has one.
	Carrier() error
	// Probe fails if another machine answers for the address.
	Probe(ctx context.Context) error
	// Hold lets this node answer for the address until deadline.
	Hold(deadline time.Time) error
	Announce(ctx context.Context) error
	// Drop silences this node at once. Clear then removes what did so.
	Drop() error
	Clear() error
	// Jobs lists what a holder runs.
	Jobs(s Settings) []job
	Close() error
}

// Role implements role.Reporter[Status].
type Role struct {
	node    string
	dryRun  bool
	shared  bool
	log     *slog.Logger
	fixed   Settings // as at the start
	machine machine
	elector *lease.Elector
	leases  store.Leases
	// namesake is set once another node has been seen to use this one's name.
	namesake atomic.Bool
	history  *history
	metrics  *metrics
	// reloaded wakes the holder.
	reloaded chan struct{}

	// voice is full during a call that gives this node the address or takes it away.
	// Waiting for a mutex would stop the virtual clock of a test that freezes such a call.
	voice      chan struct{}
	claimed    *claim
	voiceSince atomic.Pointer[time.Time]

	mu       sync.Mutex
	settings Settings
	fencers  map[string]Fencer
	state    State
	since    time.Time
	// waiting is what keeps a node with the lease from the address.
	waiting reason.Reason
	// lost is why the last term ended unasked, and lostAt when.
	lost   reason.Reason
	lostAt time.Time
	// unfit is the result of the latest Fit, and checking when the one under way began.
	unfit    error
	checking time.Time
	services []*running
	// giveWay ends the work of the term under way. See failed.
	giveWay   context.CancelCauseFunc
	gaveWayAt time.Time
	gaveWay   int // times, with never an hour between two
}

// Open checks the settings against this machine and binds the web server's ports.
// The caller must Close the role after Run.
func Open(ctx context.Context, o Options) (*Role, error) {
	m, err := openNode(ctx, o)
	if err != nil {
		return nil, err
	}
	return newRole(o, m), nil
}

func newRole(o Options, m machine) *Role {
	r := &Role{
		node: o.Node, dryRun: o.DryRun, shared: o.Shared, log: o.Log, fixed: o.Settings, leases: o.Store, machine: m,
		reloaded: make(chan struct{}, 1), voice: make(chan struct{}, 1),
		history:  &history{History: role.History{Store: o.Store, Role: role.Provision}},
		settings: o.Settings, fencers: o.Fencers, state: Standby, since: time.Now(),
	}
	if o.DryRun {
		r.state = Watching
	}
	_, gated := m.Describe()
	wait := linger(gated)
	if o.Settings.FencePrevious {
		wait += fenceGrace
	}
	r.elector = lease.New(lease.Config{
		Leases: o.Store, Name: string(role.Provision), Node: o.Node, Duration: o.Settings.Lease, Linger: wait, StartsIdle: true,
		Precondition: func(context.Context) error { return m.Fit() }, Renewed: r.renewed,
	})
	r.metrics = newMetrics(r.snapshot)
	return r
}

// Close frees the ports.
func (r *Role) Close() error { return r.machine.Close() }

// Run campaigns and holds until ctx ends. A dry run only watches.
func (r *Role) Run(ctx context.Context) error {
	go r.checkFitness(ctx)
	go r.logChanges(ctx)
	if r.dryRun {
		r.elector.Observe(ctx)
		return nil
	}
	var naming sync.WaitGroup
	defer naming.Wait()
	if r.shared {
		naming.Go(func() { r.watchName(ctx) })
	}
	for ctx.Err() == nil {
		term, err := r.elector.Campaign(ctx)
		if err != nil {
			break
		}
		if standBack := r.hold(ctx, term); standBack > 0 {
			watching, cancel := context.WithTimeout(ctx, standBack)
			r.elector.Observe(watching)
			cancel()
		}
	}
	return nil
}

// Reload applies what can change under a holder, and returns the keys that wait for a restart.
func (r *Role) Reload(ctx context.Context, s Settings, fencers map[string]Fencer) (restart []string, err error) {
	if err := r.machine.Vet(ctx, s); err != nil {
		return nil, err
	}
	f := r.fixed
	for key, changed := range map[string]bool{
		"address":       s.Address != f.Address,
		"interface":     s.Interface != f.Interface,
		"macs":          fmt.Sprint(s.MACs) != fmt.Sprint(f.MACs),
		"other_subnets": s.OtherSubnets != f.OtherSubnets,
		"lease":         s.Lease != f.Lease,
		"shared_dir":    s.SharedDir != f.SharedDir,
		"http":          s.HTTP != f.HTTP,
		"dhcp":          (s.DHCP == nil) != (f.DHCP == nil),
	} {
		if changed {
			restart = append(restart, "provision."+key)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fencers, r.settings.FencePrevious, r.settings.Images, r.settings.Commands = fencers, s.FencePrevious, s.Images, s.Commands
	if s.DHCP != nil && f.DHCP != nil && s.Address == f.Address {
		r.settings.DHCP = s.DHCP
	}
	select {
	case r.reloaded <- struct{}{}:
	default:
	}
	return restart, nil
}

func (r *Role) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *Role) enter(s State) {
	r.locked(func() { r.state, r.since, r.waiting = s, time.Now(), reason.Reason{} })
}

// checkFitness lets a standby say that it could not take over, before it has to.
func (r *Role) checkFitness(ctx context.Context) {
	for ; ctx.Err() == nil; when.Sleep(ctx, r.fixed.Lease) {
		r.locked(func() { r.checking = time.Now() })
		err := r.machine.Fit()
		r.locked(func() { r.unfit, r.checking = err, time.Time{} })
	}
}

func (r *Role) logChanges(ctx context.Context) {
	var before Status
	logged := map[string]bool{}
	for ; ctx.Err() == nil; when.Sleep(ctx, time.Second) {
		s := r.snapshot()
		if s.Holder != before.Holder && s.Holder != "" && s.Holder != r.node {
			r.log.Info("another node holds the provisioning address", "holder", s.Holder, "term", s.Term)
		}
		standing := map[string]bool{}
		for _, p := range slices.Concat(s.Problems, s.Warnings) {
			if standing[p.Code+p.Subject] = true; !logged[p.Code+p.Subject] {
				r.log.Warn(p.Text, "code", p.Code, "remedy", p.Remedy)
			}
		}
		if len(s.Problems) == 0 && len(before.Problems) > 0 {
			r.log.Info("the provision role's problems have cleared")
		}
		before, logged = s, standing
	}
}

// Live fails if the kernel has not answered a change of the address for long.
func (r *Role) Live() error {
	if since := r.voiceSince.Load(); since != nil && time.Since(*since) > stuckAfter {
		return fmt.Errorf("a change of the provisioning address has been stuck for %s", time.Since(*since).Round(time.Second))
	}
	return nil
}

// Ready fails on a holder that does not serve, and on a standby that could not take over or is about to.
func (r *Role) Ready() error {
	s := r.snapshot()
	switch {
	case len(s.Problems) > 0:
	case !r.elector.View().Known:
		return errors.New("the store has not answered yet")
	case s.State == Claiming, s.State == Stopping, s.State == Standby && (s.Holder == "" || r.elector.View().Mine):
		return errors.New("the address is changing hands")
	}
	for _, service := range s.Services {
		if !service.Up && service.Problem.IsZero() {
			s.Problems = append(s.Problems, reason.New("starting", "%s: %s", service.Name, service.Detail))
		}
	}
	return reason.Refuse(s.Problems...)
}
