package scenario

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/sim"
	"lifeboat/internal/store"
)

// disk is a store in memory that outlives the daemon, and can fail or hang.
type disk struct {
	mu      sync.Mutex
	health  sim.Health
	records map[string]store.Record
}

func (s *disk) set(h sim.Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health = h
}

func (s *disk) await(ctx context.Context) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		health := s.health
		s.mu.Unlock()
		switch health {
		case sim.Up:
			return nil
		case sim.Down:
			return errors.New("no space left on device")
		}
		time.Sleep(time.Second + time.Microsecond) // clear of any timeout, so that runs repeat
	}
	return ctx.Err()
}

func (s *disk) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = map[string]store.Record{}
}

func (s *disk) list(kind string) (records []store.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if r := s.records[key]; r.Kind == kind {
			records = append(records, r)
		}
	}
	return records
}

func (s *disk) write(changes []store.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range changes {
		if key := r.Kind + "/" + r.Key; r.Value == nil {
			delete(s.records, key)
		} else {
			s.records[key] = r
		}
	}
}
