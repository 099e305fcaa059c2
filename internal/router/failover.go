package router

import (
	"fmt"
	"slices"
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// Outcome is how a failover ended.
type Outcome string

// The outcomes.
const (
	Moved     Outcome = "moved"     // the session became master, and the cloud shows every move
	Repaired  Outcome = "repaired"  // something was taken from a master, and is back
	Unchanged Outcome = "unchanged" // a master was heard again, and had everything already
	Abandoned Outcome = "abandoned"
	DryRun    Outcome = "withheld"
)

const (
	maxHistory = 256
	// maxSteps keeps the start and the end of a failover that goes on failing.
	maxSteps = 256
)

// failover is the record of one session's claims, from their cause until the cloud shows them.
type failover struct {
	number  int
	aim     Outcome
	steps   []Event
	omitted int
}

// open starts a failover, unless the session is in one.
func (e *Engine) open(now time.Time, s *session, aim Outcome, why string) {
	if s.failover == nil {
		e.lastID++
		s.failover = &failover{number: e.lastID, aim: aim}
		if len(e.history) >= max(maxHistory, 2*len(e.listed)) {
			oldest := slices.IndexFunc(e.history, func(f *failover) bool { return f.last().Kind == Closed })
			e.history = slices.Delete(e.history, max(oldest, 0), max(oldest, 0)+1)
		}
		e.history = append(e.history, s.failover)
	}
	s.expectMove(aim)
	e.step(s, Event{At: now, Kind: Opened, Text: why})
}

// expectMove corrects an open failover that began with everything in place.
func (s *session) expectMove(aim Outcome) {
	if s.failover != nil && s.failover.aim == Unchanged {
		s.failover.aim = aim
	}
}

func (f *failover) last() Event { return f.steps[len(f.steps)-1] }

// step logs an event of a session, and adds it to its failover.
func (e *Engine) step(s *session, event Event) {
	event.Session = s.id
	e.emit(event)
	if f := s.failover; f != nil {
		if len(f.steps) == maxSteps {
			f.steps = slices.Delete(f.steps, maxSteps/2, maxSteps/2+1)
			f.omitted++
		}
		f.steps = append(f.steps, event)
	}
}

// conclude closes a session's failover if nothing is left to do.
func (e *Engine) conclude(now time.Time, s *session) {
	switch {
	case s.failover == nil:
	case e.dryRun:
		e.close(now, s, DryRun, "nothing was sent")
	case slices.ContainsFunc(s.claims, func(c *claim) bool { return c.phase != Held }):
	case s.failover.aim == Unchanged:
		e.close(now, s, Unchanged, "the cloud still shows "+reason.Count(len(s.claims), "resource")+" here")
	default:
		took := now.Sub(s.failover.steps[0].At)
		e.counts.took.Observe(took.Seconds())
		e.close(now, s, s.failover.aim, fmt.Sprintf("%s %s in %s", s.failover.aim, reason.Count(len(s.claims), "resource"), took.Round(time.Millisecond)))
	}
}

func (e *Engine) close(now time.Time, s *session, outcome Outcome, text string) {
	if s.failover != nil {
		e.step(s, Event{At: now, Kind: Closed, Outcome: outcome, Text: text})
		e.counts.failovers[outcome]++
		s.failover = nil
	}
}

// Incidents returns the latest failovers, the newest first.
func (e *Engine) Incidents() []role.Incident {
	// Sentences are made outside the lock, which a report may be waiting for.
	e.mu.Lock()
	copies := make([]failover, len(e.history))
	for i, f := range e.history {
		copies[i] = *f
		if f.last().Kind != Closed {
			copies[i].steps = slices.Clone(f.steps)
		}
	}
	e.mu.Unlock()
	var all []role.Incident
	for _, f := range slices.Backward(copies) {
		all = append(all, f.incident())
	}
	return all
}

func (f *failover) incident() role.Incident {
	first, last := f.steps[0], f.last()
	incident := role.Incident{
		ID:   fmt.Sprintf("router-%s-%d", first.At.UTC().Format("20060102-150405"), f.number),
		Role: role.Router, Subject: first.Session.String(), Opened: first.At.UTC(), Outcome: "moving", DryRun: last.Outcome == DryRun,
	}
	if last.Kind == Closed {
		incident.Closed, incident.Outcome = last.At.UTC(), string(last.Outcome)
	}
	for i, step := range f.steps {
		if i == maxSteps/2 && f.omitted > 0 {
			incident.Steps = append(incident.Steps, role.Step{At: step.At.UTC(), Reason: reason.New("omitted", "%s left out", reason.Count(f.omitted, "step"))})
		}
		incident.Steps = append(incident.Steps, role.Step{At: step.At.UTC(), Reason: reason.Reason{Code: string(step.Kind), Text: step.String()}})
	}
	return incident
}
