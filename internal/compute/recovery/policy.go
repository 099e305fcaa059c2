package recovery

import "time"

// Policy says how a failed host is recovered.
type Policy struct {
	// WaitForReturn delays the fence, in case the host comes back by itself.
	WaitForReturn time.Duration
	// KdumpWait delays the power-off of a silent host that is on, in case it is writing a dump.
	KdumpWait time.Duration
	// MaxFences, unless zero, bounds the fences begun within any FenceWindow.
	MaxFences   int
	FenceWindow time.Duration
	// Delay is the wait between a fence and the first move.
	Delay time.Duration
	// Spares says which reserved hosts can stand in. SpareTarget sends the servers to the one claimed.
	Spares      Spares
	SpareTarget bool
	// Rejoin puts a recovered host back in service once it has been steady for
	// SteadyFor. Without it the host stays disabled and forced down.
	Rejoin    bool
	SteadyFor time.Duration
	// ForceEnable rejoins as soon as Nova allows, even with moves in flight.
	ForceEnable bool
	// RejoinOnly fences and moves nothing, but lets hosts that have been recovered rejoin.
	RejoinOnly bool
}

// Spares is what a reserved host must share with a failed one.
type Spares string

// The ways to match a spare.
const (
	NoSpares          Spares = "none"
	SparesByAggregate Spares = "aggregate"
	SparesByZone      Spares = "zone"
)

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{FenceWindow: time.Minute, Spares: NoSpares, Rejoin: true, SteadyFor: 30 * time.Second}
}
