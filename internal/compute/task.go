package compute

import (
	"context"
	"time"

	"lifeboat/internal/when"
)

// task is one kind of I/O, of which one runs at a time. Only the loop touches it.
type task struct {
	cancel       context.CancelFunc // set while it runs
	began, ended time.Time
	err          error
	// asOf is when the last run that counted began. Last is what it cost, and before what the one before it did.
	asOf         time.Time
	last, before time.Duration
	// failures counts the errors in a row, the first of which came at failingSince.
	failures     int
	failingSince time.Time
}

func (t *task) running() bool { return t.cancel != nil }

// cost is how long the last run took.
func (t *task) cost() time.Duration { return t.ended.Sub(t.began) }

// usual is the cost to pace by. One slow answer must not keep the next question away for minutes.
func (t *task) usual() time.Duration { return min(t.last, t.before) }

// due reports that the task is idle and that pause has passed since it last began.
func (t *task) due(now time.Time, pause time.Duration) bool {
	// Without the slack, a pause that is a multiple of the tick would often last a tick longer.
	return !t.running() && now.Sub(t.began) >= pause-tickEvery/10
}

// ready reports that the task is idle and past its backoff, which doubles from first up to most.
func (t *task) ready(now time.Time, first, most time.Duration) bool {
	return !t.running() && (t.failures == 0 || now.Sub(t.ended) >= when.Doubled(first, t.failures-1, most))
}

// failing returns the error once it has lasted long enough not to be a blip.
func (t *task) failing(now time.Time) error {
	if t.failures > 1 && now.Sub(t.failingSince) >= 3*time.Second {
		return t.err
	}
	return nil
}

// stop cancels a run, whose result is then dropped, and forgets earlier failures.
func (t *task) stop() {
	if t.running() {
		t.cancel()
	}
	t.forgive()
}

func (t *task) forgive() { t.err, t.failures = nil, 0 }

// launch runs work off the loop, and then done on it.
func launch[T any](c *Controller, t *task, work func(context.Context) (T, error), done func(T, error)) {
	ctx, cancel := context.WithCancel(c.ctx)
	t.cancel, t.began = cancel, c.now()
	c.tasks++
	c.workers.Go(func() {
		result, err := work(ctx)
		ended := c.now()
		c.post(func() {
			c.tasks--
			stopped := ctx.Err() != nil
			cancel()
			t.cancel, t.ended = nil, ended
			if stopped {
				return
			}
			t.asOf, t.last, t.before = t.began, t.cost(), t.last
			if t.err = err; err == nil {
				t.failures = 0
			} else if t.failures++; t.failures == 1 {
				t.failingSince = t.began
			}
			done(result, err)
		})
	})
}

// post hands a function to the loop, unless that has ended.
func (c *Controller) post(f func()) {
	select {
	case c.inbox <- f:
	case <-c.ctx.Done():
	}
}
