package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/lease"
	"lifeboat/internal/replica"
	"lifeboat/internal/role"
	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

const (
	// A leader that cannot work for this long lets another replica try. The wait doubles
	// each time in a row, since the fault may be everyone's, or Nova only slow.
	firstPatience = 30 * time.Second
	mostPatience  = 16 * time.Minute

	lookEvery   = 250 * time.Millisecond
	releaseWait = 2 * time.Second
)

// election makes this replica the compute leader whenever the lease is free.
type election struct {
	role    *computeRole
	log     *slog.Logger
	node    string
	name    string // of the lease and the records
	length  time.Duration
	shared  bool // the store can lose the lease under another replica
	elector *lease.Elector
	channel *replica.Channel

	patience time.Duration
	// failure is why this replica could not start to lead the last time it won.
	failure atomic.Pointer[error]
}

func openElection(ctx context.Context, e env, r *computeRole) (*election, error) {
	el := newElection(e, r)
	var err error
	if el.channel, err = replica.New(e.store, el.name); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", e.config.Replicas.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the other replicas: %w; set replicas.listen to a free address", err)
	}
	e.serve(el.channel.Server(http.HandlerFunc(el.serveFollower), l))
	address, err := replica.Address(ctx, e.config.Replicas.Advertise, l.Addr().(*net.TCPAddr).AddrPort())
	if err != nil {
		return nil, err
	}
	el.stand(el.channel.Contact(address))
	e.log.Info("standing for election", "node", e.node, "address", address, "lease", el.length)
	return el, nil
}

func newElection(e env, r *computeRole) *election {
	el := &election{role: r, log: e.log, node: e.node, name: string(role.Compute), length: e.config.Replicas.Lease, shared: e.config.SharedStore(), patience: firstPatience}
	if e.dryRun {
		// A dry run must neither displace the real leader nor touch its records.
		el.name += "-dry-run"
	}
	return el
}

func (e *election) stand(contact string) {
	e.elector = lease.New(lease.Config{
		Leases: e.role.store, Name: e.name, Node: e.node, Contact: contact, Duration: e.length, Wary: e.shared,
		// A hung loop must not keep the lease.
		Precondition: func(context.Context) error { return e.role.Live() },
	})
}

func (e *election) run(ctx context.Context) {
	var logging sync.WaitGroup
	defer logging.Wait()
	logging.Go(func() { e.logChanges(ctx) })
	for {
		term, err := e.elector.Campaign(ctx)
		if err != nil {
			return
		}
		standBack := e.serve(ctx, term)
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseWait)
		if err := term.Release(releasing); err != nil {
			e.log.Info("the lease is left to run out", "error", err)
		}
		cancel()
		if standBack {
			watching, cancel := context.WithTimeout(ctx, e.length/2)
			e.elector.Observe(watching)
			cancel()
		}
	}
}

// serve returns once the term's controller has stopped, with true if another replica should have the next term.
func (e *election) serve(parent context.Context, term *lease.Term) (standBack bool) {
	ctx, end := context.WithCancelCause(term.Context())
	defer end(nil)
	defer context.AfterFunc(parent, func() { end(errors.New("the daemon is stopping")) })()
	check := func() error { return cmp.Or(term.Check(), context.Cause(ctx)) }

	l, err := e.role.lead(ctx, e.role.store.Records(e.name, term.Number), check)
	if err != nil {
		if parent.Err() == nil {
			e.log.Error("won the lease, but cannot lead", "term", term.Number, "error", err)
			e.failure.Store(&err)
		}
		return true
	}
	defer e.role.leader.Store(nil)
	e.failure.Store(nil)
	e.log.Info("leading", "term", term.Number, "previous", term.Previous.Node, "released", term.Previous.Released)

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { l.Run(l.ctx) })
	if err := e.awaitUseless(l); err != nil {
		standBack = true
		end(err)
	}
	if parent.Err() == nil {
		e.log.Warn("no longer leading; nothing more is sent", "term", term.Number, "cause", context.Cause(ctx))
	}
	return standBack
}

// awaitUseless returns nil when the term ends, or why the leader has long been unable to work.
func (e *election) awaitUseless(l *leader) error {
	for worked := time.Now(); pause(l.ctx); {
		err := l.Ready()
		if err == nil {
			worked, e.patience = time.Now(), firstPatience
		} else if waited := e.patience; time.Since(worked) >= waited {
			e.patience = min(2*waited, mostPatience)
			return fmt.Errorf("another replica may do better than this one has for %s: %w", waited, err)
		}
	}
	return nil
}

// pause waits a moment, and reports whether ctx still runs.
func pause(ctx context.Context) bool { return when.Sleep(ctx, lookEvery) }

func (e *election) logChanges(ctx context.Context) {
	var followed uint64
	for failing := false; pause(ctx); {
		v := e.elector.View()
		if v.Err != nil && !failing {
			e.log.Warn("cannot use the lease; without it nothing is fenced or moved", "code", "lease-failing", "error", v.Err)
		} else if v.Err == nil && failing {
			e.log.Info("the lease can be used again")
		}
		failing = v.Err != nil
		if v.Held && !v.Mine && v.Lease.Term != followed {
			followed = v.Lease.Term
			e.log.Info("following", "leader", v.Lease.Node, "term", followed)
		}
	}
}

// otherLeader returns the lease of another replica that leads, or else why there is none to ask.
func (e *election) otherLeader() (store.Lease, error) {
	v := e.elector.View()
	if v.Held && !v.Mine {
		return v.Lease, nil
	}
	if v.Err != nil {
		return store.Lease{}, fmt.Errorf("this replica knows of no leader, and without one nothing is fenced or moved: %w", v.Err)
	}
	if failure := e.failure.Load(); failure != nil {
		return store.Lease{}, fmt.Errorf("no replica leads, so nothing is fenced or moved: %w", *failure)
	}
	return store.Lease{}, errors.New("a leader is being elected; try again in a few seconds")
}

func (e *election) forward(w http.ResponseWriter, r *http.Request) {
	leader, err := e.otherLeader()
	if err != nil {
		api.Unavailable(w, err)
		return
	}
	// A frozen leader would keep a command waiting for as long as the command may take.
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	go func() {
		for pause(ctx) {
			if e.elector.View().Lease.Term != leader.Term {
				cancel(errors.New("it has been replaced"))
			}
		}
	}()
	e.channel.Forward(w, r.WithContext(ctx), leader)
}

// serveFollower never passes a request on again, so none can go round in circles.
func (e *election) serveFollower(w http.ResponseWriter, r *http.Request) {
	if l := e.role.leading(); l != nil {
		l.ServeHTTP(w, r)
	} else {
		api.Unavailable(w, fmt.Errorf("%s does not lead just now, so nothing was done; try again in a few seconds", e.node))
	}
}

func (e *election) status() *api.Replica {
	v := e.elector.View()
	s := &api.Replica{Node: e.node, Leads: e.role.leading() != nil, Term: v.Lease.Term}
	if v.Held {
		s.Leader = v.Lease.Node
	}
	return s
}
