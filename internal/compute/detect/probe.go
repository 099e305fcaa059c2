package detect

import (
	"net/netip"
	"time"
)

const (
	// missesForSilence keeps one lost packet from being news.
	missesForSilence = 2
	// probeGap is a break in probing after which earlier misses say nothing.
	probeGap = 3 * time.Second
)

// Probe follows one address of a host.
type Probe struct {
	Addr netip.Addr
	// Seen is true once the address has answered. Until then its silence means nothing.
	Seen bool

	answered time.Time // when the latest answered probe was sent
	since    time.Time // no answer has come after this
	asked    time.Time // when the latest round ended
	misses   int
}

// Observe takes the result of a round that began and ended at the given times.
func (p *Probe) Observe(answered bool, began, ended time.Time) {
	if answered {
		p.Seen, p.answered = true, began
	}
	if answered || ended.Sub(p.asked) > probeGap {
		p.since, p.misses = began, 0
	}
	if !answered {
		p.misses++
	}
	p.asked = ended
}

// Answers reports that the address answered the latest round.
func (p *Probe) Answers() bool { return !p.answered.IsZero() && p.misses == 0 }

func (p *Probe) silent() bool { return p.Seen && p.misses >= missesForSilence }

// network guesses which network an address is on: its /24, or its /64.
func (p *Probe) network() netip.Prefix {
	bits := 64
	if p.Addr.Is4() {
		bits = 24
	}
	return netip.PrefixFrom(p.Addr, bits).Masked()
}
