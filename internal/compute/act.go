package compute

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
)

// act starts what a recorded decision asks for, and stops what it no longer does.
func (c *Controller) act(now time.Time, ch change) {
	h, d := ch.host, ch.host.decision
	switch {
	case !d.Fence:
		h.fencing.stop()
	case h.fenceReady(now) && !h.switching.running():
		c.fence(h)
	}
	switch {
	case !d.PowerOn && (d.Fence || !d.Incident.PowerOwed || h.switching.running()):
		h.switching.stop()
	case d.PowerOn && h.switching.ready(now, 30*time.Second, 10*time.Minute) && !h.fencing.running():
		c.powerOn(h, d.Incident.Level)
	}
	if d.Service == nil {
		// An update under way is left to finish: its answer tells what Nova now holds.
		h.updating.forgive()
	} else {
		c.update(now, h, *d.Service)
	}
	if d.Spare != nil {
		c.update(now, c.hosts[d.Incident.Spare.Host], *d.Spare)
	}
}

func (h *host) fenceReady(now time.Time) bool {
	if errors.Is(h.fencing.err, fence.ErrLogin) {
		// Repeated bad passwords can lock the account.
		return h.fencing.ready(now, 30*time.Second, 5*time.Minute)
	}
	return h.fencing.ready(now, 2*time.Second, 30*time.Second)
}

func (c *Controller) fence(h *host) {
	t := &h.fencing
	launch(c, t, h.fencer.Fence, func(proof fence.Proof, err error) {
		if err != nil || h.incident == nil || h.incident.Phase != recovery.Fencing {
			return
		}
		h.incident = new(h.incident.Proved(t.ended, proof))
		_, power := h.level()
		power.Observe(fence.Off, nil, t.ended, t.ended)
		h.proofHeld = t.ended
	})
}

func (c *Controller) powerOn(h *host, level int) {
	t, fencer := &h.switching, h.fencer
	launch(c, t, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, fencer.PowerOn(ctx, level)
	}, func(_ struct{}, err error) {
		if err == nil {
			h.sawPower(fence.On, t.ended)
		}
	})
}

// sawPower takes the read that ended a power command.
func (h *host) sawPower(state fence.Power, at time.Time) {
	h.Power.Observe(state, nil, at, at)
	h.feed = detect.Power{}
	h.CountAfresh(at)
}

func (c *Controller) update(now time.Time, h *host, change inventory.ServiceChange) {
	t, cloud, id := &h.updating, c.settings.Cloud, h.Heartbeat.Row.ID
	if !t.ready(now, time.Second, 15*time.Second) {
		return
	}
	launch(c, t, func(ctx context.Context) (inventory.Service, error) {
		return cloud.UpdateService(ctx, id, change)
	}, func(row inventory.Service, err error) {
		h.wrote = t.ended
		if err == nil {
			h.Wrote(row, t.ended)
		}
	})
}

func (c *Controller) send(decided time.Time, h *host, command move.Command) {
	cloud, id := c.settings.Cloud, command.ServerID
	launch(c, &task{}, func(ctx context.Context) (_ struct{}, err error) {
		if age := time.Since(decided); age > actWithin {
			return struct{}{}, fmt.Errorf("%w: recording it took %s; check the store's disk", inventory.ErrNotSent, age.Round(time.Second))
		}
		switch command.Verb {
		case move.Evacuate:
			err = cloud.Evacuate(ctx, id, command.Dest)
		case move.Start:
			err = cloud.Start(ctx, id)
		case move.Stop:
			err = cloud.Stop(ctx, id)
		case move.HardReboot:
			err = cloud.HardReboot(ctx, id)
		case move.Unlock:
			err = cloud.Unlock(ctx, id)
		}
		return struct{}{}, err
	}, func(_ struct{}, err error) {
		if h.incident != nil {
			inc := *h.incident
			inc.Servers = move.Answered(c.moveEnv(time.Now()), inc.Servers, command, err)
			h.incident = &inc
		}
	})
}

// downSurveyEvery is how often a failed host with nothing to recover is looked at again.
const downSurveyEvery = 30 * time.Second

// surveyPause says how long after one survey of a host the next is due, if one is wanted at all.
func (c *Controller) surveyPause(now time.Time, h *host) (pause time.Duration, wanted bool) {
	inc, work := h.incident, h.decision.Work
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
	case h.survey == nil, inc.Proof != nil && !h.surveyedSince(inc.Proof.At), work == recovery.Restart && !h.surveyedBack,
		inc.Spare.Open() && inc.Spare.State == recovery.SpareEnabled && !h.surveyedSince(inc.Spare.Since):
		return 0, true
	case move.Count(inc.Servers, move.Move.Unfinished) == 0 && inc.Phase == recovery.Rejoining && !inc.Spare.Open():
		return 0, false
	case work == recovery.Send && move.Count(inc.Servers, move.Is(move.Queued)) > 0:
		return 500 * time.Millisecond, true
	case work == recovery.Restart, move.Count(inc.Servers, move.Is(move.Moving))+move.Count(inc.Servers, move.Is(move.Stopping)) > 0:
		return time.Second, true
	}
	return 5 * time.Second, true
}

// flightCheckEvery is how often moves whose records show nothing new are looked at in full.
const flightCheckEvery = 5 * time.Second

func (c *Controller) surveyIfDue(now time.Time, h *host) {
	t := &h.surveying
	pause, wanted := c.surveyPause(now, h)
	if !wanted && h.incident == nil && h.Verdict.Quiet.IsZero() {
		h.survey, h.unopened = nil, nil
		t.stop()
	}
	if pause > 0 {
		// Nova gets as much time for the moves as for telling us about them.
		pause = max(pause, 2*t.cost())
	}
	if !wanted || !t.due(now, pause) || !t.ready(now, time.Second, 5*time.Second) {
		return
	}
	// When many hosts are silent and held, Nova is spared a request for each at once.
	routine := !h.Verdict.Quiet.IsZero() && h.Verdict.State != detect.Failed && !h.imminent(now) && (h.incident == nil || h.incident.Phase == recovery.Suspect)
	if routine && (c.routineSurveys >= surveyCalls || !t.due(now, downSurveyEvery)) {
		return
	} else if routine {
		c.routineSurveys++
	}
	moves, work := h.moves(), h.decision.Work
	if h.incident == nil {
		moves, work = nil, recovery.List
	}
	waiting := move.Count(moves, func(m move.Move) bool { return m.Movable() || m.Status == move.Failed })
	s := &surveyor{cloud: c.settings.Cloud, env: c.moveEnv(now), hostOf: c.layout.hostOf, moves: moves, back: work == recovery.Restart,
		room: (work == recovery.Estimate || work == recovery.Send) && (waiting > 0 || len(moves) == 0 || !h.surveyedSince(h.incident.SilentAt))}
	// While moves only fly, their records alone are read, until all have ended or one has failed.
	if flying := move.Count(moves, move.Is(move.Moving)); flying > 0 && work == recovery.Send && waiting == 0 && h.surveyedSince(now.Add(-flightCheckEvery)) {
		s.enough = func(sv *move.Survey) bool {
			return move.Count(moves, sv.Ended) < flying && move.Count(moves, sv.Failed) == 0
		}
	}
	if h.incident != nil && h.incident.Spare.Open() && move.Count(moves, move.Is(move.Queued)) == 0 {
		s.spare = h.incident.Spare.Host
	}
	name := h.Name
	launch(c, t, func(ctx context.Context) (*move.Survey, error) {
		if routine {
			defer c.post(func() { c.routineSurveys-- })
		}
		return s.run(ctx, name)
	}, func(sv *move.Survey, _ error) {
		if sv != nil {
			h.survey, h.surveyEnded, h.surveyedBack, h.tracked, h.spent, h.plannedFor = sv, t.ended, s.back, false, false, recovery.Rest
			if sv.Room != nil {
				c.blind = sv.Room.Providers == nil
			}
		}
	})
}
