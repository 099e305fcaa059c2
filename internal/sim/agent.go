package sim

import (
	"slices"
	"time"
)

// agentState is the state of a host's nova-compute process.
type agentState int

const (
	agentDead agentState = iota
	agentStarting
	agentRunning
)

const (
	agentStartSteps   = 30
	resourceInterval  = time.Minute      // Nova's update_resources_interval
	powerSyncInterval = 10 * time.Minute // sync_power_state_interval
	longRPCTimeout    = 30 * time.Minute // long_rpc_timeout
	reapInterval      = 30 * time.Minute // running_deleted_instance_poll_interval
)

func (w *World) busWorks() bool { return w.parts[Bus] == Up && w.parts[Conductor] == Up }

// cellDown is false for a server that has no host.
func (w *World) cellDown(h *host) bool { return h != nil && w.downCells[h.spec.Cell] }

// unhindered reports that a process on the host can get on with Nova's work.
func (w *World) unhindered(h *host) bool { return h.alive() && w.busWorks() && !w.cellDown(h) }

func (w *World) responsive(h *host) bool { return h.agent == agentRunning && w.unhindered(h) }

// step is work inside nova-compute: held up while it is hindered, lost if it ends.
func (w *World) step(h *host, d time.Duration, f func()) {
	life := h.life
	w.after(d, func() {
		if h.life == life {
			h.stalled = append(h.stalled, f)
			w.resume(h)
		}
	})
}

// cast is a message to nova-compute, which waits in its queue however long the host is away.
func (w *World) cast(h *host, f func()) {
	w.after(w.opt.StepTime, func() {
		h.inbox = append(h.inbox, f)
		w.resume(h)
	})
}

// call runs f in nova-compute and reports whether it did so in time. It gives
// up the lock while it waits. A call that has timed out stays in the queue for ttl.
func (w *World) call(h *host, ttl time.Duration, f func()) (answered bool) {
	if w.responsive(h) {
		f()
		return true
	}
	if w.opt.Clock != nil {
		return false
	}
	over := make(chan struct{})
	waiting, expires := true, w.now.Add(ttl)
	end := func() {
		if waiting {
			waiting = false
			close(over)
		}
	}
	w.cast(h, func() {
		if w.now.Before(expires) {
			f()
			answered = waiting
			end()
		}
	})
	w.after(w.opt.RPCTimeout, end)
	w.leave()
	select {
	case <-over:
	case <-w.closed:
	}
	w.enter()
	return answered
}

// ask is one part of Nova calling nova-compute. Either work runs there, or late at the timeout.
func (w *World) ask(h *host, late, work func()) {
	over := false
	once := func(f func()) func() {
		return func() {
			if !over {
				over = true
				f()
			}
		}
	}
	w.cast(h, once(work))
	w.after(w.opt.RPCTimeout, once(late))
}

// resume must follow every change that could hinder or free a host's nova-compute.
func (w *World) resume(h *host) {
	if w.unhindered(h) {
		drain(&h.stalled)
	}
	w.setFlowing(&h.beat, w.responsive(h))
	w.noteSilence(h)
	if w.responsive(h) {
		drain(&h.inbox)
	}
}

func drain(queue *[]func()) {
	work := *queue
	*queue = nil
	for _, f := range work {
		f()
	}
}

func (w *World) endAgent(h *host) {
	h.agent, h.stalled, h.leaving = agentDead, nil, nil
	h.life++
	for _, r := range h.inbound {
		r.lost = r.lost || r.claimed
	}
	w.resume(h)
}

func (w *World) startAgent(h *host) {
	h.agent = agentStarting
	w.step(h, agentStartSteps*w.opt.StepTime, func() {
		w.log(h, "agent-started", "")
		evacuated := w.cleanUpEvacuated(h)
		for _, s := range slices.Clone(h.servers) {
			if !evacuated[s] {
				w.initServer(h, s)
			}
		}
		h.agent, h.disabledTrait, h.beat.due = agentRunning, h.disabled, w.firstReport()
		w.step(h, w.opt.PowerSyncDelay, func() { w.syncPower(h) })
		w.reapLater(h)
	})
}

// cleanUpEvacuated does not ask whether a move has ended. It completes only
// the newest record of each server, so an older one needs another start.
func (w *World) cleanUpEvacuated(h *host) map[*server]bool {
	seen := map[*server]bool{}
	for _, m := range slices.Backward(h.records) {
		if s := m.server; m.kind == kindEvacuation && !seen[s] && (m.open() || m.status == statusDone) {
			seen[s] = true
			w.destroyGuest(s, h)
			s.release(h)
			w.setStatus(m, statusCompleted)
		}
	}
	return seen
}

// initServer ends what the last process left half done.
func (w *World) initServer(h *host, s *server) {
	switch {
	case s.task == taskDeleting:
		w.finishDelete(s, h)
	case s.state == Error:
	case s.state == Building || s.beingRebuilt():
		w.save(s, Error, "")
	case s.task == taskPoweringOff:
		w.finishStop(s, h, s.lastAction())
	case s.task == taskPoweringOn:
		w.finishStart(s, h, s.lastAction())
	default:
		switch s.task {
		case taskMigrating:
			w.resetLive(s)
		case taskResizePrep, taskResizeCopying:
			w.save(s, s.state, "")
		}
		if w.opt.ResumeGuests && s.power == guestRunning && s.powerOn(h) != guestRunning {
			w.startGuest(s, h, "resume")
		}
	}
}

// syncPower makes Nova's rows agree with the hypervisor, by stopping and never by starting.
func (w *World) syncPower(h *host) {
	again := false
	for _, s := range h.servers {
		again = !w.syncServer(h, s) || again
	}
	if again {
		w.step(h, powerSyncInterval, func() { w.syncPower(h) })
	}
}

// syncServer is false if it skips a server that has a task.
func (w *World) syncServer(h *host, s *server) bool {
	if s.task != "" {
		return false
	}
	if actual := s.powerOn(h); s.power != actual {
		s.power, s.updated = actual, w.now
	}
	if s.power == guestShutdown && (s.state == Active || s.state == Paused) ||
		s.power == guestRunning && s.state == Stopped {
		w.beginStop(s, w.callerFor(nova))
	}
	return true
}

// reapLater has nova-compute destroy the guests of deleted servers in its own time.
func (w *World) reapLater(h *host) {
	w.step(h, reapInterval, func() {
		for _, d := range slices.Clone(h.domains) {
			if d.server.state == Deleted {
				w.destroyGuest(d.server, h)
			}
		}
	})
}
