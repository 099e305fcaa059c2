package sim

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// Crash makes a host lose power.
func (w *World) Crash(name string) error {
	return w.onHost(name, func(h *host) { w.powerOff(h, "crash") })
}

// Wreck crashes a host for good: it can be powered on, but does not boot.
func (w *World) Wreck(name string) error {
	return w.onHost(name, func(h *host) {
		h.wrecked = true
		w.powerOff(h, "wreck")
	})
}

// Hang freezes a host with its guests in memory, until Restore or a loss of power.
func (w *World) Hang(name string) error {
	return w.onHost(name, func(h *host) {
		h.hung = h.powered
		w.log(h, "hang", "")
		w.resume(h)
	})
}

// KillAgent ends a host's nova-compute, until Restore or the next boot. Guests run on.
func (w *World) KillAgent(name string) error {
	return w.onHost(name, func(h *host) {
		w.log(h, "kill-agent", "")
		w.endAgent(h)
	})
}

// Cut silences all of a host's addresses, even across a power cycle. nova-compute still reports.
func (w *World) Cut(name string) error {
	return w.onHost(name, func(h *host) {
		h.cut = true
		w.log(h, "cut", "")
		w.noteSilence(h)
	})
}

// CutAddress silences one address, or lets it answer again.
func (w *World) CutAddress(addr netip.Addr, cut bool) {
	defer w.enter()()
	w.cutAddresses[addr] = cut
	for _, h := range w.hostsAt[addr] {
		h.reconnected = w.now
		w.log(h, pick(cut, "cut", "uncut"), addr.String())
	}
}

// Reboot restarts a host. Its guests are lost, and its BMC never reads off.
func (w *World) Reboot(name string) error {
	return w.onHost(name, func(h *host) {
		w.powerOff(h, "reboot")
		w.powerOn(h, "reboot")
	})
}

// PowerOn has a host that is off come on by itself.
func (w *World) PowerOn(name string) error {
	return w.onHost(name, func(h *host) { w.powerOn(h, "self") })
}

// Restore undoes Crash, Wreck, Hang, KillAgent, Cut and CutAddress. Nova's flags stay.
func (w *World) Restore(name string) error {
	return w.onHost(name, func(h *host) {
		w.log(h, "restore", "")
		stuck := h.wrecked && h.powered
		h.reconnected = w.now
		h.wrecked, h.hung, h.cut, h.mains = false, false, false, true
		delete(w.cutAddresses, h.spec.Address)
		delete(w.cutAddresses, h.spec.SecondAddress)
		switch {
		case !h.powered:
			w.powerOn(h, "restore")
		case stuck:
			w.boot(h)
		case h.booted && h.agent == agentDead:
			w.startAgent(h)
		}
		w.resume(h)
	})
}

// FailSpawns makes every spawn on a host fail, or work again.
func (w *World) FailSpawns(name string, fail bool) error {
	return w.onHost(name, func(h *host) { h.failSpawns = fail })
}

// Health is how a service or device treats requests.
type Health int

const (
	// Up answers.
	Up Health = iota
	// Down refuses connections.
	Down
	// Hanging takes requests and serves them only when it is Up again.
	Hanging
)

func (h Health) String() string { return [...]string{"up", "down", "hanging"}[h] }

// Part is a part of the control plane.
type Part string

// With Bus or Conductor out, hosts' heartbeats stop and casts queue. For these
// two and Scheduler, Hanging is the same as Down.
const (
	Bus       Part = "bus"
	Conductor Part = "conductor"
	Scheduler Part = "scheduler"
	NovaAPI   Part = "nova"
	Keystone  Part = "keystone"
	Placement Part = "placement"
	Glance    Part = "glance"
	// Database is the way in of GroupDatabase.
	Database Part = "database"
)

// Parts lists them all.
var Parts = []Part{Bus, Conductor, Scheduler, NovaAPI, Keystone, Placement, Glance, Database}

// SetPart fails or mends a part of the control plane.
func (w *World) SetPart(p Part, health Health) error {
	if !slices.Contains(Parts, p) {
		return fmt.Errorf("the control plane has no part %q; it has %v", p, Parts)
	}
	defer w.enter()()
	w.parts[p] = health
	w.log(nil, string(p), health.String())
	w.controlPlaneChanged()
	return nil
}

// SetCellDown fails or mends a cell's database.
func (w *World) SetCellDown(cell string, down bool) error {
	defer w.enter()()
	if !slices.ContainsFunc(w.hosts, func(h *host) bool { return h.spec.Cell == cell }) {
		return fmt.Errorf("no host is in cell %q; hosts are in %q unless told otherwise", cell, defaultCell)
	}
	w.downCells[cell] = down
	w.log(nil, cell, pick(down, Down, Up).String())
	w.controlPlaneChanged()
	return nil
}

func (w *World) controlPlaneChanged() {
	// These two write to the database themselves, so they report with the bus down.
	w.setFlowing(&w.schedulerBeat, w.parts[Scheduler] == Up)
	w.setFlowing(&w.conductorBeat, w.parts[Conductor] == Up)
	for _, h := range w.hosts {
		w.resume(h)
	}
	w.runConductor()
	w.wakeHanging()
}

func (w *World) wakeHanging() {
	close(w.mended)
	w.mended = make(chan struct{})
}

// Isolate cuts the controller off from every host's addresses, or reconnects
// it. The APIs and the fence devices stay in reach.
func (w *World) Isolate(isolated bool) {
	defer w.enter()()
	w.isolated = isolated
	for _, h := range w.hosts {
		h.reconnected = w.now
	}
	w.log(nil, pick(isolated, "isolated", "reconnected"), "")
}

// LoseNextEvacuateReply drops the connection of the next evacuate request after it has taken effect.
func (w *World) LoseNextEvacuateReply(lose bool) {
	defer w.enter()()
	w.loseReply = lose
}

// DelayNextEvacuate holds the next evacuate request in the network for d. Zero undoes it.
func (w *World) DelayNextEvacuate(d time.Duration) {
	defer w.enter()()
	w.evacuateDelay = d
}

// Probe says which addresses answer. Like a real prober it returns when all
// have, or else when ctx ends.
func (w *World) Probe(ctx context.Context, addrs []netip.Addr) ([]bool, error) {
	leave := w.enter()
	w.probed = true
	answers := mapped(addrs, func(addr netip.Addr) bool {
		return !w.isolated && !w.cutAddresses[addr] &&
			slices.ContainsFunc(w.hostsAt[addr], func(h *host) bool { return h.alive() && !h.cut })
	})
	leave()
	if slices.Contains(answers, false) {
		select {
		case <-ctx.Done():
		case <-w.closed:
			return nil, errClosed
		}
	}
	return answers, nil
}
