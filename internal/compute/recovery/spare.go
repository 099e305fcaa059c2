package recovery

import (
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// Spare is the reserved host that an incident has claimed.
type Spare struct {
	Host string `json:"host"`
	// Reason is the admin's, which it gets back if it is not used.
	Reason string     `json:"reason"`
	State  SpareState `json:"state"`
	Since  time.Time  `json:"since"`
}

// SpareState is how far a claim has come.
type SpareState string

// A claim ends with SpareKept or SpareReturned.
const (
	SpareClaimed   SpareState = "claimed"
	SpareEnabled   SpareState = "enabled"
	SpareReturning SpareState = "returning"
	SpareKept      SpareState = "kept"
	SpareReturned  SpareState = "returned"
)

// Open reports that the claim has not ended. It may be called on nil.
func (s *Spare) Open() bool { return s != nil && s.State != SpareKept && s.State != SpareReturned }

// SpareView is what is known of the claimed spare or, before a claim, of one that is free.
type SpareView struct {
	Host *detect.Host // nil if there is none
	// Busy means that it has an incident of its own, or that servers are moving to it.
	Busy bool
	// Read means that the latest survey listed its servers, and Empty that it has none.
	Read, Empty bool
}

// spareWait bounds how long servers wait for a spare that Nova does not enable.
const spareWait = 30 * time.Second

// awaitsSpare reports that requests should wait, so that they can use a spare.
func (v View) awaitsSpare(inc Incident) bool {
	s := inc.Spare
	switch {
	case s == nil:
		return v.wantsSpare(inc)
	case s.State == SpareClaimed:
		return v.Now.Sub(s.Since) < spareWait
	}
	return s.State == SpareEnabled && v.Surveyed.Before(s.Since)
}

func (v View) wantsSpare(inc Incident) bool {
	return v.Spare.Host != nil && !inc.FencedAt.IsZero() && !v.back(inc) && move.Count(inc.Servers, move.Move.Movable) > 0
}

// tendSpare claims a spare for a fenced host, enables it, and hands it back if nothing lands on it.
func (v View) tendSpare(d *Decision) {
	inc, host := &d.Incident, v.Spare.Host
	if inc.Spare == nil && v.wantsSpare(*inc) {
		inc.Spare = &Spare{Host: host.Name, Reason: host.Heartbeat.Row.DisabledReason, State: SpareClaimed, Since: v.Now}
	}
	if !inc.Spare.Open() {
		return
	}
	s := *inc.Spare
	become := func(state SpareState, why reason.Reason) {
		s.State, s.Since = state, v.Now
		inc.Spare = &s
		*inc = inc.Note(v.Now, inc.Phase, why)
	}
	if host == nil {
		become(SpareKept, reason.New("spare-gone", "spare %s is no longer in Nova", s.Host))
		return
	}
	flags := host.Heartbeat.Row.Flags
	needed := inFlight(*inc) > 0 || !v.back(*inc) && move.Count(inc.Servers, move.Move.Movable) > 0
	used := move.Count(inc.Servers, func(m move.Move) bool { return m.Status == move.Moved && m.Dest == s.Host }) > 0
	switch {
	case !host.Heartbeat.Known:
	case s.State == SpareClaimed && !flags.Disabled:
		become(SpareEnabled, reason.New("spare-enabled", "spare %s is enabled", s.Host))
	case s.State == SpareClaimed && (!marks.Reserved(flags) || host.Verdict.State != detect.Alive || !needed):
		// Another may be claimed in its place.
		inc.Spare = nil
	case s.State == SpareClaimed:
		d.Spare = &inventory.ServiceChange{Disabled: new(false)}
	case flags.Disabled:
		become(SpareReturned, reason.New("spare-returned", "spare %s was not needed, and is disabled again", s.Host))
	case used || !needed && v.Spare.Read && !v.Spare.Empty:
		become(SpareKept, reason.New("spare-kept", "spare %s carries servers, and stays in service", s.Host))
	case needed || v.Spare.Busy:
	case s.State == SpareReturning || v.Spare.Read:
		s.State = SpareReturning
		inc.Spare, d.Spare = &s, &inventory.ServiceChange{Disabled: new(true), Reason: s.Reason}
	}
}
