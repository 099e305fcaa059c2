package move

import (
	"cmp"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/reason"
)

const (
	codeStillRunning = "still-running"
	maxNudges        = 3
	// nudgeWait lets a start, reboot or stop show in the server's task before another is sent.
	nudgeWait = 10 * time.Second
)

// Settle returns the requests that give servers their owners' intended state:
// a stop that a move overtook, and, if the host is back, a start for each
// server that ran on it and did not leave. For a job, it returns those that end its moves.
func Settle(e Env, moves []Move, sv *Survey, back bool) ([]Move, []Command) {
	moves = slices.Clone(moves)
	var commands []Command
	for i := range moves {
		m := &moves[i]
		s, read := sv.Servers[m.ServerID]
		// Another tool locked it for a move that it did not finish.
		if read && s.Locked && s.LockReason != "" && s.LockReason == e.Dialect.LockReason && m.Tracking.Unlocks < maxNudges {
			m.Tracking.Unlocks++
			commands = append(commands, Command{Verb: Unlock, ServerID: m.ServerID})
		}
		var verb Verb
		switch {
		case !read || !m.Unfinished():
		case e.Job != nil:
			verb = e.tend(m, s, sv)
		case m.Status == Moving:
		case m.Status == Stopping:
			verb = e.stop(m, s, sv)
		case back:
			verb = e.restart(m, s, sv)
		}
		if verb != "" {
			t := &m.Tracking
			t.Nudges++
			if t.NotBefore = e.Now.Add(nudgeWait); m.Status != Moving {
				t.SentAt = e.Now
			}
			if verb == HardReboot {
				// Nova takes a second one too, so one that comes late would hit the running guest.
				t.NotBefore = e.Now.Add(e.Policy.LateRequests)
			}
			commands = append(commands, Command{Verb: verb, ServerID: m.ServerID, Record: t.Record, Sent: e.Now})
		}
	}
	return moves, commands
}

// Recall returns the moves of a host that was first surveyed after its return,
// when Nova may already have marked its dead guests as stopped. Settle tells
// those from the rest by their actions.
func Recall(moves []Move, sv *Survey, lastBeat, booted time.Time) []Move {
	moves = slices.Clone(moves)
	for i := range moves {
		if m, s := &moves[i], sv.Servers[moves[i].ServerID]; s.State == inventory.Stopped && s.UpdatedAt.After(lastBeat) && !marks.StaysStopped(s) {
			m.WasRunning, m.Tracking.StoppedAfter, m.Tracking.Booted = true, lastBeat, booted
		}
	}
	return moves
}

func (e Env) settle(m *Move, status Status, why reason.Reason) {
	m.set(e.Now, status, why)
	m.Tracking.Settled = true
}

func (e Env) stop(m *Move, s inventory.Server, sv *Survey) Verb {
	if s.State != inventory.Active && s.Host == sv.Host {
		e.settle(m, Left, reason.New("stopped", "its owner stopped it"))
		return ""
	}
	return e.nudge(m, s, Stop, reason.New(codeStopFailed, "it runs on %s though its owner asked for a stop: %s", s.Host, m.Reason.Text).
		Fix("run `openstack server stop SERVER`"))
}

func (e Env) restart(m *Move, s inventory.Server, sv *Survey) Verb {
	t := &m.Tracking
	actions, asked := sv.Actions[m.ServerID]
	if _, told := sv.Runs[m.ServerID]; !told && mayRun(s) {
		// The actions were read for a move that was in flight.
		asked = false
	}
	nudged := m.Status == Restarting
	switch {
	case !m.WasRunning:
		e.settle(m, Left, reason.New("stopped", "it was not running, and its host has returned"))
	case s.Task != "":
		e.await(m, "it is "+s.Task)
	case !asked:
		// Nova's own power sync will stop it if it does not run, and then it is started.
		if cause := sv.Causes[m.ServerID]; cause != "" {
			e.await(m, "its hypervisor does not say whether it runs: "+cause)
		}
	case sv.Runs[m.ServerID]:
		switch {
		case nudged && overtook(actions, t.ReadAt):
			m.set(e.Now, Stopping, reason.New("stop-wins", "it is stopped again, as its owner asked"))
		case nudged, m.Status == Restarted:
			e.settle(m, Restarted, reason.New("restarted", "running on its host again"))
		default:
			e.settle(m, Left, reason.New(codeStillRunning, "it runs on its host, which has returned"))
		}
	case nudged && e.Now.Before(t.NotBefore):
		// The request may still arrive, and undo a stop that came since.
	case s.State != inventory.Active && s.State != inventory.Stopped && s.State != inventory.Error:
		e.settle(m, Left, reason.New("state", "it is %s", s.State))
	case OwnerStopped(actions) && s.State != inventory.Active:
		e.settle(m, Left, reason.New("stopped", "its owner stopped it"))
	case !nudged && !t.StoppedAfter.IsZero() && (len(actions) == 0 || actions[0].Name != string(Stop) || actions[0].At.Before(t.StoppedAfter)):
		m.WasRunning = false
		e.settle(m, Left, reason.New("stopped", "it was stopped before its host failed"))
	case !nudged && !t.Booted.IsZero() && !LostToBoot(actions, t.Booted):
		m.WasRunning = false
		e.settle(m, Left, reason.New("stopped", "it may have run since its host booted, and been powered off from inside").
			Fix("if it should run, run `openstack server start SERVER`"))
	case nudged && t.Nudges >= maxNudges:
		e.settle(m, Failed, reason.New("restart-failed", "it is %s after %d tries to restart it: %s", s.State, maxNudges, m.Reason.Text).
			Fix("read its fault with `openstack server show SERVER`, then hard reboot it"))
	case e.Now.Before(e.LateUntil):
		m.set(e.Now, Restarting, e.lateRequests())
		t.ReadAt, t.NotBefore = s.UpdatedAt, e.LateUntil
	default:
		if !nudged || t.Nudges == 0 {
			m.set(e.Now, Restarting, reason.New("restarting", "its host has returned, so it is restarted in place"))
		}
		t.ReadAt, t.Awaited = s.UpdatedAt, time.Time{}
		if s.State == inventory.Stopped {
			return Start
		}
		return HardReboot
	}
	return ""
}

func (e Env) lateRequests() reason.Reason {
	return reason.New("late-requests", "a request sent before the records were lost could still reach Nova; waiting %s for that", e.Policy.LateRequests)
}

// await waits, but not for ever, for what keeps a server from being restarted.
func (e Env) await(m *Move, what string) {
	t := &m.Tracking
	if t.Awaited = cmp.Or(t.Awaited, e.Now); e.Now.Sub(t.Awaited) > e.Policy.Timeout {
		e.settle(m, Failed, reason.New("restart-failed", "its host has returned, but after %s %s", e.Policy.Timeout, what).
			Fix("if it does not run, run `openstack server set --state error SERVER`, then hard reboot it"))
	}
}
