package sim

import "time"

const messagingTimeout = "MessagingTimeout"

// toConductor casts work on a host's server to the conductor. The work is false while it has to wait.
func (w *World) toConductor(h *host, work func() bool) {
	w.after(w.opt.StepTime, func() {
		job := func() bool { return !w.cellDown(h) && work() }
		if !w.busWorks() || !job() {
			w.conductorQueue = append(w.conductorQueue, job)
		}
	})
}

func (w *World) runConductor() {
	if !w.busWorks() {
		return
	}
	jobs := w.conductorQueue
	w.conductorQueue = nil
	for _, job := range jobs {
		if !job() {
			w.conductorQueue = append(w.conductorQueue, job)
		}
	}
}

// schedulerTimedOut is for work that has waited for the scheduler since a time. If it is false, the work is run again.
func (w *World) schedulerTimedOut(since time.Time) bool {
	left := w.opt.RPCTimeout - w.now.Sub(since)
	if left > 0 {
		w.after(left, w.runConductor)
	}
	return left <= 0
}
