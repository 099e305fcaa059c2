package move

import "time"

// AllHosts in Policy.SharedStorage says that every host shares instance disks.
const AllHosts = "all"

// Policy says which servers move, and how.
type Policy struct {
	// SharedStorage names the aggregates whose hosts share instance disks.
	SharedStorage []string
	// Tag on a server, flavor or image lets a local disk be rebuilt from the image. Select uses it too.
	Tag    string
	Select Selection
	// MoveStopped moves stopped servers too. Nova boots them briefly.
	MoveStopped bool
	// Parallel bounds the moves in flight, over all hosts.
	Parallel int
	// PerHost, unless zero, bounds those from one host.
	PerHost int
	// Stagger is the least time between two requests for one host's servers.
	Stagger time.Duration
	// Ordered moves one restart group, or one ungrouped server, of a host at a time.
	Ordered bool
	// Attempts bounds the requests for one server.
	Attempts int
	// Timeout is when a move in flight is reported as stuck. It is never resent for that.
	Timeout time.Duration
	// LateRequests is how long after it was sent a request can still reach Nova.
	LateRequests time.Duration
	// InPlace evacuates nothing: servers wait for their host to return.
	InPlace bool
	// IgnoreGroups lets a recovery relax a hard group's policy, for a server that has no room otherwise.
	IgnoreGroups bool
	Domains      Domains
}

// Domains says what a fault domain is, and how firmly servers keep to their own.
type Domains struct {
	From DomainSource
	// Strict leaves a server down rather than take it out of its home domain.
	Strict bool
	// ReturnHome live-migrates displaced servers back.
	ReturnHome bool
	// VolumesStay keeps a server with volumes in its zone, as Nova's cross_az_attach=false demands.
	VolumesStay bool
}

// DomainSource is what fault domains are made from.
type DomainSource string

// The sources. An aggregate is a domain if it has the property lifeboat:fault_domain.
const (
	NoDomains        DomainSource = "none"
	DomainZones      DomainSource = "zones"
	DomainAggregates DomainSource = "aggregates"
)

// TakesTurn reports a move that counts against the bounds on moves in flight.
// A stuck one does not, or it would keep the others waiting for ever.
func (p Policy) TakesTurn(m Move, now time.Time) bool {
	return m.Status == Moving && now.Sub(m.Tracking.SentAt) <= p.Timeout
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{Tag: "evacuable", Parallel: 32, Attempts: 5, Timeout: 5 * time.Minute, LateRequests: time.Minute,
		Domains: Domains{From: DomainZones, ReturnHome: true}}
}
