package store

import (
	"context"
	"errors"
	"time"
)

// Lease says who may act under a name. It holds no clock reading that anyone relies on: the holder
// counts from before it sent a write, and a challenger from when it saw the revision change.
type Lease struct {
	// Holder is unique to one run of one process. It is empty once the lease is released.
	Holder string
	// Node is the machine of the holder, or of the last one.
	Node string
	// Contact is how the other replicas reach the holder. It holds no secret.
	Contact string
	// Idle means that the holder has done nothing yet. Follows is then the node before it, if that did not release.
	Idle    bool
	Follows string
	// Term rises with each new holder.
	Term     uint64
	Duration time.Duration
	// Revision is the store's. It differs after each write, and is empty while there is no lease.
	Revision string
}

// Unreleased names the node that may have acted under the lease and has not said that it stopped, if there is one.
func (l Lease) Unreleased() string {
	switch {
	case l.Holder == "":
		return ""
	case l.Idle:
		return l.Follows
	}
	return l.Node
}

// ErrConflict means that a conditional write lost to another, and changed nothing.
var ErrConflict = errors.New("another replica wrote first")

// Leases keeps leases by name. Calls are safe to make at once, and end with their context.
type Leases interface {
	// ReadLease returns the current lease, never a cached one, or the zero Lease.
	ReadLease(ctx context.Context, name string) (Lease, error)
	// SwapLease stores next if the lease still has next.Revision, and returns it with its new revision.
	SwapLease(ctx context.Context, name string, next Lease) (Lease, error)
	// AwaitLease returns the lease as soon as its revision is not the one given.
	AwaitLease(ctx context.Context, name, revision string) (Lease, error)
}
