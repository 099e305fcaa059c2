package compute

import (
	"context"
	"time"
)

func (c *Controller) now() time.Time {
	if c.clock != nil {
		return c.clock()
	}
	return time.Now()
}

// after runs f on the loop after a pause that only spares Nova, and so is left out under a rehearsal's clock.
func (c *Controller) after(pause time.Duration, f func()) {
	if c.clock != nil {
		f()
		return
	}
	time.AfterFunc(pause, func() { c.post(f) })
}

// Step returns once the loop has done all that it can at the present time of Options.Clock, and no call is under way.
func (c *Controller) Step(ctx context.Context) error {
	idle := make(chan struct{})
	if _, err := ask(ctx, c, func(time.Time) (struct{}, error) {
		c.stepping = append(c.stepping, idle)
		return struct{}{}, nil
	}); err != nil {
		return err
	}
	select {
	case <-idle:
		return nil
	case <-c.done:
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}

// endStep follows a tick.
func (c *Controller) endStep() {
	if c.tasks > 0 {
		return
	}
	for _, idle := range c.stepping {
		close(idle)
	}
	c.stepping = nil
}

// awaitTasks keeps a rehearsal from depending on which call ends first.
func (c *Controller) awaitTasks(ctx context.Context) {
	for c.clock != nil && c.tasks > 0 && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case f := <-c.inbox:
			f()
		}
	}
}
