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
		return nil, nil, asProblems("", err)
	}
	if err != nil {
		return nil, nil, err
	}
	e.onClose(r.Close)
	return r, func(ctx context.Context, c config.Config) ([]string, error) {
		fencers, err := holderFencers(c)
		if err != nil {
			return nil, err
		}
		return r.Reload(ctx, *c.Provision, fencers)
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
