package sim

import (
	"net/http"
	"slices"
)

// serviceChange is one update of a compute service. Nil fields stay as they are.
type serviceChange struct {
	forcedDown, disabled *bool
	reason               string
}

// updateService saves a change. Telling nova-compute is a separate matter.
func (w *World) updateService(h *host, c serviceChange, by caller) error {
	if w.cellDown(h) {
		return errCellDown
	}
	if c.forcedDown != nil && !*c.forcedDown && slices.ContainsFunc(h.records, func(m *migration) bool {
		return m.status == statusDone && m.server.state != Deleted
	}) {
		return refuse(http.StatusBadRequest, "Unable to force up host %s as `done` evacuation migration records remain "+
			"associated with the host. Ensure the compute service has been restarted.", h.name())
	}
	w.noteServiceChange(h, c, by)
	w.settle(&h.beat)
	if c.forcedDown != nil && *c.forcedDown != h.forcedDown {
		h.forcedDown, h.beat.written = *c.forcedDown, w.now
		w.log(h, pick(h.forcedDown, "forced-down", "forced-up"), "")
	}
	if c.disabled != nil && (*c.disabled != h.disabled || c.reason != h.reason) {
		h.disabled, h.reason, h.beat.written = *c.disabled, c.reason, w.now
		w.log(h, pick(h.disabled, "disabled", "enabled"), h.reason)
		w.step(h, resourceInterval, h.syncTrait)
	}
	return nil
}

// syncTrait is nova-compute telling Placement whether the host is disabled.
// Nova asks for it only if the host counts as up; else it waits for a periodic task.
func (h *host) syncTrait() {
	if h.agent == agentRunning {
		h.disabledTrait = h.disabled
	}
}

// tellAgent is that request, whose timeout Nova only logs. A host that returns
// obeys it however stale it is, until the periodic task puts that right.
func (w *World) tellAgent(h *host) {
	disabled := h.disabled
	w.call(h, longRPCTimeout, func() {
		if h.disabledTrait = disabled; disabled != h.disabled {
			w.step(h, resourceInterval, h.syncTrait)
		}
	})
}
