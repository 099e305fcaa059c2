package recovery

import (
	"errors"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

const (
	// failuresPerDay is the failure that keeps a host out of service.
	failuresPerDay = 3
	// kdumpQuiet is how long after its last kdump packet a host may rejoin.
	kdumpQuiet = time.Minute
	// bootTime is how long a host may take to boot.
	bootTime = 10 * time.Minute
)

// decideRejoining decides for a host that may be running, so nothing may leave it.
func decideRejoining(inc Incident, v View) Decision {
	if inc.PowerOwed && v.poweredOn(inc) {
		inc.PowerOwed, inc.Level = false, 0
	}
	switch {
	case v.Host.Power.Wrong:
		return Decision{Incident: inc, Next: "wait", Why: detect.WrongDevice(), Work: List}
	case !v.back(inc):
		return awaitReturn(inc, v)
	}
	inc.Back, inc.KeepOff, inc.Unread = true, false, nil
	d := Decision{Incident: inc, Next: "wait", Work: Restart}
	if inc.DryRun {
		return Decision{Incident: inc.Close(v.Now, reason.New("dry-run", "dry run: the host is back, and nothing was done"))}
	}
	flags := v.Host.Heartbeat.Row.Flags
	steadySince := v.Host.SteadySince()
	unfinished := move.Count(inc.Servers, move.Move.Unfinished)
	switch flying := move.Count(inc.Servers, move.Is(move.Moving)); {
	case inc.Kdump && (v.Now.Sub(v.Host.Packets.Kdump) < kdumpQuiet || v.Now.Sub(v.Started) < kdumpQuiet):
		d.Why = reason.New("kdump-quiet", "the host is back; waiting until no kdump packet has come for %s", kdumpQuiet)
	case inc.OffSent && v.HasDevice:
		d.Why = last(inc)
	case flying > 0 && !v.Policy.ForceEnable:
		d.Why = reason.New("moving", "the host is back, but Nova is still evacuating %s from it", reason.Count(flying, "server"))
	case inc.ForcedDown && flags.ForcedDown && v.Policy.Rejoin:
		d.Next, d.Service = "rejoin", &inventory.ServiceChange{ForcedDown: new(false)}
		d.Why = v.serviceReason(reason.New("back", "nova-compute reports again; clearing forced-down"))
	case !v.Policy.ForceEnable && (steadySince.IsZero() || v.Now.Sub(steadySince) < v.Policy.SteadyFor):
		d.Why = reason.New("steadying", "the host is back, and must stay up for %s", v.Policy.SteadyFor)
	case v.Policy.Marked(v.Dialect, flags):
		d.Next = "rejoin"
		d.Service, d.Why = v.unmark(inc)
		d.Why = v.serviceReason(d.Why)
	case v.SurveyErr != nil && (unfinished > 0 || !v.SurveyedBack):
		d.Why = v.surveyFailed()
	case !v.SurveyedBack:
		d.Why = last(inc)
	case unfinished > 0:
		d.Next, d.Why = "restart", reason.New("restarting", "restarting %s in place", reason.Count(unfinished, "server"))
	case inc.Spare.Open():
		d.Why = reason.New("spare", "handing spare %s back if it is unused", inc.Spare.Host)
	default:
		return Decision{Incident: inc.Close(v.Now, closing(inc, flags))}
	}
	if !flags.ForcedDown {
		// From here on, a forced-down flag is someone else's.
		d.Incident.ForcedDown = false
	}
	return d
}

func closing(inc Incident, f inventory.Flags) reason.Reason {
	if why := OutOfService(inc.Host, f); !why.IsZero() {
		why.Text = "the host is back (servers: " + inc.Outcome() + "), and stays " + why.Text
		return why
	}
	return reason.New("in-service", "the host is back in service (servers: %s)", inc.Outcome())
}

// OutOfService says why Nova sends a living host no servers, if it does not.
func OutOfService(host string, f inventory.Flags) reason.Reason {
	if _, locked := maintenance.Marked(f); locked && !f.ForcedDown {
		return reason.New("locked", "locked").Fix("when it is fit for service, run `lifeboat host release %s`", host)
	}
	const enable = "when it is fit for service, run `openstack compute service set %s %s nova-compute`"
	switch {
	case f.ForcedDown && f.Disabled:
		return reason.New("disabled", "forced down and disabled: %s", f.DisabledReason).Fix(enable, "--up --enable", host)
	case f.ForcedDown:
		return reason.New("forced-down", "forced down by someone else").Fix(enable, "--up", host)
	case f.Disabled && f.DisabledReason == "":
		return reason.New("disabled", "disabled").Fix(enable, "--enable", host)
	case f.Disabled:
		return reason.New("disabled", "disabled: %s", f.DisabledReason).Fix(enable, "--enable", host)
	}
	return reason.Reason{}
}

func (v View) unmark(inc Incident) (*inventory.ServiceChange, reason.Reason) {
	why := reason.New("keep-out", "rejoin is off")
	switch complete := v.Dialect.For(marks.Complete, inc.Kdump); {
	case !v.Policy.Rejoin && complete.Stage == marks.Complete:
		return &inventory.ServiceChange{Disabled: new(true), Reason: v.Dialect.Write(complete, v.Now)}, why
	case v.Failures+inc.Relapses >= failuresPerDay:
		why = reason.New("keep-out", "it failed %d times in a day", v.Failures+inc.Relapses)
	case v.Policy.Rejoin && v.Lock != "":
		return &inventory.ServiceChange{Disabled: new(true), Reason: v.Lock}, reason.New("stays-locked", "the host is steady, and stays locked")
	case v.Policy.Rejoin:
		return &inventory.ServiceChange{Disabled: new(false)}, reason.New("enabling", "the host is steady; enabling it")
	}
	return &inventory.ServiceChange{Disabled: new(true), Reason: keptOutMarker + ": " + why.Text}, why
}

func (v View) serviceReason(normal reason.Reason) reason.Reason {
	switch {
	case errors.Is(v.ServiceErr, inventory.ErrRefused):
		return reason.New("not-cleaned-up", "Nova refuses to take the host back until it has cleaned up: %v", v.ServiceErr).
			Fix("if this lasts, restart nova-compute on the host")
	case v.ServiceErr != nil:
		return reason.New("rejoin-failed", "cannot update the host in Nova: %v", v.ServiceErr)
	}
	return normal
}

// awaitReturn waits for a host's heartbeat, and fences it again if that would get servers moving.
func awaitReturn(inc Incident, v View) Decision {
	verdict := v.Host.Verdict
	if inc.Back {
		// It may reboot again too quickly to be found failed.
		inc.Servers = move.Recheck(inc.Servers)
	}
	d := Decision{Incident: inc, Next: "wait", Work: Estimate}
	failed := verdict.State == detect.Failed
	// A host that came back and fell again may hold servers that were settled.
	if failed && inc.Back {
		inc.SilentAt, inc.Servers, inc.Relapses, inc.Back = v.Now, move.Reopen(v.Now, inc.Servers), inc.Relapses+1, false
		phase := Rejoining
		if Matters(inc.Servers, v.Inbound) {
			phase = Suspect
		}
		return enter(inc, v, phase, reason.New("failed-again", "the host failed again: %s", verdict.Reason.Text))
	}
	booting := !verdict.Off && v.Now.Sub(inc.ReleasedAt) < bootTime
	if failed && !booting && v.Blocked.IsZero() && (v.Inbound > 0 || v.surveyFresh() && queued(inc)+inFlight(inc) > 0) {
		inc.KeepOff = inc.KeepOff && !v.poweredOn(inc) || verdict.Off && !inc.PowerOwed
		return enter(inc, v, Fencing, reason.New("fence-again", "the host has not returned, and servers can move now"))
	}
	late := v.Now.Sub(inc.SilentAt) > bootTime && !booting
	switch {
	case !v.Host.Heartbeat.Known:
		d.Why = verdict.Reason
	case inc.Back && verdict.State == detect.Held:
		d.Why = verdict.Reason
	case inc.PowerOwed:
		d.Why, d.PowerOn = v.powerOnFailed(inc), v.HasDevice && v.Power.State == fence.Off
	case v.Host.Dumping():
		d.Why = reason.New("dumping", "the host is writing a crash dump, and is left to reboot by itself")
	case v.Host.Answering() && late:
		d.Why = reason.New("no-agent", "the host answers, but nova-compute has not reported").Fix("check nova-compute on the host")
	case v.Host.Answering():
		d.Why = reason.New("booting", "the host answers; waiting for nova-compute")
	case inc.KeepOff && !v.poweredOn(inc):
		d.Why = reason.New("left-off", "an operator found or put the host off, so Lifeboat leaves it off (servers: %s)", inc.Outcome()).
			Fix("when it is ready, power it on by hand or with `lifeboat host power %s on`", inc.Host)
	case verdict.Off:
		d.Why = reason.New("off", "the host is off (servers: %s)", inc.Outcome()).Fix("when it is ready, run `lifeboat host power %s on`", inc.Host)
	case late:
		d.Why = reason.New("not-returned", "the host has not come back (servers: %s)", inc.Outcome()).
			Fix("look at its console; if it is gone for good, delete its compute service, and the incident closes 10 minutes later")
	default:
		d.Why = reason.New("awaiting-return", "waiting for the host to boot (servers: %s)", inc.Outcome())
	}
	return d
}
