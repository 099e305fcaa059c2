package maintenance

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// attempts bounds the migrations tried for one server. Its guest runs meanwhile, so there is no need to insist.
const attempts = 3

// Env returns the mover's view of the cloud on a job's terms. Spared is the server that runs Lifeboat.
func (j Job) Env(e move.Env, spared string) move.Env {
	p := &e.Policy
	p.Parallel, p.Timeout, p.Attempts = cmp.Or(j.Parallel, DefaultParallel), cmp.Or(j.Timeout, DefaultTimeout), attempts
	p.PerHost, p.Stagger, p.Ordered = 0, 0, false
	e.Job = &move.Job{Force: j.Force, Spared: spared, IgnoreGroups: j.IgnoreGroupPolicy, Homeward: j.Kind == Return, Group: j.Group, Cancelled: j.CancelledBy != ""}
	return e
}

// View is what a decision on a job may use, beside the mover's view.
type View struct {
	// Survey is nil unless it is fresh and has led to no request yet.
	Survey *move.Survey
	// Hosts are those that Nova would schedule to, and Others the moves that compete for them.
	Hosts  []placement.Host
	Others []move.Source
	// Hold says why no move may begin. Frozen means that nothing may be stopped or started either.
	Hold   reason.Reason
	Frozen bool
}

// Decide returns a job's next state, and the requests to send once that is recorded.
func Decide(e move.Env, j Job, v View) (Job, []move.Command) {
	j.Why = v.Hold
	if j.CancelledBy != "" {
		j.Servers, j.Why = move.Cancel(e, j.Servers), reason.New("cancelling", "cancelled by %s; waiting for what is under way", j.CancelledBy)
	}
	var commands []move.Command
	sv := v.Survey
	going := v.Hold.IsZero() && j.CancelledBy == ""
	// Only a reading of every server, with room, shows that nothing more can move.
	whole := going && sv != nil && sv.Earlier == nil && sv.Room != nil
	if going && sv != nil && sv.Room != nil {
		j.Servers, commands = move.Plan(e, move.Source{Moves: j.Servers, Survey: sv, Sending: true}, v.Hosts, v.Others)
	}
	if whole {
		j.Servers = move.Force(e, j.Servers, sv)
	}
	if sv != nil {
		moves, more := move.Settle(e, j.Servers, sv, false)
		// A migration that has begun is seen to its end, even in a pause.
		if !v.Frozen || !slices.ContainsFunc(more, func(c move.Command) bool { return c.Verb == move.Start || c.Verb == move.Stop }) {
			j.Servers, commands = moves, append(commands, more...)
		}
	}
	if (whole || j.CancelledBy != "") && !j.Active(e.Now) {
		j = j.close(e.Now)
	}
	return j, commands
}

// Active reports that some server is on its way, or may yet be.
func (j Job) Active(now time.Time) bool {
	return slices.ContainsFunc(j.Servers, func(m move.Move) bool { return m.Active(now) })
}

// missed reports a server for which a job has not done what was asked.
func (j Job) missed(m move.Move) bool {
	switch {
	case m.Gone() || m.Status == move.Stopped || m.Status == move.Restarted:
		return m.Status == move.Moved && (m.Reason.Remedy != "" || m.To != "" && m.Dest != m.To)
	case j.Kind == Drain || m.Method == move.Start:
		return m.WasRunning || m.Status == move.Failed
	}
	return true
}

func (j Job) close(now time.Time) Job {
	j.Closed, j.Servers = now, slices.Clone(j.Servers)
	for i := range j.Servers {
		if m := &j.Servers[i]; m.Status == move.Waiting {
			m.Status, m.Reason = move.Left, final(m.Reason)
		}
	}
	missed, outcome := move.Count(j.Servers, j.missed), move.Outcome(j.Servers)
	switch j.Done = missed == 0 && j.CancelledBy == ""; {
	case j.Done:
		j.Why = reason.New("done", "done (servers: %s)", outcome)
	case j.CancelledBy != "":
		j.Why = reason.New("cancelled", "cancelled by %s (servers: %s)", j.CancelledBy, outcome)
	default:
		j.Why = reason.New("incomplete", "not done for %s (servers: %s)", reason.Count(missed, "server"), outcome).
			Fix("`lifeboat jobs %s` gives the cause and remedy for each", j.ID)
	}
	return j
}

// final drops the promise that a server moves by itself, which only a recovery keeps.
func final(why reason.Reason) reason.Reason {
	why.Remedy = strings.Replace(why.Remedy, placement.AddRoom, "free or add room", 1)
	return why
}
