package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"time"

	"lifeboat/internal/kube"
	"lifeboat/internal/store"
)

// The annotations hold what a Lease has no field for.
const (
	nodeKey    = "lifeboat/node"
	contactKey = "lifeboat/contact"
	// idleKey is there while the holder is idle, and names whom it follows.
	idleKey = "lifeboat/idle-after"
	// durationKey is exact. The Lease's own field has whole seconds.
	durationKey = "lifeboat/duration"
	// nonceKey makes each write a change. An equal object would get no new revision.
	nonceKey = "lifeboat/nonce"
)

type leaseObject struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Holder      string `json:"holderIdentity"`
		Seconds     int64  `json:"leaseDurationSeconds"`
		Transitions uint64 `json:"leaseTransitions"`
		// Renewed is for people.
		Renewed string `json:"renewTime"`
	} `json:"spec"`
}

func (o leaseObject) lease() store.Lease {
	notes := o.Metadata.Annotations
	duration, err := time.ParseDuration(notes[durationKey])
	if err != nil {
		duration = time.Duration(o.Spec.Seconds) * time.Second
	}
	follows, idle := notes[idleKey]
	return store.Lease{
		Holder: o.Spec.Holder, Node: notes[nodeKey], Contact: notes[contactKey], Idle: idle, Follows: follows,
		Term: o.Spec.Transitions, Duration: duration, Revision: o.Metadata.revision(),
	}
}

func (s *Store) leaseRef(name string) kube.Ref {
	return kube.Ref{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: s.namespace, Name: s.name + "." + name}
}

// ReadLease implements store.Leases.
func (s *Store) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	found, err := get[leaseObject](ctx, s, s.leaseRef(name))
	return found.lease(), err
}

// SwapLease implements store.Leases.
func (s *Store) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	ref := s.leaseRef(name)
	o := leaseObject{Metadata: s.metadata(ref, next.Revision)}
	o.Metadata.Annotations = map[string]string{nodeKey: next.Node, contactKey: next.Contact, durationKey: next.Duration.String(), nonceKey: rand.Text()}
	if next.Idle {
		o.Metadata.Annotations[idleKey] = next.Follows
	}
	o.Spec.Holder, o.Spec.Transitions = next.Holder, next.Term
	o.Spec.Seconds = max(1, int64(math.Ceil(next.Duration.Seconds())))
	o.Spec.Renewed = time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	stored, err := swap(ctx, s, ref, o, next.Revision)
	return stored.lease(), err
}

// AwaitLease implements store.Leases.
func (s *Store) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	for {
		// A watch does not say that an object is absent.
		current, err := s.ReadLease(ctx, name)
		if err != nil || current.Revision != revision {
			return current, err
		}
		err = kube.Watch(ctx, s.api, s.leaseRef(name), func(o *leaseObject) bool {
			current = cmp.Or(o, &leaseObject{}).lease()
			return current.Revision != revision
		})
		if err != nil || current.Revision != revision {
			return current, err
		}
	}
}
