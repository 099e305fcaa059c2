package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"lifeboat/internal/store"
)

var (
	// ErrExpired is wrapped by the cause of a term that was not renewed in time.
	ErrExpired = errors.New("the lease ran out")
	// ErrTaken is the cause of a term whose lease was replaced or deleted.
	ErrTaken = errors.New("the lease was taken over or deleted")
	// ErrResigned is the cause of a term that its holder ended.
	ErrResigned = errors.New("the lease was given up")
	// ErrPreconditionHangs means that Config.Precondition did not return in time.
	ErrPreconditionHangs = errors.New("the check before a renewal did not return")
)

// Predecessor is who held the lease before a term.
type Predecessor struct {
	// Node is empty if nobody did. It may be this node.
	Node string
	// Released means that it stopped its work and said so. Otherwise its lease ran out.
	Released bool
	// JustReleased means that this candidate watched that happen, less than a lease ago.
	JustReleased bool
	// LastSeen is when this candidate saw its last write.
	LastSeen time.Time

	holder string
}

// Term is one unbroken spell of holding the lease. It renews itself until it ends.
type Term struct {
	// Number rises with each term, whoever holds it.
	Number   uint64
	Previous Predecessor

	elector *Elector
	ctx     context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
	lease   store.Lease // the renewing goroutine's until it has stopped
	// start asks for a renewal that ends Lease.Idle, and started closes once one is stored.
	start          func()
	asked, started chan struct{}

	mu       sync.Mutex
	deadline time.Time
	failure  error // of the latest renewal
}

func begin(e *Elector, l store.Lease, deadline time.Time) *Term {
	t := &Term{Number: l.Term, Previous: e.before, elector: e, stopped: make(chan struct{}), lease: l, deadline: deadline}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	t.asked, t.started = make(chan struct{}, 1), make(chan struct{})
	t.start = sync.OnceFunc(func() { t.asked <- struct{}{} })
	if !l.Idle {
		t.start = func() {}
		close(t.started)
	}
	go t.keep()
	return t
}

// Context ends when the term does, and its cause says why. It can lag, as when
// a frozen process wakes: call Check just before a step that must not be late.
func (t *Term) Context() context.Context { return t.ctx }

// FollowsItself reports that the lease ran out under this very candidate, and not under another of its name.
func (t *Term) FollowsItself() bool { return t.Previous.holder == t.elector.id }

// Deadline is when the term ends unless it is renewed.
func (t *Term) Deadline() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.deadline
}

// Check reads the clock, and returns nil only if the term still runs. Once it
// has returned an error it always does.
func (t *Term) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.check()
}

func (t *Term) check() error {
	// The monotonic clock stands still while a machine is suspended, so the wall clock counts too.
	if now := time.Now(); !now.Before(t.deadline) || !now.Round(0).Before(t.deadline) {
		if t.failure != nil {
			t.end(fmt.Errorf("%w: %w", ErrExpired, t.failure))
		}
		t.end(ErrExpired)
	}
	return context.Cause(t.ctx)
}

// Start returns nil once the store knows that this holder may act. Until then, a
// successor follows this term's predecessor. See Config.StartsIdle.
func (t *Term) Start(ctx context.Context) error {
	t.start()
	select {
	case <-t.started:
	case <-t.ctx.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return t.Check()
}

// Abandon ends the term and lets the lease run out. Renewed is not called once it has returned.
func (t *Term) Abandon() {
	t.end(ErrResigned)
	<-t.stopped
}

// Release ends the term and lets a successor start at once, so all work under
// it must have stopped. It is harmless if the lease has passed to another.
func (t *Term) Release(ctx context.Context) error {
	return t.leave(ctx, store.Lease{Node: t.elector.cfg.Node})
}

// GiveBack is Release for a holder that has done nothing yet: its successor
// learns of this term's predecessor, unless that one released. Call it before the next Campaign.
func (t *Term) GiveBack(ctx context.Context) error {
	// Should the store not answer, this candidate's next term follows the same one.
	t.elector.before = t.Previous
	t.elector.before.JustReleased = false
	if t.Previous.holder == "" {
		return t.leave(ctx, store.Lease{})
	}
	return t.leave(ctx, store.Lease{Holder: t.Previous.holder, Node: t.Previous.Node})
}

func (t *Term) leave(ctx context.Context, next store.Lease) error {
	t.Abandon()
	next.Term, next.Duration = t.Number, t.elector.cfg.Duration
	if err := t.write(ctx, next); err != nil && !errors.Is(err, ErrTaken) {
		return fmt.Errorf("release the lease: %w", err)
	}
	return nil
}

// write replaces this term's lease, also after an earlier write whose answer was lost.
func (t *Term) write(ctx context.Context, next store.Lease) error {
	e := t.elector
	t.mu.Lock()
	// The store may have been restored while out of sight, and then gives out the same revisions again.
	reread := t.failure != nil || !time.Now().Before(t.deadline)
	t.mu.Unlock()
	for ; ; reread = true {
		if reread {
			stored, err := e.read(ctx)
			if err != nil {
				return err
			}
			t.lease = stored
		}
		if t.lease.Holder != e.id || t.lease.Term != t.Number {
			return ErrTaken
		}
		next.Revision = t.lease.Revision
		stored, err := e.cfg.Leases.SwapLease(ctx, e.cfg.Name, next)
		if err == nil {
			t.lease = stored
			e.see(stored)
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func (t *Term) keep() {
	defer close(t.stopped)
	cfg := t.elector.cfg
	// A timer of its own ends the term on time even while a hook is slow.
	expiry := time.AfterFunc(time.Until(t.Deadline()), func() { _ = t.Check() })
	defer expiry.Stop()
	period := cfg.Duration / renewals
	next, starting := t.lease, false
	for wait := time.Until(t.Deadline().Add(period - cfg.Duration)); ; {
		select {
		case <-t.ctx.Done():
		case <-time.After(wait):
		case <-t.asked:
			starting, next.Idle, next.Follows = true, false, ""
		}
		if t.Check() != nil {
			return
		}
		deadline, err := t.renew(next)
		if t.settle(deadline, err) != nil {
			return
		}
		t.elector.report(err)
		if err != nil {
			wait = period / renewals
			continue
		}
		expiry.Reset(time.Until(deadline))
		if starting {
			starting = false
			close(t.started)
		}
		if cfg.Renewed != nil {
			if err := cfg.Renewed(deadline); err != nil {
				t.end(err)
			}
		}
		wait = time.Until(deadline.Add(period - cfg.Duration))
	}
}

// renew gives up after half a lease, to leave time for a try on another connection.
func (t *Term) renew(next store.Lease) (deadline time.Time, err error) {
	duration := t.elector.cfg.Duration
	ctx, cancel := context.WithTimeout(t.ctx, duration/2)
	defer cancel()
	if err := t.elector.precondition(ctx); err != nil {
		return deadline, err
	}
	deadline = time.Now().Add(duration)
	if err := t.write(ctx, next); err != nil {
		return deadline, fmt.Errorf("renew the lease: %w", err)
	}
	return deadline, nil
}

// settle takes in a renewal's result, and returns why the term is over if it is.
// An answer that comes after the old deadline revives nothing.
func (t *Term) settle(deadline time.Time, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, ErrTaken) {
		t.end(ErrTaken)
	}
	if over := t.check(); over != nil {
		return over
	}
	if t.failure = err; err == nil {
		t.deadline = deadline
	}
	return nil
}
