package compute

import (
	"cmp"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

const (
	// sendWithin is how old a survey may be, once read, when requests are sent from it.
	sendWithin = 2 * time.Second
	// actWithin is how old a decision may be when it is acted on. A stalled disk or a frozen process can make it older.
	actWithin = 5 * time.Second
	// forgetAfter is how long Nova must leave a host out of its list before it is taken as deleted.
	forgetAfter = 10 * time.Minute
	// novaHungAfter is when a poll with no answer counts as a failure.
	novaHungAfter = 15 * time.Second
)

// change is what one tick wants to record for a host, and then to send.
type change struct {
	host     *host
	incident recovery.Incident
	commands []move.Command
}

func (c *Controller) tick(now time.Time) {
	c.noteStall(now)
	c.pollServices(now)
	c.readTopology(now)
	c.readCatalog(now)
	c.probe(now)
	c.takePackets()

	unready := c.assess(now)
	c.tendFenceTest(now)
	var changes []change
	aware := c.layout != nil && c.caughtUp()
	if aware {
		changes = c.decide(now)
	}
	if c.record(now, changes) == nil {
		stale := c.now().Sub(now) > actWithin
		for _, ch := range changes {
			if !stale {
				c.act(now, ch)
			}
			c.sendAll(now, ch.host, ch.commands)
		}
		if aware && !stale {
			c.tendLocks(now)
			c.runJobs(now, changes)
			c.tendOverrides(now)
			c.watchGuests(now)
			c.keepUp(now)
		}
	}
	c.urgent = false
	for _, h := range c.sorted {
		c.readPower(now, h)
		c.surveyIfDue(now, h)
		c.checkBlip(now, h)
		c.show(now, h)
		c.urgent = c.urgent || h.imminent(now) || h.incident != nil && h.decision.WantsRow
	}
	c.forget(now)
	c.health.Store(&health{ticked: now, unready: unready})
}

// imminent reports that a host will be found failed soon, unless it shows life.
func (h *host) imminent(now time.Time) bool {
	return h.Verdict.State == detect.Suspect && h.Verdict.Due.Sub(now).Abs() < dueSoon
}

// decide returns a change for every open incident. It alters no incident itself:
// a decision counts only once it is recorded.
func (c *Controller) decide(now time.Time) []change {
	env := c.moveEnv(now)
	var changes []change
	var troubled []*host
	clear(c.claimed)
	c.flying = 0
	c.fenceStarts = slices.DeleteFunc(c.fenceStarts, func(t time.Time) bool { return now.Sub(t) >= c.settings.Policy.Recover.FenceWindow })
	for _, h := range c.sorted {
		h.inbound = 0
		c.claim(h.incident)
		if h.incident != nil || !h.Hold.IsZero() {
			h.outage = nil
		} else if h.survey == nil && h.outage == nil && c.lost(now, h) {
			h.outage = &outage{began: h.Verdict.Quiet, lastBeat: h.Heartbeat.Row.UpdatedAt}
		}
		if h.survey != nil && !h.tracked {
			c.track(env, h)
		}
		// Most hosts have nothing that an incident could come from.
		if h.incident != nil || h.survey != nil || h.unopened != nil || h.flags().Disabled {
			troubled = append(troubled, h)
		}
	}
	env.Unread = unreadOn(troubled)
	for _, h := range troubled {
		for _, m := range h.moves() {
			if env.Policy.TakesTurn(m, now) {
				c.flying++
			}
			for _, name := range boundFor(env, m) {
				if dest := c.hosts[name]; dest != nil {
					dest.inbound++
				}
			}
		}
	}
	for _, h := range troubled {
		inc, open := c.incidentOf(now, h)
		if !open {
			continue
		}
		h.noteForcedDown(now)
		if !h.Heartbeat.Known && c.observed.Sub(h.listed) > forgetAfter {
			h.decision = recovery.Decision{Incident: inc.Close(now, reason.New("removed", "the host is no longer in Nova (servers: %s)", inc.Outcome()))}
		} else {
			h.decision = recovery.Decide(inc, c.view(now, h, inc))
		}
		c.claim(&h.decision.Incident)
		if phase := h.decision.Incident.Phase; inc.Phase == recovery.Suspect && (phase == recovery.Fencing || phase == recovery.Fenced) {
			c.fenceStarts = append(c.fenceStarts, now)
		}
		h.surveyedBack = h.surveyedBack && h.decision.Work == recovery.Restart
		if h.decision.ProofHolds {
			h.proofHeld = h.decision.StoppedAt
		}
		changes = append(changes, change{host: h, incident: h.decision.Incident})
	}
	noteUnread(changes)
	known := destinationsOf{}
	for i := range changes {
		c.plan(env, changes, i, known)
	}
	return changes
}

// track applies a new survey. What it finds is fact, so it needs no recording first.
func (c *Controller) track(env move.Env, h *host) {
	h.tracked = true
	if h.incident == nil {
		h.unopened = move.Track(env, nil, h.survey, c.lateMovesUntil(h))
		if h.outage != nil && !h.Dark() {
			h.unopened = move.Recall(h.unopened, h.survey, h.outage.lastBeat, h.outage.booted)
		}
		if !recovery.Matters(h.unopened, 0) {
			h.outage = nil
		}
		return
	}
	inc := *h.incident
	inc.Servers = move.Track(env, inc.Servers, h.survey, c.lateMovesUntil(h))
	if !inc.LastBeat.IsZero() {
		inc.Servers, inc.LastBeat = move.Recall(inc.Servers, h.survey, inc.LastBeat, time.Time{}), time.Time{}
	}
	h.incident = &inc
}

// incidentOf returns a host's open incident, or a new one if the host calls for it.
func (c *Controller) incidentOf(now time.Time, h *host) (inc recovery.Incident, open bool) {
	switch policy := &c.settings.Policy; {
	case h.incident != nil:
		inc = *h.incident
		inc.DryRun = inc.DryRun && c.dryRun
		return inc, true
	case h.node == nil || !h.Heartbeat.Known:
		return inc, false
	case policy.Recover.Marked(policy.Dialect, h.flags()):
		inc = recovery.Adopt(now, now.Add(policy.Move.LateRequests), h.Name, policy.Dialect.Read(h.flags()), h.flags().ForcedDown)
		h.survey, h.unopened = nil, nil
	case c.lost(now, h) && h.survey != nil && now.Sub(h.surveyEnded) < downSurveyEvery && recovery.Matters(h.unopened, h.inbound):
		began := h.Verdict.Quiet
		if h.outage != nil {
			began = h.outage.began
		}
		inc = recovery.Open(now, began, h.Name, reason.New("fell-silent", "last sign of life"))
		if h.outage != nil && !h.outage.rebooted.IsZero() {
			inc = recovery.Open(now, began, h.Name, reason.New("rebooted", "the host has rebooted"))
			inc.SilentAt = h.outage.rebooted
		}
		inc.Servers = append(inc.Servers, h.unopened...)
	default:
		return inc, false
	}
	inc.DryRun = c.dryRun
	return inc, true
}

// lost reports that the host's guests may be down. It need not be failed yet, or
// free to be fenced: its servers must be restarted all the same if it returns.
func (c *Controller) lost(now time.Time, h *host) bool {
	unheard := h.Unheard() && now.Sub(h.Verdict.Quiet) > c.settings.Policy.Detect.SilentFor+dueSoon
	return h.Verdict.State == detect.Failed || h.outage != nil || h.Heartbeat.Known && h.Hold.IsZero() && (h.Verdict.Off || unheard)
}

func (h *host) surveyedSince(t time.Time) bool { return h.survey != nil && !h.survey.Began.Before(t) }

func (c *Controller) view(now time.Time, h *host, inc recovery.Incident) recovery.View {
	_, power := h.level()
	v := recovery.View{
		Now: now, Policy: c.settings.Policy.Recover, Host: &h.Host, HasDevice: h.fencer != nil, Power: *power,
		ProofHeld: h.proofHeld, ForcedAt: h.forcedAt, Inbound: h.inbound, Failures: len(h.recentFailures(now)),
		Dialect: c.settings.Policy.Dialect, Started: c.awake, Spare: c.spareView(h, inc), RecentFences: len(c.fenceStarts),
		Blocked: c.blocked, Frozen: c.frozen(now, h), DryRun: c.dryRun,
		FenceErr: h.fencing.err, ServiceErr: h.updating.err, PowerOnErr: h.switching.err, WithdrawErr: h.withdrawing.err, SurveyErr: h.surveying.err,
	}
	if h.locked() {
		v.Lock = h.lock.Marker()
	}
	if h.survey != nil {
		v.Estimated = h.survey.Room != nil && h.plannedFor == recovery.Estimate && c.blocked.IsZero()
		v.SurveyedBack = h.surveyedBack
		v.Surveyed, v.SurveyEnded, v.SurveyErr = h.survey.Began, h.surveyEnded, cmp.Or(v.SurveyErr, h.survey.RoomErr)
	}
	return v
}

// frozen says why nothing may be changed for a host.
func (c *Controller) frozen(now time.Time, h *host) reason.Reason {
	switch {
	case c.dryRun:
		return reason.New("dry-run", "dry run")
	case h.manual > 0:
		return reason.New("operator", "an operator is switching the host's power")
	}
	return c.paused(now, h)
}
