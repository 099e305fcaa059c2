package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

const (
	// settleWithin outlasts the longest of Lifeboat's waits: for a migration that is queued behind one that never ends.
	settleWithin = 2 * time.Hour
	settleStep   = 5 * time.Second
)

// settle ends every fault but the hosts' own, and waits for all to be well. It plays an
// operator who does only what Lifeboat asks for, and repairs a host only once Lifeboat
// says, truly, that it can do no more.
func (r *run) settle(l *line) {
	if r.daemon() == nil {
		l.failf("give the line a time")
		return
	}
	r.mend(l)
	var trouble string
	for calm, deadline := 0, time.Now().Add(settleWithin); ; r.waitUntil(time.Now().Add(settleStep)) {
		if time.Now().After(deadline) {
			r.fail("stuck: " + trouble)
			return
		}
		status, incidents, answered := r.opinion()
		if !answered || len(status.Hosts) == 0 {
			calm, trouble = 0, "Lifeboat does not answer"
			continue
		}
		r.follow(status, incidents)
		if trouble = r.unwell(status, incidents); trouble != "" {
			calm = 0
		} else if calm++; calm == 2 {
			return
		}
	}
}

func (r *run) mend(l *line) {
	w := r.world
	r.death.Store(nil)
	r.network.clear()
	r.store.set(sim.Up)
	w.Isolate(false)
	w.LoseNextEvacuateReply(false)
	w.DelayNextEvacuate(0)
	for _, part := range sim.Parts {
		l.note(w.SetPart(part, sim.Up))
	}
	for _, h := range w.Hosts() {
		device, err := w.BMC(h.Name)
		l.note(err)
		device.Set(bmc.Quirks{})
		l.note(w.SetBMC(h.Name, sim.Up))
		l.note(w.SetCellDown(h.Cell, false))
		l.note(w.FailSpawns(h.Name, false))
		r.packets.set(h.Name, false)
		w.CutAddress(h.SecondAddress, false)
	}
	if r.forgot {
		w.ExcuseLostStops()
	}
	if r.daemon().ctx.Err() != nil {
		l.note(r.start(false))
	}
}

// resting are the reasons with which Lifeboat leaves a host that is not well to its operator.
var resting = []string{"nothing-to-recover", "nothing-to-move", "awaiting-return", "not-returned", "off", "left-off", "no-agent", "booting",
	"agent-silent", "probe-silent", "heartbeat-fresh", "vital-lost", "vital-shared", "cut-off", "too-many-down", "all-down", "isolated", "disabled", "maintenance"}

// follow does what the remedies say.
func (r *run) follow(status compute.Status, incidents []recovery.Incident) {
	w := r.world
	do := func(what string, err error) {
		if err == nil {
			r.transcript.add("", "> "+what, "", "")
		}
	}
	for _, p := range status.Pauses {
		do("resume "+p.Host, r.daemon().Resume(context.Background(), p.Host, operator))
	}
	for _, h := range w.Hosts() {
		row := row(status, h.Name)
		if row.Lock != nil && len(row.Lock.Stopped) > 0 {
			r.play(&line{text: "lifeboat release " + h.Name + " may-fail"})
		}
		switch code := row.Why.Code; {
		case code == "not-cleaned-up" && h.Agent:
			_ = w.KillAgent(h.Name) // the host exists
			do("restart nova-compute on "+h.Name, w.Restore(h.Name))
		case code == "no-room":
			r.addRoom(h, status)
		case h.Broken && slices.Contains(resting, code) && r.restsTruly(h, row):
			do("repair "+h.Name, w.Restore(h.Name))
		}
	}
	for _, s := range w.Servers() {
		if m := latestMove(incidents, s.ID); m.Status == move.Moving && m.Reason.Code == "stuck" && !s.Rebuilding && (s.Task != "" || s.State != sim.Error) {
			do("set "+s.Name+" to error", errors.Join(w.DestroyStrays(s.Name), w.ResetState(s.Name, sim.Error)))
		}
	}
}

// addRoom brings a new host beside one whose servers wait for room, and opens the rest and makes room there, since a group may need one of them.
func (r *run) addRoom(beside sim.Host, status compute.Status) {
	for _, h := range r.world.Hosts() {
		if row := row(status, h.Name); row.State == compute.Disabled && row.Lock != nil {
			r.play(&line{text: "lifeboat release " + h.Name + " may-fail"})
		} else if row.State == compute.Disabled && !h.ForcedDown {
			r.check(r.world.Enable(h.Name))
		}
	}
	name := "new-" + beside.Name
	if r.world.AddHost(sim.HostSpec{Name: name, Zone: beside.Zone, Cell: beside.Cell, Pool: beside.Pool, Aggregates: beside.Aggregates}) == nil {
		r.transcript.add("", "> add room, and host "+name, "", "")
		for _, h := range r.world.Hosts() {
			r.check(r.world.AddRAM(h.Name, 16<<10))
		}
	}
}

// restsTruly checks against the world that nothing more can be done for a host's servers.
func (r *run) restsTruly(h sim.Host, row compute.HostStatus) bool {
	switch row.Why.Code {
	case "too-many-down", "all-down", "isolated":
		others := slices.DeleteFunc(r.world.Hosts(), func(other sim.Host) bool { return other.Name == h.Name })
		return slices.ContainsFunc(others, func(h sim.Host) bool { return h.Broken }) || !slices.ContainsFunc(others, func(h sim.Host) bool { return !h.Disabled })
	case "agent-silent", "probe-silent", "no-agent", "booting", "heartbeat-fresh", "vital-lost", "vital-shared":
		return h.Alive
	case "disabled", "maintenance":
		return h.Disabled || h.ForcedDown
	}
	if slices.ContainsFunc(row.Servers, func(m move.Move) bool { return m.Status == move.Queued || m.Status == move.Moving }) {
		return false
	}
	for _, name := range r.world.Stranded() {
		var m move.Move
		if i := slices.IndexFunc(row.Servers, func(m move.Move) bool { return m.Name == name }); i >= 0 {
			m = row.Servers[i]
		}
		suits := func(to sim.HostSpec) bool {
			return (to.Zone == h.Zone || !r.policy.Move.Domains.Strict) && !slices.Contains(m.Tracking.Tried, to.Name)
		}
		if m.Status != move.Failed && slices.Contains(h.Servers, name) && r.world.CouldMove(name, suits) {
			return false
		}
	}
	return true
}

// unwell returns the first thing that is not as it should be in the end.
func (r *run) unwell(status compute.Status, incidents []recovery.Incident) string {
	for _, h := range r.world.Hosts() {
		row := row(status, h.Name)
		switch marked := r.policy.Recover.Marked(r.policy.Dialect, inventory.Flags{Disabled: h.Disabled, DisabledReason: h.Reason}); {
		case row.Incident != "" || row.State != compute.Healthy && row.State != compute.Disabled || !h.Agent:
			var waits []string
			for _, m := range row.Servers {
				if !m.Gone() && m.Status != move.Left {
					waits = append(waits, m.Reason.Code)
				}
			}
			return fmt.Sprintf("%s is %s (%s; servers: %s)\n%s", h.Name, row.State, row.Why.Code, strings.Join(slices.Compact(waits), ","), row.Why)
		case marked || h.ForcedDown && !r.forgot:
			return h.Name + " is left out of service"
		}
	}
	switch {
	case len(status.Holds) > 0:
		return "a hold stays: " + status.Holds[0].Code
	case len(status.Jobs) > 0:
		return fmt.Sprintf("a %s job stays open (%s)", status.Jobs[0].Kind, status.Jobs[0].Why.Code)
	case len(status.Relaxed) > 0 || slices.ContainsFunc(r.world.Groups(), func(g sim.Group) bool { return g.Relaxed }):
		return "a group stays relaxed"
	}
	for _, name := range r.stranded() {
		s, _ := r.world.Server(name)
		if m := latestMove(incidents, s.ID); !r.forgot && (m.Reason.Remedy == "" || m.Status != move.Failed) {
			return fmt.Sprintf("%s stays down (%s, %s)", name, m.Status, m.Reason.Code)
		}
	}
	return ""
}
