package compute

import (
	"context"
	"errors"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
)

// checkBlip asks a host that was silent for a while, but never counted as lost, whether it rebooted.
func (c *Controller) checkBlip(now time.Time, h *host) {
	if h.Dark() {
		h.darkAt = now
	}
	switch {
	case h.incident != nil && h.incident.Back:
		// What the incident cannot have seen is asked when it has closed.
		return
	case h.incident != nil || h.outage != nil || h.inMaintenance():
		h.blip = nil
	case (h.Dark() || h.Overdue()) && h.blip == nil && h.Heartbeat.Known:
		h.blip = &outage{began: h.Verdict.Quiet, lastBeat: h.Heartbeat.Row.UpdatedAt}
	}
	blip, t := h.blip, &h.asking
	if blip == nil || h.node == nil || !h.reports() || !h.Hold.IsZero() ||
		c.routineAsks >= surveyCalls || !t.ready(now, 5*time.Second, time.Minute) {
		return
	}
	c.routineAsks++
	cloud, id := c.settings.Cloud, h.node.ID
	launch(c, t, func(ctx context.Context) (time.Duration, error) {
		defer c.post(func() { c.routineAsks-- })
		return cloud.Uptime(ctx, id)
	}, func(uptime time.Duration, err error) {
		if h.blip != blip || h.darkAt.After(t.began) || err != nil && !cannotTell(err) {
			return
		}
		if h.blip = nil; err == nil && uptime <= t.ended.Sub(blip.began) {
			blip.rebooted = blip.began
			h.foundRebooted(blip)
		}
	})
}

// unwatched notes that a reboot since a time would not have been seen.
func (h *host) unwatched(since, lastBeat time.Time) {
	if h.blip == nil {
		h.blip = &outage{began: since, lastBeat: lastBeat}
	}
}

// cannotTell reports that asking a host for its uptime again would not help.
func cannotTell(err error) bool {
	return errors.Is(err, inventory.ErrRefused) || errors.Is(err, inventory.ErrDenied) || errors.Is(err, inventory.ErrNotFound)
}

// foundRebooted makes the loop read the host's servers, and open an incident if any should run.
func (h *host) foundRebooted(o *outage) {
	if h.incident == nil && h.outage == nil {
		h.outage, h.survey, h.unopened = o, nil, nil
		h.surveying.stop()
	}
}

// unseenReboot returns the outage of a host that booted while nobody watched, at a time on Nova's clock.
func unseenReboot(now time.Time, uptime time.Duration, booted time.Time) *outage {
	return &outage{began: now.Add(-uptime), rebooted: now.Add(-uptime - time.Minute), lastBeat: booted.Add(-move.BootSlack), booted: booted}
}
