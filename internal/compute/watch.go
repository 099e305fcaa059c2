package compute

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/store"
)

const (
	watchEvery = 5 * time.Second
	// watchOverlap covers the cells' clocks, and a row that is committed after it is stamped.
	watchOverlap = 10 * time.Second
	// stopTakes is how long after Nova begins to stop a dead guest it may write the server.
	stopTakes = 2 * time.Minute
	// lookBack bounds how long a guest may have been down when it is restarted.
	lookBack = 24 * time.Hour
	// cursorEvery is how often the watch's place is stored.
	cursorEvery = 5 * time.Minute
	// watchBatch bounds the servers that one round looks at.
	watchBatch = 100
)

// watch finds guests that went down on living hosts, with one request for the whole cloud.
type watch struct {
	listing, reading task
	// since is where the next listing starts, on Nova's clock, and stored is what the store has of it.
	since, stored time.Time
	// seen holds the version of each server that listings overlap on.
	seen map[string]time.Time
	// pending servers are to be looked at once their host is at rest.
	pending map[string]changed
	crashes map[string]guests.Crash
}

// changed is a server that was written after a time on Nova's clock.
type changed struct {
	inventory.Server
	after time.Time
}

// tends reports that a server may be about to be restarted.
func (w *watch) tends(id string) bool {
	crash, crashed := w.crashes[id]
	_, pending := w.pending[id]
	return pending || crashed && crash.Down() && !crash.GaveUp
}

func (w *watch) list() []guests.Crash {
	down := slices.DeleteFunc(slices.AppendSeq([]guests.Crash{}, maps.Values(w.crashes)), func(c guests.Crash) bool { return !c.Down() })
	slices.SortFunc(down, func(a, b guests.Crash) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ServerID, b.ServerID))
	})
	return down
}

// novaNow returns a time on Nova's clock that is a heartbeat or less in the past. The median ignores a host whose row is odd.
func (c *Controller) novaNow() time.Time {
	var stamps []time.Time
	for _, h := range c.sorted {
		if h.reports() && !h.Heartbeat.Row.UpdatedAt.IsZero() {
			if stamps = append(stamps, h.Heartbeat.Row.UpdatedAt); len(stamps) == 11 {
				break
			}
		}
	}
	if len(stamps) == 0 {
		return time.Time{}
	}
	slices.SortFunc(stamps, time.Time.Compare)
	return stamps[len(stamps)/2]
}

func (c *Controller) watchGuests(now time.Time) {
	w := &c.watch
	if !c.novaTrouble(now).IsZero() {
		return
	}
	if w.listing.due(now, max(watchEvery, 20*w.listing.usual())) {
		c.listChanges()
	}
	if w.reading.due(now, tickEvery) && w.reading.ready(now, time.Second, watchEvery) {
		c.lookAtGuests(now)
	}
}

func (c *Controller) listChanges() {
	w, cloud, novaNow := &c.watch, c.settings.Cloud, c.novaNow()
	if novaNow.IsZero() {
		return
	}
	next := novaNow.Add(-watchOverlap)
	// What went down before the first start is not ours to judge.
	since := cmp.Or(w.since, next)
	if novaNow.Sub(since) > lookBack {
		since = novaNow.Add(-lookBack)
	}
	launch(c, &w.listing, func(ctx context.Context) ([]inventory.Server, error) { return cloud.Changed(ctx, since) }, func(servers []inventory.Server, err error) {
		if err != nil {
			return
		}
		seen := make(map[string]time.Time, len(servers))
		for _, s := range servers {
			// Nova keeps whole seconds, so only a server at rest can be passed over for its stamp.
			if _, crashed := w.crashes[s.ID]; (crashed || guests.Doubtful(s)) && !w.seen[s.ID].Equal(s.UpdatedAt) {
				w.pending[s.ID] = changed{s, cmp.Or(w.pending[s.ID].after, since)}
			}
			if guests.Doubtful(s) {
				seen[s.ID] = s.UpdatedAt
			}
		}
		w.seen, w.since = seen, next
		// After a restart, all that is still pending or only just decided must be listed again.
		cursor := next.Add(-time.Minute)
		for _, s := range w.pending {
			if s.UpdatedAt.Before(cursor) {
				cursor = s.UpdatedAt
			}
		}
		if w.stored.IsZero() {
			cursor = since
		}
		if cursor.Sub(w.stored) >= cursorEvery && c.write(encode(kindCursor, "changes", cursor)) == nil {
			w.stored = cursor
		}
	})
}

// atRest reports that a host's guests are nobody else's business, and can be asked about.
func (c *Controller) atRest(now time.Time, name string) bool {
	h := c.hosts[name]
	return h != nil && h.node != nil && h.reports() && h.incident == nil && h.outage == nil && h.blip == nil && c.paused(now, h).IsZero() && !h.inMaintenance()
}

// sighting is a fresh look at one server, with its host's uptime if it has crashed and the host can tell.
type sighting struct {
	guests.Reading
	uptime *time.Duration
	err    error
}

func (c *Controller) lookAtGuests(now time.Time) {
	w, cloud := &c.watch, c.settings.Cloud
	nodes := map[string]string{} // of each server to look at
	consider := func(id, host string) {
		if h := c.hosts[host]; h == nil || h.ironic {
			delete(w.pending, id)
		} else if len(nodes) < watchBatch && c.atRest(now, host) {
			nodes[id] = h.node.ID
		}
	}
	for id, crash := range w.crashes {
		if !now.Before(crash.Due) {
			consider(id, crash.Host)
		}
	}
	for id, s := range w.pending {
		consider(id, s.Host)
	}
	if len(nodes) == 0 {
		w.reading.forgive()
		return
	}
	asked := maps.Clone(w.pending)
	var seen []*sighting
	launch(c, &w.reading, func(ctx context.Context) (struct{}, error) {
		seen = look(ctx, cloud, nodes)
		var err error
		for _, s := range seen {
			err = cmp.Or(err, s.err)
		}
		return struct{}{}, err
	}, func(struct{}, error) {
		for _, s := range seen {
			if s.err == nil && c.judgeGuest(c.now(), s) && w.pending[s.ID].UpdatedAt.Equal(asked[s.ID].UpdatedAt) {
				delete(w.pending, s.ID)
			}
		}
	})
}

// look reads servers, given each one's hypervisor, and then the uptime of those on which one has crashed.
func look(ctx context.Context, cloud Cloud, nodes map[string]string) (seen []*sighting) {
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		seen = append(seen, &sighting{Reading: guests.Reading{Server: inventory.Server{ID: id}}})
	}
	_ = each(ctx, seen, func(ctx context.Context, s *sighting) error {
		s.err = s.read(ctx, cloud)
		return nil
	})
	crashed := map[string][]*sighting{}
	for _, s := range seen {
		if s.err == nil && s.Crashed() {
			crashed[nodes[s.ID]] = append(crashed[nodes[s.ID]], s)
		}
	}
	_ = each(ctx, slices.Sorted(maps.Keys(crashed)), func(ctx context.Context, node string) error {
		uptime, err := cloud.Uptime(ctx, node)
		for _, s := range crashed[node] {
			if err == nil {
				s.uptime = &uptime
			} else if !cannotTell(err) {
				s.err = err
			}
		}
		return nil
	})
	return seen
}

func (s *sighting) read(ctx context.Context, cloud Cloud) error {
	server, err := cloud.Server(ctx, s.ID)
	if err == nil && guests.Doubtful(server) {
		s.Actions, err = cloud.Actions(ctx, s.ID)
	}
	if err == nil && guests.Doubtful(server) && server.State == inventory.Active {
		s.Runs, err = cloud.GuestRuns(ctx, s.ID)
	}
	if s.Deleted = errors.Is(err, inventory.ErrNotFound); s.Deleted {
		return nil
	} else if err == nil {
		s.Server = server
	}
	return err
}

// judgeGuest records and acts on one sighting, and reports whether it is done with.
func (c *Controller) judgeGuest(now time.Time, s *sighting) bool {
	w := &c.watch
	if s.Host != "" && !c.atRest(now, s.Host) {
		return false
	}
	// A server that was only renamed, say, went down long ago and has been judged.
	if _, crashed := w.crashes[s.ID]; !crashed && s.State == inventory.Stopped && s.Crashed() && w.pending[s.ID].after.Sub(s.Actions[0].At) > stopTakes {
		return true
	}
	if h := c.hosts[s.Host]; s.uptime != nil && !marks.StaysStopped(s.Server) && now.Add(-*s.uptime-time.Minute).After(h.recovered) {
		booted := h.Heartbeat.Row.UpdatedAt.Add(-*s.uptime)
		if move.LostToBoot(s.Actions, booted) {
			h.foundRebooted(unseenReboot(now, *s.uptime, booted))
			return true
		}
	}
	var old *guests.Crash
	if crash, ok := w.crashes[s.ID]; ok {
		old = &crash
	}
	next, verb := guests.Decide(now, old, s.Reading, marks.RestartsCrashed(s.Server, c.settings.Policy.RestartCrashed))
	attrs := []slog.Attr{slog.String("host", s.Host), slog.String("server", s.ID), slog.String("name", s.Name)}
	var b batch
	switch {
	case c.dryRun:
		if next != nil {
			c.log.LogAttrs(c.ctx, slog.LevelInfo, "dry run: would restart a guest that went down by itself", attrs...)
		}
		delete(w.crashes, s.ID)
		return true
	case next == nil && old != nil:
		b.add(func() { delete(w.crashes, s.ID) }, store.Record{Kind: kindCrash, Key: s.ID})
	case next != nil && (old == nil || *old != *next):
		b.add(func() { w.crashes[s.ID] = *next }, encode(kindCrash, s.ID, *next))
	}
	if c.flush(&b) != nil {
		return false
	}
	if next != nil && (old == nil || old.Why != next.Why) {
		c.logReason(next.Why, attrs...)
	}
	if verb != "" {
		c.send(now, move.Command{Verb: verb, ServerID: s.ID}, true, func(err error) {
			if err != nil {
				c.log.LogAttrs(c.ctx, slog.LevelWarn, "cannot restart a crashed guest", append(attrs, slog.Any("error", err))...)
			}
		})
	}
	return true
}
