package file

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"

	"lifeboat/internal/store"
)

const leaseKind = "lease"

// leases live in memory, since only this process can hold one. The file keeps their terms and nodes.
type leases struct {
	mu       sync.Mutex
	byName   map[string]store.Lease
	revision int
	changed  chan struct{} // closed and replaced at each write
}

// loadLeases finds each lease released: the file's lock proves that its holder has gone.
func (s *Store) loadLeases() error {
	s.leases.byName, s.leases.changed = map[string]store.Lease{}, make(chan struct{})
	records, err := s.List(context.Background(), leaseKind)
	if err != nil {
		return err
	}
	for _, r := range records {
		var l store.Lease
		if err := json.Unmarshal(r.Value, &l); err != nil {
			return s.explain(damage("%v", err))
		}
		if l.Idle { // its holder did nothing, and so is nobody's predecessor
			l.Node = l.Follows
		}
		s.leases.byName[r.Key] = store.Lease{Node: l.Node, Term: l.Term, Duration: l.Duration, Revision: "0"}
	}
	return nil
}

// ReadLease implements store.Leases.
func (s *Store) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	s.leases.mu.Lock()
	defer s.leases.mu.Unlock()
	return s.leases.byName[name], ctx.Err()
}

// SwapLease implements store.Leases. A renewal does not wait for the disk.
func (s *Store) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return store.Lease{}, err
	}
	old := l.byName[name]
	if old.Revision != next.Revision {
		return store.Lease{}, store.ErrConflict
	}
	if next.Term != old.Term || next.Node != old.Node || next.Idle != old.Idle {
		value, err := json.Marshal(next)
		if err == nil {
			err = s.Write(ctx, []store.Record{{Kind: leaseKind, Key: name, Value: value}})
		}
		if err != nil {
			return store.Lease{}, err
		}
	}
	l.revision++
	next.Revision = strconv.Itoa(l.revision)
	l.byName[name] = next
	close(l.changed)
	l.changed = make(chan struct{})
	return next, nil
}

// AwaitLease implements store.Leases.
func (s *Store) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	for {
		s.leases.mu.Lock()
		current, changed := s.leases.byName[name], s.leases.changed
		s.leases.mu.Unlock()
		if current.Revision != revision {
			return current, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return store.Lease{}, ctx.Err()
		}
	}
}

// Records implements store.Backend.
func (s *Store) Records(name string, term uint64) store.Store { return termRecords{s, name, term} }

// termRecords puts the lease's name before each kind.
type termRecords struct {
	*Store
	name string
	term uint64
}

func (r termRecords) List(ctx context.Context, kind string) ([]store.Record, error) {
	prefix := r.name + "/"
	list, err := r.list(ctx, func(found string) bool { return found == prefix+kind || kind == "" && strings.HasPrefix(found, prefix) })
	for i := range list {
		list[i].Kind = list[i].Kind[len(prefix):]
	}
	return list, err
}

func (r termRecords) Write(ctx context.Context, changes []store.Record) error {
	current, err := r.ReadLease(ctx, r.name)
	if err != nil {
		return err
	}
	if current.Term > r.term {
		return store.ErrConflict
	}
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Kind = r.name + "/" + changes[i].Kind
	}
	return r.Store.Write(ctx, changes)
}
