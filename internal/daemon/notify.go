package daemon

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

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

func (h herald) reload(_ context.Context, c config.Config) ([]string, error) {
	hooks, problems := c.Receivers()
	if len(problems) == 0 {
		h.daemon.notifier.Use(hooks)
	}
	return nil, problems.Err()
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

// jobWrites notices that a job's record has changed, so that the jobs are read only then.
type jobWrites struct {
	store.Store
	changed atomic.Bool
}

func (s *jobWrites) Write(ctx context.Context, changes []store.Record) error {
	err := s.Store.Write(ctx, changes)
	if slices.ContainsFunc(changes, func(r store.Record) bool { return strings.HasPrefix(r.Kind, "compute-job") }) {
		s.changed.Store(true)
	}
	return err
}

func (s *jobWrites) Fault() error { return store.Fault(s.Store) }

// announceJobs runs until the term ends.
func (l *leader) announceJobs(n *notify.Notifier, since time.Time, writes *jobWrites) {
	n.Watch(l.ctx, notify.Job, since, func(ctx context.Context) ([]notify.Event, bool, error) {
		if !writes.changed.Swap(false) {
			return nil, true, nil
		}
		jobs, err := l.Jobs(ctx)
		if err != nil {
			writes.changed.Store(true)
		}
		return notify.OfJobs(jobs), true, err
	})
}
