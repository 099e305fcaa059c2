package recovery

import (
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

const (
	// agentStarts is the least time from a kernel's first answer until nova-compute starts guests.
	agentStarts = 2 * time.Second
	// listingWait is how long a source that has come on is left to boot while its servers are read.
	listingWait = 2 * time.Second
	// offFreshFor is how old a read of "off" may be when a fence begins on its word. After a hold it can be a minute old.
	offFreshFor = 5 * time.Second
)

// decideUnfenced decides for a host that has been found failed and is not proven stopped.
func decideUnfenced(inc Incident, v View) Decision {
	if inc.Order != nil && !v.orderStands(inc) {
		inc.Order = nil
	}
	verdict := v.Host.Verdict
	wait := func(why reason.Reason) Decision {
		return Decision{Incident: inc, Next: "wait", Why: why, Work: List}
	}
	switch {
	case inc.Order != nil && inc.Order.By != "" && !inc.Order.Force && !v.Host.Dark():
		return wait(reason.New("listening", "waiting to see that the host is still silent"))
	case inc.Order != nil && inc.Order.By == "" && !v.bootHarmsAMove(inc) && !v.surveyFresh() &&
		v.SurveyErr == nil && v.Now.Sub(inc.Order.At) < listingWait:
		// What was queued may no longer need a move.
		return wait(reason.New("listing", "reading the host's servers"))
	case inc.Order != nil:
		return fenceNow(inc, v)
	case v.back(inc):
		return enter(inc, v, Rejoining, reason.New("returned", "the host came back by itself"))
	case verdict.State == detect.Alive:
		return wait(reason.New("listening", "waiting for the witnesses to speak"))
	case verdict.State != detect.Failed:
		return wait(verdict.Reason)
	case !v.surveyFresh() && v.SurveyErr != nil:
		return wait(v.surveyFailed())
	case !v.surveyFresh() && inc.Phase == Suspect:
		return wait(reason.New("listing", "reading the host's servers"))
	case verdict.Off && inc.Phase == Suspect && v.Now.Sub(v.Host.Power.At) > offFreshFor:
		return wait(reason.New("listening", "waiting to see that the host is still off"))
	case !v.worthFencing(inc):
		return wait(reason.New("nothing-to-move", "no server can be moved, so the host is left as it is (servers: %s)", inc.Outcome()).
			Fix("to power-cycle it and restart its servers in place, run `lifeboat host recover %s`", inc.Host))
	case inc.Phase == Fencing:
		return fenceNow(inc, v)
	case verdict.CutOff && (!v.Estimated || queued(inc) == 0):
		// Its guests live, so a fence is worth their loss only if one of them has somewhere to go.
		d := wait(reason.New("cut-off", "it is cut off from a vital network, and is fenced once a server that it still runs has room elsewhere").
			Fix("mend its link, or free or add room"))
		if d.Work = Estimate; queued(inc) > 0 {
			d.Why = reason.New("listing", "reading the host's servers")
		}
		return d
	case inc.Adopted.IsZero() && v.Now.Sub(inc.Opened) < v.Policy.WaitForReturn:
		return wait(reason.New("wait-for-return", "waiting up to %s for the host to come back by itself", v.Policy.WaitForReturn))
	case v.Now.Sub(inc.SilentAt) < v.Policy.KdumpWait && !verdict.Off && !v.Host.Dumping():
		return wait(reason.New("kdump-wait", "waiting up to %s for a kdump packet, since a power-off would destroy a dump", v.Policy.KdumpWait))
	case v.Policy.MaxFences > 0 && v.RecentFences >= v.Policy.MaxFences:
		return wait(reason.New("rate-limited", "%s began within %s, which is the limit; this one is next", reason.Count(v.RecentFences, "fence"), v.Policy.FenceWindow))
	}
	return fenceNow(inc.Note(v.Now, Fencing, verdict.Reason), v)
}

func (v View) orderStands(inc Incident) bool {
	o := inc.Order
	switch {
	case v.Now.After(o.Until):
		return false
	case o.By == "":
		// Once nova-compute has started, the harm is done and guests may run. It may have if the
		// kernel has been up for a while, unless that is the crash kernel, or if nobody watched.
		up := v.Host.Heartbeat.Last().After(o.At) || !inc.Kdump && v.Host.Life().Sub(o.At) > agentStarts
		return !up && v.helpsAServer(inc) && (v.Started.Before(o.At) || v.Now.Sub(o.At) <= watchedWithin)
	case !o.Force:
		return !v.Host.Life().After(o.At) && !v.Host.Heartbeat.Last().After(o.At)
	}
	// An order is not retried against a living host: its author may have moved on.
	return v.FenceErr == nil || v.Host.Dark()
}

// worthFencing reports that a power-off would help some server. One that is off
// already loses nothing, and its servers can at least be restarted in place,
// unless an admin has taken it out and may have switched it off on purpose.
func (v View) worthFencing(inc Incident) bool {
	if v.helpsAServer(inc) {
		return true
	}
	if !v.Host.Verdict.Off {
		return false
	}
	return inc.Phase == Fencing || !inc.Adopted.IsZero() || !v.Host.Parked && Matters(inc.Servers, 0)
}

func (v View) helpsAServer(inc Incident) bool {
	return v.bootHarmsAMove(inc) || move.Count(inc.Servers, move.Move.Movable) > 0
}

// bootHarmsAMove reports that a move from the host, or to it, could still be carried out.
func (v View) bootHarmsAMove(inc Incident) bool { return inFlight(inc) > 0 || v.Inbound > 0 }

func fenceNow(inc Incident, v View) Decision {
	const confirm = "once you are sure that it is off, run `lifeboat host confirm-off %s`"
	d := Decision{Incident: inc, Next: "fence", Why: last(inc), Fence: true, Work: List}
	switch {
	case inc.Order == nil && v.Host.Dumping() && v.Frozen.IsZero():
		why := reason.New("kdump", "its crash kernel reports a dump, so its guests are gone; it is left on to finish")
		return decide(inc.stopped(Proof{At: v.Now}, why), v)
	case !v.HasDevice:
		d.Next, d.Fence = "confirm-off", false
		d.Why = reason.New("no-device", "the host has no fence device, so nothing is moved").Fix("add it under fencing and reload, or, "+confirm, inc.Host)
	case v.Host.Power.Wrong:
		d.Next, d.Fence, d.Why = "wait", false, detect.WrongDevice()
	case v.FenceErr != nil:
		d.Why = reason.New("fence-failed", "the host is not proven off, so nothing is moved: %v", v.FenceErr).Fix("the fence is retried; or, "+confirm, inc.Host)
	case inc.Order == nil:
		d.Why = v.Host.Verdict.Reason
	}
	return d
}
