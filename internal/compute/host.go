package compute

import (
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

// host is all that the loop knows of one compute host.
type host struct {
	detect.Host
	// node is nil until Nova has shown the host's hypervisor, and so that it is not Ironic's.
	node   *inventory.Hypervisor
	ironic bool
	listed time.Time // when Nova last listed it
	wrote  time.Time // when our last update of its service ended

	fencer Fencer
	device string // fencer's name
	jitter time.Duration
	// feed is the reading of a later fence level, while that is what keeps the host off.
	feed detect.Power

	// memo is what was last stored of the host between incidents.
	memo      memo
	failures  []time.Time
	recovered time.Time

	// incident is the open one, and stored is the same as the store has it.
	incident, stored *recovery.Incident
	decision         recovery.Decision
	proofHeld        time.Time
	// forcedAt is since when Nova is known to have it forced down.
	forcedAt time.Time
	inbound  int

	// survey is the latest full one. It is tracked once, and leads to requests at most once.
	survey         *move.Survey
	tracked, spent bool
	plannedFor     recovery.Work
	surveyEnded    time.Time
	surveyedBack   bool // it asked what restarting in place needs
	// outage is set from when the host is lost until its servers have been read,
	// which may be only after it has returned, if Nova was down too.
	outage *outage
	// blip is set from when the host is dark until it is known whether it rebooted.
	blip   *outage
	darkAt time.Time // when it was last seen dark
	lock   *maintenance.Lock
	// whole is since when it has answered on every vital network.
	whole time.Time
	// unopened holds the servers of a failed host that has no incident yet.
	unopened []move.Move

	reading, fencing, switching, withdrawing, updating, surveying, asking task
	// manual counts the operators' power commands under way.
	manual int

	shown    HostState
	why      reason.Reason
	since    time.Time
	troubled string // the code of the device trouble last logged
}

type outage struct {
	began time.Time
	// lastBeat is on Nova's clock.
	lastBeat time.Time
	// rebooted is set, on our clock, if the host is known to have. Booted is the same
	// on Nova's, and is set only if nobody saw the host go down.
	rebooted, booted time.Time
}

func (h *host) flags() inventory.Flags { return h.Heartbeat.Row.Flags }

// reports says that nova-compute does, and has since the host was last dark, so that the host can be asked things.
func (h *host) reports() bool {
	return h.Heartbeat.Known && h.Heartbeat.Row.Up && !h.Overdue() && !h.Dark() && !h.Heartbeat.Last().Before(h.darkAt)
}

// noteForcedDown outdates the host's survey. Until then a tenant's delete only sets a task, which an evacuation would wipe.
func (h *host) noteForcedDown(now time.Time) {
	if !h.flags().ForcedDown {
		h.forcedAt = time.Time{}
	} else if h.forcedAt.IsZero() {
		h.forcedAt = now
		h.surveying.stop()
	}
}

func (h *host) moves() []move.Move {
	if h.incident == nil {
		return h.unopened
	}
	return h.incident.Servers
}

// level returns the fence level to watch, and its reading.
func (h *host) level() (int, *detect.Power) {
	switch inc := h.incident; {
	case inc == nil:
	case inc.Proof != nil && inc.Proof.Level > 0:
		return inc.Proof.Level, &h.feed
	case inc.Proof == nil && inc.PowerOwed && inc.Level > 0:
		return inc.Level, &h.feed
	}
	return 0, &h.Power
}

// setFencer keeps what was learned of a device only while it stays the same device.
func (h *host) setFencer(f Fencer) {
	device := ""
	if f != nil {
		device = f.String()
	}
	if device != h.device {
		h.reading.stop()
		h.fencing.stop()
		h.switching.stop()
		h.Power, h.feed = detect.Power{}, detect.Power{}
		if device == h.memo.Device {
			h.Power.Trusted, h.Power.Wrong, h.Power.Condemned = h.memo.Trusted, h.memo.Wrong, h.memo.Wrong
		}
	}
	if f != h.fencer {
		// The password may have been mended.
		h.reading.began = time.Time{}
		h.fencing.forgive()
	}
	h.fencer, h.device = f, device
}

// setAddresses keeps what was learned of the addresses that stay.
func (h *host) setAddresses(addrs []netip.Addr) {
	probes := make([]*detect.Probe, len(addrs))
	for i, addr := range addrs {
		if old := slices.IndexFunc(h.Probes, func(p *detect.Probe) bool { return p.Addr == addr }); old >= 0 {
			probes[i] = h.Probes[old]
		} else {
			probes[i] = &detect.Probe{Addr: addr, Seen: slices.Contains(h.memo.Answered, addr)}
		}
	}
	h.Probes = probes
}

// recentFailures returns the fences of the last day.
func (h *host) recentFailures(now time.Time) []time.Time {
	failures := h.failures
	for len(failures) > 0 && now.Sub(failures[0]) > 24*time.Hour {
		failures = failures[1:]
	}
	return failures
}
