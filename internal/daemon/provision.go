package daemon

import (
	"context"
	"errors"

	"lifeboat/internal/config"
	"lifeboat/internal/provision"
	"lifeboat/internal/role"
)

func openProvision(ctx context.Context, e env) (role.Reporter[provision.Status], reloader, error) {
	fencers, err := holderFencers(e.config)
	if err != nil {
		return nil, nil, err
	}
	r, err := provision.Open(ctx, provision.Options{
		Settings: *e.config.Provision, Fencers: fencers, Store: e.store, Shared: e.config.SharedStore(),
		Node: e.node, DryRun: e.dryRun, Log: e.log,
	})
	if _, invalid := errors.AsType[provision.SettingsError](err); invalid {
		return nil, nil, config.ProblemsOf("", err)
	}
	if err != nil {
		return nil, nil, err
	}
	e.onClose(r.Close)
	return r, func(ctx context.Context, c config.Config) (pending, error) {
		fencers, err := holderFencers(c)
		return pending{apply: func() ([]string, error) { return r.Reload(ctx, *c.Provision, fencers) }}, err
	}, nil
}

func holderFencers(c config.Config) (map[string]provision.Fencer, error) {
	if !c.Provision.FencePrevious {
		return nil, nil
	}
	built, problems := c.Fencers()
	fencers := make(map[string]provision.Fencer, len(built))
	for node, f := range built {
		fencers[node] = f
	}
	return fencers, problems.Err()
}
