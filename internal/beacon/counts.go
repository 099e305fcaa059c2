package beacon

// Kind is a kind of packet.
type Kind string

// The kinds that hosts send.
const (
	Kdump     Kind = "kdump"
	Heartbeat Kind = "heartbeat"
)

// Result is what became of a packet.
type Result string

// Every result but Accepted is a drop.
const (
	Accepted  Result = "accepted"
	Malformed Result = "malformed"
	// Unsigned heartbeats have no signature that a key verifies.
	Unsigned Result = "unsigned"
	// Stale heartbeats are dated too far from our clock, either way.
	Stale Result = "stale"
	// Replayed heartbeats are no newer than their host's last.
	Replayed Result = "replayed"
	// UnknownSource is a kdump packet from an address that is not one host's.
	UnknownSource Result = "unknown-source"
	// Flood is a packet that would have exceeded a bound on memory or lookups.
	Flood Result = "flood"
)

// Counter names one count.
type Counter struct {
	Kind   Kind
	Result Result
}

// Counts is packets since the start. It has every counter that can rise, at zero too.
type Counts map[Counter]uint64

var results = map[Kind][]Result{
	Kdump:     {Accepted, Malformed, UnknownSource, Flood},
	Heartbeat: {Accepted, Malformed, Unsigned, Stale, Replayed, Flood},
}

func (c Counts) begin(kind Kind) {
	for _, result := range results[kind] {
		c[Counter{kind, result}] = 0
	}
}
