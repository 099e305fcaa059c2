package compute

import "time"

// noteStall asks the witnesses afresh after the loop has stood still, as on a hung disk:
// a host that was dark before may be running guests by now.
func (c *Controller) noteStall(now time.Time) {
	ticked := c.health.Load().ticked
	if c.clock != nil || now.Sub(ticked) <= actWithin {
		return
	}
	if now.Sub(ticked) > hungAfter {
		for _, h := range c.sorted {
			h.unwatched(ticked, h.Heartbeat.Row.UpdatedAt)
		}
	}
	c.awake = now
	for _, t := range []*task{&c.polling, &c.probing} {
		if t.running() {
			t.cancel()
		}
		t.began = time.Time{}
	}
}

// caughtUp reports that what the witnesses last said is from after the latest stall.
func (c *Controller) caughtUp() bool {
	awaits := func(t *task) bool { return t.running() && t.asOf.Before(c.awake) }
	return c.awake.Equal(c.started) || !awaits(&c.polling) && !awaits(&c.probing)
}
