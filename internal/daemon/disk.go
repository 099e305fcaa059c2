package daemon

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
	"lifeboat/internal/when"
)

const (
	inspectEvery = time.Second
	// lostFor is how long status tells that the store was missing at the start.
	lostFor = 24 * time.Hour
)

// openStore waits while the disk has no room, so that no service manager gives up on Lifeboat meanwhile.
func openStore(ctx context.Context, c config.Config, log *slog.Logger) (store.Backend, error) {
	for first := true; ; first = false {
		s, err := c.OpenStore()
		if !file.Full(err) {
			return s, err
		}
		if first {
			log.Error("cannot start until the disk has room", "code", "disk-full", "error", err)
		}
		if !when.Sleep(ctx, inspectEvery) {
			return nil, err
		}
	}
}

// diskWatch is a role.Role that finds a file store's troubles before a recovery does.
type diskWatch struct {
	store *file.Store
	log   *slog.Logger
	began time.Time
	// held means that the compute role shows a fault of the store, as a hold.
	held   bool
	latest atomic.Pointer[file.Health]
}

func watchDisk(ctx context.Context, s *file.Store, log *slog.Logger, held bool) *diskWatch {
	w := &diskWatch{store: s, log: log, began: time.Now(), held: held}
	w.latest.Store(&file.Health{})
	w.inspect(ctx)
	return w
}

func (w *diskWatch) Run(ctx context.Context) error {
	for when.Sleep(ctx, inspectEvery) {
		w.inspect(ctx)
	}
	return nil
}

func (w *diskWatch) inspect(ctx context.Context) {
	now := w.store.Inspect(ctx)
	if lost := w.store.Lost(); !lost.IsZero() && time.Since(w.began) < lostFor {
		now.Warnings = append(now.Warnings, lost)
	}
	if err := w.Ready(); err != nil {
		now.Warnings = append(now.Warnings, reason.New("store-failing", "%v", err))
	}
	before := w.latest.Swap(&now)
	for _, r := range now.Warnings {
		if !slices.Contains(before.Warnings, r) {
			w.log.Warn(r.String(), "code", r.Code)
		}
	}
	for _, r := range before.Warnings {
		if !slices.Contains(now.Warnings, r) {
			w.log.Info("warning cleared", "code", r.Code)
		}
	}
}

func (w *diskWatch) Live() error { return nil }

func (w *diskWatch) Ready() error {
	if w.held {
		return nil
	}
	return w.store.Fault()
}

func (w *diskWatch) Collector() prometheus.Collector {
	all := prometheus.NewRegistry()
	all.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "lifeboat_store_bytes", Help: "The part of a file store that has ever held records."},
			func() float64 { return float64(w.latest.Load().Used) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "lifeboat_store_disk_free_bytes", Help: "Room left on the disk of a file store."},
			func() float64 { return float64(w.latest.Load().Free) }))
	return all
}
