package notify

import (
	"context"
	"slices"
	"time"

	"lifeboat/internal/when"
)

// lookEvery paces the watches. What they read is never on the path of a recovery or a failover.
const lookEvery = 2 * time.Second

// Look returns all events that a role still remembers. With own false they are another node's to send.
type Look func(context.Context) (events []Event, own bool, err error)

// Watch sends the events from since onwards, each once, until ctx ends. It looks only while a webhook wants the kind.
func (n *Notifier) Watch(ctx context.Context, kind Kind, since time.Time, look Look) {
	seen := map[string]bool{}
	for when.Sleep(ctx, lookEvery) {
		if !n.wants(kind) {
			since = time.Now()
			continue
		}
		events, own, err := look(ctx)
		if err != nil || len(events) == 0 {
			continue // the role reports its own troubles, and the next look catches up
		}
		slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
		now := make(map[string]bool, len(events))
		for _, e := range events {
			if now[e.ID] = true; own && !seen[e.ID] && !e.At.Before(since) {
				n.send(e)
			}
		}
		seen = now
	}
}
