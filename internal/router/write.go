package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/when"
)

// giveUpAfter is how many times a cloud's patience a call may take. A call that
// is superseded stays open until then, since it may only be slow.
const giveUpAfter = 10

// call is one Write in flight.
type call struct {
	claims  []*claim
	actions []Action // without repeats
	sent    time.Time
	cancel  context.CancelFunc
}

func (e *Engine) startWrites(now time.Time) (wake time.Time) {
	writes, wake := e.pace.plan(now, e.claims)
	for _, claims := range writes {
		cloud := e.clouds[claims[0].traits.Cloud]
		ctx, cancel := context.WithTimeout(cloud.ctx, giveUpAfter*cloud.Patience())
		k := &call{claims: claims, sent: now, cancel: cancel}
		for _, c := range claims {
			if !slices.Contains(k.actions, c.action) {
				k.actions = append(k.actions, c.action)
			}
		}
		e.calls[k] = struct{}{}
		e.tasks.Go(func() {
			err := cloud.Write(ctx, k.actions)
			e.change(func(now time.Time) { e.answered(now, k, err) })
		})
		for _, c := range claims {
			if c.latest != nil {
				c.failure = errUnanswered
				e.counts.writes[unanswered]++
				e.step(c.session, Event{At: now, Kind: WriteFailed, Action: c.action, Err: errUnanswered})
			}
			c.sent(now, k, cloud.Patience())
			wake = when.Sooner(wake, c.writeAt)
			e.step(c.session, Event{At: now, Kind: Sent, Action: c.action, Try: c.tries})
		}
	}
	return wake
}

var errUnanswered = errors.New("the cloud has not answered; check the path to its endpoint")

func (e *Engine) answered(now time.Time, k *call, err error) {
	if _, wanted := e.calls[k]; !wanted {
		return
	}
	e.drop(k)
	result := errored
	if limit, ok := errors.AsType[Throttled](err); ok {
		result = throttled
		e.pace.throttled(k.claims[0].traits.Quota, now, k.sent, limit.Refill)
	}
	for _, c := range k.claims {
		switch {
		case c.phase != Writing:
		case err == nil:
			c.accepted(now)
			e.counts.writes[succeeded]++
			e.step(c.session, Event{At: now, Kind: Accepted, Action: c.action})
		case c.latest == k:
			c.failed(now, err, len(k.actions))
			e.counts.writes[result]++
			e.step(c.session, Event{At: now, Kind: WriteFailed, Action: c.action, Err: err, Try: c.tries})
		}
	}
	for other := range e.calls {
		if !slices.ContainsFunc(other.claims, func(c *claim) bool { return c.phase == Writing }) {
			e.drop(other)
		}
	}
}

func (e *Engine) drop(k *call) {
	k.cancel()
	delete(e.calls, k)
}

// cancelWrites ends each call that carries an unwanted claim. What else it carried goes again.
func (e *Engine) cancelWrites(now time.Time, unwanted func(*claim) bool) {
	for k := range e.calls {
		if !slices.ContainsFunc(k.claims, unwanted) {
			continue
		}
		e.drop(k)
		for _, c := range k.claims {
			if c.latest == k {
				c.latest, c.writeAt, c.unheard = nil, now, 0
			}
		}
	}
}
