package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/store"
)

const role = "compute"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Take starts the next term of a lease, whoever holds it, and returns that term's records.
func Take(t *testing.T, backend store.Backend, name string) store.Store {
	t.Helper()
	l, err := backend.ReadLease(t.Context(), name)
	must(t, err)
	l.Holder, l.Term = "test", l.Term+1
	_, err = backend.SwapLease(t.Context(), name, l)
	must(t, err)
	return backend.Records(name, l.Term)
}

func lead(t *testing.T, backend store.Backend) subject {
	t.Helper()
	return subject{t, backend, Take(t, backend, role)}
}

func (s subject) through(records store.Store) subject { return subject{s.T, s.backend, records} }

func keepsNamesApart(s subject) {
	other := s.through(Take(s.T, s.backend, role+"-dry-run"))
	s.write(record("k", "a", "1"))
	other.write(record("k", "a", "2"))
	s.want("", record("k", "a", "1"))
	other.want("", record("k", "a", "2"))
}

func refusesEarlierTerm(s subject) {
	s.write(record("k", "a", "1"))
	next := lead(s.T, s.backend)
	for range 2 { // before the successor has touched the records, and after
		if err := s.store.Write(s.Context(), []store.Record{record("k", "late", "1")}); !errors.Is(err, store.ErrConflict) {
			s.Fatalf("a write of the earlier term gave %v", err)
		}
		next.write(record("k", "b", "2"))
	}
	s.through(s.backend.Records(role, 0)).want("k", record("k", "a", "1"), record("k", "b", "2"))
}

func (s subject) swap(l store.Lease) store.Lease {
	s.Helper()
	stored, err := s.backend.SwapLease(s.Context(), "x", l)
	must(s.T, err)
	if stored.Revision == l.Revision || stored.Revision == "" {
		s.Fatalf("revision %q follows %q", stored.Revision, l.Revision)
	}
	l.Revision = stored.Revision
	if read, err := s.backend.ReadLease(s.Context(), "x"); stored != l || read != l || err != nil {
		s.Fatalf("wrote %+v, got %+v, and read %+v, %v", l, stored, read, err)
	}
	return l
}

func swapsLease(s subject) {
	if l, err := s.backend.ReadLease(s.Context(), "x"); l != (store.Lease{}) || err != nil {
		s.Fatalf("an absent lease is %+v, %v", l, err)
	}
	first := s.swap(store.Lease{Holder: "n/1", Node: "n", Contact: "[::1]:9751 é", Idle: true, Follows: "m", Term: 7, Duration: 1500 * time.Millisecond})
	renewed := s.swap(first)
	for _, stale := range []string{"", first.Revision} {
		if _, err := s.backend.SwapLease(s.Context(), "x", store.Lease{Holder: "m/2", Term: 8, Revision: stale}); !errors.Is(err, store.ErrConflict) {
			s.Errorf("a swap from revision %q gave %v", stale, err)
		}
	}
	renewed.Follows = ""
	s.swap(store.Lease{Revision: s.swap(renewed).Revision})
}

func oneWinner(s subject) {
	var seen store.Lease
	for range 2 { // creating, then replacing
		var wins atomic.Int32
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() {
				_, err := s.backend.SwapLease(s.Context(), "x", store.Lease{Holder: strconv.Itoa(i), Term: seen.Term + 1, Revision: seen.Revision})
				if err == nil {
					wins.Add(1)
				} else if !errors.Is(err, store.ErrConflict) {
					s.Error(err)
				}
			})
		}
		wg.Wait()
		if wins.Load() != 1 {
			s.Fatalf("%d took the lease", wins.Load())
		}
		var err error
		seen, err = s.backend.ReadLease(s.Context(), "x")
		must(s.T, err)
	}
}

func wakesWaiter(s subject) {
	var last store.Lease
	for range 3 {
		woke := make(chan store.Lease, 1)
		var at time.Time
		go func() {
			l, err := s.backend.AwaitLease(s.Context(), "x", last.Revision)
			if at = time.Now(); err != nil {
				s.Error(err)
			}
			woke <- l
		}()
		time.Sleep(150 * time.Millisecond) // usually enough for the watch to start; either order must work
		sent := time.Now()
		next := s.swap(store.Lease{Holder: "a", Revision: last.Revision})
		if got := <-woke; got != next {
			s.Fatalf("woke with %+v, want %+v", got, next)
		}
		s.Logf("woke %s after the write was sent", at.Sub(sent))
		last = next
	}
	if got, err := s.backend.AwaitLease(s.Context(), "x", ""); got != last || err != nil {
		s.Errorf("awaiting a past change gave %+v, %v", got, err)
	}
	ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
	defer cancel()
	if got, err := s.backend.AwaitLease(ctx, "x", last.Revision); err == nil {
		s.Errorf("woke with %+v, though nothing changed", got)
	}
}

// Noise returns seeded bytes that do not compress.
func Noise(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

// outlives stores the most that the compute role does, in values that do not compress.
func outlives(t *testing.T, open Open) {
	s := lead(t, open())
	var hosts, history []store.Record
	for i := range 5000 {
		hosts = append(hosts, store.Record{Kind: "host", Key: fmt.Sprintf("compute-%04d.example.test", i), Value: Noise(i, 120)})
	}
	s.write(hosts...)
	for i := range 1000 {
		history = append(history, store.Record{Kind: "history", Key: fmt.Sprintf("%04d", i), Value: Noise(i, 8<<20/1000)})
	}
	s.write(history...)
	incident := store.Record{Kind: "incident", Key: "i"}
	for i := range 20 {
		incident.Value = Noise(i, 200*600)
		s.write(incident, store.Record{Kind: "host", Key: hosts[i].Key})
	}
	must(t, s.backend.Close())

	s = lead(t, open())
	defer s.backend.Close()
	s.want("host", hosts[20:]...)
	s.want("history", history...)
	s.want("incident", incident)
	if l, err := s.backend.ReadLease(t.Context(), role); l.Term != 2 || err != nil {
		t.Errorf("the second term is %+v, %v", l, err)
	}
}
