package leasetest

import (
	"context"
	"strconv"
	"sync"

	"lifeboat/internal/store"
)

// Memory is a store.Leases for the candidates of one process. The zero value is ready.
type Memory struct {
	mu      sync.Mutex
	leases  map[string]store.Lease
	writes  int
	changed chan struct{}
}

// ReadLease implements store.Leases.
func (m *Memory) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	l, _ := m.current(name)
	return l, ctx.Err()
}

func (m *Memory) current(name string) (store.Lease, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.leases[name], m.changed
}

// SwapLease implements store.Leases.
func (m *Memory) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	if err := ctx.Err(); err != nil {
		return store.Lease{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leases[name].Revision != next.Revision {
		return store.Lease{}, store.ErrConflict
	}
	if m.leases == nil {
		m.leases = map[string]store.Lease{}
	}
	m.writes++
	next.Revision = strconv.Itoa(m.writes)
	m.leases[name] = next
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
	return next, nil
}

// AwaitLease implements store.Leases.
func (m *Memory) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	for {
		l, changed := m.current(name)
		if l.Revision != revision {
			return l, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return store.Lease{}, ctx.Err()
		}
	}
}
