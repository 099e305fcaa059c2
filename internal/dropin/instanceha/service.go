package instanceha

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/daemon"
)

// service is a daemon with InstanceHA's outward names.
type service struct {
	ctx          context.Context
	daemon       *daemon.Daemon
	cluster      *cluster
	scrape       http.Handler
	started      time.Time
	hashInterval time.Duration
	pollFailures atomic.Int64
	workers      sync.WaitGroup
}

// start runs a daemon from o, with its hooks set, until ctx ends.
func start(ctx context.Context, k *keys, c *cluster, o daemon.Options) (*service, error) {
	s := &service{ctx: ctx, cluster: c, started: time.Now(), hashInterval: k.hashInterval}
	m := newMetrics()
	events := &reporter{metrics: m, send: c.send, incidents: map[string]*progress{}}
	o.Notify, o.Hold = events.observe, c.hold
	o.Polled = func(took time.Duration, err error) {
		if s.pollFailures.Add(1); err == nil {
			s.pollFailures.Store(0)
		}
		m.polled(took, s.pollFailures.Load())
	}
	c.send(notice{reason: "ServiceStarted", subject: wholeCloud, text: "Lifeboat " + o.Version + " has started in place of InstanceHA"})
	var err error
	if s.daemon, err = daemon.Start(ctx, o); err != nil {
		return nil, err
	}
	m.countRejected(s.daemon.Packets)
	s.scrape = scrapeHandler(m.registry, s.daemon.Metrics())

	status := &watcher{metrics: m, send: c.send, cycle: k.poll}
	s.workers.Go(func() {
		every(ctx, time.Second, func() {
			if now, err := s.daemon.Compute().Status(ctx); err == nil {
				status.observe(now)
			}
		})
	})
	if c.api != nil {
		s.workers.Go(func() { c.check(ctx, k.checkInterval, m.apiReachable) })
		s.workers.Go(func() { c.deliver(ctx) })
	}
	return s, nil
}

func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}
