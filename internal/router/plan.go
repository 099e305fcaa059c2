package router

import (
	"slices"
	"time"

	"lifeboat/internal/when"
)

const (
	// gather is the least time between two calls for one batch. The first goes at once, and
	// sessions that the router reports one by one just after it share the next.
	gather = time.Millisecond
	// stayPaced is how long a quota is rationed once nothing waits for it.
	stayPaced = 2 * time.Second
)

// pace is the state of the limits on writes.
type pace struct {
	quotas  map[string]*quota
	batches map[string]time.Time // when each may next be sent
}

// quota is a rate limit that has been hit. One that has not limits nothing.
type quota struct {
	refill      time.Duration
	next, until time.Time
}

func newPace() *pace { return &pace{map[string]*quota{}, map[string]time.Time{}} }

// throttled rations a quota that was empty when a call was sent.
func (p *pace) throttled(name string, now, sent time.Time, refill time.Duration) {
	next := sent.Add(refill)
	if q := p.quotas[name]; q != nil {
		next = when.Later(next, q.next)
	}
	p.quotas[name] = &quota{refill: refill, next: next, until: now.Add(stayPaced)}
}

// plan returns the writes to send now, each a list of claims, and when the next falls due.
func (p *pace) plan(now time.Time, claims []*claim) (writes [][]*claim, wake time.Time) {
	var due [][]*claim
	batches := map[string]int{}
	for _, c := range claims {
		i, joined := batches[c.batch()]
		switch {
		case c.phase != Writing:
		case c.writeAt.After(now):
			wake = when.Sooner(wake, c.writeAt)
		case joined:
			due[i] = append(due[i], c)
		default:
			if c.batch() != "" {
				batches[c.batch()] = len(due)
			}
			due = append(due, []*claim{c})
		}
	}
	// Whoever has waited longest goes first, so that no write starves under a quota.
	slices.SortStableFunc(due, func(a, b []*claim) int { return a[0].writeAt.Compare(b[0].writeAt) })
	for _, write := range due {
		if at := p.admit(now, write[0]); at.After(now) {
			wake = when.Sooner(wake, at)
		} else {
			writes = append(writes, write)
		}
	}
	return writes, wake
}

// admit returns when c's write may go, and counts it as sent if that is now.
func (p *pace) admit(now time.Time, c *claim) time.Time {
	if at := p.batches[c.batch()]; at.After(now) {
		return at
	}
	if q := p.quotas[c.traits.Quota]; q != nil && now.Before(q.until) {
		if q.next.After(now) {
			q.until = q.next.Add(stayPaced)
			return q.next
		}
		q.next = now.Add(q.refill)
	}
	if c.batch() != "" {
		p.batches[c.batch()] = now.Add(gather)
	}
	return now
}

func (c *claim) batch() string {
	if c.alone {
		return ""
	}
	return c.traits.Batch
}
