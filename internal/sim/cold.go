package sim

import (
	"cmp"
	"net/http"
)

var errSourceDown = refuse(http.StatusConflict, "Service is unavailable at this time.")

// coldMigrate is the API's part.
func (w *World) coldMigrate(s *server, dest string, by caller) error {
	if err := cmp.Or(s.withoutAccelerators(), s.ready(by, "migrate", Active, Stopped)); err != nil {
		return err
	}
	named, err := w.destination(s, dest)
	switch {
	case !w.countsAsUp(s.host):
		return errSourceDown
	case err != nil:
		return err
	case named == s.host:
		return refuse(http.StatusBadRequest, "Cannot migrate to the host where the server exists.")
	}
	if by.actor == controller {
		s.asked.ColdMigrations++
		w.checkInterruption(s, by, "cold-migrated")
	}
	w.beginTransfer(&transfer{kind: kindCold, server: s, named: named}, taskResizePrep, "migrate", by, func(t *transfer) {
		t.record.status = statusClaimed
		t.record.hold()
		w.scheduleCold(t)
	})
	return nil
}

func (w *World) scheduleCold(t *transfer) {
	t.events = append(t.events, w.beginEvent(t.action, "conductor_migrate_server"), w.beginEvent(t.action, "cold_migrate"))
	w.findDestination(t, func() {
		w.endEvents(t, "")
		w.cast(t.dest, func() { w.prepareCold(t) })
	}, func(cause string) {
		w.failTransfer(t, statusError, t.server.state, pick(cause == noValidHost, "No valid host was found. No valid host found for cold migrate", cause))
	})
}

// coldStep is one host's part, which fails if the server has since been given to another task.
func (w *World) coldStep(t *transfer, name string, work func(*actionEvent)) {
	s, e := t.server, w.beginEvent(t.action, name)
	if t.current() {
		work(e)
		return
	}
	w.failCold(t, e, pick(s.state == Deleted, notFound(s), taskConflict(s, taskResizePrep)))
}

func (w *World) failCold(t *transfer, e *actionEvent, cause string) {
	t.events = append(t.events, e)
	w.failTransfer(t, statusError, Error, cause)
}

// prepareCold is the destination's late check. Only a host that Nova chose has an alternative.
func (w *World) prepareCold(t *transfer) {
	w.coldStep(t, "compute_prep_resize", func(e *actionEvent) {
		switch objection := groupObjection(t.server, t.dest); {
		case objection == "":
			t.record.dest, t.record.claimed, t.record.updated = t.dest, true, w.now
			w.endEvent(e, "")
			w.cast(t.source, func() { w.copyCold(t) })
		case t.named != nil:
			w.failCold(t, e, objection)
		default:
			w.endEvent(e, "")
			t.passOver()
			w.scheduleCold(t)
		}
	})
}

// copyCold is the source's part. The server has its new host before that host has done anything.
func (w *World) copyCold(t *transfer) {
	s := t.server
	w.coldStep(t, "compute_resize_instance", func(e *actionEvent) {
		w.setStatus(t.record, statusCopying)
		w.save(s, s.state, taskResizeCopying)
		if d := s.domainOn(t.source); d != nil {
			w.stopGuest(d)
		}
		if s.spec.Migration == NeverEnds {
			return
		}
		fails := s.spec.Migration == AlwaysFails
		w.step(t.source, w.migrateTime(s), func() {
			if fails || !t.current() {
				w.failCold(t, e, "Resize error: the disks could not be copied")
				return
			}
			w.setStatus(t.record, statusCopied)
			s.setHost(t.dest)
			w.save(s, s.state, taskResizeCopied)
			w.endEvent(e, "")
			w.cast(t.dest, func() { w.finishCold(t) })
		})
	})
}

func (w *World) finishCold(t *transfer) {
	s, h := t.server, t.dest
	w.coldStep(t, "compute_finish_resize", func(e *actionEvent) {
		w.save(s, s.state, taskResizeFinish)
		if h.failSpawns {
			w.failCold(t, e, spawnFailed)
			return
		}
		if s.define(h); s.state != Stopped {
			w.startGuest(s, h, "spawn")
		}
		w.log(h, "migrated", s.spec.Name+" from "+t.source.name())
		// The record is finished before the server can be confirmed.
		w.setStatus(t.record, statusFinished)
		w.step(h, w.opt.StepTime, func() {
			if t.current() {
				s.power, s.launched = s.powerOn(h), w.now
				w.save(s, Resized, "")
			}
			w.endEvent(e, "")
		})
	})
}

// confirm sets no task: only the record shows that it is under way.
func (w *World) confirm(s *server, by caller) error {
	if err := s.ready(by, "confirmResize", Resized); err != nil {
		return err
	}
	m := s.recordIn(statusFinished)
	switch {
	case m == nil:
		return refuse(http.StatusBadRequest, "Instance has not been resized.")
	case !w.countsAsUp(m.source):
		return errSourceDown
	}
	w.checkMeddling(m, by, "confirmed")
	w.setStatus(m, statusConfirming)
	a := w.beginAction(s, "confirmResize", by)
	w.cast(m.source, func() {
		w.destroyGuest(s, m.source)
		w.setStatus(m, statusConfirmed)
		w.step(m.source, w.opt.StepTime, func() {
			if s.state == Resized {
				w.save(s, pick(s.power == guestShutdown, Stopped, Active), s.task)
			}
			m.drop()
			w.endEvent(w.beginEvent(a, "compute_confirm_resize"), "")
		})
	})
	return nil
}
