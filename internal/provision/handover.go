package provision

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/permit"
	"lifeboat/internal/provision/address"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/when"
)

const (
	retryProbe = time.Second
	retryFence = 5 * time.Second
	storeWait  = 2 * time.Second
)

const codeInUse = "address-in-use"

// The causes of a handover.
const (
	causeFirst    = "first"
	causeReleased = "released"
	causeExpired  = "expired"
	causeRegained = "regained"
)

// handover is the way from winning the lease to having the address.
type handover struct {
	role.Incident
	term  *lease.Term
	cause string
}

func (r *Role) newIncident(term *lease.Term) role.Incident {
	// Terms start again in a new store, so they alone could name two.
	id := fmt.Sprintf("p%d-%s", term.Number, strings.ToLower(rand.Text()[:4]))
	return role.Incident{ID: id, Role: role.Provision, Subject: r.fixed.Address.Addr().String()}
}

// recordStepDown says why, which a successor cannot know. The store refuses it once there is one, and then the log must do.
func (r *Role) recordStepDown(ctx context.Context, term *lease.Term, why reason.Reason) {
	ctx, cancel := context.WithTimeout(ctx, releaseWait/2) // the release matters more
	defer cancel()
	i, now := r.newIncident(term), time.Now().UTC()
	i.Opened, i.Closed, i.Steps = now, now, []role.Step{{At: now, Reason: why}}
	i.Outcome = fmt.Sprintf("%s stepped down: %s", r.node, why.Text)
	_ = r.history.Save(ctx, term.Number, i)
}

func (r *Role) newHandover(term *lease.Term) *handover {
	p, now := term.Previous, time.Now()
	h := &handover{term: term, Incident: r.newIncident(term)}
	var lost reason.Reason
	var lostAt time.Time
	r.locked(func() { lost, lostAt = r.lost, r.lostAt })
	switch {
	case p.Node == "" && term.Number > 1:
		h.begin(causeFirst, now, "this store knows of no earlier holder")
	case p.Node == "":
		h.begin(causeFirst, now, "nobody has held the address")
	case p.Node == r.node && !lost.IsZero() && (term.FollowsItself() || !r.namesake.Load()):
		h.begin(causeRegained, lostAt, "%s", strings.Replace(lost.Text, "this node", r.node, 1))
	case p.Released:
		h.begin(causeReleased, p.LastSeen, "%s released the address", p.Node)
	default:
		h.begin(causeExpired, p.LastSeen, "last sign of %s, which did not release the address", p.Node)
	}
	h.note(reason.New("lease", "%s took the lease, in term %d", r.node, term.Number))
	return h
}

func (h *handover) begin(cause string, at time.Time, format string, args ...any) {
	h.cause, h.Opened = cause, at.UTC()
	h.Steps = []role.Step{{At: h.Opened, Reason: reason.New(cause, format, args...)}}
}

// note adds a step, unless it is one of a retry's.
func (h *handover) note(r reason.Reason) (added bool) {
	if slices.ContainsFunc(h.Steps, func(s role.Step) bool { return s.Code == r.Code }) {
		return false
	}
	h.Steps = append(h.Steps, role.Step{At: time.Now().UTC(), Reason: r})
	return true
}

// clearTheWay keeps the lease until nobody else can have the address, and returns false if ctx ends first.
func (r *Role) clearTheWay(ctx context.Context, h *handover) bool {
	if h.term.Previous.JustReleased {
		return ctx.Err() == nil // it had the address to itself, and has taken it off
	}
	return r.persist(ctx, h, retryFence, r.fencePrevious) && r.persist(ctx, h, retryProbe, r.probe)
}

func (r *Role) persist(ctx context.Context, h *handover, pause time.Duration, try func(context.Context, *handover) reason.Reason) bool {
	var failures spell
	for {
		obstacle := try(ctx, h)
		if ctx.Err() != nil || obstacle.IsZero() {
			return ctx.Err() == nil
		}
		if err := r.waitFor(ctx, h, obstacle); err != nil {
			r.log.Warn("the handover is not on record", "error", err)
		}
		if obstacle.Code != codeInUse { // which is the same for every node
			r.locked(func() { r.failed(&failures, obstacle) })
		}
		select {
		case <-ctx.Done():
		case <-r.reloaded:
		case <-time.After(pause):
		}
	}
}

// waitFor shows what the handover waits for, here and through the store on every node.
func (r *Role) waitFor(ctx context.Context, h *handover, what reason.Reason) error {
	r.locked(func() { r.waiting = what })
	if !h.note(what) {
		return nil
	}
	h.Outcome = fmt.Sprintf("%s waits: %s", r.node, what.Text)
	err := r.history.save(ctx, h.term.Number, h.Incident)
	if err != nil {
		h.Steps = h.Steps[:len(h.Steps)-1] // so that the next try saves it
	}
	return err
}

func (r *Role) probe(ctx context.Context, h *handover) reason.Reason {
	// A link without a carrier hears nobody, so its silence proves nothing.
	before, err, after := r.machine.Carrier(), r.machine.Probe(ctx), r.machine.Carrier()
	switch deaf := cmp.Or(before, after); {
	case errors.Is(err, address.ErrInUse):
		return reason.FromError(codeInUse, err)
	case deaf != nil:
		return r.explain(deaf)
	case err != nil:
		return reason.FromError("probe-failed", err)
	}
	h.note(reason.New("probed", "no other machine answers for the address"))
	return reason.Reason{}
}

const fenceOverride = "or make sure that it is off, set provision.fence_previous to false and send SIGHUP"

func (r *Role) fencePrevious(ctx context.Context, h *handover) reason.Reason {
	var wanted bool
	var fencers map[string]Fencer
	r.locked(func() { wanted, fencers = r.settings.FencePrevious, r.fencers })
	previous := h.term.Previous.Node
	if !wanted || h.cause != causeExpired || h.term.FollowsItself() {
		return reason.Reason{}
	}
	// Unless two nodes have this one's name, a holder of that name was an earlier run here.
	if doubt := r.ambiguity(ctx, previous, fencers); !doubt.IsZero() || sameNode(previous, r.node) {
		return doubt
	}
	fencer, missing := fencerOf(fencers, previous)
	if fencer == nil {
		return missing.Fix("%s, %s", missing.Remedy, fenceOverride)
	}
	// Recorded before it is sent.
	if err := r.waitFor(ctx, h, reason.New("fencing", "powering %s off", previous)); err != nil {
		return r.explain(err)
	}
	if err := h.term.Check(); err != nil {
		return r.explain(err)
	}
	r.log.Warn("powering off the previous holder", "node", previous)
	proof, err := fencer.Fence(permit.With(ctx, h.term.Check))
	if err != nil {
		return reason.New("fence-failed", "%s could not be powered off: %v", previous, err).Fix("repair its fence device, %s", fenceOverride)
	}
	h.note(reason.New("fenced", "%s reads off at %s, and stays off until someone powers it on", previous, proof.Device))
	return reason.Reason{}
}

// sameNode matches a short name to a full one. Two full names that differ never match.
func sameNode(a, b string) bool {
	a, b = strings.ToLower(strings.TrimSuffix(a, ".")), strings.ToLower(strings.TrimSuffix(b, "."))
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a == b || a == shortB || shortA == b
}

func fencerOf(fencers map[string]Fencer, node string) (Fencer, reason.Reason) {
	var found []Fencer
	for name, f := range fencers {
		if sameNode(name, node) {
			found = append(found, f)
		}
	}
	if len(found) != 1 {
		return nil, reason.New("no-fence-entry", "%s needs one entry under fencing, and %d match it", node, len(found)).
			Fix("give it one by that name and send SIGHUP")
	}
	return found[0], reason.Reason{}
}

// closeHandover saves the record beside the holder's work, so that no client waits for the store.
func (r *Role) closeHandover(h *handover) {
	link, _ := r.machine.Describe()
	h.note(reason.New("claimed", "%s has the address on %s, and announced it", r.node, link))
	h.Closed = h.Steps[len(h.Steps)-1].At
	h.Outcome = map[string]string{
		causeFirst:    "taken by " + r.node,
		causeRegained: "regained by " + r.node,
		causeReleased: fmt.Sprintf("%s to %s, released", h.term.Previous.Node, r.node),
		causeExpired:  fmt.Sprintf("%s to %s, lease ran out", h.term.Previous.Node, r.node),
	}[h.cause]
	took := h.Closed.Sub(h.Opened)
	r.log.Info("holding the provisioning address", "address", r.fixed.Address, "interface", link, "term", h.term.Number,
		"cause", h.cause, "previous", h.term.Previous.Node, "took", took)
	r.metrics.handovers.WithLabelValues(h.cause).Inc()
	r.metrics.handoverSeconds.Set(took.Seconds())
	go func() {
		ctx := h.term.Context()
		for ctx.Err() == nil && r.history.save(ctx, h.term.Number, h.Incident) != nil {
			when.Sleep(ctx, time.Second)
		}
	}()
}

// history is the handovers of all nodes.
type history struct {
	role.History

	mu   sync.Mutex
	read []role.Incident // nil until the store has answered
}

// latest falls back on what it read last.
func (h *history) latest(ctx context.Context) ([]role.Incident, error) {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	all, err := h.List(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.read = all
	} else if h.read == nil {
		return nil, fmt.Errorf("read the handovers from the store: %w", err)
	}
	return slices.Clone(h.read), nil
}

// save also closes the handovers of terms that ended before they had the address.
func (h *history) save(ctx context.Context, term uint64, incident role.Incident) error {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	if err := h.Save(ctx, term, incident); err != nil {
		return err
	}
	all, err := h.latest(ctx)
	for _, other := range all {
		if other.ID != incident.ID && other.Closed.IsZero() {
			other.Closed, other.Outcome = time.Now().UTC(), "left to "+incident.ID
			err = errors.Join(err, h.Save(ctx, term, other))
		}
	}
	return err
}
