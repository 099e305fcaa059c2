package sim

import (
	"cmp"
	"net/http"
	"slices"
)

// The API's half of each act checks, marks the task and casts; nova-compute's half does the work.

func wrongState(s *server, verb, field, value string) error {
	return refuse(http.StatusConflict, "Cannot '%s' instance %s while it is in %s %s", verb, s.id, field, value)
}

// visible is the check behind every request that names a server.
func (w *World) visible(s *server) error {
	switch {
	case s.state == Deleted:
		return refuse(http.StatusNotFound, "%s", notFound(s))
	case w.cellDown(s.host):
		return errCellDown
	}
	return nil
}

func (s *server) passLock(by caller) error {
	if s.locked && by.actor == tenant {
		return refuse(http.StatusConflict, "Instance %s is locked", s.id)
	}
	return nil
}

func (s *server) inState(verb string, allowed ...State) error {
	switch {
	case !slices.Contains(allowed, s.state):
		return wrongState(s, verb, "vm_state", string(s.state))
	case s.launched.IsZero():
		return wrongState(s, verb, "launched_at", "None")
	}
	return nil
}

func (s *server) idle(verb string) error {
	if s.task != "" {
		return wrongState(s, verb, "task_state", s.task)
	}
	return nil
}

func (s *server) ready(by caller, verb string, allowed ...State) error {
	return cmp.Or(s.passLock(by), s.inState(verb, allowed...), s.idle(verb))
}

// order marks the task and casts the work to the server's present host.
func (w *World) order(s *server, by caller, name, task string, finish func(*server, *host, *action)) {
	w.save(s, s.state, task)
	h, a := s.host, w.beginAction(s, name, by)
	w.cast(h, func() { finish(s, h, a) })
}

// carryOut is the frame of nova-compute's half. A cast that waited for a dead
// host may find the guest gone, or the server given to another task.
func (w *World) carryOut(s *server, h *host, e *actionEvent, task string, result State, work func(*domain)) {
	d := s.domainOn(h)
	switch {
	case s.state == Deleted:
		w.endEvent(e, notFound(s))
	case d == nil:
		w.save(s, s.state, "")
		w.endEvent(e, notFound(s))
	case s.task != task && (s.task != "" || s.state != result):
		work(d)
		w.endEvent(e, taskConflict(s, task))
	default:
		work(d)
		s.power = d.power
		w.save(s, result, "")
		w.endEvent(e, "")
	}
}

func (w *World) stop(s *server, by caller) error {
	if err := s.ready(by, "stop", Active, Error); err != nil {
		return err
	}
	w.noteStop(s, by)
	w.beginStop(s, by)
	return nil
}

func (w *World) beginStop(s *server, by caller) {
	w.order(s, by, "stop", taskPoweringOff, w.finishStop)
}

func (w *World) finishStop(s *server, h *host, a *action) {
	w.carryOut(s, h, w.beginEvent(a, "compute_stop_instance"), taskPoweringOff, Stopped, w.stopGuest)
}

func (w *World) start(s *server, by caller) error {
	if err := s.ready(by, "start", Stopped); err != nil {
		return err
	}
	w.noteStart(s, by)
	w.order(s, by, "start", taskPoweringOn, w.finishStart)
	return nil
}

func (w *World) finishStart(s *server, h *host, a *action) {
	w.carryOut(s, h, w.beginEvent(a, "compute_start_instance"), taskPoweringOn, Active,
		func(*domain) { w.startGuest(s, h, "power-on") })
}

func (w *World) hardReboot(s *server, by caller) error {
	err := cmp.Or(s.passLock(by), s.inState("reboot", Active, Stopped, Paused, Suspended, Error))
	if s.task != taskRebooting {
		err = cmp.Or(err, s.idle("reboot"))
	}
	if err != nil {
		return err
	}
	if by.actor == controller {
		w.checkInterruption(s, by, "rebooted")
	}
	w.noteStart(s, by)
	w.order(s, by, "reboot", taskRebooting, func(s *server, h *host, a *action) {
		if s.task == taskRebooting {
			s.define(h) // a hard reboot makes a missing domain afresh
		}
		w.carryOut(s, h, w.beginEvent(a, "compute_reboot_instance"), taskRebooting, Active, func(*domain) {
			if s.task == taskRebooting {
				w.startGuest(s, h, "reboot")
			}
		})
	})
	return nil
}

func (w *World) pause(s *server, by caller) error {
	if err := s.ready(by, "pause", Active); err != nil {
		return err
	}
	w.noteWish(s, wishPaused)
	w.order(s, by, "pause", taskPausing, func(s *server, h *host, a *action) {
		w.carryOut(s, h, w.beginEvent(a, "compute_pause_instance"), taskPausing, Paused, func(d *domain) {
			if d.inMemory() {
				d.power = guestPaused
				w.log(h, "guest-pause", s.spec.Name)
			}
		})
	})
	return nil
}

func (w *World) setLock(s *server, by caller, locked bool) {
	w.noteLock(s, by, locked)
	s.locked, s.updated = locked, w.now
	w.beginAction(s, pick(locked, "lock", "unlock"), by)
}

func pick[T any](cond bool, yes, no T) T {
	if cond {
		return yes
	}
	return no
}

// remove deletes a server. With its host down only Nova's rows go, at once.
func (w *World) remove(s *server, by caller) error {
	if err := s.passLock(by); err != nil {
		return err
	}
	w.noteWish(s, wishDeleted)
	if s.host == nil || !w.countsAsUp(s.host) {
		w.forget(s)
		return nil
	}
	w.order(s, by, "delete", taskDeleting, func(s *server, h *host, _ *action) { w.finishDelete(s, h) })
	return nil
}

func (w *World) finishDelete(s *server, h *host) {
	w.destroyGuest(s, h)
	w.forget(s)
	if t := s.transfer; t != nil && slices.Contains(h.leaving, t) {
		w.rollBack(t, notFound(s))
	}
}

func (w *World) forget(s *server) {
	if s.state == Deleted {
		return
	}
	w.log(s.host, "deleted", s.spec.Name)
	for _, h := range slices.Clone(s.allocations) {
		s.release(h)
	}
	for _, m := range s.records {
		m.drop()
	}
	for _, d := range s.domains {
		w.reapLater(d.host)
	}
	if s.group != nil {
		s.group.members = without(s.group.members, s)
	}
	s.setHost(nil)
	w.save(s, Deleted, "")
}

// create boots a new server, on the named host if the scheduler agrees.
func (w *World) create(spec ServerSpec, named *host, by caller) *server {
	s := w.newServer(uuid("created", len(w.servers)), spec)
	s.state, s.task, s.wish = Building, taskSpawning, wishRunning
	w.beginAction(s, "create", by)
	h := w.schedule(s, named, nil)
	if h == nil {
		s.fault = noValidHost
		w.save(s, Error, "")
		return s
	}
	s.setHost(h)
	s.allocate(h)
	w.cast(h, func() {
		w.spawn(s, h, func(ok bool) {
			switch {
			case s.state != Building:
				w.destroyGuest(s, h)
			case ok:
				s.power, s.launched = guestRunning, w.now
				w.save(s, Active, "")
			default:
				s.fault = spawnFailed
				w.save(s, Error, "")
			}
		})
	})
	return s
}

const spawnFailed = "the simulator was told to fail this spawn"

func (w *World) spawn(s *server, h *host, then func(ok bool)) {
	if h.failSpawns || s.spec.FailSpawn {
		w.step(h, w.opt.StepTime, func() { then(false) })
		return
	}
	w.step(h, cmp.Or(s.spec.SpawnTime, w.opt.SpawnTime), func() {
		w.startGuest(s, h, "spawn")
		then(true)
	})
}
