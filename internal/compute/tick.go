package compute

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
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
	c.pollServices(now)
	c.readTopology(now)
	c.readCatalog(now)
	c.probe(now)
	c.takePackets()

	unready := c.assess(now)
	var changes []change
	if c.layout != nil {
		changes = c.decide(now)
	}
	if c.record(now, changes) == nil {
		stale := time.Since(now) > actWithin
		for _, ch := range changes {
			if !stale {
				c.act(now, ch)
			}
			for _, command := range ch.commands {
				c.send(now, ch.host, command)
			}
		}
	}
	c.urgent = false
	for _, h := range c.sorted {
		c.readPower(now, h)
		c.surveyIfDue(now, h)
		c.show(now, h)
		c.urgent = c.urgent || h.imminent(now)
	}
	c.forget(now)
	c.health.Store(&health{ticked: now, unready: unready})
}

// imminent reports that a host will be found failed soon, unless it shows life.
func (h *host) imminent(now time.Time) bool {
	return h.Verdict.State == detect.Suspect && h.Verdict.Due.Sub(now).Abs() < dueSoon
}

// outage says why Nova cannot be relied on just now.
func (c *Controller) outage(now time.Time) reason.Reason {
	err := c.polling.failing(now)
	switch {
	case c.observed.IsZero():
		err = c.polling.err
	case c.topology == nil:
		err = c.mapping.err
	case err == nil && (c.polling.running() || c.polling.err != nil) && now.Sub(c.observed) > novaHungAfter+5*c.pollCost:
		err = cmp.Or(c.polling.err, errors.New("no answer to the service list; check nova-api and the cells' databases"))
	}
	switch {
	case err != nil:
		return reason.New("nova-unreachable", "cannot read Nova: %v", err)
	case c.layout == nil:
		return reason.New("starting", "Nova has not been read yet")
	}
	return reason.Reason{}
}

// assess sets the holds and the verdicts, and returns why the controller is not ready, if it is not.
func (c *Controller) assess(now time.Time) (unready error) {
	var holds []reason.Reason
	c.blocked = c.outage(now)
	if c.storeErr != nil {
		holds = append(holds, reason.New("store-failing", "cannot write the store, so no new step is taken: %v", c.storeErr).
			Fix("free or mend its disk"))
	}
	if !c.blocked.IsZero() {
		holds = append(holds, c.blocked)
	}
	unready = reason.Refuse(slices.Clone(holds)...)
	if c.blocked.IsZero() && c.schedulersUp == 0 {
		c.blocked = reason.New("no-scheduler", "no nova-scheduler is up, so nothing could be placed").Fix("start one")
		holds = append(holds, c.blocked)
	}
	if err := c.probing.failing(now); err != nil {
		holds = append(holds, reason.New("cannot-probe", "cannot send probes: %v", err).Fix("mend that, or change compute.probe.method"))
	}
	if c.settings.Hold != nil {
		holds = append(holds, blockers(c.settings.Hold())...)
	}
	policy := c.settings.Policy
	if policy.Recover.RejoinOnly {
		holds = append(holds, recovery.RejoinOnly())
	}
	for _, h := range c.sorted {
		flags := h.flags()
		h.Recovering = policy.Recover.Marked(policy.Dialect, flags) || h.incident != nil && (h.incident.Phase == recovery.Fencing || !h.incident.FencedAt.IsZero())
		// Our own forced-down flag does not park a host, nor does an admin's reason once we have fenced it.
		h.Parked = recovery.Parked(policy.Dialect, flags) && (h.incident == nil || h.incident.FencedAt.IsZero())
		h.Hold = cmp.Or(c.selfHold(h), c.paused(now, h))
		h.feed.Compare(now, h.Life(), time.Time{})
	}
	holds = detect.Assess(now, c.evidence, holds, c.settings.Policy.Detect)
	c.logHolds(holds)
	c.holds = holds
	return unready
}

func (c *Controller) selfHold(h *host) reason.Reason {
	hosted := false
	if h.survey != nil && c.self.ServerID != "" {
		hosted = h.survey.Servers[c.self.ServerID].Host == h.Name
	}
	if !hosted && h.Name != c.layout.self {
		return reason.Reason{}
	}
	return reason.New("runs-lifeboat", "Lifeboat runs on this host, so the host is alive and is never fenced").
		Fix("run Lifeboat outside the hosts that it protects")
}

func (c *Controller) moveEnv(now time.Time) move.Env {
	return move.Env{Now: now, Policy: c.settings.Policy.Move, Dialect: c.settings.Policy.Dialect,
		Catalog: c.catalog, TaggedHosts: c.layout.tagged, Pools: c.layout.pools, Host: c.hostState}
}

func (c *Controller) hostState(name string) (s move.HostState) {
	if h := c.hosts[name]; h != nil {
		s.Dark, s.OffAt = h.Dark(), h.OffAt()
		if h.incident != nil && h.flags().ForcedDown {
			s.OutSince = h.incident.FencedAt
		}
		if h.incident != nil && h.incident.Proof != nil && h.decision.ProofHolds {
			s.FencedAt = h.incident.Proof.At
		}
	}
	return s
}

// decide returns a change for every open incident. It alters no incident itself:
// a decision counts only once it is recorded.
func (c *Controller) decide(now time.Time) []change {
	env := c.moveEnv(now)
	var changes []change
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
		c.track(env, h)
	}
	for _, h := range c.sorted {
		for _, m := range h.moves() {
			if m.Status == move.Moving && now.Sub(m.Tracking.SentAt) <= env.Policy.Timeout {
				c.flying++
			}
			for _, name := range m.BoundFor() {
				if dest := c.hosts[name]; dest != nil {
					dest.inbound++
				}
			}
		}
	}
	for _, h := range c.sorted {
		inc, open := c.incidentOf(now, h)
		if !open {
			continue
		}
		if !h.Heartbeat.Known && c.observed.Sub(h.listed) > forgetAfter {
			h.decision = recovery.Decision{Incident: inc.Close(now, reason.New("removed", "the host is no longer in Nova (servers: %s)", inc.Outcome()))}
		} else {
			h.decision = recovery.Decide(inc, c.view(now, h, inc))
		}
		c.claim(&h.decision.Incident)
		if phase := h.decision.Incident.Phase; inc.Phase == recovery.Suspect && (phase == recovery.Fencing || phase == recovery.Fenced) {
			c.fenceStarts = append(c.fenceStarts, now)
		}
		if h.decision.ProofHolds {
			h.proofHeld = now
		}
		changes = append(changes, change{host: h, incident: h.decision.Incident})
	}
	for i := range changes {
		c.plan(env, changes, i)
	}
	return changes
}

// track applies a new survey. What it finds is fact, so it needs no recording first.
func (c *Controller) track(env move.Env, h *host) {
	if h.survey == nil || h.tracked {
		return
	}
	h.tracked = true
	if h.incident == nil {
		h.unopened = move.Track(env, nil, h.survey, time.Time{})
		if h.outage != nil && !h.Dark() {
			h.unopened = move.Recall(h.unopened, h.survey, h.outage.lastBeat)
		}
		if !recovery.Matters(h.unopened, 0) {
			h.outage = nil
		}
		return
	}
	inc := *h.incident
	inc.Servers = move.Track(env, inc.Servers, h.survey, inc.Adopted)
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
		ProofHeld: h.proofHeld, Inbound: h.inbound, Failures: len(h.recentFailures(now)),
		Dialect: c.settings.Policy.Dialect, Started: c.started, Spare: c.spareView(h, inc), RecentFences: len(c.fenceStarts),
		Blocked: c.blocked, Frozen: c.frozen(now, h), DryRun: c.dryRun,
		FenceErr: h.fencing.err, ServiceErr: h.updating.err, PowerOnErr: h.switching.err, WithdrawErr: h.withdrawing.err, SurveyErr: h.surveying.err,
	}
	if h.survey != nil {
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

// plan lets the mover use a host's latest survey, if it is fresh and has led to no request yet.
func (c *Controller) plan(env move.Env, changes []change, i int) {
	ch := &changes[i]
	h, work := ch.host, ch.host.decision.Work
	if h.survey == nil || h.spent || h.plannedFor == work || env.Now.Sub(h.surveyEnded) > sendWithin || work == recovery.Rest {
		return
	}
	h.plannedFor = work
	moves := ch.incident.Servers
	if h.survey.Room != nil && c.blocked.IsZero() && (work == recovery.Estimate || work == recovery.Send) {
		var others []move.Source
		for j, other := range changes {
			if j != i {
				others = append(others, other.source())
			}
		}
		src := move.Source{Moves: moves, Survey: h.survey, Sending: work == recovery.Send}
		if spare := ch.incident.Spare; spare != nil && c.settings.Policy.Recover.SpareTarget {
			src.Target = spare.Host
		}
		moves, ch.commands = move.Plan(env, src, h.Heartbeat.Row.Zone, c.destinations(h.survey.Room), others)
	}
	if c.frozen(env.Now, h).IsZero() {
		var more []move.Command
		moves, more = move.Settle(env, moves, h.survey, work == recovery.Restart && h.surveyedBack)
		ch.commands = append(ch.commands, more...)
	}
	ch.incident.Servers = moves
	h.spent = len(ch.commands) > 0
}

func (ch change) source() move.Source {
	d := ch.host.decision
	// A host whose fence is going well will soon want room too.
	soon := d.Fence && ch.host.fencing.err == nil || d.ProofHolds && d.Service != nil && ch.host.updating.err == nil ||
		d.ProofHolds && d.Incident.Phase == recovery.Fenced && d.Next == "evacuate" && ch.host.surveying.err == nil
	return move.Source{Moves: ch.incident.Servers, Survey: ch.host.survey, Sending: d.Work == recovery.Send || soon}
}

// destinations returns the hosts that Nova would schedule to.
func (c *Controller) destinations(room *move.Room) []placement.Host {
	hosts := make([]placement.Host, 0, len(c.sorted))
	for _, h := range c.sorted {
		row := h.Heartbeat.Row
		provider, hasRoom := room.Providers[h.Name]
		if h.node == nil || !h.Heartbeat.Known || !row.Up || row.Disabled || row.ForcedDown || !hasRoom && room.Providers != nil {
			continue
		}
		hosts = append(hosts, placement.Host{Name: h.Name, Zone: row.Zone, Free: provider.Free, Traits: provider.Traits,
			Doubtful: h.Dark() || h.Overdue() || h.incident != nil && h.incident.Phase != recovery.Rejoining})
	}
	return hosts
}
