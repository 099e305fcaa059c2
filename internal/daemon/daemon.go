// Package daemon wires a configuration to its roles, store and listeners.
package daemon

import (
	"cmp"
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
	"lifeboat/internal/audit"
	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/notify"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/store"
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
	// Routes are served besides the daemon's own.
	Routes []api.Route

	// logTrouble, if set, says why the log cannot be written.
	logTrouble func() reason.Reason
}

// Daemon is a running Lifeboat.
type Daemon struct {
	log         *slog.Logger
	started     config.Config
	roles       []role.Role
	reloaders   []reloader
	compute     *computeRole // nil when the role is off
	routes      api.Roles
	monitor     *api.Monitor
	monitorAddr net.Addr
	apiAddr     net.Addr
	notifier    *notify.Notifier
	disk        *diskWatch // nil without a file store
	logTrouble  func() reason.Reason
	standing    atomic.Pointer[[]reason.Reason] // the caller's warnings
	// warning is what the last reload left undone, or nil.
	warning atomic.Pointer[reason.Reason]

	stop    context.CancelCauseFunc
	done    chan struct{}
	failure error // set before done closes
	closers []func() error

	mu sync.Mutex // one reload at a time
}

// env is what a role is opened with. Opening may bind ports and read files, but acts on nothing.
type env struct {
	config config.Config
	dryRun bool
	log    *slog.Logger
	// node is this machine's name.
	node string
	// store is nil for the router.
	store    store.Backend
	notifier *notify.Notifier
	// onClose adds something to do once every role has stopped, or the start has failed.
	onClose func(func() error)
	// serve runs a server until the daemon stops.
	serve func(*http.Server, net.Listener)
}

// Start returns once the daemon is listening. It runs until ctx ends.
func Start(ctx context.Context, o Options) (*Daemon, error) {
	d := &Daemon{log: o.Log, started: o.Config, logTrouble: o.logTrouble, done: make(chan struct{})}
	if d.log == nil {
		d.log = slog.New(slog.DiscardHandler)
	}
	d.started.Fencing = nil // needed no longer, and it holds passwords
	d.SetWarnings(o.Warnings)
	running, stop := context.WithCancelCause(ctx)
	d.stop = stop
	err := d.open(running, o)
	if err == nil {
		err = d.listen(o)
	}
	if err != nil {
		stop(err)
		d.close()
		return nil, err
	}
	d.log.Info("started", "version", o.Version, "dry_run", o.DryRun,
		"socket", o.Config.Socket, "metrics", d.MetricsAddress(), "fence_entries", len(o.Config.Fencing))
	go d.run(ctx, running)
	return d, nil
}

func (d *Daemon) open(ctx context.Context, o Options) (err error) {
	if o.Self == nil {
		if o.Self, err = identify(); err != nil {
			return err
		}
	}
	e := env{config: o.Config, dryRun: o.DryRun, log: d.log, node: o.Self.Name, onClose: d.onClose, serve: d.serve}
	d.notifier = notify.New(e.node, o.DryRun, d.log)
	d.onClose(d.notifier.Close)
	e.notifier = d.notifier
	h := herald{d, time.Now()}
	hooks, problems := o.Config.Receivers()
	if err := problems.Err(); err != nil {
		return err
	}
	d.notifier.Use(hooks)
	stateless := e
	hasCompute := o.Config.Compute != nil || o.Settings != nil
	// The store's lock comes first: it keeps a second daemon away from the first one's socket and ports.
	if o.Config.NeedsStore() || hasCompute {
		if e.store, err = openStore(ctx, o.Config, d.log); err != nil {
			return err
		}
		d.onClose(e.store.Close)
		d.log.Info("opened the store", "store", o.Config.Store)
		if embedded, ok := e.store.(*file.Store); ok {
			d.disk = watchDisk(ctx, embedded, d.log, hasCompute)
			d.roles = append(d.roles, d.disk)
		}
	}
	d.routes.Store, d.routes.Daemon = e.store, d.describe
	d.routes.Audit, d.routes.Node, d.routes.Version = audit.New(e.store, e.node, d.log), e.node, o.Version
	if hasCompute {
		if d.compute, err = openCompute(ctx, e, o, d.warnings); err != nil {
			return err
		}
		d.routes.Compute = d.compute
		d.add(d.compute, d.compute.reload)
	}
	var reload reloader
	if o.Config.Router != nil {
		if d.routes.Router, reload, err = openRouter(ctx, stateless); err != nil {
			return err
		}
		d.add(d.routes.Router, reload)
	}
	if o.Config.Provision != nil {
		if d.routes.Provision, reload, err = openProvision(ctx, e); err != nil {
			return err
		}
		// It vets its settings as it applies them, so it is reloaded before the others.
		d.roles, d.reloaders = append(d.roles, d.routes.Provision), slices.Insert(d.reloaders, 0, reload)
	}
	check := d.openCheck(e)
	d.routes.More = append(check.routes(), o.Routes...)
	d.add(check, check.reload)
	d.add(h, h.reload)
	return nil
}

func (d *Daemon) add(r role.Role, reload reloader) {
	d.roles, d.reloaders = append(d.roles, r), append(d.reloaders, reload)
}

func (d *Daemon) onClose(f func() error) { d.closers = append(d.closers, f) }

func (d *Daemon) listen(o Options) (err error) {
	monitored := make([]role.Health, len(d.roles))
	for i, r := range d.roles {
		monitored[i] = r
	}
	if d.monitor, err = api.NewMonitor(o.Version, monitored...); err != nil {
		return err
	}
	if o.Config.Metrics != "" {
		l, err := net.Listen("tcp", o.Config.Metrics)
		if err != nil {
			return fmt.Errorf(`cannot serve health and metrics: %w; set metrics to a free address, or to "" for none`, err)
		}
		d.monitorAddr = l.Addr()
		d.serve(d.monitor.Server(), l)
	}
	if o.Config.Socket != "" {
		l, err := api.Listen(o.Config.Socket)
		if err != nil {
			return err
		}
		d.serve(api.NewServer(d.Handler()), l)
	}
	reload, err := d.openAPI(o)
	d.reloaders = append(d.reloaders, reload)
	return err
}

// Handler returns every route, with compute's passed on to the leader if another replica leads.
// It trusts its caller, who names the user with api.WithCaller.
func (d *Daemon) Handler() http.Handler { return d.routes.Handler() }

// serve runs s on l until the daemon stops.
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
		var running sync.WaitGroup
		for _, r := range d.roles {
			running.Go(func() {
				d.stop(cmp.Or(r.Run(ctx), errors.New("a role ended by itself; read the log above, and start Lifeboat again")))
			})
		}
		running.Wait()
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
}

// Wait returns when the daemon has stopped, with nil if that was asked for.
func (d *Daemon) Wait() error {
	<-d.done
	return d.failure
}

// MetricsAddress returns the address that health and metrics are served on, or "".
func (d *Daemon) MetricsAddress() string {
	if d.monitorAddr == nil {
		return ""
	}
	return d.monitorAddr.String()
}

// Metrics gathers the lifeboat_* metrics, and no others, for a caller that serves them itself.
func (d *Daemon) Metrics() prometheus.Gatherer { return d.monitor.Gatherer() }

func (d *Daemon) describe(s *api.Status) {
	if d.compute != nil && d.compute.election != nil {
		s.Replica = d.compute.election.status()
	}
	if d.compute == nil || d.compute.leading() == nil {
		s.Warnings = d.warnings()
	}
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
	if d.disk != nil {
		all = append(all, d.disk.latest.Load().Warnings...)
	}
	if d.logTrouble != nil {
		all = append(all, d.logTrouble())
	}
	return slices.DeleteFunc(slices.Concat(all, *d.standing.Load(), d.notifier.Warnings()), reason.Reason.IsZero)
}
