package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/notify"
	"lifeboat/internal/store"
)

// herald runs the audit log and the webhooks. It is a role.Role whose troubles never make the daemon unhealthy.
type herald struct {
	daemon *Daemon
	since  time.Time
}

func (h herald) Live() error                     { return nil }
func (h herald) Ready() error                    { return nil }
func (h herald) Collector() prometheus.Collector { return h.daemon.notifier.Collector() }

func (h herald) reload(_ context.Context, c config.Config) (pending, error) {
	hooks, problems := c.Receivers()
	return certain(nil, func() { h.daemon.notifier.Use(hooks) }), problems.Err()
}

func (h herald) Run(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	watch := func(kind notify.Kind, look notify.Look) {
		watches.Go(func() { h.daemon.notifier.Watch(ctx, kind, h.since, look) })
	}
	roles := h.daemon.routes
	if roles.Router != nil {
		watch(notify.Failover, func(ctx context.Context) ([]notify.Event, bool, error) {
			all, err := roles.Router.Incidents(ctx)
			return notify.OfRole(notify.Failover, all), true, err
		})
	}
	if roles.Provision != nil {
		watch(notify.Handover, func(ctx context.Context) ([]notify.Event, bool, error) {
			s, err := roles.Provision.Status(ctx)
			// Every node sees each handover. The holder speaks for all, if there is one.
			return notify.OfRole(notify.Handover, s.Handovers), s.Holder == s.Node || s.Holder == "", err
		})
	}
	roles.Audit.Run(ctx)
	return nil
}

// jobWrites tells webhooks of a job once its start or its end is stored.
type jobWrites struct {
	store.Store
	notifier *notify.Notifier
	// since is when this leader began. An earlier start was its predecessor's to tell.
	since time.Time
	told  map[string]bool // the open jobs; only the loop writes
}

func (s *jobWrites) Write(ctx context.Context, changes []store.Record) error {
	if err := s.Store.Write(ctx, changes); err != nil {
		return err
	}
	for _, r := range changes {
		j, isJob := compute.JobOf(r)
		if !isJob {
			continue
		}
		s.notifier.Job(j, !s.told[j.ID] && !j.Opened.Before(s.since))
		if s.told[j.ID] = true; !j.Closed.IsZero() {
			delete(s.told, j.ID)
		}
	}
	return nil
}

func (s *jobWrites) Fault() error { return store.Fault(s.Store) }
