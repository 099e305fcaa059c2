package recovery

import "time"

// Policy says how a failed host is recovered.
type Policy struct {
	// WaitForReturn delays the fence, in case the host comes back by itself.
	WaitForReturn time.Duration
	// Rejoin enables a recovered host again once it has been steady for SteadyFor.
	Rejoin    bool
	SteadyFor time.Duration
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{Rejoin: true, SteadyFor: 30 * time.Second}
}
