package daemon

import (
	"context"
	"errors"

	"lifeboat/internal/provision"
	"lifeboat/internal/role"
)

// openProvision finds the lease in e.store, the handovers in role.History{Store: e.store, Role: role.Provision},
// and the fence devices in e.config.Fencers(). The lease's name must be role.Provision.
func openProvision(context.Context, env) (role.Reporter[provision.Status], reloader, error) {
	return nil, nil, errors.New("this version of Lifeboat has no provision role")
}
