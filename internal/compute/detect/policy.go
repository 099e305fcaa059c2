package detect

import (
	"net/netip"
	"time"
)

// OneNetworkFloor is the least silence that fails a host probed on one network only.
const OneNetworkFloor = 15 * time.Second

// Policy says how much evidence fails a host.
type Policy struct {
	// SilentFor fails a host whose probes and heartbeat are all silent.
	SilentFor time.Duration
	// UnsureFor replaces SilentFor when the evidence is weak.
	UnsureFor time.Duration
	// FenceReachableAfter fails a host that answers probes while nova-compute
	// is silent. Zero means never.
	FenceReachableAfter time.Duration
	MaxDown             Limit
	Heartbeats          Heartbeats
	Vital               Vital
}

// Vital names the networks without which a host is of no use to its guests.
type Vital struct {
	// Networks pick out the probed addresses that matter.
	Networks []netip.Prefix
	// LostFor fails a host that alone is silent on one of them.
	LostFor time.Duration
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{SilentFor: 20 * time.Second, UnsureFor: 5 * time.Minute, MaxDown: Limit{N: 50, Percent: true},
		Heartbeats: Heartbeats{CliffPercent: 50, CliffFor: 2 * time.Minute}, Vital: Vital{LostFor: 5 * time.Minute}}
}

// Limit is a number of hosts, or a percentage of them.
type Limit struct {
	N       int
	Percent bool
}

// Of returns how many of total hosts the limit allows.
func (l Limit) Of(total int) int {
	if l.Percent {
		return total * l.N / 100
	}
	return l.N
}
