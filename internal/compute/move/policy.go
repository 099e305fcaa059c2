package move

import "time"

// AllHosts in Policy.SharedStorage says that every host shares instance disks.
const AllHosts = "all"

// Policy says which servers move, and how.
type Policy struct {
	// SharedStorage names the aggregates whose hosts share instance disks.
	SharedStorage []string
	// Tag on a server, flavor or image lets a local disk be rebuilt from the image.
	Tag string
	// MoveStopped moves stopped servers too. Nova boots them briefly.
	MoveStopped bool
	// Parallel bounds the moves in flight, over all hosts.
	Parallel int
	// Attempts bounds the requests for one server.
	Attempts int
	// Timeout is when a move in flight is reported as stuck. It is never resent for that.
	Timeout time.Duration
	// LateRequests is how long after it was sent a request can still reach Nova.
	LateRequests time.Duration
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{Tag: "evacuable", Parallel: 32, Attempts: 5, Timeout: 5 * time.Minute, LateRequests: time.Minute}
}
