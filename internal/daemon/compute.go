package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/api"
	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/notify"
	"lifeboat/internal/openstack"
	"lifeboat/internal/permit"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/store"
)

// computeRole runs a controller while this replica leads, and serves its routes.
type computeRole struct {
	log      *slog.Logger
	started  *config.Compute
	store    store.Backend
	options  compute.Options // but for Settings and Store
	metrics  *api.Metrics
	notifier *notify.Notifier
	listener *beacon.Listener // nil without kdump and heartbeat
	login    *openstack.Login
	hold     func() reason.Reason
	warnings func() []reason.Reason // the daemon's
	// election is nil on a file store, whose lock makes this process the leader for life.
	election *election
	leader   atomic.Pointer[leader] // nil while following

	mu       sync.Mutex // keeps a reload from missing a controller that is being made
	adapters adapters
}

func openCompute(ctx context.Context, e env, o Options, warnings func() []reason.Reason) (r *computeRole, err error) {
	r = &computeRole{log: e.log, started: o.Config.Compute, store: e.store, metrics: api.NewMetrics(), notifier: e.notifier, login: o.Login, hold: o.Hold, warnings: warnings}
	r.options = compute.Options{Self: *o.Self, DryRun: o.DryRun, Log: r.log, Polled: o.Polled, Notify: func(e compute.Event) {
		r.metrics.Observe(e)
		r.notifier.Step(e)
		if o.Notify != nil {
			o.Notify(e)
		}
	}}
	if o.Settings != nil {
		r.adapters.settings = *o.Settings
	} else if err = r.listenForPackets(e, o); err != nil {
		return nil, err
	} else if r.adapters, err = r.build(o.Config); err != nil {
		return nil, err
	}
	e.onClose(func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.adapters.closeExcept(adapters{})
		return nil
	})
	if o.Config.SharedStore() {
		r.election, err = openElection(ctx, e, r)
		return r, err
	}
	last, err := e.store.ReadLease(ctx, string(role.Compute))
	if err == nil {
		_, err = r.lead(ctx, e.store.Records(string(role.Compute), last.Term), ctx.Err)
	}
	return r, err
}

// leader is one term's controller.
type leader struct {
	*compute.Controller
	role *computeRole
	// ctx ends with the term. check reads the clock, and so knows of that sooner.
	ctx    context.Context
	check  func() error
	routes http.Handler
	more   []api.Route // those besides the controller's own
	gauges prometheus.Collector
	checks *termChecks
}

// lead makes a controller from the records alone, as a restart would.
func (r *computeRole) lead(ctx context.Context, records store.Store, check func() error) (l *leader, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.options
	o.Settings, o.Store = r.adapters.settings, &jobWrites{Store: records, notifier: r.notifier, since: time.Now(), told: map[string]bool{}}
	l = &leader{role: r, ctx: permit.With(ctx, check), check: check}
	if l.Controller, err = compute.New(l.ctx, o); err != nil {
		return nil, err
	}
	l.more = slices.Concat(l.checkRoutes(), l.rehearseRoutes(), api.FenceTestRoutes(l))
	l.routes, l.gauges = api.ComputeRoutes(l, l.more...), api.Gauges(l)
	r.leader.Store(l)
	return l, nil
}

// ServeHTTP holds a command to the term, since some act from the goroutine of their request.
func (l *leader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(permit.With(r.Context(), l.check))
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	l.routes.ServeHTTP(w, r.WithContext(ctx))
}

// Status adds the daemon's own warnings to the controller's.
func (l *leader) Status(ctx context.Context) (compute.Status, error) {
	s, err := l.Controller.Status(ctx)
	own := l.role.warnings()
	if l.role.listener != nil {
		own = slices.DeleteFunc(append(own, l.role.listener.Warning()), reason.Reason.IsZero)
	}
	if len(own) > 0 {
		s.Warnings = append(own, s.Warnings...)
	}
	return s, err
}

// leading returns nil unless this replica leads at this moment.
func (r *computeRole) leading() *leader {
	if l := r.leader.Load(); l != nil && (r.election == nil || l.check() == nil) {
		return l
	}
	return nil
}

// Compute returns the compute role as commands see it. It is for a daemon on a file store, which always leads.
func (d *Daemon) Compute() api.Compute { return d.compute.leader.Load() }

func (r *computeRole) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if l := r.leading(); l != nil {
		l.ServeHTTP(w, req)
	} else {
		r.election.forward(w, req)
	}
}

func (r *computeRole) Run(ctx context.Context) error {
	if r.election != nil {
		r.election.run(ctx)
	} else {
		l := r.leader.Load()
		l.Run(l.ctx)
	}
	return nil
}

// Live also covers a controller that does not stop when its term has.
func (r *computeRole) Live() error {
	if l := r.leader.Load(); l != nil {
		return l.Live()
	}
	return nil
}

// Ready holds for a follower while it knows a leader.
func (r *computeRole) Ready() error {
	if l := r.leading(); l != nil {
		return l.Ready()
	}
	_, err := r.election.otherLeader()
	return err
}

func (r *computeRole) Collector() prometheus.Collector {
	all := prometheus.NewRegistry()
	all.MustRegister(r.metrics.Collector(), leaderGauges{r})
	return all
}

var (
	gaugeLeader = prometheus.NewDesc("lifeboat_leader", "1 if this replica leads the compute role. Only the leader has the gauges of its status.", nil, nil)
	gaugeTerm   = prometheus.NewDesc("lifeboat_leader_term", "Rises with each new leader. Absent on a file store.", nil, nil)
)

// leaderGauges leaves a follower without the leader's series, so that sums count each host once.
type leaderGauges struct{ role *computeRole }

// Describe sends nothing, since the series come and go.
func (leaderGauges) Describe(chan<- *prometheus.Desc) {}

func (g leaderGauges) Collect(ch chan<- prometheus.Metric) {
	leads := 0.0
	if l := g.role.leading(); l != nil {
		leads = 1
		l.gauges.Collect(ch)
	}
	ch <- prometheus.MustNewConstMetric(gaugeLeader, prometheus.GaugeValue, leads)
	if e := g.role.election; e != nil {
		ch <- prometheus.MustNewConstMetric(gaugeTerm, prometheus.GaugeValue, float64(e.elector.View().Lease.Term))
	}
}

func (r *computeRole) reload(ctx context.Context, c config.Config) (pending, error) {
	restart := computeRestartKeys(r.started, c.Compute)
	c.Compute = keepFixed(r.adapters.from, *c.Compute)
	next, err := r.build(c)
	if err != nil {
		return pending{}, err
	}
	drop := func() { next.closeExcept(r.adapters) }
	if err := r.tryLogin(ctx, next); err != nil {
		drop()
		return pending{}, err
	}
	return pending{drop: drop, apply: func() ([]string, error) {
		if err := r.use(ctx, next); err != nil { // only as the daemon stops
			return nil, err
		}
		if h := c.Compute.Heartbeat; h != nil {
			r.listener.UseKeys(h.Keys())
		}
		return restart, nil
	}}, nil
}

func (r *computeRole) use(ctx context.Context, next adapters) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leader.Load(); l != nil {
		// No timeout: a slow loop would still take the settings, after their prober was closed.
		if err := l.Reload(ctx, next.settings); err != nil && l.check() == nil {
			return err
		}
	}
	r.adapters.closeExcept(next)
	r.adapters = next
	return nil
}

// tryLogin keeps a working login from being traded for one that does not work.
// While the old one fails too there is nothing to lose, and a reload may be the cure.
func (r *computeRole) tryLogin(ctx context.Context, next adapters) error {
	l := r.leading()
	if l != nil && l.Ready() != nil {
		return nil
	}
	_, err := next.settings.Cloud.Services(ctx)
	if err == nil {
		return nil
	}
	if l == nil {
		if _, old := r.adapters.settings.Cloud.Services(ctx); old != nil {
			return nil
		}
	}
	return fmt.Errorf("the new login to the cloud does not work: %w", err)
}
