package provision

import (
	"cmp"
	"context"
	"errors"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/provision/address"
	"lifeboat/internal/reason"
)

const (
	// A claim is announced at its first few renewals, in case a packet is lost,
	// and then now and again, for neighbours that were cut off.
	earlyAnnouncements = 4
	announceEvery      = 10 * time.Second
	releaseWait        = time.Second
)

// linger is how long a node may still answer after its deadline.
func linger(gated bool) time.Duration {
	if gated {
		return 50 * time.Millisecond // for packets already on their way
	}
	return time.Second + address.ExpiryLag // a lifetime is rounded up to seconds
}

// claim is the address while this node has it.
type claim struct {
	term      *lease.Term
	announced int
	lastAt    time.Time
}

// hold sees one term through, and returns how long to leave the lease to nodes that may do better.
func (r *Role) hold(ctx context.Context, term *lease.Term) (standBack time.Duration) {
	// working ends with the term, or when the daemon stops. The term outlives the latter until all has stopped.
	working, stop := context.WithCancelCause(term.Context())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(nil) })()
	defer context.AfterFunc(term.Context(), func() { r.hush(term) })()
	r.locked(func() { r.giveWay = stop })

	r.enter(Claiming)
	h := r.newHandover(term)
	cleared := r.clearTheWay(working, h) && term.Start(working) == nil
	var err error
	if cleared {
		if err = r.speak(func() error { r.claimed = &claim{term: term}; return r.refresh(term.Deadline()) }); err == nil {
			r.closeHandover(h)
			r.serve(working, term)
		}
	}
	own, faulty := errors.AsType[problem](cmp.Or(err, context.Cause(working)))
	if faulty = faulty && !errors.Is(term.Check(), lease.ErrExpired); faulty {
		err = own
	}
	var why reason.Reason
	if err = cmp.Or(err, term.Check()); err != nil {
		why = r.explain(err)
	}
	r.enter(Stopping)
	released := r.leave(term, cleared, why)
	r.enter(Standby)
	if faulty && released {
		standBack = r.fixed.Lease / 2
	} else if faulty {
		standBack = 2*r.fixed.Lease + linger(false) + fenceGrace // the others first wait for the lease to run out
	}
	if faulty && !cleared {
		r.log.Warn("gave the lease back", "term", term.Number, "code", why.Code, "why", why.Text)
	}
	if err == nil || !cleared {
		return standBack
	}
	r.log.Warn("lost the provisioning address", "term", term.Number, "code", why.Code, "why", why.Text)
	r.metrics.losses.WithLabelValues(why.Code).Inc()
	if why.Code == CodeStore {
		why.Text = "the store did not renew the lease" // the cause is among the problems while it lasts
	}
	r.locked(func() {
		r.lostAt = time.Now()
		r.lost = reason.New("lost", "this node lost the address at %s UTC: %s", r.lostAt.UTC().Format(time.TimeOnly), why.Text)
	})
	return standBack
}

// leave ends a term whose services have stopped. Only a node known to be silent releases.
func (r *Role) leave(term *lease.Term, claimed bool, why reason.Reason) (released bool) {
	ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	if !claimed {
		if err := term.GiveBack(ctx); err != nil {
			r.log.Warn("the lease is left to run out", "error", err)
		}
		return false
	}
	var stuck bool
	r.locked(func() { stuck, r.services = !stopped(r.services), nil })
	if err := r.speak(func() error { r.claimed = nil; return r.machine.Drop() }); err != nil {
		term.Abandon()
		r.log.Error("the address is left to expire", "error", err)
		return false
	}
	if !why.IsZero() && why.Code != CodeStore {
		r.recordStepDown(ctx, term, why)
	}
	if stuck {
		term.Abandon()
		r.log.Warn("a service has not stopped, so the lease is left to run out")
	} else if err := term.Release(ctx); err != nil {
		r.log.Warn("the lease is left to run out", "error", err)
	} else {
		released = true
		r.log.Info("released the provisioning address", "term", term.Number)
	}
	// A service that is stuck has been sent SIGKILL, and will say no more.
	if err := r.speak(r.machine.Clear); err != nil {
		r.log.Error("the gate stays shut", "error", err)
	}
	return released
}

// hush drops the address of a term that ran out, without waiting for its services. The gate
// may be missing, and a process that was frozen may have added the address just now.
func (r *Role) hush(term *lease.Term) {
	_ = r.speak(func() error { // if it fails, leave tries again
		if r.claimed == nil || r.claimed.term != term || !errors.Is(term.Check(), lease.ErrExpired) {
			return nil
		}
		return r.machine.Drop()
	})
}

func (r *Role) speak(change func() error) error {
	r.voice <- struct{}{}
	defer func() { <-r.voice }()
	r.voiceSince.Store(new(time.Now()))
	defer r.voiceSince.Store(nil)
	return change()
}

func (r *Role) renewed(deadline time.Time) error {
	return r.speak(func() error {
		if r.claimed == nil {
			return nil
		}
		return r.refresh(deadline)
	})
}

const codeCannotHold = "cannot-hold"

// refresh needs voice. It reads the clock on both sides of the kernel's work, as this process may have been paused.
func (r *Role) refresh(deadline time.Time) error {
	c := r.claimed
	if err := c.term.Check(); err != nil {
		return err
	}
	if err := r.machine.Hold(deadline); err != nil {
		return problem{reason.New(codeCannotHold, "%v", err)}
	}
	if err := c.term.Check(); err != nil {
		return err
	}
	if c.announced < earlyAnnouncements || time.Since(c.lastAt) >= announceEvery {
		c.announced, c.lastAt = c.announced+1, time.Now()
		if err := r.machine.Announce(c.term.Context()); err != nil {
			r.log.Warn("neighbours may still send to the last holder", "error", err)
		}
	}
	return nil
}
