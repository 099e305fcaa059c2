// Package leasetest has a store in memory, and puts faults between one candidate and its store.
package leasetest

import (
	"context"
	"errors"
	"sync/atomic"

	"lifeboat/internal/store"
)

// Fault is what a Link does to calls.
type Fault int32

// A Link starts Healthy.
const (
	Healthy Fault = iota
	// Refused fails each call at once.
	Refused
	// Cut lets no request through, and each call waits for its context.
	Cut
	// Deaf lets requests through and loses the answers.
	Deaf
)

// ErrRefused is the error of a call over a Refused link.
var ErrRefused = errors.New("connection refused")

// Link is one candidate's way to a store, such as a *Memory.
type Link struct {
	To    store.Leases
	fault atomic.Int32
}

// Set applies to new calls, and to the answers of those under way.
func (l *Link) Set(f Fault) { l.fault.Store(int32(f)) }

// ReadLease implements store.Leases.
func (l *Link) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	return l.pass(ctx, func() (store.Lease, error) { return l.To.ReadLease(ctx, name) })
}

// SwapLease implements store.Leases.
func (l *Link) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	return l.pass(ctx, func() (store.Lease, error) { return l.To.SwapLease(ctx, name, next) })
}

// AwaitLease implements store.Leases.
func (l *Link) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	return l.pass(ctx, func() (store.Lease, error) { return l.To.AwaitLease(ctx, name, revision) })
}

func (l *Link) pass(ctx context.Context, call func() (store.Lease, error)) (store.Lease, error) {
	fault := Fault(l.fault.Load())
	if fault == Healthy || fault == Deaf {
		lease, err := call()
		if fault = max(fault, Fault(l.fault.Load())); fault == Healthy {
			return lease, err
		}
	}
	if fault == Refused {
		return store.Lease{}, ErrRefused
	}
	<-ctx.Done()
	return store.Lease{}, ctx.Err()
}
