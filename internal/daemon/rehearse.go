package daemon

import (
	"context"

	"golang.org/x/sync/semaphore"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/rehearse"
	"lifeboat/internal/snapshot"
)

// rehearsalQueue bounds the snapshots and rehearsals that run or wait. Read-only tokens can ask for them.
const rehearsalQueue = 4

// rehearser makes one snapshot or rehearsal at a time, off the loop.
type rehearser struct {
	leader      *leader
	cache       *snapshot.Cache
	queue, turn *semaphore.Weighted
}

// rehearseRoutes is called once per term, with l.role.mu held. A follower passes these routes on.
func (l *leader) rehearseRoutes() []api.Route {
	return api.RehearseRoutes(rehearser{l, snapshot.NewCache(), semaphore.NewWeighted(rehearsalQueue), semaphore.NewWeighted(1)})
}

// withInventory waits for its turn, and calls f with the inventory and the settings in force.
func (r rehearser) withInventory(ctx context.Context, f func(*snapshot.Snapshot, compute.Settings) error) error {
	if !r.queue.TryAcquire(1) {
		return reason.Refuse(reason.New("busy", "%d snapshots or rehearsals are running or waiting", rehearsalQueue).Fix("try again when they have ended"))
	}
	defer r.queue.Release(1)
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.turn.Release(1)
	role := r.leader.role
	role.mu.Lock()
	settings := role.adapters.settings
	role.mu.Unlock()
	s, err := r.cache.Take(ctx, settings.Cloud, settings.Policy.Move.Tag)
	if err != nil {
		return err
	}
	status, err := r.leader.Status(ctx)
	if err != nil {
		return err
	}
	return f(s.WithStatus(status), settings)
}

func (r rehearser) Snapshot(ctx context.Context) (file snapshot.File, err error) {
	err = r.withInventory(ctx, func(s *snapshot.Snapshot, _ compute.Settings) error {
		file = s.File()
		return nil
	})
	return file, err
}

func (r rehearser) Rehearse(ctx context.Context, request rehearse.Request) (result rehearse.Result, err error) {
	err = r.withInventory(ctx, func(s *snapshot.Snapshot, settings compute.Settings) (err error) {
		setup := rehearse.Setup{Policy: settings.Policy, Devices: rehearse.Describe(settings.Fencers), GroupDatabase: settings.GroupDatabase != nil}
		result, err = rehearse.Run(ctx, s, setup, request)
		return err
	})
	return result, err
}

// SnapshotAlone reads the inventory with no daemon. The configuration must have the compute role.
func SnapshotAlone(ctx context.Context, c config.Config) (*snapshot.Snapshot, error) {
	cloud, problems := connect(c.Compute, nil)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return snapshot.Take(ctx, cloud, c.Compute.Policy.Move.Tag)
}

// RehearseAlone rehearses a failure under a configuration that has the compute role, and contacts nothing.
func RehearseAlone(ctx context.Context, c config.Config, s *snapshot.Snapshot, request rehearse.Request) (rehearse.Result, error) {
	fencers, problems := c.Fencers()
	if err := problems.Err(); err != nil {
		return rehearse.Result{}, err
	}
	setup := rehearse.Setup{Policy: c.Compute.Policy, Devices: rehearse.Describe(fencers), GroupDatabase: c.Compute.ServerGroups.Database != ""}
	return rehearse.Run(ctx, s, setup, request)
}
