package compute

import (
	"slices"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/recovery"
)

// spareView finds the spare that an incident has claimed, or else a healthy one that it could.
func (c *Controller) spareView(h *host, inc recovery.Incident) (v recovery.SpareView) {
	if inc.Spare != nil {
		if spare := c.hosts[inc.Spare.Host]; spare != nil {
			v.Host, v.Busy = &spare.Host, spare.incident != nil || spare.inbound > 0
			v.Read = h.survey != nil && h.survey.Spare == spare.Name && h.survey.Began.After(inc.Spare.Since)
			v.Empty = v.Read && h.survey.SpareEmpty
		}
		return v
	}
	if c.settings.Policy.Recover.Spares == recovery.NoSpares || inc.FencedAt.IsZero() {
		return v
	}
	for _, spare := range c.sorted {
		if marks.Reserved(spare.flags()) && spare.Verdict.State == detect.Alive && spare.Hold.IsZero() &&
			spare.incident == nil && spare.lock == nil && !c.claimed[spare.Name] && c.canStandIn(spare, h) {
			v.Host = &spare.Host
			break
		}
	}
	return v
}

func (c *Controller) canStandIn(spare, failed *host) bool {
	policy := c.settings.Policy
	if policy.Move.Select.Aggregates && !c.layout.tagged[spare.Name] {
		return false
	}
	if policy.Recover.Spares == recovery.SparesByZone {
		return spare.Heartbeat.Row.Zone == failed.Heartbeat.Row.Zone
	}
	for _, a := range c.layout.aggregates {
		if slices.Contains(a.Hosts, spare.Name) && slices.Contains(a.Hosts, failed.Name) {
			return true
		}
	}
	return false
}

// claim keeps every other incident from an incident's spare.
func (c *Controller) claim(inc *recovery.Incident) {
	if inc != nil && inc.Spare.Open() {
		c.claimed[inc.Spare.Host] = true
	}
}
