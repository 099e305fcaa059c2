package provision

import (
	"context"

	"lifeboat/internal/lease"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	codeSameName = "same-name"
	// namesakeLease is kept by a node that has found its name in use, so that every successor knows.
	namesakeLease = "provision-namesake"
	ownNames      = "give each node its own NODE_NAME or host name, and restart both"
)

// watchName waits for another process to renew the lease under this node's name.
// An earlier run of this node leaves such a lease too, and its last write may land late. So it takes two renewals.
func (r *Role) watchName(ctx context.Context) {
	for first := (lease.View{}); ; {
		if v := r.elector.View(); v.Others && !v.Renewed.IsZero() && sameNode(v.Lease.Node, r.node) {
			if v.Lease.Holder == first.Lease.Holder && v.Renewed.After(first.Renewed) {
				break
			}
			first = v
		}
		if !when.Sleep(ctx, r.fixed.Lease/8) {
			return
		}
	}
	r.namesake.Store(true)
	notice := lease.New(lease.Config{Leases: r.leases, Name: namesakeLease, Node: r.node, Duration: r.fixed.Lease})
	for ctx.Err() == nil {
		term, err := notice.Campaign(ctx)
		if err != nil {
			return
		}
		select {
		case <-term.Context().Done():
		case <-ctx.Done():
			releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseWait)
			_ = term.Release(releasing) // else it runs out
			cancel()
		}
	}
}

// sharedName returns a name that two nodes have, or "".
func (r *Role) sharedName(ctx context.Context) (string, error) {
	if r.namesake.Load() {
		return r.node, nil
	}
	reading, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	notice, err := r.leases.ReadLease(reading, namesakeLease)
	if err != nil || notice.Holder == "" {
		return "", err
	}
	// Twice its length, so that the other of the two can take it over.
	waiting, cancel := context.WithTimeout(ctx, 2*notice.Duration)
	defer cancel()
	if _, err = r.leases.AwaitLease(waiting, namesakeLease, notice.Revision); err == nil {
		return notice.Node, nil
	}
	if waiting.Err() != nil {
		return "", ctx.Err()
	}
	return "", err
}

// ambiguity says why a fence by the previous holder's name could hit another machine.
func (r *Role) ambiguity(ctx context.Context, previous string, fencers map[string]Fencer) reason.Reason {
	switch name, err := r.sharedName(ctx); {
	case err != nil:
		return r.explain(err)
	case name != "":
		return reason.New("fence-ambiguous", "%s is not powered off, because two nodes are called %s", previous, name).Fix("%s, %s", ownNames, fenceOverride)
	}
	for entry := range fencers {
		if sameNode(entry, previous) && sameNode(entry, r.node) && !sameNode(previous, r.node) {
			return reason.New("fence-ambiguous", "%s is not powered off, because the entry %s under fencing matches this node too", previous, entry).
				Fix("write the entries' names in full and send SIGHUP, %s", fenceOverride)
		}
	}
	return reason.Reason{}
}
