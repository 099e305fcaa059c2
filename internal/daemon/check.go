package daemon

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/api"
	"lifeboat/internal/check"
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
)

const (
	// lookAgain is how often a check can become due. The first comes once the witnesses have been heard.
	lookAgain = time.Minute
	// checkShare keeps a repeated check to this part of the time, however large the cloud.
	checkShare = 50
)

// checker repeats the check in the background. It is a role.Role.
type checker struct {
	daemon *Daemon
	node   string
	// settings changes with each reload.
	settings atomic.Pointer[checkSettings]
	// local is the part that each replica checks for itself.
	local *keeper
	// wake asks for a check before its time.
	wake chan struct{}
}

type checkSettings struct {
	config.Check
	digest string
	router *config.Router
}

// openCheck is called once every role is open: d.compute, d.routes.Router and d.routes.Provision are nil for those that are off.
func (d *Daemon) openCheck(e env) *checker {
	c := &checker{daemon: d, node: e.node, wake: make(chan struct{}, 1)}
	c.local = newKeeper(c.checkLocal)
	c.use(e.config)
	return c
}

func (c *checker) use(next config.Config) {
	c.settings.Store(&checkSettings{next.Check, config.Digest(next), next.Router})
}

// reload checks again soon, since the kept report is of other settings.
func (c *checker) reload(_ context.Context, next config.Config) (pending, error) {
	return certain(nil, func() {
		if c.use(next); next.Check.Every > 0 && c.local.kept.Load() != nil {
			c.hurry()
		}
	}), nil
}

func (c *checker) hurry() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// routes are served by this daemon, leader or not.
func (c *checker) routes() []api.Route { return api.CheckRoutes(c) }

func (c *checker) Live() error  { return nil }
func (c *checker) Ready() error { return nil }

func (c *checker) Collector() prometheus.Collector { return checkGauges{c} }

// leader returns nil unless this daemon leads the compute role.
func (c *checker) leader() *leader {
	if c.daemon.compute == nil {
		return nil
	}
	return c.daemon.compute.leading()
}

func (c *checker) Run(ctx context.Context) error {
	// Neither reloads nor requests bring a check before notBefore.
	var last, notBefore time.Time
	for wanted := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
			wanted = true
		case <-time.After(lookAgain):
			every, l := c.settings.Load().Every, c.leader()
			if every > 0 && l != nil {
				// A new leader has no report of the cloud.
				if kept := l.checks.kept.Load(); kept == nil {
					wanted = true
				} else if kept.Compute != nil {
					every = stretched(every, len(kept.Compute.Hosts))
				}
			}
			wanted = wanted || every > 0 && time.Since(last) >= every
		}
		if began := time.Now(); wanted && !began.Before(notBefore) {
			if notBefore = began.Add(lookAgain); c.round(ctx) {
				wanted, last, notBefore = false, began, began.Add(checkShare*time.Since(began))
			}
		}
	}
}

// stretched keeps what checks ask of Nova from growing with the cloud: each lists the servers of every host.
func stretched(every time.Duration, hosts int) time.Duration {
	return max(every, min(every/100*time.Duration(hosts), 13*time.Hour))
}

// round returns false if it gave way to a recovery.
func (c *checker) round(ctx context.Context) (done bool) {
	if l := c.leader(); l != nil && !l.checks.repeat(ctx) {
		return false
	}
	if r := c.daemon.routes.Router; r != nil {
		if s, err := r.Status(ctx); err != nil || slices.ContainsFunc(s.Sessions, failingOver) {
			return false
		}
	}
	_, err := c.local.run(ctx, false)
	return err == nil
}

func failingOver(s router.SessionStatus) bool {
	return slices.ContainsFunc(s.Actions, func(a router.ActionStatus) bool { return a.Phase == router.Writing && a.Trouble.IsZero() })
}

// checkLocal takes what it can from the roles' own checks.
func (c *checker) checkLocal(ctx context.Context, _ bool) (check.Report, error) {
	began, roles := time.Now(), c.daemon.routes
	var own check.Findings
	own.Warnings(c.daemon.warnings())
	routing, provisioning := check.Findings{Role: role.Router}, check.Findings{Role: role.Provision}
	if roles.Router != nil {
		s, err := roles.Router.Status(ctx)
		if err != nil {
			return check.Report{}, err
		}
		routing.Router(s)
		checkPermissions(ctx, c.settings.Load().router, &routing)
	}
	if roles.Provision != nil {
		s, err := roles.Provision.Status(ctx)
		if err != nil {
			return check.Report{}, err
		}
		provisioning.Provision(s)
	}
	return check.Join(own.Report(began), routing.Report(time.Now()), provisioning.Report(time.Now())), ctx.Err()
}

// LastCheck starts the first check, if there has been none.
func (c *checker) LastCheck(ctx context.Context) (check.Report, error) {
	local, _ := c.local.LastCheck(ctx)
	report, err := c.join(ctx, local, (*api.Client).LastComputeCheck)
	if local.At.IsZero() {
		c.hurry()
	}
	return report, err
}

// Check asks the leader for the compute role's part.
func (c *checker) Check(ctx context.Context) (check.Report, error) {
	local, err := c.local.Check(ctx)
	if err != nil {
		return local, err
	}
	return c.join(ctx, local, (*api.Client).ComputeCheck)
}

func (c *checker) join(ctx context.Context, report check.Report, ask func(*api.Client, context.Context) (check.Report, error)) (check.Report, error) {
	if c.daemon.compute != nil {
		part, err := ask(api.NewLocalClient(c.daemon.compute), ctx)
		if _, refused := errors.AsType[*reason.Refusal](err); refused {
			return check.Report{}, err
		} else if err != nil {
			found := check.Findings{Role: role.Compute}
			found.Add(check.Trouble, reason.FromError("no-leader", err))
			part = found.Report(time.Now())
		}
		report = check.Join(report, part)
	}
	s := c.settings.Load()
	report.Daemon, report.Config = c.node, s.digest
	return report.Accept(s.Accept).NoteUnused(s.Accept), ctx.Err()
}

// keeper runs one check at a time, and keeps the latest report in brief.
type keeper struct {
	// check is told whether someone has asked, and is waiting.
	check func(ctx context.Context, asked bool) (check.Report, error)
	turn  chan struct{}
	kept  atomic.Pointer[check.Report]
}

func newKeeper(f func(context.Context, bool) (check.Report, error)) *keeper {
	return &keeper{check: f, turn: make(chan struct{}, 1)}
}

func (k *keeper) LastCheck(context.Context) (check.Report, error) {
	if kept := k.kept.Load(); kept != nil {
		return *kept, nil
	}
	return check.Report{Findings: []check.Finding{}}, nil
}

func (k *keeper) Check(ctx context.Context) (check.Report, error) { return k.run(ctx, true) }

func (k *keeper) run(ctx context.Context, asked bool) (check.Report, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return check.Report{}, ctx.Err()
	}
	report, err := k.check(ctx, asked)
	if err == nil {
		k.kept.Store(new(report.Brief()))
	}
	return report, err
}

// frugalGC is the collector's percentage during a check, which holds every server of the cloud.
const frugalGC = 30

// beFrugal collects more often until the returned function is called, unless GOGC says how often.
func beFrugal() (end func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(frugalGC)
	return func() { debug.SetGCPercent(usual) }
}

// giveBack returns a check's memory to the system at once. An idle daemon would take minutes to.
func giveBack() { debug.FreeOSMemory() }
