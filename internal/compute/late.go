package compute

import (
	"time"

	"lifeboat/internal/compute/recovery"
)

// blankUntil is how long a predecessor's requests may still arrive, if its store was lost.
func (c *Controller) blankUntil() time.Time {
	return c.started.Add(c.settings.Policy.Move.LateRequests)
}

// lateMovesUntil returns how long an evacuation from a host may still arrive from a recovery whose records are lost.
// One that had to keep an admin's disable reason has left no marker to adopt, only the host forced down.
func (c *Controller) lateMovesUntil(h *host) time.Time {
	inc := h.incident
	switch {
	case inc != nil && (inc.ForcedDown || !inc.Adopted.IsZero()):
		return inc.Adopted
	case c.blank && h.flags().ForcedDown:
		return c.blankUntil()
	}
	return time.Time{}
}

// lateRestartsUntil is the same for a restart in place. A host that only rebooted bears no sign of one at all.
func (c *Controller) lateRestartsUntil(inc recovery.Incident) time.Time {
	if c.blank && inc.SilentAt.Before(c.started) {
		return c.blankUntil()
	}
	return inc.Adopted
}
