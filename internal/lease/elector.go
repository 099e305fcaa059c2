// Package lease elects one holder among replicas that share a store. Clocks
// are never compared: a holder counts from before it sent its last write, and
// a challenger from when it saw that write, so the holder always stops first.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

const (
	// renewals per Duration. Two in a row may fail without ending the term.
	renewals = 4
	// drift is the part of a lease that a challenger waits longer, as two clocks differ in rate.
	drift = 100
)

// Config describes one candidate for one lease.
type Config struct {
	Leases store.Leases
	Name   string
	// Node and Contact are published while this candidate holds the lease.
	Node, Contact string
	// Duration is how long a term lasts after its latest renewal was sent.
	Duration time.Duration
	// Linger is how long this holder's effects may outlast its term. Unless it
	// releases the lease, successors wait that much longer.
	Linger time.Duration
	// Wary makes a candidate that has never seen the lease wait as if it had been deleted under a holder.
	Wary bool
	// StartsIdle is for a holder that calls Term.Start before it does anything.
	StartsIdle bool
	// Precondition, if set, must succeed before the lease is taken and before each
	// renewal. It may hang: it is not called again until it has returned.
	Precondition func(context.Context) error
	// Renewed, if set, gets the new deadline after each renewal. An error ends the term.
	Renewed func(deadline time.Time) error
}

// View is what a candidate knows of the lease.
type View struct {
	// Lease is the latest one seen. Its Holder may be gone: see Held.
	Lease store.Lease
	// Held means that the lease has a holder, and has not been seen to run out.
	Held bool
	// Mine means that this candidate is that holder.
	Mine bool
	// Others means that Lease names a holder, and that it is another process, perhaps of the same node.
	Others bool
	// Renewed is when this candidate last saw that holder renew, or zero if it has not.
	Renewed time.Time
	// Known means that the store has answered at least once.
	Known bool
	// Err is why the latest attempt to read, take or renew the lease failed.
	Err error
}

// Elector campaigns for a lease. View may be called from any goroutine; Campaign
// and Observe from one at a time.
type Elector struct {
	cfg Config
	id  string
	// checking is full while a Precondition runs.
	checking   chan struct{}
	checkBegan time.Time
	// before is whom the next term follows. It outlives a write whose answer was lost.
	before Predecessor

	mu       sync.Mutex
	seen     store.Lease
	seenAt   time.Time
	renewed  time.Time
	released time.Time // when a holder that had been seen alive let go
	blind    bool      // the store has not answered yet, or not since it failed
	// rewound means that the store has lost seen, by a deletion or a restore. Nothing is taken before notBefore.
	rewound   bool
	notBefore time.Time
	highest   uint64 // of the terms seen
	term      *Term
	err       error
}

// New returns a candidate with an identity of its own.
func New(cfg Config) *Elector {
	return &Elector{cfg: cfg, id: cfg.Node + "/" + rand.Text()[:10], checking: make(chan struct{}, 1), blind: true}
}

// View says who holds the lease, as last seen. It is kept current by Campaign, Observe or a Term.
func (e *Elector) View() View {
	e.mu.Lock()
	defer e.mu.Unlock()
	v := View{Lease: e.seen, Known: !e.seenAt.IsZero(), Err: e.err, Renewed: e.renewed}
	if e.seen.Holder == e.id {
		v.Mine = e.term != nil && e.term.Check() == nil
		v.Held = v.Mine
	} else {
		v.Held, v.Others = time.Now().Before(e.freeAt()), e.seen.Holder != ""
	}
	return v
}

// Campaign returns once this candidate holds the lease, or with ctx's error.
// The term does not end with ctx, so that a holder can stop its work under the
// lease. End it with Release, GiveBack or Abandon before campaigning again.
func (e *Elector) Campaign(ctx context.Context) (*Term, error) {
	for {
		if err := e.watch(ctx, true); err != nil {
			e.backOff(ctx, err)
		} else if t, err := e.take(ctx); err == nil {
			return t, nil
		} else if !errors.Is(err, store.ErrConflict) {
			e.standAside(ctx, err)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// Observe keeps View current until ctx ends, and writes nothing.
func (e *Elector) Observe(ctx context.Context) {
	for ctx.Err() == nil {
		e.backOff(ctx, e.watch(ctx, false))
	}
}

// watch follows the lease until the store fails or, with untilFree, until it may be taken.
func (e *Elector) watch(ctx context.Context, untilFree bool) error {
	if _, err := e.read(ctx); err != nil {
		return err
	}
	for {
		e.mu.Lock()
		revision, wait := e.seen.Revision, max(time.Until(e.freeAt()), time.Until(e.notBefore))
		e.mu.Unlock()
		if wait <= 0 && untilFree {
			return nil
		}
		e.report(nil)
		if wait <= 0 {
			wait = e.cfg.Duration
		}
		waiting, cancel := context.WithTimeout(ctx, wait)
		next, err := e.cfg.Leases.AwaitLease(waiting, e.cfg.Name, revision)
		quiet := waiting.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case err == nil:
			e.see(next)
		case !quiet:
			return fmt.Errorf("watch the lease: %w", err)
		default:
			// Silence may be the holder's or the store's.
			if _, err := e.read(ctx); err != nil {
				return err
			}
		}
	}
}

func (e *Elector) read(ctx context.Context) (store.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, e.cfg.Duration)
	defer cancel()
	l, err := e.cfg.Leases.ReadLease(ctx, e.cfg.Name)
	if err != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.blind = true
		return l, fmt.Errorf("read the lease: %w", err)
	}
	e.see(l)
	return l, nil
}

func (e *Elector) see(l store.Lease) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	// After an outage the holder gets a whole lease again: it may have been kept from the store too.
	if l.Revision == e.seen.Revision && !e.blind {
		return
	}
	// A write on top of a lease that went back is a live candidate's, however low its term.
	written := e.rewound && l.Revision != e.seen.Revision
	if e.rewound = l.Revision == "" || l.Term < e.seen.Term && !written; e.rewound {
		e.allowForUnseenHolder(now, l)
		// Losing a lease does not stop its holder.
		revision := l.Revision
		l = e.seen
		l.Revision = revision
	} else if l.Term > e.highest {
		e.highest, e.notBefore = l.Term, time.Time{}
	}
	if l.Holder == "" && l.Term == e.seen.Term && now.Before(e.freeAt()) {
		e.released = now
	}
	if l.Holder == "" || l.Holder != e.seen.Holder || l.Term != e.seen.Term {
		e.renewed = time.Time{}
	} else if !e.rewound && !e.blind {
		e.renewed = now
	}
	e.seen, e.seenAt, e.blind = l, now, false
}

// allowForUnseenHolder waits out whoever may have had the lease since it was last seen. The caller holds mu.
func (e *Elector) allowForUnseenHolder(now time.Time, found store.Lease) {
	deletedUnderUs := found.Revision == "" && e.term != nil && e.term.Check() == nil
	if deletedUnderUs || e.highest == 0 && !e.cfg.Wary {
		return
	}
	longest := max(e.cfg.Duration+e.cfg.Linger, e.seen.Duration, found.Duration)
	if e.seen.Holder != "" && e.seen.Holder != e.id {
		longest += longest / 2 // the last holder comes first, as after any outage
	}
	e.notBefore = now.Add(longest + longest/drift)
}

// freeAt is when the lease seen last may be taken. The caller holds mu.
func (e *Elector) freeAt() time.Time {
	if e.seen.Holder == "" || e.seen.Holder == e.id {
		return time.Time{}
	}
	return e.seenAt.Add(e.seen.Duration + e.seen.Duration/drift)
}

func (e *Elector) take(ctx context.Context) (*Term, error) {
	if e.term != nil { // which only this goroutine sets
		e.term.Abandon()
	}
	ctx, cancel := context.WithTimeout(ctx, e.cfg.Duration)
	defer cancel()
	if err := e.precondition(ctx); err != nil {
		return nil, err
	}
	e.mu.Lock()
	last, number := e.seen, e.highest+1
	if last.Idle && last.Holder != e.id {
		e.before = Predecessor{}
		if last.Follows != "" {
			e.before = Predecessor{Node: last.Follows, holder: last.Holder, LastSeen: e.seenAt}
		}
	} else if last.Holder != e.id {
		released := last.Holder == "" && last.Node != ""
		e.before = Predecessor{Node: last.Node, Released: released, holder: last.Holder,
			JustReleased: released && time.Since(e.released) < e.cfg.Duration, LastSeen: e.seenAt}
	}
	e.mu.Unlock()
	next := store.Lease{
		Holder: e.id, Node: e.cfg.Node, Contact: e.cfg.Contact,
		Term: number, Duration: e.cfg.Duration + e.cfg.Linger, Revision: last.Revision,
		// After a release there is nothing to wait for, and so no cause for a second write.
		Idle: e.cfg.StartsIdle && !e.before.JustReleased,
	}
	if next.Idle && !e.before.Released {
		next.Follows = e.before.Node
	}
	sent := time.Now()
	won, err := e.cfg.Leases.SwapLease(ctx, e.cfg.Name, next)
	if err != nil {
		return nil, fmt.Errorf("take the lease: %w", err)
	}
	e.see(won)
	t := begin(e, won, sent.Add(e.cfg.Duration))
	e.before = Predecessor{Node: e.cfg.Node, holder: e.id, LastSeen: sent}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.term, e.err = t, nil
	return t, nil
}

// precondition returns when ctx ends, even if the call is stuck in the kernel.
func (e *Elector) precondition(ctx context.Context) error {
	if e.cfg.Precondition == nil {
		return nil
	}
	if len(e.checking) > 0 && time.Since(e.checkBegan) >= e.cfg.Duration/2 {
		return ErrPreconditionHangs
	}
	select {
	case e.checking <- struct{}{}:
		e.checkBegan = time.Now()
	case <-ctx.Done():
		return ErrPreconditionHangs
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-e.checking }()
		done <- e.cfg.Precondition(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ErrPreconditionHangs
	}
}

func (e *Elector) backOff(ctx context.Context, err error) {
	if ctx.Err() == nil {
		e.report(err)
		when.Sleep(ctx, e.cfg.Duration/renewals)
	}
}

// standAside is backOff for a candidate that could not take a free lease. It keeps View current, as another is about to.
func (e *Elector) standAside(ctx context.Context, cause error) {
	ctx, cancel := context.WithTimeout(ctx, e.cfg.Duration/renewals)
	defer cancel()
	e.report(cause)
	if next, err := e.cfg.Leases.AwaitLease(ctx, e.cfg.Name, e.View().Lease.Revision); err == nil {
		e.see(next)
	}
	<-ctx.Done()
}

func (e *Elector) report(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.err = err
}
