package check

import (
	"cmp"
	"fmt"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// fate is what keeps all of a host's servers down. The zero value keeps none.
type fate struct {
	severity Severity
	why      reason.Reason
	// tried means that Lifeboat would go ahead, and might succeed.
	tried bool
}

func (f fate) dooms() bool { return f.severity != "" && !f.tried }

var (
	hostUnwell = reason.New("host-unwell", "it is not healthy now").Fix("`lifeboat status` says what comes next")
	bmcFailing = reason.New("bmc-failing", "its fence device cannot be read, so a failure may need `lifeboat host confirm-off`").
			Fix("correct the device or its entry under fencing, and reload")
	bmcUnread = reason.New("bmc-unread", "its fence device has not answered yet").Fix("check again in a minute")
	bmcOff    = reason.New("bmc-reads-off", "its fence device reads off while nova-compute reports, so it is another machine's, or the host has only just lost power").
			Fix("check the host's entry under fencing")
	bmcBlind = reason.New("bmc-blind", "its fence device cannot read the power, so a fence is taken on trust")
	noProbe  = reason.New("no-probe", "no address of it answers probes, so a failure is slow to detect").
			Fix("let Lifeboat ping its hypervisor address, or give it one under compute.probe.addresses")
	addressSilent = reason.New("address-silent", "one of its addresses has never answered a probe, and is no witness")
	outOfService  = reason.New("out-of-service", "an admin has taken it out of service, and it runs no server")
	disabled      = reason.New("disabled", "it is disabled but runs servers, which are recovered only if it loses power").Fix("drain it, or enable it")
	unproved      = reason.New("bmc-unproved", "nothing shows that its fence device is its own; with a wrong entry, another machine would be switched off").
			Fix("drain the host, put it in maintenance, and run `lifeboat host fence-test HOST --power-off`")
	heldAlone = reason.New("held", "its failure alone would be held for an operator").Fix("raise compute.detect.max_down, or the aggregate's max_failures")
)

// excuse words an operator's choice, with the command that undoes it.
func excuse(s *site) reason.Reason {
	why := s.Excused
	switch {
	case why.Code == "maintenance":
		return reason.New(why.Code, "it is in maintenance, so nothing is recovered").Fix("run `lifeboat host release %s`", s.Name)
	case why.Code == "paused" && s.PausedByName:
		return reason.New(why.Code, "it is paused, so nothing is recovered").Fix("run `lifeboat resume %s`", s.Name)
	case why.Code == "paused":
		return reason.New(why.Code, "all hosts are paused, so nothing is recovered").Fix("run `lifeboat resume`")
	}
	return why
}

// judgeHost notes everything that is wrong with a host, and returns the first thing that would keep its servers down.
func (a *analysis) judgeHost(s *site) (Host, fate) {
	var worst fate
	note := func(severity Severity, why reason.Reason, detail string) {
		a.AddFor(severity, why, Hosts, Subject{Name: s.Name, Detail: detail})
	}
	fatal := func(severity Severity, why reason.Reason, detail string) {
		note(severity, why, detail)
		worst = cmp.Or(worst, fate{severity: severity, why: why})
		worst.tried = false
	}
	risky := func(why reason.Reason, detail string) {
		note(Trouble, why, detail)
		worst = cmp.Or(worst, fate{severity: Trouble, why: why, tried: true})
	}
	place := a.Outlook.Env.Places[s.Name]
	h := Host{Name: s.Name, Zone: place.Zone, Domain: place.Domain, Power: cmp.Or(s.Power.State, fence.Unknown), Witnesses: witnesses(*s.HostOutlook)}
	if s.Fencer != nil {
		h.Device = s.Fencer.String()
	}
	if s.Unprotected {
		fatal(Note, move.HostNotSelected(a.Outlook.Policy.Move.Tag), "")
		return h, worst
	}
	running := s.running
	idle := s.Parked && running == 0
	switch well := s.State == compute.Healthy || s.State == compute.Disabled; {
	case !s.Excused.IsZero():
		fatal(Note, excuse(s), s.Excused.Text)
	case idle && !s.Spare:
		note(Note, outOfService, s.Heartbeat.Row.DisabledReason)
	case !well && s.Reports && s.State == compute.Degraded:
		note(Trouble, hostUnwell, s.Why.String())
	case !well:
		fatal(Trouble, hostUnwell, fmt.Sprintf("%s: %s", s.State, cmp.Or(s.Why.String(), "it has an open incident")))
	case s.Parked && running > 0:
		note(Note, disabled, s.Heartbeat.Row.DisabledReason)
	}
	if !s.Watched {
		return h, worst
	}
	if !s.Self.IsZero() {
		fatal(Trouble, s.Self, "")
	}
	pin, answers := a.pins[s.Name], a.Devices[s.Name]
	chain, _ := s.Fencer.(levelled)
	held := s.Power.Condemned && !pin.held.IsZero()
	switch {
	case held:
		fatal(Trouble, heldFor(pin.held.Code), pin.held.Text)
	case s.Device.Code == bmcFailing.Code && chain != nil && chain.Levels() > 1:
		risky(bmcFailing, fmt.Sprint(s.Power.Err))
	case s.Device.Code == bmcFailing.Code:
		fatal(Trouble, bmcFailing, fmt.Sprint(s.Power.Err))
	case !s.Device.IsZero():
		fatal(Trouble, s.Device, h.Device)
	case s.Power.State == "":
		risky(bmcUnread, h.Device)
	case s.Power.State == fence.Unknown:
		note(Note, bmcBlind, h.Device)
	case s.Power.State == fence.Off && s.Reports && !idle && s.Excused.IsZero():
		fatal(Trouble, bmcOff, h.Device)
	}
	switch h.Proved = pin.proved; {
	case held:
	case !pin.fault.IsZero():
		risky(pin.fault, pin.detail)
	case h.Witnesses.BMC && !pin.proved && !pin.matched:
		a.advice.AddFor(Note, unproved, Hosts, Subject{Name: s.Name})
	}
	if answers.Level != nil {
		note(Trouble, levelFailing, answers.Level.Error())
	} else if answers.Identity != nil {
		note(Note, identityUnread, answers.Identity.Error())
	}
	h.Detect = a.timeToDetect(*s.HostOutlook, h.Witnesses)
	if s.Reports && !idle {
		a.judgeProbes(s, h)
	}
	if holds := a.Outlook.Holds; len(holds) > 0 {
		worst = cmp.Or(worst, fate{severity: severityOfHold(holds[0]), why: holds[0]})
		worst.tried = false
	} else if worst == (fate{}) && running > 0 {
		if hold := a.holdAlone(s); !hold.IsZero() {
			fatal(Trouble, heldAlone, hold.Text)
		}
	}
	h.Protected = worst == fate{}
	return h, worst
}

func (a *analysis) judgeProbes(s *site, h Host) {
	var silent []string
	for _, p := range s.Probes {
		if !p.Seen || !s.Answering() {
			silent = append(silent, p.Addr.String())
		}
	}
	subject := Subject{Name: s.Name}
	if len(silent) > 0 {
		subject.Detail = fmt.Sprint("no answer from ", silent)
	}
	switch {
	case !a.Outlook.Probing:
	case h.Witnesses.Probes == 0 && !h.Witnesses.Packets:
		subject.Detail = cmp.Or(subject.Detail, "it has no address of its own")
		a.AddFor(Trouble, noProbe, Hosts, subject)
	case len(silent) > 0:
		a.AddFor(Note, addressSilent, Hosts, subject)
	}
}

func witnesses(h compute.HostOutlook) Witnesses {
	return Witnesses{Heartbeat: h.Reports, Probes: len(answering(h)), BMC: h.Power.State == fence.On && !h.Power.Wrong, Packets: !h.Packets.Heartbeat.IsZero()}
}

// holdAlone says why the failure of this host alone would be held.
func (a *analysis) holdAlone(s *site) reason.Reason {
	key := fmt.Sprint(s.Parked)
	for _, d := range s.Domains {
		key += fmt.Sprintf(" %q", d.Name)
	}
	if _, known := a.holds[key]; !known {
		a.holds[key] = a.holdOn(func(host string) bool { return host == s.Name })
	}
	return a.holds[key]
}
