package sim

import (
	"cmp"
	"fmt"
	"net/http"
)

func (s *server) beingRebuilt() bool { return s.task == taskRebuilding || s.task == taskRespawning }

// evacuation is what a request asks for.
type evacuation struct {
	named *host
	force bool
	stop  bool // the server is to end stopped
}

// rebuild is what really comes of one accepted request.
type rebuild struct {
	evacuation
	server  *server
	source  *host
	dest    *host // nil until scheduled
	action  *action
	event   *actionEvent // the part that is under way
	record  *migration
	claimed bool // the destination has taken it from its queue
	lost    bool // and has died since
}

// live reports that the rebuild can go on with no process being started.
func (r *rebuild) live() bool { return !r.lost && (r.dest == nil || r.dest.agent != agentDead) }

// evacuate is the API's part. It looks at neither task nor lock, so a repeat is a second rebuild.
func (w *World) evacuate(s *server, e evacuation, by caller) error {
	if e.named != nil && e.named == s.host {
		return refuse(http.StatusBadRequest, "The target host can't be the same one.")
	}
	if err := cmp.Or(s.withoutVTPM("evacuate"), s.inState("evacuate", Active, Stopped, Error)); err != nil {
		return err
	}
	if w.countsAsUp(s.host) {
		return refuse(http.StatusBadRequest, "Compute service of %s is still in use.", s.host.name())
	}
	e.stop = s.state == Stopped || e.stop && s.state != Error
	if s.state == Stopped && s.wish == wishRunning && len(s.actions) > 0 && s.lastAction().name == "start" && (s.task == "" || by.raced(s.wishedAt)) {
		// Nova has lost its owner's start, or shows it too late.
		s.wish = wishStopped
	}
	if s.crashed && (s.state == Stopped || s.task == taskPoweringOff) && s.wish == wishRunning {
		s.wish = wishNothing
	}
	s.deleteUndone = s.deleteUndone || s.task == taskDeleting
	w.save(s, s.state, taskRebuilding)
	w.newRecord(kindEvacuation, s, s.host, e.named)
	r := &rebuild{evacuation: e, server: s, source: s.host, action: w.beginAction(s, "evacuate", by)}
	s.moves, r.source.outbound = append(s.moves, r), append(r.source.outbound, r)
	w.toConductor(r.source, func() bool { return w.conduct(r) })
	return nil
}

// conduct is the conductor's part. It is false while that has to wait.
func (w *World) conduct(r *rebuild) bool {
	s := r.server
	if r.event == nil {
		r.event = w.beginEvent(r.action, "rebuild_server")
		// The first accepted record, which need not be this request's.
		r.record = s.recordIn(statusAccepted)
	}
	switch {
	case s.state == Deleted:
		w.endRebuild(r, notFound(s))
	case r.force && (len(s.allocations) > 1 || !r.named.free().holds(s.demand())):
		w.failScheduling(r, s.state)
	case r.force:
		w.dispatch(r, r.named)
	case w.parts[Scheduler] == Up:
		if dest := w.schedule(s, r.named, nil); dest != nil {
			w.dispatch(r, dest)
		} else {
			w.failScheduling(r, Error)
		}
	case w.schedulerTimedOut(r.event.start):
		// Nova does not catch this: record and task stay as they are.
		w.endRebuild(r, messagingTimeout)
	default:
		return false
	}
	return true
}

func (w *World) failScheduling(r *rebuild, state State) {
	w.setStatus(r.record, statusError)
	r.server.fault = noValidHost
	w.save(r.server, state, "")
	w.endRebuild(r, noValidHost)
}

func (w *World) dispatch(r *rebuild, dest *host) {
	r.dest, dest.inbound = dest, append(dest.inbound, r)
	r.server.allocate(dest)
	w.endEvent(r.event, "")
	w.cast(dest, func() { w.claim(r) })
}

// claim begins the destination's part, however stale the request is by now.
func (w *World) claim(r *rebuild) {
	w.checkClaim(r)
	r.claimed, r.event = true, w.beginEvent(r.action, "compute_rebuild_instance")
	m := r.record
	if m == nil {
		m = w.newRecord(kindEvacuation, r.server, r.source, nil) // which nothing will ever end
	}
	m.dest, m.claimed = r.dest, true
	w.setStatus(m, statusClaimed)
	w.step(r.dest, w.opt.StepTime, func() { w.beginSpawn(r) })
}

func (w *World) beginSpawn(r *rebuild) {
	s, h := r.server, r.dest
	switch objection := groupObjection(s, h); {
	case objection != "":
		// The record fails a moment later, so two members that race both lose.
		w.step(h, w.opt.StepTime, func() { w.failRebuild(r, objection, "") })
	case r.source.spec.Ironic:
		w.failRebuild(r, "Instance evacuate is not supported.", "")
	case s.domainOn(h) != nil:
		w.failRebuild(r, fmt.Sprintf("Instance %s already exists.", s.spec.Name), "")
	case s.task != taskRebuilding:
		// Nova saves the error together with the task and power state that it has just failed to save.
		s.power = guestMissing
		w.failRebuild(r, taskConflict(s, taskRebuilding), taskRebuilding)
	case w.opt.NoCrossZoneAttach && s.volumes() > 0 && h.spec.Zone != s.volumeZone:
		w.failRebuild(r, fmt.Sprintf("Invalid volume: Instance %s and its volume are not in the same availability_zone. Instance is in %s. Volume is in %s",
			s.id, h.spec.Zone, s.volumeZone), "")
	default:
		w.checkRebuild(r)
		w.log(h, "rebuild", s.spec.Name+" from "+r.source.name())
		s.rebuilds++
		s.rebuiltAt = w.now
		s.revived = s.revived || r.action.actor == controller
		s.power = guestMissing
		w.save(s, s.state, taskRespawning)
		w.spawn(s, h, func(ok bool) { w.endSpawn(r, ok) })
	}
}

func (w *World) endSpawn(r *rebuild, ok bool) {
	s, h := r.server, r.dest
	switch {
	case !ok:
		w.failRebuild(r, spawnFailed, "")
		return
	case s.task != taskRespawning:
		s.power = guestRunning
		w.failRebuild(r, taskConflict(s, taskRespawning), "") // and the guest runs on
		return
	}
	// The server is ACTIVE before its host changes, and runs before it is stopped.
	s.power, s.launched = guestRunning, w.now
	w.save(s, Active, pick(r.stop, taskPoweringOff, ""))
	w.step(h, w.opt.StepTime, func() {
		if s.state == Deleted {
			w.failRebuild(r, "", "")
			return
		}
		if r.stop {
			w.finishStop(s, h, r.action)
		}
		s.setHost(h)
		s.updated = w.now
		w.setStatus(r.record, statusDone)
		w.endRebuild(r, "")
	})
}

func (w *World) failRebuild(r *rebuild, cause, task string) {
	s := r.server
	w.setStatus(r.record, statusFailed)
	s.release(r.dest)
	if s.state == Deleted {
		cause = notFound(s)
		w.reapLater(r.dest)
	} else {
		s.fault = cause
		w.save(s, Error, task)
	}
	w.endRebuild(r, cause)
}

func (w *World) endRebuild(r *rebuild, failure string) {
	w.endEvent(r.event, failure)
	r.server.moves, r.source.outbound = without(r.server.moves, r), without(r.source.outbound, r)
	if r.dest != nil {
		r.dest.inbound = without(r.dest.inbound, r)
	}
	if failure == "" {
		w.log(r.dest, "landed", r.server.spec.Name)
	} else {
		w.log(r.dest, "rebuild-failed", r.server.spec.Name+" "+failure)
	}
}
