package fence

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	offTries   = 4               // refusals, while the power reads on, that fail a level
	retryPause = 2 * time.Second // some BMCs refuse everything briefly after a power change
	// An accepted command may have been dropped, but one slow host took 46 s to come on.
	resendAfter = time.Minute
	trackEvery  = 5 * time.Second
	// How long reads may fail, for a device that has not answered at all and for one that has.
	unreachableAfter = 5 * time.Second
	lostAfter        = 10 * time.Second
	// A read that fails sooner than this was answered, if only with an error.
	frozenAfter = 2 * time.Second
)

// change is one device's way to a power state.
type change struct {
	*guarded
	want    Power
	booting bool // silence is expected

	began, sent, tracked time.Time
	heard                time.Time // when it last accepted a command or answered a read
	refusals             int
	refusal              error // of the latest command

	power   Power // the latest read
	lost    int   // reads failed in a row
	readErr error
	givenUp bool
}

func (c *change) done() bool     { return c.power == c.want && (c.want == Off || !c.stillLatched()) }
func (c *change) hopeless() bool { return c.givenUp }
func (c *change) waiting() bool  { return !c.done() && !c.hopeless() }

// stillLatched reports that a Latch refused to drop its off request.
func (c *change) stillLatched() bool { return c.latches() && c.refusal != nil }

// step sends the command if it is due, and always reads: a command's reply
// proves nothing either way.
func (c *change) step(ctx context.Context) {
	if c.done() && c.blind() { // it has no more to say
		return
	}
	if c.want == On && c.sent.IsZero() && !c.latches() {
		c.read(ctx)
		if c.power == Off {
			c.send(ctx)
			c.read(ctx)
		}
	} else if c.want == On || !c.sent.IsZero() || c.listens(ctx) {
		if c.due() {
			c.send(ctx)
		}
		c.read(ctx)
	}
	c.track(ctx)
	c.givenUp = c.pointless()
}

// listens reads once before the first "off". A frozen device keeps what it is
// sent, and could obey long after the next level has recovered the host.
func (c *change) listens(ctx context.Context) bool {
	began := time.Now()
	c.read(ctx)
	if c.lost > 0 && (time.Since(began) >= frozenAfter || errors.Is(c.readErr, ErrLogin)) {
		return false
	}
	// Only a read after the command counts.
	c.power, c.lost, c.readErr = Unknown, 0, nil
	return true
}

func (c *change) due() bool {
	switch {
	case c.sent.IsZero(): // even to a device that reads off, which may be a cached answer
		return true
	case c.done(), c.lost > 0:
		return false
	case c.want == On && c.power != Off && !c.stillLatched(): // on its way
		return false
	case c.refusal != nil:
		return time.Since(c.sent) >= retryPause && (c.want == On || c.refusals < offTries)
	}
	return time.Since(c.sent) >= resendAfter
}

func (c *change) send(ctx context.Context) {
	err := c.command(ctx, c.want)
	c.sent, c.tracked = time.Now(), time.Now()
	if err == nil {
		c.refusal, c.heard = nil, time.Now()
	} else if ctx.Err() == nil {
		c.refused(err)
	}
}

func (c *change) refused(err error) {
	c.refusal = err
	c.refusals++
}

func (c *change) read(ctx context.Context) {
	power, err := c.state(ctx)
	switch {
	case err == nil:
		c.power, c.lost, c.readErr, c.heard = power, 0, nil, time.Now()
	case ctx.Err() == nil:
		c.power, c.readErr = Unknown, err
		c.lost++
	case c.done(): // out of time: keep the last cause, but never an old proof
		c.power = Unknown
	}
}

// track asks after an accepted command that shows no effect.
func (c *change) track(ctx context.Context) {
	if c.done() || c.lost > 0 || c.sent.IsZero() || c.refusal != nil || time.Since(c.tracked) < trackEvery {
		return
	}
	c.tracked = time.Now()
	if err := c.failure(ctx); err != nil && ctx.Err() == nil {
		c.refused(err)
	}
}

// pointless reports that waiting out the timeout would only delay the next level.
func (c *change) pointless() bool {
	switch {
	case c.lost == 0:
		return c.want == Off && c.power == On && c.refusal != nil && c.refusals >= offTries
	case errors.Is(c.readErr, ErrLogin):
		return true
	case c.booting:
		return false
	case c.heard.IsZero():
		return c.lost > 1 || time.Since(c.began) >= unreachableAfter
	}
	return c.lost > 1 && time.Since(c.heard) >= lostAfter
}

// explain says why the change is not done. A device's errors bring their own remedy.
func (c *change) explain(timeout time.Duration) error {
	switch {
	case c.readErr != nil:
		return c.readErr
	case c.heard.IsZero():
		return fmt.Errorf("%s: no answer within %s; check its power and the network to it", c.device, timeout)
	case c.refusal != nil:
		return fmt.Errorf("power reads %s: %w", c.power, c.refusal)
	case c.sent.IsZero():
		return fmt.Errorf("%s: power still reads %s after %s; check the host on the device's console", c.device, c.power, timeout)
	}
	return fmt.Errorf("%s: accepted power-%s, but power still reads %s after %s; check the device's own log, or raise its timeout if it is only slow",
		c.device, c.want, c.power, timeout)
}
