package compute

import (
	"time"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
)

// rescueTimeout is short, because a guest without its network or storage is down already.
const rescueTimeout = 5 * time.Minute

// rescue drains each host that is cut off from a vital network. Once the drain has ended, the
// host's verdict becomes failed, and the usual recovery takes what is left.
func (c *Controller) rescue(now time.Time) {
	for _, h := range c.sorted {
		switch {
		case h.Verdict.Cut || !h.reports():
			h.whole = time.Time{}
		case h.whole.IsZero():
			h.whole = now
		}
		var b batch
		if h.locked() && h.lock.Rescue != "" {
			c.followRescue(&b, now, h)
		} else if h.Verdict.CutOff && h.incident == nil && !c.dryRun {
			lock := h.lockFor(now, maintenance.Daemon)
			lock.Rescue = maintenance.Migrating
			if !h.locked() {
				lock.Note = "it lost a vital network"
			}
			setLock(&b, h, &lock)
			if c.drainOf(h.Name) == nil {
				c.openJob(&b, now, maintenance.Job{Kind: maintenance.Drain, Subject: h.Name, Servers: []move.Move{},
					Options: maintenance.Options{Timeout: rescueTimeout}}, maintenance.Daemon)
			}
		}
		if len(b.writes) > 0 {
			_ = c.flush(&b) // it is reported as a hold, and tried again
		}
	}
}

func (c *Controller) followRescue(b *batch, now time.Time, h *host) {
	lock, drain := *h.lock, c.drainOf(h.Name)
	mended := !h.whole.IsZero() && now.Sub(h.whole) >= c.settings.Policy.Recover.SteadyFor
	switch {
	case lock.Rescue == maintenance.Doomed && h.incident != nil && !h.incident.FencedAt.IsZero():
		lock.Rescue = maintenance.Over
	case !mended:
		return
	case drain != nil && drain.By == maintenance.Daemon:
		next := drain.Job
		next.CancelledBy = maintenance.Daemon
		c.setJob(b, now, drain, next)
		return
	default:
		lock.Rescue, lock.Ending = "", lock.By == maintenance.Daemon && !lock.Maintenance
		b.add(func() { c.log.Info("the host has its vital networks again", "host", h.Name, "unlocked", lock.Ending) })
	}
	setLock(b, h, &lock)
}
