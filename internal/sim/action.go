package sim

import (
	"fmt"
	"net/http"
	"time"
)

// actor is who asks for a change. Promises bind only the controller.
type actor int

const (
	controller actor = iota // the admin user, over HTTP
	tenant
	operator // an admin other than the controller
	nova     // Nova itself
)

// caller is one request's identity.
type caller struct {
	actor   actor
	request string
	sent    time.Time
}

func (w *World) callerFor(a actor) caller {
	w.requests++
	return caller{a, "req-" + uuid("request", w.requests), w.now}
}

// refusal is an API's "no", in the API's own words.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func unexpected(class string) error {
	return refuse(http.StatusInternalServerError, "Unexpected API Error. <class '%s'>", class)
}

var (
	errCellDown   = unexpected("oslo_db.exception.DBConnectionError")
	errRPCTimeout = unexpected("oslo_messaging.exceptions.MessagingTimeout")
)

// action is one entry of a server's action log.
type action struct {
	caller
	name   string
	at     time.Time
	failed bool
	events []*actionEvent // oldest first
}

type actionEvent struct {
	action          *action
	name            string
	start, finished time.Time
	failure         string
}

func (w *World) beginAction(s *server, name string, by caller) *action {
	a := &action{caller: by, name: name, at: w.now}
	s.actions = append(s.actions, a)
	return a
}

func (s *server) lastAction() *action { return s.actions[len(s.actions)-1] }

func (w *World) beginEvent(a *action, name string) *actionEvent {
	e := &actionEvent{action: a, name: name, start: w.now}
	a.events = append(a.events, e)
	return e
}

// endEvent takes an empty failure as success.
func (w *World) endEvent(e *actionEvent, failure string) {
	e.finished, e.failure = w.now, failure
	e.action.failed = e.action.failed || failure != ""
}

func notFound(s *server) string { return fmt.Sprintf("Instance %s could not be found.", s.id) }

func taskConflict(s *server, expected string) string {
	return fmt.Sprintf("Conflict updating instance %s. Expected: {'task_state': ['%s']}. Actual: {'task_state': '%s'}", s.id, expected, s.task)
}
