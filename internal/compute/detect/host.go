// Package detect turns what the witnesses say into a verdict on each host.
// It does no I/O, and time is an input.
package detect

import (
	"net/netip"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

// Host is the evidence on one host.
type Host struct {
	Name      string
	Heartbeat Heartbeat
	Probes    []*Probe
	Power     Power
	Packets   Packets

	// Unprotected hosts do not count towards MaxDown.
	Unprotected bool
	// Domains are the host's aggregates that have a limit of their own.
	Domains []*Domain
	// Parked means that an admin has disabled the host or forced it down.
	Parked bool
	// Recovering means that a fence of the host was begun, by this process or another.
	Recovering bool
	// Doomed means that a host which is cut off has been drained as far as it can be.
	Doomed bool
	// Hold, when set, keeps this host from being declared failed.
	Hold reason.Reason

	// Verdict is set by Assess.
	Verdict Verdict

	signs     signs
	countFrom time.Time // silence before this is not counted
	sureFrom  time.Time // nor, towards SilentFor, before this
	steady    time.Time
	unbroken  time.Time // since when it has not been dark
	offAt     time.Time
	cutSince  time.Time // since when it alone has been silent on a vital network
	// watchedFrom is the first assessment; darkFrom and darkAt bound the latest silence of every probe.
	watchedFrom, darkFrom, darkAt time.Time
}

// Domain is a set of hosts of which only so many may be down before none is fenced.
type Domain struct {
	Name    string
	MaxDown int
}

// State is what the evidence amounts to.
type State string

// Only Failed leads to a fence.
const (
	Alive    State = "alive"
	Unknown  State = "unknown"
	Suspect  State = "suspect"
	Degraded State = "degraded"
	Held     State = "held"
	Failed   State = "failed"
)

// Verdict is the judgement on one host.
type Verdict struct {
	State  State
	Reason reason.Reason
	// Quiet is when the last witness to fall silent did so; zero if none is silent.
	Quiet time.Time
	// Due is when a suspect host will have been silent long enough.
	Due time.Time
	// Off means that the host's fence device reads off, and can be believed.
	Off bool
	// Cut means that it lives, but is silent on a vital network; CutOff, that it alone has been for long enough.
	Cut, CutOff bool
}

// signs is the witnesses' present word on a host.
type signs struct {
	overdue   bool // the heartbeat is
	answering bool // a probe is
	// cut means that an address is silent although heartbeats have come since.
	// That address is no witness until it answers again.
	cut bool
	// networks counts those on which a believed probe is silent, if none answers.
	networks  int
	lostAt    time.Time // when the last address fell silent, believed or not
	probedTil time.Time
	off       bool
	dumping   bool
}

func (s signs) down() bool { return s.overdue || s.networks > 0 }

// offFreshFor outlasts the slowest pace at which a silent host's BMC is read.
const offFreshFor = 90 * time.Second

func (h *Host) read(now time.Time, cloudPace time.Duration) {
	s := signs{overdue: h.Heartbeat.overdue(cloudPace)}
	var first netip.Prefix
	for _, p := range h.Probes {
		switch {
		case !p.silent():
			s.answering = s.answering || !p.answered.IsZero()
			continue
		case h.Heartbeat.beats[1].After(p.since):
			s.cut = true
		case s.networks == 0:
			first, s.networks = p.network(), 1
		case p.network() != first:
			s.networks = 2
		}
		s.lostAt, s.probedTil = when.Later(s.lostAt, p.since), p.asked
	}
	if s.answering {
		s.networks, s.lostAt = 0, time.Time{}
	}
	if s.networks > 0 {
		h.darkFrom, h.darkAt = s.lostAt, now
	}
	if h.watchedFrom.IsZero() {
		h.watchedFrom = now
	}
	s.dumping = h.dumping(now, s)
	pw := &h.Power
	pw.Compare(now, h.Life(), h.unbroken)
	s.off = pw.State == fence.Off && (pw.Trusted || h.Recovering) && !pw.Wrong && !pw.Doubted() &&
		pw.Asked.After(when.Later(h.Life(), h.Heartbeat.Last())) && now.Sub(pw.At) < offFreshFor
	h.signs = s
	if s.off && h.Dark() {
		h.offAt = pw.At
	}
	if h.Dark() {
		h.unbroken = time.Time{}
	} else if h.unbroken.IsZero() {
		h.unbroken = now
	}
}

// Life returns a time after which the host certainly lived. One heartbeat is
// not enough for that, since it may have waited in a queue.
func (h *Host) Life() time.Time {
	life := when.Later(h.Heartbeat.beats[1], h.Packets.Heartbeat)
	for _, p := range h.Probes {
		life = when.Later(life, p.answered)
	}
	return life
}

// Overdue reports that nova-compute has missed a heartbeat.
func (h *Host) Overdue() bool { return h.signs.overdue }

// Answering reports that an address answers probes.
func (h *Host) Answering() bool { return h.signs.answering }

// Dark reports that no witness speaks for the host, and one is silent that should speak.
func (h *Host) Dark() bool { return h.signs.dumping || !h.signs.answering && h.signs.down() }

// Unheard reports that both its probes and its heartbeat are silent.
func (h *Host) Unheard() bool { return h.signs.networks > 0 && h.signs.overdue }

// OffAt returns when the host was last seen silent and without power.
func (h *Host) OffAt() time.Time { return h.offAt }

// SteadySince returns when the host's present unbroken run of life began; zero if it is not in one.
func (h *Host) SteadySince() time.Time { return h.steady }

// CountAfresh discards the silence so far.
func (h *Host) CountAfresh(now time.Time) { h.countFrom = now }

// Wrote takes the row that our own update of the host's service returned. That
// is no heartbeat, but on a living host it may hide one.
func (h *Host) Wrote(row inventory.Service, at time.Time) {
	beat := &h.Heartbeat
	beat.Row.Flags, beat.Row.UpdatedAt, beat.stamp, beat.wrote = row.Flags, row.UpdatedAt, time.Time{}, true
	if !h.signs.down() {
		beat.since = at
	}
}
