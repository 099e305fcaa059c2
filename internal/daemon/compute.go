package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/api"
	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// computeRole runs the controller, and serves its routes.
type computeRole struct {
	http.Handler
	log        *slog.Logger
	started    *config.Compute
	controller *compute.Controller
	metrics    *api.Metrics
	listener   *beacon.Listener // nil without kdump and heartbeat
	login      *openstack.Login
	hold       func() reason.Reason
	warnings   func() []reason.Reason // the daemon's

	mu       sync.Mutex
	adapters adapters
}

func openCompute(ctx context.Context, e env, o Options, warnings func() []reason.Reason) (r *computeRole, err error) {
	r = &computeRole{log: e.log, started: o.Config.Compute, metrics: api.NewMetrics(), login: o.Login, hold: o.Hold, warnings: warnings}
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
	r.controller, err = compute.New(ctx, compute.Options{
		Settings: r.adapters.settings, Store: e.store.Records(string(role.Compute), 0), Self: *o.Self, DryRun: o.DryRun, Log: r.log, Polled: o.Polled,
		Notify: func(e compute.Event) {
			r.metrics.Observe(e)
			if o.Notify != nil {
				o.Notify(e)
			}
		},
	})
	r.Handler = api.ComputeRoutes(leader{r.controller, r})
	return r, err
}

func (r *computeRole) Run(ctx context.Context) error {
	r.controller.Run(ctx)
	return nil
}

func (r *computeRole) Live() error  { return r.controller.Live() }
func (r *computeRole) Ready() error { return r.controller.Ready() }

func (r *computeRole) Collector() prometheus.Collector {
	all := prometheus.NewRegistry()
	all.MustRegister(r.metrics.Collector(), api.Gauges(leader{r.controller, r}))
	return all
}

// Compute returns the compute role as commands see it.
func (d *Daemon) Compute() api.Compute { return leader{d.compute.controller, d.compute} }

// leader adds the daemon's own warnings to the controller's status.
type leader struct {
	*compute.Controller
	role *computeRole
}

func (l leader) Status(ctx context.Context) (compute.Status, error) {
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

func (r *computeRole) reload(ctx context.Context, c config.Config) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return computeRestartKeys(r.started, c.Compute), r.apply(ctx, c)
}

func (r *computeRole) apply(ctx context.Context, c config.Config) error {
	c.Compute = keepFixed(r.adapters.from, *c.Compute)
	next, err := r.build(c)
	if err != nil {
		return err
	}
	if err = r.tryLogin(ctx, next); err == nil {
		// No timeout: a slow loop would still take the settings, after their prober was closed.
		err = r.controller.Reload(ctx, next.settings)
	}
	if err != nil {
		next.closeExcept(r.adapters)
		return err
	}
	r.adapters.closeExcept(next)
	r.adapters = next
	if h := c.Compute.Heartbeat; h != nil {
		r.listener.UseKeys(h.Keys())
	}
	return nil
}

// tryLogin keeps a working login from being traded for one that does not work.
// While the old one fails too there is nothing to lose, and a reload may be the cure.
func (r *computeRole) tryLogin(ctx context.Context, next adapters) error {
	if r.controller.Ready() != nil {
		return nil
	}
	if _, err := next.settings.Cloud.Services(ctx); err != nil {
		return fmt.Errorf("the new login to the cloud does not work: %w", err)
	}
	return nil
}
