package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/keepalived"
	"lifeboat/internal/router/neutron"
	"lifeboat/internal/router/telemetry"
)

// routerRole is the engine with its sources.
type routerRole struct {
	*router.Engine
	log     *slog.Logger
	started *config.Router
	sources []func(context.Context) error
}

func openRouter(ctx context.Context, e env) (role.Reporter[router.Status], reloader, error) {
	c := e.config.Router
	// Alone, the role's heap is so small that collecting twice as often costs little. It saves about 3 MiB.
	if e.config.Compute == nil && e.config.Provision == nil && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	r := &routerRole{Engine: router.New(e.dryRun), log: e.log, started: c}
	e.onClose(func() error { r.Stop(); return nil })
	// The port is bound before the cloud is asked: a router that is refused dials again only after 30 s.
	if c.HearsXR() {
		server, err := telemetry.Listen(c.Telemetry, r)
		if err != nil {
			return nil, nil, err
		}
		e.onClose(func() error { server.Close(); return nil })
		r.sources = append(r.sources, server.Run)
	}
	if c.KeepalivedFIFO != "" {
		fifo, err := keepalived.Open(c.KeepalivedFIFO, e.dryRun, r)
		if err != nil {
			return nil, nil, config.ProblemsOf("router.keepalived_fifo", err)
		}
		e.onClose(fifo.Close)
		r.sources = append(r.sources, fifo.Run)
	}
	setup, err := routerSetup(ctx, c, c.NeedsCloudToStart)
	if err != nil {
		return nil, nil, err
	}
	r.Configure(setup)
	return r, r.reload, nil
}

// routerSetup refuses resources that the cloud does not have. A cloud that does not
// answer is refused only if needsCloud; otherwise the checks go on asking.
func routerSetup(ctx context.Context, c *config.Router, needsCloud bool) (router.Setup, error) {
	setup := router.Setup{Groups: c.Groups, CheckEvery: c.CheckEvery, Clouds: map[string]router.Cloud{}}
	if actions := router.ActionsIn(c.Groups, aws.Name); len(actions) > 0 {
		setup.Clouds[aws.Name] = aws.New(c.AWS, actions)
	}
	if len(router.ActionsIn(c.Groups, neutron.Name)) > 0 {
		login, err := openstack.LoadLoginIn(c.Neutron.Cloud, c.Neutron.Region, os.Getenv)
		var client *openstack.Client
		if err == nil {
			client, err = openstack.New(login, nil)
		}
		if err != nil {
			const key = "router.neutron.cloud"
			setup.Discard()
			return router.Setup{}, config.ProblemsOf(key, errors.New(strings.ReplaceAll(err.Error(), "compute.cloud", key)))
		}
		setup.Clouds[neutron.Name] = neutron.Cloud{Client: client}
	}
	faults, unread := setup.Survey(ctx)
	if needsCloud {
		faults = append(faults, unread...)
	}
	if len(faults) > 0 {
		setup.Discard()
		return router.Setup{}, config.ProblemsOf("router", faults...)
	}
	return setup, nil
}

// reload leaves the streams open. It does not trade a cloud that is warm for one that gives no answer.
func (r *routerRole) reload(ctx context.Context, c config.Config) (pending, error) {
	setup, err := routerSetup(ctx, c.Router, true)
	if err != nil {
		return pending{}, err
	}
	old, now := r.started.Telemetry, c.Router.Telemetry
	p := certain(changedKeys(map[string]bool{
		"router.listen":          old.Listen != now.Listen || c.Router.HearsXR() != r.started.HearsXR(),
		"router.tls":             old.TLS != now.TLS,
		"router.allowed_peers":   !slices.Equal(old.AllowedPeers, now.AllowedPeers),
		"router.keepalived_fifo": r.started.KeepalivedFIFO != c.Router.KeepalivedFIFO,
	}), func() { r.Configure(setup) })
	p.drop = setup.Discard
	return p, nil
}

func (r *routerRole) Run(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, r.Stop)()
	running.Go(func() error {
		r.Tell(func(e router.Event) { e.Log(r.log) })
		return nil
	})
	for _, source := range r.sources {
		running.Go(func() error { return source(ctx) })
	}
	return running.Wait()
}

func (r *routerRole) Status(context.Context) (router.Status, error) { return r.Engine.Status(), nil }

func (r *routerRole) Incidents(context.Context) ([]role.Incident, error) {
	return r.Engine.Incidents(), nil
}
