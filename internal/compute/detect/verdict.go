package detect

import (
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

func (f *fleet) judge(h *Host) Verdict {
	s := h.signs
	if !h.Heartbeat.Known {
		h.cutSince = time.Time{}
		return Verdict{State: Unknown, Reason: NoRow()}
	}
	v := Verdict{State: Alive}
	if s.overdue {
		v.Quiet = h.Heartbeat.since
	}
	v.Quiet = when.Later(v.Quiet, s.lostAt)
	switch {
	case h.Dark():
		v.Off = s.off
		f.judgeDark(h, &v)
	case s.overdue:
		f.judgeReachable(h, &v)
	case s.cut:
		v.State = Degraded
		v.Reason = reason.New("probe-silent", "an address does not answer probes, but nova-compute reports").
			Fix("check the network between Lifeboat and the host; until then a failure may take longer to detect")
	}
	f.judgeVital(h, &v)
	return v
}

// judgeReachable judges a host that answers probes while nova-compute is silent.
func (f *fleet) judgeReachable(h *Host, v *Verdict) {
	v.State = Degraded
	v.Reason = reason.New("agent-silent", "nova-compute is silent, but the host answers, so its guests are left running").
		Fix("check nova-compute on the host, and the message bus")
	if after := f.policy.FenceReachableAfter; after > 0 && !h.Parked && f.vouchedFor(h) <= 0 && f.cliff().IsZero() && h.Heartbeat.silence(h.countFrom) >= after {
		v.State = Failed
		v.Reason = reason.New("agent-dead", "nova-compute has been silent for fence_reachable_after (%s), though the host answers", after)
	}
}

// judgeDark judges a host for which no witness speaks.
func (f *fleet) judgeDark(h *Host, v *Verdict) {
	s := h.signs
	if !s.off && !s.dumping && f.isolated(h) {
		h.CountAfresh(f.now)
		v.State = Held
		v.Reason = reason.New("isolated", "probes of other hosts fell silent too, so Lifeboat may be the one cut off").
			Fix("check Lifeboat's network; if the host is really dead, run `lifeboat host recover HOST`")
		return
	}
	if hold := f.holdOn(h); !hold.IsZero() {
		v.State, v.Reason = Held, hold
		if v.Reason.Text = "silent, and not fenced: " + hold.Text; s.off {
			v.Reason.Text = "it has lost power, and is not recovered: " + hold.Text
		}
		return
	}
	if s.off {
		v.State, v.Reason = Failed, reason.New("power-lost", "the host fell silent and its BMC reads off")
		return
	}
	if s.dumping {
		v.State, v.Reason = Failed, reason.New("kdump", "the host fell silent and its crash kernel reports a dump")
	} else {
		f.countSilence(h, v)
	}
	switch left := f.vouchedFor(h); {
	case v.State != Failed, s.dumping && !h.Parked:
	case left > 0:
		v.State, v.Due = Suspect, f.now.Add(left)
		v.Reason = reason.New("heartbeat-fresh", "silent otherwise, but heartbeat packets vouch for it until none has come for %s", f.policy.Heartbeats.Timeout)
	case !f.cliff().IsZero():
		v.State, v.Reason = Held, f.cliff()
	case h.Parked:
		v.State = Held
		v.Reason = reason.New("disabled", "silent, but an admin took it out of service and it does not read off").
			Fix("if it has failed with servers on it, run `lifeboat host recover HOST`")
	}
}

func (f *fleet) countSilence(h *Host, v *Verdict) {
	s, p := h.signs, f.policy
	silence := func(from time.Time) time.Duration {
		d := h.Heartbeat.silence(from)
		if s.networks > 0 {
			d = min(d, s.probedTil.Sub(when.Later(s.lostAt, from)))
		}
		return d
	}
	who, weak := "probes and nova-compute are silent", ""
	switch {
	case s.networks == 0 && !h.Packets.Heartbeat.IsZero() && p.Heartbeats.Timeout > 0 && !f.shared(h):
		who = "heartbeat packets and nova-compute are silent"
	case s.networks == 0:
		who, weak = "nova-compute is silent", "no probe can confirm it"
	case f.shared(h):
		weak = "other hosts fell silent with it"
	}
	if weak != "" {
		// When the others return one by one, the last must not look dead at once.
		h.sureFrom = f.now
	}
	need := p.SilentFor
	if s.networks < 2 {
		need = max(need, OneNetworkFloor)
	}
	left := max(p.UnsureFor, need) - silence(h.countFrom)
	if sureLeft := need - silence(when.Later(h.countFrom, h.sureFrom)); weak == "" && sureLeft <= left {
		left = sureLeft
	} else {
		need = max(p.UnsureFor, need)
	}
	// Two networks can speak sooner than a heartbeat is due; one cannot.
	missed := s.overdue || need < OneNetworkFloor
	switch {
	case left <= 0 && missed:
		v.State, v.Reason = Failed, reason.New("silent", "%s, for %s now", who, need)
	case weak != "":
		v.State, v.Due = Suspect, f.now.Add(left)
		v.Reason = reason.New("unsure", "%s, but %s; waiting unsure_for (%s)", who, weak, need).
			Fix("if the host is really dead, run `lifeboat host recover HOST`")
	default:
		v.State, v.Due = Suspect, f.now.Add(left)
		v.Reason = reason.New("in-grace", "silent; waiting %s for a sign of life", need)
	}
}

// WrongDevice is the alert for a host whose fence device must not be used.
func WrongDevice() reason.Reason {
	return reason.New("wrong-bmc", "its fence device belongs to another machine or lies: it read off while the host lived, failed a fence test, or tells of another host").
		Fix("correct the host's entry under fencing, and reload; if the entry is right after all, run `lifeboat host power HOST trust`")
}

// NoRow is the reason for a host that Nova's service list does not describe.
func NoRow() reason.Reason {
	return reason.New("no-row", "Nova does not say how this host is").
		Fix("check the database of its cell; a host that was deleted is forgotten after 10 minutes")
}
