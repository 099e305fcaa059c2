package recovery

import (
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// proofFreshFor is how old a read of "off" may be when a request is sent.
	proofFreshFor = 10 * time.Second
	// watchedWithin is too short for a host to boot and start guests. One that
	// was seen off this recently can be switched off again without harm.
	watchedWithin = 30 * time.Second
	// diesWithin is how long a host may live on after its last answer to a probe.
	diesWithin = 600 * time.Millisecond
)

// decideFenced decides for a host with a proof, which can lapse.
func decideFenced(inc Incident, v View) Decision {
	if d, lapsed := checkProof(inc, v); lapsed {
		return d
	}
	flags := v.Host.Heartbeat.Row.Flags
	d := Decision{Incident: inc, Next: "evacuate", Why: last(inc), Work: Estimate, ProofHolds: true, StoppedAt: v.evidence(inc.Proof)}
	if !v.Host.Heartbeat.Known {
		d.Next, d.Why = "wait", v.Host.Verdict.Reason
		return d
	}
	// An admin who disables a host and then switches it off must keep the reason.
	if d.WantsRow = !flags.Disabled && v.Host.Heartbeat.Asked().Before(inc.downBy()); d.WantsRow {
		return d
	}
	if d.Service = v.mark(inc, flags); d.Service != nil {
		d.Next = "force-down"
		d.Incident.ForcedDown = inc.ForcedDown || !flags.ForcedDown
		if v.ServiceErr != nil {
			d.Why = reason.New("force-down-failed", "cannot force the host down in Nova: %v", v.ServiceErr)
		}
		return d
	}
	active := inFlight(inc) + queued(inc)
	switch {
	case v.SurveyErr != nil:
		d.Why = v.surveyFailed()
	case v.Surveyed.Before(when.Later(inc.Proof.At, v.ForcedAt)):
	case !v.Blocked.IsZero() && move.Count(inc.Servers, move.Move.Movable) > 0:
		d.Next, d.Why = "wait", v.Blocked
	case v.awaitsSpare(inc):
		d.Next = "enable-spare"
	case queued(inc) > 0 && v.Now.Sub(inc.FencedAt) < v.Policy.Delay:
		d.Why = reason.New("delay", "forced down in Nova; waiting %s before its servers move", v.Policy.Delay)
	case active > 0:
		d.Incident.Phase, d.Work, d.Why = Moving, Send, movingReason(inc)
	case v.Inbound > 0:
		d.Next = "wait"
		d.Why = reason.New("inbound", "kept off, because it could still rebuild %s from another host", reason.Count(v.Inbound, "server"))
	default:
		// The host may boot from now on, so more moves would need a new proof.
		inc.Proof = nil
		return enter(inc, v, Moved, reason.New("moved", "nothing more can move (servers: %s)", inc.Outcome()))
	}
	return d
}

// evidence returns when the witness behind a proof that holds last spoke.
func (v View) evidence(p *Proof) time.Time {
	switch {
	case p.byKdump():
		return v.Host.Packets.Kdump
	case p.ByDevice():
		return v.Power.Asked
	}
	return v.Now
}

// downBy returns when the host had died, or an operator had said that it should.
func (inc Incident) downBy() time.Time {
	by := inc.Opened.Add(diesWithin)
	for _, step := range inc.Steps {
		if step.Code == codeOrdered {
			by = when.Later(by, step.At)
		}
	}
	return by
}

func movingReason(inc Incident) reason.Reason {
	if move.Count(inc.Servers, move.Is(move.Moving))+queued(inc) == 0 {
		return reason.New("no-room", "a server whose destination failed has no room, and the host must stay off until it has moved").
			Fix("free or add room")
	}
	return reason.New("moving", "forced down in Nova; moving its servers (%s)", inc.Outcome())
}

// checkProof returns a decision if the proof does not hold just now.
func checkProof(inc Incident, v View) (d Decision, lapsed bool) {
	p, pw := inc.Proof, v.Power
	life := v.Host.Life().After(p.At)
	// One heartbeat may have been waiting in a queue. Nothing is sent until the next is due.
	beat := v.Host.Heartbeat.Last().After(p.At) && !v.Host.Overdue()
	wait := func(why reason.Reason) (Decision, bool) {
		return Decision{Incident: inc, Next: "check-power", Why: why, Work: Estimate}, true
	}
	switch {
	case p.byKdump() && v.Host.Dumping():
		return Decision{}, false
	case p.byKdump() && !beat && v.ProofHeld.Before(v.Started) && v.Now.Sub(v.Started) < v.kdumpListen():
		return wait(reason.New("listening", "waiting to hear the crash kernel again"))
	case p.byKdump():
		// The dump is over and the host is rebooting.
		return cameOn(inc, v), true
	case p.ByDevice() && pw.Wrong:
		inc.Proof, inc.PowerOwed = nil, false
		why := detect.WrongDevice()
		why.Text += "; recovery has stopped, and servers already moved may be running twice (servers: " + inc.Outcome() + ")"
		return enter(inc, v, Rejoining, why), true
	case pw.State == fence.On && pw.Asked.After(p.At), life && (!p.ByDevice() || pw.State != fence.Off):
		return cameOn(inc, v), true
	case life || beat:
		return wait(reason.New("proof-doubted", "the host shows life though it was found off; nothing is sent until that is settled"))
	case !p.ByDevice() && !v.Host.Dark() && v.ProofHeld.IsZero():
		return wait(reason.New("listening", "waiting to see that the host is still silent"))
	case !p.ByDevice() || pw.State == fence.Off && v.Now.Sub(pw.At) <= proofFreshFor:
		return Decision{}, false
	case pw.State == "" && v.HasDevice:
		return wait(last(inc))
	}
	why := reason.New("proof-stale", "%s no longer says that the host is off, so nothing more is sent", p.Device)
	if pw.Err != nil {
		why.Text += ": " + pw.Err.Error()
	}
	return wait(why.Fix("once you are sure that it is off, run `lifeboat host confirm-off %s`", inc.Host))
}

// kdumpListen is how long a new process needs to hear a crash kernel and believe it.
func (v View) kdumpListen() time.Duration { return max(v.Policy.KdumpWait, kdumpQuiet) }

// cameOn decides for a fenced host that is on again through no act of ours.
func cameOn(inc Incident, v View) Decision {
	stopped := v.ProofHeld
	if !inc.Proof.byKdump() { // which is believed some time after its packet
		stopped = when.Later(stopped, inc.Proof.At)
	}
	// A host that came on at a time unknown may be running guests by now.
	watched := v.Now.Sub(stopped) <= watchedWithin && !v.Host.Heartbeat.Last().After(inc.Proof.At)
	inc.Proof = nil
	if watched && (v.bootHarmsAMove(inc) || queued(inc) > 0) {
		inc.Order = &Order{At: v.Now, Until: v.Now.Add(orderLasts)}
		if !v.bootHarmsAMove(inc) {
			// Nothing is risked past the time in which it could have booted unheard.
			inc.Order.Until = stopped.Add(watchedWithin)
		}
		return enter(inc, v, Fencing, reason.New("came-on", "the host came on while its servers were moving; fencing it again"))
	}
	return enter(inc, v, Rejoining, reason.New("came-on", "the host is on again"))
}

// decidePowerOn switches on a host that nothing more can leave: it is the best room for what is left.
func decidePowerOn(inc Incident, v View) Decision {
	switch {
	case !inc.PowerOwed || inc.Kdump:
		inc.PowerOwed, inc.Phase = false, Rejoining
		return decide(inc, v)
	case v.poweredOn(inc):
		inc.PowerOwed, inc.Level = false, 0
		return enter(inc, v, Rejoining, reason.New("powered-on", "the host is powered on"))
	case v.PowerOnErr != nil || !v.HasDevice:
		return enter(inc, v, Rejoining, v.powerOnFailed(inc))
	}
	return Decision{Incident: inc, Next: "power-on", Why: last(inc), PowerOn: true, Work: Estimate}
}

func (v View) poweredOn(inc Incident) bool {
	first := v.Host.Power
	return first.State == fence.On && !first.Asked.Before(inc.SilentAt) || v.Host.Life().After(inc.SilentAt)
}

func (v View) powerOnFailed(inc Incident) reason.Reason {
	why := reason.New("power-on-failed", "cannot power the host on")
	if v.PowerOnErr != nil {
		why.Text += ": " + v.PowerOnErr.Error()
	}
	return why.Fix("it is retried while the host reads off; or power %s on by hand", inc.Host)
}
