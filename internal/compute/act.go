package compute

import (
	"context"
	"errors"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
)

// act starts what a recorded decision asks for, and stops what it no longer does.
func (c *Controller) act(now time.Time, ch change) {
	h, d := ch.host, ch.host.decision
	switch {
	case !d.Fence:
		h.fencing.stop()
	case h.fenceReady(now) && !h.switching.running():
		c.fence(h)
	}
	switch {
	case !d.PowerOn && (d.Fence || !d.Incident.PowerOwed || h.switching.running()):
		h.switching.stop()
	case d.PowerOn && h.switching.ready(now, 30*time.Second, 10*time.Minute) && !h.fencing.running():
		c.powerOn(h, d.Incident.Level)
	}
	if !d.Withdraw {
		h.withdrawing.stop()
	} else if h.withdrawing.ready(now, time.Second, 15*time.Second) && !h.fencing.running() {
		c.withdraw(h)
	}
	if d.Service == nil {
		// An update under way is left to finish: its answer tells what Nova now holds.
		h.updating.forgive()
	} else {
		c.update(now, h, *d.Service)
	}
	if d.Spare != nil {
		c.update(now, c.hosts[d.Incident.Spare.Host], *d.Spare)
	}
}

func (h *host) fenceReady(now time.Time) bool {
	if errors.Is(h.fencing.err, fence.ErrLogin) {
		// Repeated bad passwords can lock the account.
		return h.fencing.ready(now, 30*time.Second, 5*time.Minute)
	}
	return h.fencing.ready(now, 2*time.Second, 30*time.Second)
}

func (c *Controller) fence(h *host) {
	t := &h.fencing
	launch(c, t, h.fencer.Fence, func(proof fence.Proof, err error) {
		if err != nil || h.incident == nil || h.incident.Phase != recovery.Fencing {
			return
		}
		h.incident = new(h.incident.Proved(t.ended, proof))
		if _, power := h.level(); !proof.Assumed {
			power.Observe(fence.Off, nil, t.ended, t.ended)
		}
		h.proofHeld = t.ended
		// Only a survey from after the proof can lead to a move.
		h.surveying.stop()
	})
}

func (c *Controller) powerOn(h *host, level int) {
	t, fencer := &h.switching, h.fencer
	launch(c, t, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, fencer.PowerOn(ctx, level)
	}, func(_ struct{}, err error) {
		if err == nil {
			h.sawPower(fence.On, t.ended)
		}
	})
}

func (c *Controller) withdraw(h *host) {
	fencer := h.fencer
	launch(c, &h.withdrawing, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, fencer.Withdraw(ctx)
	}, func(_ struct{}, err error) {
		if err == nil && h.incident != nil {
			inc := *h.incident
			inc.OffSent = false
			h.incident = &inc
		}
	})
}

// sawPower takes the read that ended a power command.
func (h *host) sawPower(state fence.Power, at time.Time) {
	h.Power.Observe(state, nil, at, at)
	h.feed = detect.Power{}
	h.CountAfresh(at)
}

func (c *Controller) update(now time.Time, h *host, change inventory.ServiceChange) {
	t, cloud, id, lastBeat := &h.updating, c.settings.Cloud, h.Heartbeat.Row.ID, h.Heartbeat.Row.UpdatedAt
	// After a failed or slow update, the row may hold what somebody else wrote meanwhile.
	unread := (t.err != nil || t.cost() > actWithin) && h.Heartbeat.Asked().Before(h.wrote)
	if unread || !t.ready(now, time.Second, 15*time.Second) {
		return
	}
	launch(c, t, func(ctx context.Context) (inventory.Service, error) {
		return cloud.UpdateService(ctx, id, change)
	}, func(row inventory.Service, err error) {
		h.wrote = t.ended
		if err == nil {
			h.Wrote(row, t.ended)
		}
		// No heartbeat is seen while Nova waits for the host, so a reboot could pass unnoticed.
		if t.cost() > actWithin {
			h.unwatched(t.began, lastBeat)
		}
	})
}
