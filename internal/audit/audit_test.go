package audit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

var quiet = slog.New(slog.DiscardHandler)

// shared is a store of several replicas, whose writes can fail.
type shared struct {
	leasetest.Memory
	records *file.Store
	down    atomic.Bool
}

func newShared(t *testing.T) *shared {
	records, err := file.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { records.Close() })
	return &shared{records: records}
}

func (s *shared) Close() error { return nil }

func (s *shared) Records(_ string, term uint64) store.Store { return inTerm{s.records, s, term} }

type inTerm struct {
	store.Store
	shared *shared
	term   uint64
}

func (r inTerm) Write(ctx context.Context, changes []store.Record) error {
	if r.shared.down.Load() {
		return errors.New("down")
	}
	if l, _ := r.shared.ReadLease(ctx, Name); l.Term != r.term || l.Holder == "" {
		return store.ErrConflict
	}
	return r.Store.Write(ctx, changes)
}

func (s *shared) replica(t *testing.T, node string) *Log {
	l, ended := New(s, node, quiet), make(chan struct{})
	go func() { l.Run(t.Context()); close(ended) }()
	t.Cleanup(func() { <-ended })
	return l
}

func outcomes(t *testing.T, l *Log) map[Outcome]int {
	t.Helper()
	all, err := l.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	counts := map[Outcome]int{}
	for _, e := range all {
		counts[e.Outcome]++
	}
	return counts
}

func TestReplicasShareOneLogThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShared(t)
		a, b, reader := s.replica(t, "a"), s.replica(t, "b"), New(s, "c", quiet)
		end := a.Begin(Who{Name: "ann", From: "socket"}, "POST /v1/power", "{}")
		time.Sleep(time.Minute)
		if got := outcomes(t, reader); got[Started] != 1 {
			t.Fatalf("a request that has not ended must be stored too: %v", got)
		}
		s.down.Store(true)
		end(Failed, "no answer")
		b.Begin(Who{Name: "bob", From: "socket"}, "POST /v1/pause", "{}")(Done, "")
		time.Sleep(time.Minute)
		if got := outcomes(t, b); got[Done] != 1 || got[Started] != 1 {
			t.Errorf("during the outage: %v", got)
		}
		s.down.Store(false)
		time.Sleep(time.Minute)
		if got := outcomes(t, reader); len(got) != 2 || got[Done] != 1 || got[Failed] != 1 {
			t.Errorf("after it: %v", got)
		}
	})
}

func TestDenialsCannotPushActionsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShared(t)
		l := s.replica(t, "a")
		for i := range 2*maxActions + 10 {
			outcome := Done
			if i >= maxActions+5 {
				outcome = Denied
			}
			l.Begin(Who{Name: "ann", From: "socket"}, "POST /v1/pause", "")(outcome, "")
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		stored, _ := s.records.List(t.Context(), kind)
		if got := outcomes(t, l); got[Done] != maxActions || got[Denied] != maxDenials || len(stored) != maxActions+maxDenials {
			t.Errorf("%v, in %d records", got, len(stored))
		}
	})
}

func TestWithoutAStoreTheLogIsBoundedInMemory(t *testing.T) {
	l := New(nil, "a", quiet)
	for range maxDenials + 1 {
		l.Begin(Who{Name: "ann", From: "socket"}, "POST /v1/pause", "x"+strings.Repeat("é", maxText))(Denied, "")
	}
	all, _ := l.List(t.Context())
	if text := all[0].Request; len(l.unsaved) != maxDenials || len(text) > maxText+3 || !utf8.ValidString(text) {
		t.Errorf("%d entries, with %q", len(l.unsaved), text)
	}
}

func TestTenantsCannotPushActionsOut(t *testing.T) {
	l := New(nil, "a", quiet)
	l.Begin(Who{Name: "ann"}, "POST /v1/power", "")(Failed, "")
	for range maxActions + 1 {
		l.Begin(Who{Name: "tim", Tenant: true}, "PUT /os-server-groups/g", "")(Done, "")
	}
	if got := outcomes(t, l); got[Failed] != 1 || got[Done] != maxTenants {
		t.Error(got)
	}
}
