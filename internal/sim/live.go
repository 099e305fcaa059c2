package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// liveMigrate is the API's part. It does not ask whether either host is up.
func (w *World) liveMigrate(s *server, dest string, by caller) error {
	if err := cmp.Or(s.withoutAccelerators(), s.withoutVTPM(kindLive)); err != nil {
		return err
	}
	if strings.EqualFold(s.spec.Flavor.Specs["hw:mem_encryption"], "true") {
		return refuse(http.StatusBadRequest, "Operation '%s' not supported for SEV-enabled instance (%s).", kindLive, s.id)
	}
	if err := s.ready(by, "os-migrateLive", Active, Paused); err != nil {
		return err
	}
	named, err := w.destination(s, dest)
	if err != nil {
		return err
	}
	if by.actor == controller {
		s.asked.LiveMigrations++
	}
	w.beginTransfer(&transfer{kind: kindLive, server: s, named: named}, taskMigrating, kindLive, by, w.conductLive)
	return nil
}

func (w *World) conductLive(t *transfer) {
	s := t.server
	t.events = append(t.events, w.beginEvent(t.action, "conductor_live_migrate_instance"))
	switch {
	case s.power != guestRunning && s.power != guestPaused:
		w.failTransfer(t, statusError, s.state, fmt.Sprintf(
			"Instance %s in power_state %s. Cannot live migrate while the instance is in this state.", s.id, powerNames[s.power]))
	case !w.countsAsUp(t.source):
		w.failTransfer(t, statusError, s.state, unavailable(t.source))
	default:
		t.record.hold()
		w.scheduleLive(t)
	}
}

func unavailable(h *host) string {
	return fmt.Sprintf("Compute service of %s is unavailable at this time.", h.name())
}

// scheduleLive tries destinations until one and the source both answer. An
// error that the conductor does not expect puts the running server in ERROR.
func (w *World) scheduleLive(t *transfer) {
	s := t.server
	failed := func(cause string) {
		if cause == noValidHost {
			w.failTransfer(t, statusError, s.state, cause)
		} else {
			w.failTransfer(t, statusError, Error, "Migration error: "+cause)
		}
	}
	next := func() {
		t.passOver()
		w.scheduleLive(t)
	}
	w.findDestination(t, func() {
		w.ask(t.dest, next, func() {
			check := w.beginEvent(t.action, "compute_check_can_live_migrate_destination")
			if objection := groupObjection(s, t.dest); objection != "" {
				w.endEvent(check, objection)
				failed(objection)
				return
			}
			w.ask(t.source, func() {
				w.endEvent(check, messagingTimeout)
				next()
			}, func() {
				w.endEvent(check, "")
				w.dispatchLive(t)
			})
		})
	}, failed)
}

func (w *World) dispatchLive(t *transfer) {
	m, h := t.record, t.source
	m.dest, m.claimed, m.updated = t.dest, true, w.now
	w.endEvents(t, "")
	w.cast(h, func() {
		w.endEvent(w.beginEvent(t.action, "compute_live_migration"), "")
		w.setStatus(m, statusQueued)
		if h.leaving = append(h.leaving, t); len(h.leaving) == 1 {
			w.prepareLive(t)
		}
	})
}

// prepareLive has the destination check the group once more, however long the
// request has queued. This failure is rolled back cleanly, and its record reads
// error while the server still has its task.
func (w *World) prepareLive(t *transfer) {
	if t.over {
		return
	}
	life := t.source.life
	w.setStatus(t.record, statusPreparing)
	answer := func(failure string) {
		if t.source.life != life || t.over {
			return
		}
		if failure != "" {
			w.setStatus(t.record, statusError)
		}
		w.step(t.source, w.opt.StepTime, func() {
			if failure != "" || t.aborted || !t.current() || !t.dest.powered {
				w.rollBack(t, failure)
			} else {
				w.runLive(t)
			}
		})
	}
	w.ask(t.dest, func() { answer(messagingTimeout) }, func() {
		objection := groupObjection(t.server, t.dest)
		w.endEvent(w.beginEvent(t.action, "compute_pre_live_migration"), objection)
		answer(objection)
	})
}

func (w *World) rollBack(t *transfer, cause string) {
	if t.aborted {
		w.failTransfer(t, statusCancelled, t.server.state, "aborted")
	} else {
		w.failTransfer(t, statusFailed, t.server.state, cmp.Or(cause, "the hypervisor gave up"))
	}
}

func (w *World) runLive(t *transfer) {
	s := t.server
	w.setStatus(t.record, statusRunning)
	t.dest.arriving = append(t.dest.arriving, t)
	if s.spec.Migration == NeverEnds {
		return
	}
	fails := s.spec.Migration == AlwaysFails
	w.step(t.source, w.migrateTime(s), func() {
		switch d := s.domainOn(t.source); {
		case t.over:
		case fails || t.aborted || t.broken || !t.current() || !t.dest.alive() || d == nil || !d.inMemory():
			w.rollBack(t, "")
		default:
			w.switchOver(t, d)
		}
	})
}

// switchOver hands the one guest from hypervisor to hypervisor. Nova's rows
// follow: first the server's host and task together, then the record.
func (w *World) switchOver(t *transfer, d *domain) {
	s, h := t.server, t.dest
	h.arriving = without(h.arriving, t)
	s.domains, t.source.domains = without(s.domains, d), without(t.source.domains, d)
	w.checkGuestStart(s, h)
	s.define(h).power = d.power
	h.cameOnEarly = false
	w.log(h, "migrated", s.spec.Name+" from "+t.source.name())

	life := t.source.life
	complete := func() {
		if t.source.life == life && !t.over {
			w.setStatus(t.record, statusCompleted)
			t.record.drop()
			w.endTransfer(t)
		}
	}
	w.cast(h, func() {
		w.endEvent(w.beginEvent(t.action, "compute_post_live_migration_at_destination"), "")
		if t.current() {
			s.setHost(h)
			s.power = s.powerOn(h)
			w.save(s, s.state, "")
		}
		w.step(t.source, w.opt.StepTime, complete)
	})
	w.step(t.source, w.opt.RPCTimeout, complete)
}

// breakArrivals fails the live migrations that were copying to a host that lost its memory.
func (w *World) breakArrivals(h *host) {
	for _, t := range h.arriving {
		t.broken = true
		w.step(t.source, w.opt.StepTime, func() { w.rollBack(t, "") })
	}
	h.arriving = nil
}

func (w *World) abortLive(s *server, id string, by caller) error {
	if s.task != taskMigrating {
		if s.task == "" {
			return refuse(http.StatusConflict, "Instance %s is in an invalid state for 'abort live migration'", s.id)
		}
		return wrongState(s, "abort live migration", "task_state", s.task)
	}
	i := slices.IndexFunc(s.records, func(m *migration) bool { return strconv.Itoa(m.id) == id })
	if i < 0 {
		return refuse(http.StatusNotFound, "Migration %s not found for instance %s", id, s.id)
	}
	m, h := s.records[i], s.host
	if !slices.Contains([]string{statusQueued, statusPreparing, statusRunning}, m.status) {
		return refuse(http.StatusBadRequest, "Migration %s state of instance %s is %s. Cannot abort live migration while the migration is in this state.",
			id, s.id, m.status)
	}
	w.checkMeddling(m, by, "aborted")
	a := w.beginAction(s, "live_migration_abort", by)
	w.cast(h, func() {
		w.endEvent(w.beginEvent(a, "compute_live_migration_abort"), "")
		// Once the guest has switched over, it is too late.
		if t := s.transfer; t.record == m && slices.Contains(h.leaving, t) && s.domainOn(t.dest) == nil {
			if t.aborted = true; m.status != statusPreparing {
				w.rollBack(t, "")
			}
		}
	})
	return nil
}

// resetLive is a restarted nova-compute's part. It leaves the allocations as
// they are, and a record that had not begun to run open for ever.
func (w *World) resetLive(s *server) {
	w.setStatus(s.recordIn(statusRunning), statusError)
	w.save(s, s.state, "")
}
