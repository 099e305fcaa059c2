package provision

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

const (
	shownHandovers = 3
	// lossShownFor keeps a node's own account of a loss in view. The store has only its successor's.
	lossShownFor = time.Hour
)

// CodeStore is the code of the problem that the store does not answer.
const CodeStore = "store"

// problem is an error that has a code and a remedy.
type problem struct{ reason.Reason }

func (p problem) Error() string { return p.String() }

// explain gives err's own reason if it has one.
func (r *Role) explain(err error) reason.Reason {
	if p, ok := errors.AsType[problem](err); ok {
		return p.Reason
	}
	if errors.Is(err, lease.ErrPreconditionHangs) {
		return reason.New("shared-dir", "a write to %s hangs, so this node cannot hold the address", r.fixed.SharedDir).
			Fix("check the storage and this node's mount of it")
	}
	if errors.Is(err, lease.ErrTaken) {
		return reason.New("taken", "%v", err)
	}
	if err == lease.ErrExpired { //nolint:errorlint // a wrapped one names a cause
		return reason.New("expired", "the lease ran out before it could be renewed; this process was paused, or the store is slow")
	}
	// Which step of the election failed is of no use to an operator.
	failure := reason.FromError(CodeStore, err)
	if _, cause, ok := strings.Cut(failure.Text, " the lease: "); ok {
		failure.Text = cause
	}
	cause := strings.ReplaceAll(strings.TrimPrefix(failure.Text, "store "), context.DeadlineExceeded.Error(), "no answer in time")
	return reason.New(CodeStore, "the store does not keep the lease: %s", cause).Fix("%s", cmp.Or(failure.Remedy, "check the store and the network to it"))
}

// Status works while the store is down, with the handovers last read.
func (r *Role) Status(ctx context.Context) (Status, error) {
	handovers, _ := r.history.latest(ctx) // an outage is among the problems
	s := r.snapshot()
	s.Handovers = handovers[:min(len(handovers), shownHandovers)]
	return s, nil
}

// Incidents returns the handovers, newest first.
func (r *Role) Incidents(ctx context.Context) ([]role.Incident, error) { return r.history.latest(ctx) }

func (r *Role) snapshot() Status {
	view := r.elector.View()
	link, gated := r.machine.Describe()
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{
		At: time.Now().UTC(), Address: r.fixed.Address.String(), Term: view.Lease.Term,
		Node: r.node, Interface: link, State: r.state, Since: r.since.UTC(), Gate: gated,
	}
	if view.Held {
		s.Holder, s.Renewed = view.Lease.Node, view.Renewed.UTC()
	}
	add := func(to *[]reason.Reason, p reason.Reason) {
		if !p.IsZero() && !slices.ContainsFunc(*to, func(o reason.Reason) bool { return o.Code == p.Code && o.Subject == p.Subject }) {
			*to = append(*to, p)
		}
	}
	unfit := r.unfit
	if !r.checking.IsZero() && time.Since(r.checking) > r.fixed.Lease {
		unfit = lease.ErrPreconditionHangs
	}
	for _, err := range []error{unfit, view.Err} {
		if err != nil {
			add(&s.Problems, r.explain(err))
		}
	}
	add(&s.Problems, r.waiting)
	for _, service := range r.services {
		s.Services = append(s.Services, service.shown)
		if service.shown.Up {
			add(&s.Warnings, service.shown.Problem)
		} else {
			add(&s.Problems, service.shown.Problem)
		}
	}
	if time.Since(r.lostAt) < lossShownFor {
		add(&s.Warnings, r.lost)
	}
	if r.namesake.Load() {
		add(&s.Warnings, reason.New(codeSameName, "another node has held the lease under this node's name, %s; fence_previous powers nobody off meanwhile", r.node).Fix(ownNames))
	}
	if !gated {
		add(&s.Warnings, reason.New("no-gate", "nftables does not work here, so if this node fails its successor waits %s longer", linger(false)).
			Fix("load the nf_tables module, and run with the capability NET_ADMIN"))
	}
	if _, missing := fencerOf(r.fencers, r.node); r.settings.FencePrevious {
		add(&s.Warnings, missing)
	}
	return s
}
