package compute

import (
	"context"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/when"
)

const (
	// downSurveyEvery is how often a silent host that is not being recovered is looked at again.
	downSurveyEvery = 30 * time.Second
	// slowSurveyEvery is how often moves that wait, or whose records show nothing new, are looked at in full.
	slowSurveyEvery = 5 * time.Second
)

// hasTurn reports that the bounds on moves in flight leave room for another from this host.
func (c *Controller) hasTurn(h *host) bool {
	p := c.settings.Policy.Move
	return c.flying < p.Parallel && (p.PerHost == 0 || move.Count(h.moves(), move.Is(move.Moving)) < p.PerHost)
}

// surveyPause says how long after one survey of a host the next is due, if one is wanted at all.
func (c *Controller) surveyPause(now time.Time, h *host) (pause time.Duration, wanted bool) {
	inc, work := h.incident, h.decision.Work
	count := func(s move.Status) int { return move.Count(inc.Servers, move.Is(s)) }
	switch {
	case inc == nil && h.imminent(now):
		return 2 * dueSoon, true
	case inc == nil && c.lost(now, h):
		if h.survey == nil {
			return 0, true
		}
		return downSurveyEvery, true
	case inc == nil || work == recovery.Rest:
		return 0, false
	case h.survey == nil, inc.Relapses > 0 && !h.surveyedSince(inc.SilentAt), inc.Proof != nil && !h.surveyedSince(when.Later(inc.Proof.At, h.forcedAt)), work == recovery.Restart && !h.surveyedBack,
		inc.Spare.Open() && inc.Spare.State == recovery.SpareEnabled && !h.surveyedSince(inc.Spare.Since):
		return 0, true
	case move.Count(inc.Servers, move.Move.Unfinished) == 0 && inc.Phase == recovery.Rejoining && !inc.Spare.Open():
		// One that was started while the host was briefly up must be found.
		return downSurveyEvery, h.Verdict.State == detect.Failed
	case work == recovery.Send && count(move.Queued) > 0 && (c.hasTurn(h) || count(move.Moving) > 0):
		return 500 * time.Millisecond, true
	case work == recovery.Restart, count(move.Moving)+count(move.Stopping) > 0:
		return time.Second, true
	}
	return slowSurveyEvery, true
}

func (c *Controller) surveyIfDue(now time.Time, h *host) {
	t := &h.surveying
	pause, wanted := c.surveyPause(now, h)
	if !wanted && h.incident == nil && h.Verdict.Quiet.IsZero() {
		h.survey, h.unopened = nil, nil
		t.stop()
	}
	if pause > 0 {
		// Nova gets as much time for the moves as for telling us about them.
		pause = max(pause, 2*t.usual())
	}
	if !wanted || !t.due(now, pause) || !t.ready(now, time.Second, slowSurveyEvery) {
		return
	}
	// When many hosts are silent and held, Nova is spared a request for each at once.
	routine := !h.Verdict.Quiet.IsZero() && h.Verdict.State != detect.Failed && !h.imminent(now) &&
		(h.incident == nil || h.incident.Phase == recovery.Suspect)
	if routine && (c.routineSurveys >= surveyCalls || !t.due(now, downSurveyEvery)) {
		return
	} else if routine {
		c.routineSurveys++
	}
	s, name := c.surveyor(now, h), h.Name
	launch(c, t, func(ctx context.Context) (*move.Survey, error) {
		if routine {
			defer c.post(func() { c.routineSurveys-- })
		}
		return s.run(ctx, name)
	}, func(sv *move.Survey, _ error) {
		if sv == nil {
			return
		}
		h.survey, h.surveyEnded, h.surveyedBack = sv, t.ended, s.back
		h.tracked, h.spent, h.plannedFor = false, false, recovery.Rest
		c.took(sv)
	})
}

// newSurveyor keeps nothing that reads the loop's state.
func (c *Controller) newSurveyor(env move.Env) *surveyor {
	env.Host, env.Override, env.Displaced, env.Tended = nil, nil, nil, nil
	return &surveyor{now: c.now, cloud: c.settings.Cloud, env: env, hostOf: c.layout.hostOf, policies: c.overrides.originals()}
}

// took checks the room of a survey that has come in.
func (c *Controller) took(sv *move.Survey) {
	switch {
	case sv.Room == nil:
	case c.overrides.misread(sv):
		sv.Room = nil
	default:
		c.blind = sv.Room.Providers == nil
	}
}

// surveyor asks for no more than the host's next step can use.
func (c *Controller) surveyor(now time.Time, h *host) *surveyor {
	s := c.newSurveyor(c.moveEnv(now))
	inc, work := h.incident, h.decision.Work
	if inc == nil {
		return s
	}
	moves := inc.Servers
	s.moves, s.back, s.shared = moves, work == recovery.Restart, c.layout.room
	flying, queued := move.Count(moves, move.Is(move.Moving)), move.Count(moves, move.Is(move.Queued))
	waiting := move.Count(moves, func(m move.Move) bool { return m.Movable() || m.Status == move.Failed })
	s.room = (work == recovery.Estimate || work == recovery.Send) && (waiting > 0 || len(moves) == 0 || !h.surveyedSince(inc.SilentAt)) &&
		(c.hasTurn(h) || flying > 0 || waiting > queued)
	if inc.Spare.Open() && queued == 0 {
		s.spare = inc.Spare.Host
	}
	// While nothing can be sent, the records alone are read: until one has failed,
	// or ended and left a turn that a server waits for, or all have ended.
	if flying > 0 && work == recovery.Send && (waiting == 0 || !c.hasTurn(h)) && h.surveyedSince(now.Add(-slowSurveyEvery)) {
		s.enough = func(sv *move.Survey) bool {
			ended := move.Count(moves, sv.Ended)
			return ended == 0 || waiting == 0 && ended < flying && move.Count(moves, sv.Failed) == 0
		}
	}
	return s
}
