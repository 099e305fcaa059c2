package daemon

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/api"
	"lifeboat/internal/check"
	"lifeboat/internal/config"
)

// checker repeats the check in the background. It is a role.Role.
type checker struct{}

// openCheck is called once every role is open: d.compute, d.routes.Router and d.routes.Provision are nil for those that are off.
func (d *Daemon) openCheck(context.Context, env, Options) (*checker, error) { return &checker{}, nil }

// routes are served by this daemon, leader or not.
func (c *checker) routes() []api.Route { return api.CheckRoutes(c) }

// checkRoutes is called once per term, with l.role.mu held. A follower passes these routes on.
func (l *leader) checkRoutes() []api.Route { return nil }

func (c *checker) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (c *checker) Live() error  { return nil }
func (c *checker) Ready() error { return nil }

func (c *checker) Collector() prometheus.Collector { return prometheus.NewRegistry() }

func (c *checker) reload(context.Context, config.Config) (restart []string, err error) {
	return nil, nil
}

func (c *checker) LastCheck(context.Context) (check.Report, error) {
	return check.Report{Findings: []check.Finding{}}, nil
}

func (c *checker) Check(context.Context) (check.Report, error) {
	return check.Report{}, errors.ErrUnsupported
}
