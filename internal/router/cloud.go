package router

import (
	"context"
	"errors"
	"time"
)

// Action is one thing that a cloud must point at this router. Its type belongs
// to the cloud's package, and is comparable.
type Action interface {
	// String says what goes where, such as "10.0.2.100 to device 1".
	String() string
	Traits() Traits
}

// Traits is what the engine knows of an action.
type Traits struct {
	Cloud    string // key in Setup.Clouds
	Kind     string // its key in lifeboat.yaml
	Resource string // what moves, whichever way
	// Batch, if not empty, is equal among actions that one Write can carry.
	Batch string
	// Quota is equal among actions that draw on one rate limit.
	Quota string
}

// Cloud moves things. It is safe for concurrent use, and does not retry a call that failed:
// the engine does the batching, retries, checks and records.
//
// Package neutron is the short example of a new cloud. Name its actions in
// config/router_actions.go and router_marshal.go, and build it in daemon/router.go.
type Cloud interface {
	// Write moves actions, which are one action or share a Batch. It is safe to repeat, also
	// while an earlier one runs, and starts no request once ctx has ended. Nil means accepted.
	Write(ctx context.Context, actions []Action) error
	// Read returns one sighting for each action. It is called on the backup too, so
	// a cloud can learn here what its next Write would otherwise have to ask.
	Read(ctx context.Context, actions []Action) []Sighting
	// KeepWarm holds connections and credentials ready until ctx ends.
	KeepWarm(ctx context.Context)
	// Patience is how long a Write may go unanswered before another is sent beside it.
	Patience() time.Duration
}

// Sighting is where a cloud shows an action's resource.
type Sighting struct {
	Here   bool
	Holder string // if it is elsewhere and the cloud says where
	Err    error
}

// What a cloud's errors may wrap. Any other error is taken for a passing one.
var (
	// ErrRejected blames the request's content, so one action may have failed its batch.
	ErrRejected = errors.New("rejected")
	// ErrNoSuchResource says that the configuration names something that the cloud does not have.
	ErrNoSuchResource = errors.New("no such resource")
)

// Throttled is the error of a rate limit that gives back one call each Refill.
type Throttled struct {
	Err    error
	Refill time.Duration
}

func (t Throttled) Error() string { return t.Err.Error() }

// Mark gives err a meaning, and leaves its text alone.
func Mark(err, meaning error) error { return marked{err, meaning} }

type marked struct {
	error
	meaning error
}

func (m marked) Unwrap() []error { return []error{m.error, m.meaning} }
