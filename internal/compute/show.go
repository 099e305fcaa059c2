package compute

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// state sums a host up for people.
func (h *host) state() (HostState, reason.Reason) {
	switch v := h.Verdict; {
	case h.incident != nil && (h.incident.Phase != recovery.Suspect || v.State != detect.Held):
		return HostState(h.incident.Phase), h.decision.Why
	case h.node == nil && h.Heartbeat.Known:
		return Unknown, reason.New("no-hypervisor", "Nova lists no hypervisor for it, so it is not watched").
			Fix("check nova-compute on the host, and run `nova-manage cell_v2 discover_hosts`")
	case h.node == nil:
		return Unknown, detect.NoRow()
	case h.inMaintenance():
		why := h.lock.Why()
		if !h.reports() {
			why.Text += "; nova-compute is silent"
		}
		return Disabled, why
	case v.State == detect.Failed && h.surveying.err != nil:
		return Suspect, reason.New("survey-failed", "%s, but its servers cannot be read: %v", v.Reason.Text, h.surveying.err)
	case v.State == detect.Failed && h.survey == nil:
		return Suspect, v.Reason
	case v.State == detect.Failed:
		return Down, reason.New("nothing-to-recover", "it has failed, but runs no server that could be recovered, so it is left alone")
	case v.State != detect.Alive:
		return HostState(v.State), v.Reason
	}
	if h.locked() && !h.flags().ForcedDown {
		return Disabled, h.lock.Why()
	}
	if why := recovery.OutOfService(h.Name, h.flags()); !why.IsZero() {
		// Someone chose this, so it is no trouble and needs no remedy.
		return Disabled, reason.Reason{Code: why.Code, Text: why.Text}
	}
	return Healthy, reason.Reason{}
}

// show logs a host's state when it changes. Incidents log their own steps.
func (c *Controller) show(now time.Time, h *host) {
	state, why := h.state()
	if state != h.shown {
		h.since = now
	}
	if changed := state != h.shown || why.Code != h.why.Code; changed && h.incident == nil && (h.shown != "" || state != Healthy) {
		c.logReason(cmp.Or(why, reason.New("healthy", "the host is healthy")), slog.String("host", h.Name), slog.String("state", string(state)))
	}
	h.shown, h.why = state, why
	if trouble := h.deviceTrouble(); trouble.Code != h.troubled {
		h.troubled = trouble.Code
		c.logReason(cmp.Or(trouble, reason.New("bmc-answers", "its fence device answers")), slog.String("host", h.Name))
	}
}

// deviceTrouble says why the host could not be fenced.
func (h *host) deviceTrouble() reason.Reason {
	_, power := h.level()
	switch {
	case h.node == nil, h.Unprotected && h.fencer == nil:
	case h.fencer == nil:
		return noDevice
	case power.Wrong:
		return detect.WrongDevice()
	case power.Err != nil:
		return reason.New("bmc-failing", "cannot read its power: %v", power.Err).Fix("mend that, and reload; until then a failure may need `lifeboat host confirm-off`")
	}
	return reason.Reason{}
}

var noDevice = reason.New("no-device", "it has no fence device, so its servers are not protected").Fix("add it under fencing, and reload")

func (h *host) witnesses() Witnesses {
	w := Witnesses{Heartbeat: NoSign, Probe: NoSign, Power: cmp.Or(h.Power.State, fence.Unknown)}
	switch {
	case !h.Heartbeat.Known:
	case h.Overdue():
		w.Heartbeat = Silent
	case !h.Heartbeat.Last().IsZero():
		w.Heartbeat = Alive
	}
	switch {
	case h.Answering():
		w.Probe = Alive
	case slices.ContainsFunc(h.Probes, func(p *detect.Probe) bool { return p.Seen }):
		w.Probe = Silent
	}
	return w
}

func (c *Controller) hostStatus(h *host) HostStatus {
	s := HostStatus{Name: h.Name, Zone: h.Heartbeat.Row.Zone, State: h.shown, Since: h.since.UTC(), Why: h.why, Witnesses: h.witnesses()}
	s.Domain, s.Condition = c.layout.places[h.Name].Domain, c.condition(h)
	if h.locked() {
		s.Lock = h.lock
	}
	var unselected reason.Reason
	if h.Unprotected {
		unselected = move.HostNotSelected(c.settings.Policy.Move.Tag)
	}
	for _, warning := range []reason.Reason{unselected, h.deviceTrouble(), c.selfHold(h), h.lockTrouble()} {
		if !warning.IsZero() && warning.Code != h.why.Code {
			s.Warnings = append(s.Warnings, warning)
		}
	}
	s.Protected = !h.Unprotected && h.deviceTrouble().IsZero() && c.selfHold(h).IsZero() && h.Power.State != ""
	if s.Witnesses.Probe == NoSign && s.Witnesses.Heartbeat == Alive && c.settings.Prober != nil {
		s.Warnings = append(s.Warnings, reason.New("no-probe", "no address of it has answered a probe, so a hang takes unsure_for to detect").
			Fix("let Lifeboat ping its hypervisor address, or give it one under compute.probe.addresses"))
	}
	switch {
	case h.incident != nil:
		s.Next, s.Incident, s.Servers = h.decision.Next, h.incident.ID, h.incident.Servers
	case h.shown == Down:
		s.Servers = h.unopened
	case h.shown == Suspect:
		s.Next = "wait"
	}
	return s
}

func (c *Controller) condition(h *host) Condition {
	switch inc := h.incident; {
	case inc != nil && inc.Phase == recovery.Moving:
		return Evacuating
	case inc != nil && inc.Phase == recovery.Rejoining && (inc.Back || h.Answering()):
		return CleaningUp
	case inc != nil && (inc.Phase == recovery.Moved || inc.Phase == recovery.Rejoining) && move.Count(inc.Servers, move.Is(move.Moved)) > 0:
		return Evacuated
	case inc != nil && (inc.Phase != recovery.Suspect || h.Verdict.State == detect.Failed), h.shown == Down:
		return Failed
	case c.drainOf(h.Name) != nil:
		return Draining
	case h.inMaintenance():
		return InMaintenance
	case h.locked():
		return Locked
	}
	return ""
}

func (s HostStatus) rank() int {
	switch {
	case s.Incident != "":
		return 0
	case s.State != Healthy && s.State != Disabled:
		return 1
	case len(s.Warnings) > 0:
		return 2
	}
	return 3
}

// Status returns the present view.
func (c *Controller) Status(ctx context.Context) (Status, error) {
	return ask(ctx, c, func(now time.Time) (Status, error) {
		c.noNews = true
		s := Status{At: now.UTC(), Leader: c.self.Name, DryRun: c.dryRun, Observed: c.observed.UTC(),
			Holds: append([]reason.Reason{}, c.holds...), Warnings: []reason.Reason{}, Pauses: []Pause{}, Hosts: make([]HostStatus, 0, len(c.sorted))}
		_, paused := c.pauses[allHosts]
		s.Armed = !c.dryRun && !paused && len(c.holds) == 0
		for _, key := range slices.Sorted(maps.Keys(c.pauses)) {
			s.Pauses = append(s.Pauses, c.pauses[key])
		}
		if c.layout != nil {
			s.Warnings = append(s.Warnings, c.layout.problems...)
		}
		if err := c.mapping.failing(now); err != nil && c.blocked.IsZero() {
			s.Warnings = append(s.Warnings, reason.New("topology-stale", "cannot refresh hypervisors and aggregates: %v", err))
		}
		if c.catalog.Err != nil {
			s.Warnings = append(s.Warnings, reason.New("tags-stale", "cannot list flavors and images, so the selection stays as it was: %v", c.catalog.Err))
		}
		if c.blind {
			s.Warnings = append(s.Warnings, reason.New("no-placement", "Placement may not be read, so servers are sent with no estimate of room").
				Fix("let Lifeboat's login read Placement"))
		}
		if err := cmp.Or(c.watch.listing.failing(now), c.watch.reading.failing(now)); err != nil && c.blocked.IsZero() {
			s.Warnings = append(s.Warnings, reason.New("guests-unwatched", "cannot tell whether guests have crashed: %v", err))
		}
		s.Warnings = append(s.Warnings, blockers(c.tester.warning())...)
		s.Jobs, s.Displaced, s.Crashed, s.Relaxed = c.openJobs(), c.listDisplaced(), c.watch.list(), c.overrides.list()
		for _, h := range c.sorted {
			if h.shown != "" {
				s.Hosts = append(s.Hosts, c.hostStatus(h))
			}
		}
		slices.SortStableFunc(s.Hosts, func(a, b HostStatus) int { return cmp.Compare(a.rank(), b.rank()) })
		return s, nil
	})
}
