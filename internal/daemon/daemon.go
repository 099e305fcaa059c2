// Package daemon wires a configuration to adapters, store, controller and listeners.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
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
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/store/file"
)

// stopWait bounds a shutdown. Leaving sooner is safe, since each step is recorded before it is sent.
const stopWait = 5 * time.Second

// Options say what to run.
type Options struct {
	// Config must be valid. An empty Socket or Metrics turns that listener off.
	Config config.Config
	// Settings, if set, is used in place of Config's fencing and compute parts, Login and Hold.
	Settings *compute.Settings
	// Self, if set, is used in place of this machine's identity.
	Self    *compute.Self
	DryRun  bool
	Version string
	Log     *slog.Logger // nil discards
	// Notify, if set, is called on the loop after each event is recorded. It must not block.
	Notify func(compute.Event)
	// Login, if set, is used in place of clouds.yaml, at reloads too.
	Login *openstack.Login
	// Hold, if set, is asked on each turn of the loop for a reason to fence nothing. It must not block.
	Hold func() reason.Reason
	// Polled, if set, is called on the loop after each reading of Nova's service list. It must not block.
	Polled func(took time.Duration, err error)
	// Warnings are logged at the start, and shown in status until SetWarnings replaces them.
	Warnings []reason.Reason
	// Resolver, if set, is used in place of the system's to name the sources of kdump packets.
	Resolver beacon.Resolver
}

// Daemon is a running Lifeboat.
type Daemon struct {
	log        *slog.Logger
	started    config.Config
	controller *compute.Controller
	metrics    *api.Metrics
	monitor    net.Addr
	listener   *beacon.Listener // nil without kdump and heartbeat
	login      *openstack.Login
	hold       func() reason.Reason
	standing   atomic.Pointer[[]reason.Reason] // the caller's warnings
	// warning is what the last reload left undone, or nil.
	warning atomic.Pointer[reason.Reason]

	stop    context.CancelCauseFunc
	done    chan struct{}
	failure error // set before done closes
	closers []func() error

	mu       sync.Mutex // one reload at a time
	adapters adapters
}

// Start returns once the daemon is listening. It runs until ctx ends.
func Start(ctx context.Context, o Options) (*Daemon, error) {
	d := &Daemon{
		log: o.Log, started: o.Config, login: o.Login, hold: o.Hold,
		metrics: api.NewMetrics(o.Version), done: make(chan struct{}),
	}
	if d.log == nil {
		d.log = slog.New(slog.DiscardHandler)
	}
	d.started.Fencing = nil // needed no longer, and it holds passwords
	d.SetWarnings(o.Warnings)
	running, stop := context.WithCancelCause(ctx)
	d.stop = stop
	if err := d.open(running, o); err != nil {
		stop(err)
		d.close()
		return nil, err
	}
	d.log.Info("started", "version", o.Version, "dry_run", o.DryRun, "store", o.Config.Store,
		"socket", o.Config.Socket, "metrics", d.MetricsAddress(), "fence_entries", len(d.adapters.settings.Fencers))
	go d.run(ctx, running)
	return d, nil
}

func (d *Daemon) open(ctx context.Context, o Options) (err error) {
	if o.Self == nil {
		if o.Self, err = identify(); err != nil {
			return err
		}
	}
	// The store's lock comes first: it keeps a second daemon away from the first one's socket and ports.
	records, err := file.Open(o.Config.StoreDir())
	if err != nil {
		return err
	}
	d.closers = append(d.closers, records.Close)
	if o.Settings != nil {
		d.adapters.settings = *o.Settings
	} else if err = d.listenForPackets(o); err != nil {
		return err
	} else if d.adapters, err = d.build(o.Config); err != nil {
		return err
	}
	d.controller, err = compute.New(ctx, compute.Options{
		Settings: d.adapters.settings, Store: records, Self: *o.Self, DryRun: o.DryRun, Log: d.log, Polled: o.Polled,
		Notify: func(e compute.Event) {
			d.metrics.Observe(e)
			if o.Notify != nil {
				o.Notify(e)
			}
		},
	})
	if err != nil {
		return err
	}
	return d.listen(o.Config)
}

func (d *Daemon) listen(c config.Config) error {
	if c.Metrics != "" {
		l, err := net.Listen("tcp", c.Metrics)
		if err != nil {
			return fmt.Errorf(`cannot serve health and metrics: %w; set metrics to a free address, or to "" for none`, err)
		}
		d.monitor = l.Addr()
		d.serve(api.NewMonitor(d.Compute(), d.metrics), l)
	}
	if c.Socket != "" {
		l, err := api.Listen(c.Socket)
		if err != nil {
			return err
		}
		d.serve(api.NewServer(d.Compute()), l)
	}
	return nil
}

func (d *Daemon) serve(s *http.Server, l net.Listener) {
	s.ErrorLog = slog.NewLogLogger(d.log.Handler(), slog.LevelWarn)
	ended := make(chan struct{})
	d.closers = append(d.closers, func() error {
		defer func() { <-ended }() // Serve may not have taken over the listener yet
		return s.Close()
	})
	go func() {
		defer close(ended)
		if err := s.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			d.stop(fmt.Errorf("listener %s failed: %w; start Lifeboat again", l.Addr(), err))
		}
	}()
}

func (d *Daemon) run(parent, ctx context.Context) {
	defer close(d.done)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.controller.Run(ctx)
		d.stop(errors.New("the loop ended by itself; read the log above, and start Lifeboat again"))
		d.close()
	}()
	<-ctx.Done()
	if parent.Err() == nil {
		d.failure = context.Cause(ctx)
	}
	select {
	case <-closed:
		d.log.Info("stopped")
	case <-time.After(stopWait):
		d.log.Warn("stopped without waiting for the loop; the next start resumes its work", "waited", stopWait)
	}
}

func (d *Daemon) close() {
	for _, closer := range slices.Backward(d.closers) {
		if err := closer(); err != nil {
			d.log.Warn("could not close", "error", err)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.adapters.closeExcept(adapters{})
}

// Wait returns when the daemon has stopped, with nil if that was asked for.
func (d *Daemon) Wait() error {
	<-d.done
	return d.failure
}

// MetricsAddress returns the address that health and metrics are served on, or "".
func (d *Daemon) MetricsAddress() string {
	if d.monitor == nil {
		return ""
	}
	return d.monitor.String()
}

// Metrics gathers the lifeboat_* metrics, and no others, for a caller that serves them itself.
func (d *Daemon) Metrics() prometheus.Gatherer { return d.metrics.Gatherer(d.Compute()) }

// Compute returns the compute role as commands see it.
func (d *Daemon) Compute() api.Compute { return role{d.controller, d} }

// role adds the daemon's own warnings to the controller's status.
type role struct {
	*compute.Controller
	daemon *Daemon
}

func (r role) Status(ctx context.Context) (compute.Status, error) {
	s, err := r.Controller.Status(ctx)
	if own := r.daemon.warnings(); len(own) > 0 {
		s.Warnings = append(own, s.Warnings...)
	}
	return s, err
}

// SetWarnings logs these, and shows them in status in place of those given before.
func (d *Daemon) SetWarnings(warnings []reason.Reason) {
	for _, w := range warnings {
		d.log.Warn(w.Text, "code", w.Code, "remedy", w.Remedy)
	}
	d.standing.Store(&warnings)
}

func (d *Daemon) warnings() []reason.Reason {
	var all []reason.Reason
	if w := d.warning.Load(); w != nil {
		all = append(all, *w)
	}
	if d.listener != nil {
		all = append(all, d.listener.Warning())
	}
	return slices.DeleteFunc(append(all, *d.standing.Load()...), reason.Reason.IsZero)
}
