package scenario

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/noop"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
	"lifeboat/internal/store"
)

// daemon is one life of the controller. Once killed, nothing it does gets out.
type daemon struct {
	*compute.Controller
	run     *run
	started time.Time
	ctx     context.Context
	// kill returns when it was first called. unwatchedFrom is that time of the daemon before.
	kill          func() time.Time
	unwatchedFrom time.Time
}

// death is a kill at one of the points that Result.Steps counts. With forget, the store is deleted meanwhile.
type death struct {
	step    int64
	downFor time.Duration
	forget  bool
}

// start begins a new life, with an empty store if forget is set.
func (r *run) start(forget bool) error {
	r.starting.Lock()
	defer r.starting.Unlock()
	d := &daemon{run: r, started: time.Now()}
	if old := r.daemon(); old != nil {
		d.unwatchedFrom = old.kill()
	}
	if forget {
		r.store.clear()
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.ctx, d.kill = ctx, sync.OnceValue(func() time.Time {
		cancel()
		return time.Now()
	})
	settings, err := r.settings(d)
	if err != nil {
		return err
	}
	d.Controller, err = compute.New(d.ctx, compute.Options{Settings: settings, Store: d, Self: r.self, DryRun: r.dryRun, Log: slog.New(&r.transcript)})
	if err != nil {
		return err
	}
	r.current.Store(d)
	r.lives.Go(func() { d.Run(d.ctx) })
	return nil
}

func (r *run) daemon() *daemon { return r.current.Load() }

func (r *run) settings(d *daemon) (compute.Settings, error) {
	cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), d)
	s := compute.Settings{Cloud: cloud, Fencers: map[string]compute.Fencer{}, Addresses: maps.Clone(r.addresses), Listener: &r.packets, Policy: r.policy}
	if !r.noDatabase {
		s.GroupDatabase = database{r.world.GroupDatabase(), d}
	}
	if !r.noProbes {
		s.Prober = r.world
	}
	for name, e := range r.entries {
		addresses := []string{sim.BMCURL(e.host)}
		if e.pdu {
			addresses = append(addresses, sim.PDUURL(e.host))
		}
		var levels []fence.Level
		for _, address := range addresses {
			device, bad := redfish.New(redfish.Config{Address: address, Username: sim.Username, Password: e.password, Transport: d})
			levels, err = append(levels, fence.Level{device}), errors.Join(err, bad)
		}
		if e.noop {
			levels = []fence.Level{{noop.New()}}
		}
		s.Fencers[name] = fence.NewChain(levels, fence.DefaultTimeout)
	}
	return s, err
}

// effect runs something with a lasting effect. The daemon can be killed just before or just after.
func (d *daemon) effect(f func()) error {
	for i := range 2 {
		if err := d.ctx.Err(); err != nil {
			return err
		}
		if step, death := d.run.steps.Add(1), d.run.death.Load(); death != nil && step == death.step {
			d.kill()
			d.run.killed <- *death
			return d.ctx.Err()
		}
		if i == 0 {
			f()
		}
	}
	return nil
}

func (d *daemon) List(ctx context.Context, kind string) ([]store.Record, error) {
	return d.run.store.list(kind), ctx.Err()
}

func (d *daemon) Write(ctx context.Context, changes []store.Record) error {
	if err := d.run.store.await(ctx); err != nil {
		return err
	}
	return d.effect(func() { d.run.store.write(changes) })
}
