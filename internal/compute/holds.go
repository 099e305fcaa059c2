package compute

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

// novaTrouble says why Nova cannot be relied on just now.
func (c *Controller) novaTrouble(now time.Time) reason.Reason {
	err := c.polling.failing(now)
	switch {
	case c.observed.IsZero():
		err = c.polling.err
	case c.topology == nil:
		err = c.mapping.err
	case err == nil && (c.polling.running() || c.polling.err != nil) && now.Sub(c.observed) > novaHungAfter+5*c.pollCost:
		err = cmp.Or(c.polling.err, errors.New("no answer to the service list; check nova-api and the cells' databases"))
	}
	switch {
	case err != nil:
		return reason.New("nova-unreachable", "cannot read Nova: %v", err)
	case c.layout == nil:
		return reason.New("starting", "Nova has not been read yet")
	}
	return reason.Reason{}
}

// assess sets the holds and the verdicts, and returns why the controller is not ready, if it is not.
func (c *Controller) assess(now time.Time) (unready error) {
	var holds []reason.Reason
	c.blocked = c.novaTrouble(now)
	if c.storeErr != nil {
		holds = append(holds, reason.New("store-failing", "cannot write the store, so no new step is taken: %v", c.storeErr).
			Fix("mend what the error names; Lifeboat goes on by itself once a write succeeds"))
	}
	if !c.blocked.IsZero() {
		holds = append(holds, c.blocked)
	}
	unready = reason.Refuse(slices.Clone(holds)...)
	if c.blocked.IsZero() && c.schedulersUp == 0 {
		c.blocked = reason.New("no-scheduler", "no nova-scheduler is up, so nothing could be placed").Fix("start one")
		holds = append(holds, c.blocked)
	}
	if err := c.probing.failing(now); err != nil {
		holds = append(holds, reason.New("cannot-probe", "cannot send probes: %v", err).Fix("mend that, or change compute.probe.method"))
	}
	if c.settings.Hold != nil {
		holds = append(holds, blockers(c.settings.Hold())...)
	}
	policy := &c.settings.Policy
	if policy.Recover.RejoinOnly {
		holds = append(holds, recovery.RejoinOnly())
	}
	for _, h := range c.sorted {
		flags := h.flags()
		flagged := flags.Disabled || flags.ForcedDown
		h.Recovering = flagged && policy.Recover.Marked(policy.Dialect, flags) || h.incident != nil && (h.incident.Phase == recovery.Fencing || !h.incident.FencedAt.IsZero())
		// Our own forced-down flag does not park a host, nor does an admin's reason once we have fenced it.
		h.Parked = flagged && recovery.Parked(policy.Dialect, flags) && (h.incident == nil || h.incident.FencedAt.IsZero())
		h.Parked = h.Parked || h.inMaintenance()
		h.Doomed = h.lock != nil && h.lock.Rescue == maintenance.Doomed
		if h.Hold = c.selfHold(h); h.Hold.IsZero() && (len(c.pauses) > 0 || h.lock != nil) {
			h.Hold = cmp.Or(c.paused(now, h), h.maintenanceHold())
		}
		if h.feed.State != "" {
			h.feed.Compare(now, h.Life(), time.Time{})
		}
	}
	holds = detect.Assess(now, c.evidence, holds, c.settings.Policy.Detect)
	c.logHolds(holds)
	c.holds = holds
	return unready
}

func (c *Controller) selfHold(h *host) reason.Reason {
	hosted := false
	if h.survey != nil && c.self.ServerID != "" {
		hosted = h.survey.Servers[c.self.ServerID].Host == h.Name
	}
	if !hosted && h.Name != c.layout.self {
		return reason.Reason{}
	}
	return reason.New("runs-lifeboat", "Lifeboat runs on this host, so the host is alive and is never fenced").
		Fix("run Lifeboat outside the hosts that it protects")
}
