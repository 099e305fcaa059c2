package move

import (
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
)

// These keep a passing want of room from ending a job, or from stopping a server.
const (
	roomWait = 5 * time.Second
	hopeWait = 2 * time.Minute
)

// Active reports that a job's move may still come to something without force.
func (m Move) Active(now time.Time) bool {
	if m.Status == Waiting {
		return m.busy() || now.Sub(m.Since) < roomWait || m.Tracking.Hopeful && now.Sub(m.Since) < hopeWait
	}
	return slices.Contains([]Status{Queued, Moving, Stopping, Restarting}, m.Status)
}

// forcing reports that every server which can move has.
func (e Env) forcing(moves []Move) bool {
	return e.Job.Force && !e.Job.Cancelled && !slices.ContainsFunc(moves, func(m Move) bool { return m.Status != Stopping && m.Active(e.Now) })
}

// Stoppable reports that force can deal with a server that runs and cannot move.
func (e Env) Stoppable(s inventory.Server) bool {
	host := e.Host(s.Host)
	return Runs(s) && (s.State == inventory.Active || s.State == inventory.Error) && s.Task == "" && s.ID != e.Job.Spared && host.Reports && !host.Unsettled
}

// Force returns a job's moves with those that must now be stopped marked so. It takes a survey of them all.
func Force(e Env, moves []Move, sv *Survey) []Move {
	if !e.forcing(moves) {
		return moves
	}
	moves = slices.Clone(moves)
	for i := range moves {
		m := &moves[i]
		if s := sv.Servers[m.ServerID]; m.atRest() && m.Reason.Code != codeStopFailed && s.Host == m.From && e.Stoppable(s) {
			m.set(e.Now, Stopping, reason.New("forced", "it is stopped by force, because %s", m.Reason.Text))
			m.Tracking.Settled, m.Tracking.ReadAt = false, s.UpdatedAt
		}
	}
	return moves
}

const codeStopFailed = "stop-failed"

// Halted reports that a job has stopped the server, or has asked for a stop that may yet come.
func (m Move) Halted() bool {
	return m.Status == Stopped || m.Reason.Code == codeStopFailed && !m.Tracking.ReadAt.IsZero()
}

// Resumption returns a job's start of a server that a drain stopped, having read it at a time on Nova's clock.
func (e Env) Resumption(s inventory.Server, readAt time.Time) Move {
	m := e.Migration(s, "")
	m.Method, m.WasRunning, m.Tracking.ReadAt = Start, true, readAt
	m.set(e.Now, Restarting, reason.New("restarting", "a drain stopped it, so it is started again"))
	return m
}

// tend returns the request, other than a move, that a job's server needs now.
func (e Env) tend(m *Move, s inventory.Server, sv *Survey) Verb {
	t := &m.Tracking
	late := e.Now.Sub(t.SentAt) > e.Policy.Timeout
	switch {
	case m.Status == Stopping:
		return e.halt(m, s)
	case m.Status == Restarting:
		return e.resume(m, s, sv)
	case m.Status != Moving || e.Now.Before(t.NotBefore):
	case sv.unconfirmed(*m, s) && s.Task == "":
		return Confirm
	case m.Method == LiveMigrate && s.Task != "" && t.Record > 0 && (late || e.Job.Cancelled && !sv.unscheduled(*m)):
		t.Aborted, m.Reason = true, reason.New("aborting", "its migration is being aborted")
		return Abort
	}
	return ""
}

// nudge paces and bounds one kind of request.
func (e Env) nudge(m *Move, s inventory.Server, verb Verb, failure reason.Reason) Verb {
	switch t := m.Tracking; {
	case s.Task != "" && e.Now.Sub(m.Since) < e.Policy.Timeout, t.Nudges > 0 && e.Now.Before(t.NotBefore):
	case t.Nudges >= maxNudges || s.Task != "":
		e.settle(m, Failed, failure)
	default:
		return verb
	}
	return ""
}

func (e Env) halt(m *Move, s inventory.Server) Verb {
	t := &m.Tracking
	switch {
	case s.State == inventory.Stopped && (t.Nudges == 0 || t.ReadAt.IsZero()):
		m.WasRunning = false
		e.settle(m, Left, reason.New("stopped", "its owner stopped it"))
		return ""
	case s.State == inventory.Stopped:
		e.settle(m, Stopped, reason.New("stopped-by-force", "%s", m.Reason.Text))
		return ""
	case s.Host != m.From:
		m.set(e.Now, Queued, inLine)
		return ""
	}
	verb := e.nudge(m, s, Stop, reason.New(codeStopFailed, "it could neither be moved nor stopped: %s", m.Reason.Text).Fix("run `openstack server stop SERVER`"))
	if verb != "" {
		t.ReadAt = s.UpdatedAt
	}
	return verb
}

func (e Env) resume(m *Move, s inventory.Server, sv *Survey) Verb {
	actions, asked := sv.Actions[m.ServerID]
	t := m.Tracking
	switch {
	case s.State == inventory.Active:
		m.Dest = s.Host
		e.settle(m, Restarted, reason.New("restarted", "running again on %s", s.Host))
	case !asked:
	case s.Task == "" && (s.State != inventory.Stopped && t.Nudges == 0 || OwnerStopped(actions) && startedSince(actions, t.ReadAt)):
		m.WasRunning = false
		e.settle(m, Left, reason.New("stopped", "its owner has changed it since the drain, so it stays %s", s.State))
	default:
		return e.nudge(m, s, Start, reason.New("restart-failed", "it is %s after %d tries to start it: %s", s.State, maxNudges, m.Reason.Text).
			Fix("read its fault with `openstack server show SERVER`, then start it"))
	}
	return ""
}
