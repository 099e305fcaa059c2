package detect

import (
	"time"

	"lifeboat/internal/fence"
)

// Power follows what a fence device says of a host.
type Power struct {
	State fence.Power // empty before the first read
	Err   error
	Asked time.Time // when the latest read began
	At    time.Time // and ended
	// Trusted is true once the device has read on while the host lived.
	Trusted bool
	// Wrong is true when the host lived between two reads of off. Just after a boot
	// that may be a stale answer, which a read of on puts right.
	Wrong bool
	// Condemned means that it was not: the device is another machine's, whatever it
	// reads later. Only an operator, or another device, ends that.
	Condemned bool

	offSince time.Time // end of the first read in this run of "off"
	doubted  time.Time // when life was first noticed after offSince
	wasOn    time.Time // the latest read of on
	unbroken bool      // the host has lived without a break since before wasOn
}

// staleAtMost outlasts the slowest cache of a power state, which is Metal3's.
const staleAtMost = 5 * time.Minute

// Observe takes a read that began and ended at the given times.
func (p *Power) Observe(state fence.Power, err error, began, ended time.Time) {
	if began.Before(p.Asked) {
		return
	}
	switch {
	case state != fence.Off:
		p.offSince, p.doubted = time.Time{}, time.Time{}
	case p.offSince.IsZero():
		p.offSince = ended
	case p.Doubted() && !began.Before(p.doubted):
		p.Trusted, p.Wrong = false, true
		p.Condemned = p.Condemned || p.unbroken || ended.Sub(p.doubted) > staleAtMost
	}
	if state == fence.On {
		p.wasOn = ended
	}
	p.State, p.Err, p.Asked, p.At = state, err, began, ended
}

// Compare sets the reading beside the host's latest sign of life, and the start of its present run of life.
func (p *Power) Compare(now, life, steadySince time.Time) {
	switch {
	case p.State == fence.On && life.After(p.Asked) && !p.Condemned:
		p.Trusted, p.Wrong = true, false
	case p.State == fence.Off && life.After(p.offSince) && !p.Doubted():
		p.doubted, p.unbroken = now, p.wasOn.After(steadySince) && !steadySince.IsZero()
	}
}

// Doubted reports life since the device read off. Another read settles it.
func (p *Power) Doubted() bool { return !p.doubted.IsZero() }
