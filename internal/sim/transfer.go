package sim

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// Fate is how a server's migrations go once they have begun to copy.
type Fate int

const (
	// Completes after the server's MigrateTime.
	Completes Fate = iota
	// NeverEnds copies until it is aborted or a host dies.
	NeverEnds
	// AlwaysFails after the server's MigrateTime. A live migration is rolled back; a cold one leaves ERROR.
	AlwaysFails
)

// transfer is what really comes of one accepted request for a live or cold migration.
type transfer struct {
	kind         string
	server       *server
	source, dest *host // dest is nil until scheduled
	named        *host
	tried        map[*host]bool // destinations that turned it down
	action       *action
	events       []*actionEvent // those under way, which a failure ends
	record       *migration
	aborted      bool
	broken       bool // its destination has lost what was copied
	over         bool
}

var migrationTasks = []string{taskMigrating, taskResizePrep, taskResizeCopying, taskResizeCopied, taskResizeFinish}

// current is false once another request has taken the server.
func (t *transfer) current() bool {
	return t.server.transfer == t && slices.Contains(migrationTasks, t.server.task)
}

func (w *World) migrateTime(s *server) time.Duration {
	return cmp.Or(s.spec.MigrateTime, w.opt.MigrateTime)
}

func (s *server) withoutAccelerators() error {
	if s.spec.Flavor.Specs["accel:device_profile"] != "" {
		return refuse(http.StatusBadRequest, "Feature not supported with instances that have accelerators.")
	}
	return nil
}

func (s *server) withoutVTPM(operation string) error {
	if s.spec.Flavor.Specs["hw:tpm_version"] != "" {
		return refuse(http.StatusBadRequest, "Operation '%s' not supported for vTPM-enabled instance (%s).", operation, s.id)
	}
	return nil
}

// destination takes an empty name as Nova's choice.
func (w *World) destination(s *server, name string) (*host, error) {
	h := w.hostByName[name]
	if name != "" && (h == nil || h.spec.Cell != s.host.spec.Cell) {
		return nil, refuse(http.StatusBadRequest, "Compute host %s could not be found.", name)
	}
	return h, nil
}

// beginTransfer ends the API's part. There is no record until the conductor takes the request.
func (w *World) beginTransfer(t *transfer, task, name string, by caller, conduct func(*transfer)) {
	s := t.server
	t.source, t.tried, t.action, s.transfer = s.host, map[*host]bool{}, w.beginAction(s, name, by), t
	w.save(s, s.state, task)
	w.log(t.source, name, s.spec.Name)
	w.toConductor(t.source, func() bool {
		t.record = w.newRecord(t.kind, s, t.source, nil)
		t.record.by = by.actor
		conduct(t)
		return true
	})
}

// findDestination asks the scheduler, and allocates on its choice.
func (w *World) findDestination(t *transfer, found func(), failed func(cause string)) {
	since := w.now
	w.toConductor(t.source, func() bool {
		s := t.server
		switch {
		case !t.current():
			w.failTransfer(t, statusError, s.state, pick(s.state == Deleted, notFound(s), taskConflict(s, taskMigrating)))
		case w.parts[Scheduler] == Up:
			if t.dest = w.schedule(s, t.named, t.tried); t.dest == nil {
				failed(noValidHost)
			} else {
				s.allocate(t.dest)
				found()
			}
		case w.schedulerTimedOut(since):
			failed(messagingTimeout)
		default:
			return false
		}
		return true
	})
}

// passOver gives up on the present destination.
func (t *transfer) passOver() {
	t.server.withdraw(t.dest)
	t.tried[t.dest], t.dest = true, nil
}

func (w *World) endEvents(t *transfer, failure string) {
	for _, e := range t.events {
		w.endEvent(e, failure)
	}
	t.events = nil
}

// failTransfer writes one row at a time, in Nova's order: a live migration's
// server before its record, a cold one's after, and the action last. The cause
// reaches the action only through an open event: a hypervisor's failure has none.
func (w *World) failTransfer(t *transfer, status string, state State, cause string) {
	if t.over {
		return
	}
	s := t.server
	t.over = true
	t.record.revert(t.dest)
	w.log(t.source, "migration-failed", s.spec.Name+" "+cause)
	first := func() {
		if t.current() {
			s.fault = cause
			w.save(s, state, "")
		}
	}
	second := func() { w.setStatus(t.record, status) }
	if t.kind == kindCold {
		first, second = second, first
	}
	first()
	w.after(w.opt.StepTime, second)
	w.after(2*w.opt.StepTime, func() {
		w.endEvents(t, cause)
		w.endTransfer(t)
	})
}

// endTransfer lets the source take the next in its queue.
func (w *World) endTransfer(t *transfer) {
	t.over = true
	if t.dest != nil {
		t.dest.arriving = without(t.dest.arriving, t)
	}
	h := t.source
	first := len(h.leaving) > 0 && h.leaving[0] == t
	if h.leaving = without(h.leaving, t); first && len(h.leaving) > 0 {
		w.prepareLive(h.leaving[0])
	}
}
