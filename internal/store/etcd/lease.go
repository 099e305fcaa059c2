package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lifeboat/internal/store"
)

// storedLease is a plain key. etcd's own leases last at least two seconds, and longer across an election.
type storedLease struct {
	Holder   string        `json:"holder"`
	Node     string        `json:"node"`
	Contact  string        `json:"contact"`
	Idle     bool          `json:"idle,omitempty"`
	Follows  string        `json:"follows,omitempty"`
	Term     uint64        `json:"term"`
	Duration time.Duration `json:"duration_ns"`
	Revision string        `json:"-"`
}

func (s *Store) leases() objects { return objects{s, s.cfg.Prefix + "/leases/"} }

// ReadLease implements store.Leases.
func (s *Store) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	data, revision, err := s.leases().Get(ctx, name)
	if err != nil {
		return store.Lease{}, err
	}
	return s.parseLease(name, data, revision)
}

func (s *Store) parseLease(name string, data []byte, revision string) (store.Lease, error) {
	l := storedLease{Revision: revision}
	if revision != "" && json.Unmarshal(data, &l) != nil {
		return store.Lease{}, fmt.Errorf("store %s: %s is not a lease of Lifeboat's; choose another prefix, or delete the key", s, s.leases().prefix+name)
	}
	return store.Lease(l), nil
}

// SwapLease implements store.Leases.
func (s *Store) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	data, err := json.Marshal(storedLease(next))
	if err == nil {
		next.Revision, err = s.leases().Put(ctx, name, data, next.Revision)
	}
	if err != nil {
		return store.Lease{}, err
	}
	return next, nil
}

// AwaitLease implements store.Leases.
func (s *Store) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	found, err := s.leases().get(ctx, name)
	if err != nil {
		return store.Lease{}, err
	}
	if data, current := valueOf(found); current != revision {
		return s.parseLease(name, data, current)
	}
	client, err := s.connect(ctx)
	if err != nil {
		return store.Lease{}, err
	}
	watching, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for batch := range client.Watch(watching, s.leases().prefix+name, clientv3.WithRev(found.Header.Revision+1)) {
		if err := batch.Err(); err != nil {
			return store.Lease{}, s.explain(err)
		}
		if len(batch.Events) == 0 {
			continue
		}
		last := batch.Events[len(batch.Events)-1]
		if last.Type == clientv3.EventTypeDelete {
			return store.Lease{}, nil
		}
		return s.parseLease(name, last.Kv.Value, strconv.FormatInt(last.Kv.ModRevision, 10))
	}
	return store.Lease{}, cmp.Or(ctx.Err(), s.explain(errors.New("the watch ended")))
}
