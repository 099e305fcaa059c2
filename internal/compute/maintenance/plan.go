package maintenance

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// Check returns what is wrong with a request, whatever the state of the cloud.
func (r Request) Check() (problems []reason.Reason) {
	bad := func(wrong bool, text, remedy string) {
		if wrong {
			problems = append(problems, reason.New("bad-request", "%s", text).Fix("%s", remedy))
		}
	}
	bad(!slices.Contains([]Kind{Drain, Release, Move, Heal}, r.Kind), fmt.Sprintf("%q is not a kind of job", r.Kind), "use drain, release, move or heal")
	bad(r.Subject == "", "the request has no subject", "name a host, server or server group")
	bad(r.Parallel < 0 || r.Parallel > MaxParallel, fmt.Sprintf("%d moves at once is out of range", r.Parallel), fmt.Sprintf("choose from 1 to %d", MaxParallel))
	bad(r.Timeout < 0 || r.Timeout > 0 && r.Timeout < time.Second, "the timeout is under a second", "give a longer one, such as 30m")
	bad(r.Force && r.Kind != Drain, "only a drain can be forced", "leave that option out")
	bad(r.To != "" && r.Kind != Move, "only a single move takes a destination", "leave that option out")
	bad(r.BringBack && r.Kind != Release, "only a release brings servers back", "leave that option out")
	bad(r.IgnoreGroupPolicy && r.Kind != Drain && r.Kind != Move, "only a drain or a single move can ignore a group's policy", "leave that option out")
	return problems
}

// Foresee says what a job would do, from a survey of all its servers with room.
func Foresee(e move.Env, j Job, sv *move.Survey, hosts []placement.Host) Plan {
	plan := Plan{Kind: j.Kind, Subject: j.Subject, Steps: []Step{}, Blockers: []reason.Reason{}}
	var causes []reason.Reason
	for _, p := range move.Forecast(e, move.Source{Moves: j.Servers, Survey: sv}, hosts) {
		if p.Gone() {
			continue
		}
		s := sv.Servers[p.ServerID]
		step := Step{ServerID: p.ServerID, Name: p.Name, Action: Action(p.Method), From: p.From, To: p.Dest}
		why := final(p.Reason)
		why.Code, why.Subject = cmp.Or(string(p.Rule), why.Code), p.Name
		switch {
		case p.Status == move.Restarting:
		case p.Status == move.Queued:
			if step.Why = sideEffect(p); step.Why.IsZero() && j.Kind == Move && p.Home != "" && p.Home != cmp.Or(e.Displaced(s.ID), e.Places[p.From].Domain) {
				step.Why = reason.New("new-home", "its home domain becomes %s", p.Home)
			}
		case j.Kind == Drain && j.Force && e.Stoppable(s):
			step.Action, step.Why = Stop, why
		case j.Kind == Move || j.Kind == Drain && p.WasRunning:
			if j.Kind == Drain && e.Stoppable(s) {
				why.Remedy += "; or add --force to stop it"
			}
			step.Action, step.Why, plan.Blockers = Blocked, why, append(plan.Blockers, why)
		default:
			step.Action, step.Why, causes = Stay, why, append(causes, why)
		}
		plan.Steps = append(plan.Steps, step)
	}
	if j.Kind == Heal && len(causes) == len(plan.Steps) {
		plan.Blockers = append(plan.Blockers, causes...)
	}
	lines := make([]string, len(plan.Steps))
	for i, step := range plan.Steps {
		lines[i] = step.ServerID + string(step.Action)
	}
	slices.Sort(lines)
	plan.Digest = fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	return plan
}

func sideEffect(p move.Prospect) reason.Reason {
	switch {
	case p.Leads:
		return reason.New("together", "it leads its affinity group %s, whose policy is set aside until it has landed", p.Relaxes)
	case p.Relaxes != "":
		return reason.New("policy-ignored", "it breaks the policy of its group %s, until `lifeboat server-group heal`", p.Relaxes)
	case p.Away:
		return reason.New("displaced", "it is then outside its home domain %s", p.Home)
	case p.Reason.Code != "queued":
		return p.Reason
	}
	return reason.Reason{}
}
