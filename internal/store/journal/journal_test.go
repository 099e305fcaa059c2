package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/store"
	"lifeboat/internal/store/storetest"
)

var errLost = errors.New("no answer")

// memory has the limit of a ConfigMap. Each of its calls passes through the hook of the process that makes it.
type memory struct {
	leasetest.Memory
	mu      sync.Mutex
	data    map[string][]byte
	version map[string]string
	writes  int
}

func newMemory() *memory { return &memory{data: map[string][]byte{}, version: map[string]string{}} }

type process struct {
	*memory
	*Journal
	// hook is asked before and after each call.
	hook func(call string, done bool) error
}

func (m *memory) start() *process {
	p := &process{memory: m, hook: func(string, bool) error { return nil }}
	p.Journal = New(p, &m.Memory)
	return p
}

func (p *process) do(ctx context.Context, call string, f func() error) error {
	if err := cmp.Or(ctx.Err(), p.hook(call, false)); err != nil {
		return err
	}
	p.memory.mu.Lock()
	err := f()
	p.memory.mu.Unlock()
	return cmp.Or(p.hook(call, true), err)
}

func (p *process) Get(ctx context.Context, name string) (data []byte, revision string, err error) {
	err = p.do(ctx, "get "+name, func() error {
		data, revision = p.data[name], p.version[name]
		return nil
	})
	return data, revision, err
}

func (p *process) Put(ctx context.Context, name string, data []byte, revision string) (next string, err error) {
	err = p.do(ctx, "put "+name, func() error {
		if len(data) > 1<<20 {
			return errors.New("too large")
		}
		if p.version[name] != revision {
			return store.ErrConflict
		}
		p.writes++
		next = strconv.Itoa(p.writes)
		p.data[name], p.version[name] = data, next
		return nil
	})
	return next, err
}

func (p *process) Delete(ctx context.Context, name string) error {
	return p.do(ctx, "delete "+name, func() error {
		delete(p.data, name)
		delete(p.version, name)
		return nil
	})
}

func (p *process) Names(ctx context.Context) (names []string, err error) {
	err = p.do(ctx, "names", func() error {
		names = slices.Sorted(maps.Keys(p.data))
		return nil
	})
	return names, err
}

func (*process) String() string { return "memory" }
func (*process) Close() error   { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair is two records that must change together. Large ones need a segment.
func pair(n int, large bool) []store.Record {
	value := []byte(strconv.Itoa(n) + " ")
	if large {
		value = append(value, storetest.Noise(n, maxTail)...)
	}
	return []store.Record{{Kind: "k", Key: "a", Value: value}, {Kind: "k", Key: "b", Value: value[:len(value)-1]}}
}

func which(t *testing.T, s store.Store) int {
	t.Helper()
	got, err := s.List(t.Context(), "k")
	must(t, err)
	number, _, _ := bytes.Cut(got[0].Value, []byte(" "))
	n, _ := strconv.Atoi(string(number))
	if !reflect.DeepEqual(got, pair(n, len(got[0].Value) > maxTail)) {
		t.Fatalf("half of a write: %.20q", got)
	}
	return n
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Open {
		m := newMemory()
		return func() store.Backend { return m.start() }
	})
}

// At every step of a write, a successor may take over while the writer is frozen.
func TestAThawedWriterChangesNothingThatItsSuccessorHasRead(t *testing.T) {
	// A successor that only reads must be safe too, and one that writes must keep its segments.
	for segments, writes := range map[int]bool{1: false, maxSegments: true} {
		for step, reached := 1, true; reached; step++ {
			m := newMemory()
			old := m.start()
			records := storetest.Take(t, old, "c")
			for range segments {
				must(t, records.Write(t.Context(), pair(1, true)))
			}
			calls, found := 0, 0
			old.hook = func(string, bool) error {
				if calls++; calls == step {
					next := storetest.Take(t, m.start(), "c")
					found = which(t, next)
					if writes {
						must(t, next.Write(t.Context(), []store.Record{{Kind: "own", Key: "x", Value: storetest.Noise(0, 2*maxTail)}}))
					}
				}
				return nil
			}
			err := records.Write(t.Context(), pair(2, true))
			if reached = found != 0; !reached {
				continue
			}
			if now := which(t, m.start().Records("c", 0)); now != found || (err == nil) != (found == 2) {
				t.Errorf("step %d: the write gave %v, the successor read %d, and the store has %d", step, err, found, now)
			}
		}
	}
}

func TestLostRequestsAndAnswersLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := newMemory()
	p := m.start()
	records := storetest.Take(t, p, "c")
	must(t, records.Write(t.Context(), pair(0, false)))
	p.hook = func(string, bool) error {
		if random.IntN(15) == 0 {
			return errLost
		}
		return nil
	}
	confirmed, failures := 0, 0
	for n := 1; n < 200; n++ {
		if records.Write(t.Context(), pair(n, random.IntN(2) == 0)) == nil {
			confirmed = n
		} else {
			failures++
		}
		if got := which(t, m.start().Records("c", 0)); got < confirmed {
			t.Fatalf("write %d was confirmed, and the store has %d", confirmed, got)
		}
		// An empty write is how the loop learns that the store works again.
		if n%5 == 0 && records.Write(t.Context(), nil) == nil && which(t, m.start().Records("c", 0)) != confirmed {
			t.Fatalf("a write after %d that failed was not undone", confirmed)
		}
	}
	if failures < 20 || len(m.data) > 2*maxSegments {
		t.Errorf("%d writes failed, and %d objects are left", failures, len(m.data))
	}
}

func TestAReaderOutlastsARewrite(t *testing.T) {
	m := newMemory()
	records := storetest.Take(t, m.start(), "c")
	for range maxSegments {
		must(t, records.Write(t.Context(), pair(1, true)))
	}
	reader := m.start()
	rewrite := sync.OnceValue(func() error { return records.Write(t.Context(), pair(2, true)) })
	reader.hook = func(_ string, done bool) error {
		if done {
			return rewrite()
		}
		return nil
	}
	if got := which(t, reader.Records("c", 0)); got != 2 {
		t.Errorf("read %d", got)
	}
}

func TestALeaderRestoresDeletedRecords(t *testing.T) {
	m := newMemory()
	records := storetest.Take(t, m.start(), "c")
	must(t, records.Write(t.Context(), pair(1, true)))
	clear(m.data)
	clear(m.version)
	if records.Write(t.Context(), nil) == nil {
		t.Fatal("the deletion went unnoticed")
	}
	must(t, records.Write(t.Context(), nil))
	if got := which(t, m.start().Records("c", 0)); got != 1 {
		t.Errorf("read %d", got)
	}
}

func TestDamageIsRefusedAndLeftAlone(t *testing.T) {
	for want, spoil := range map[string]func(m *memory, part string){
		"is missing":     func(m *memory, part string) { delete(m.version, part) },
		"damaged (gzip":  func(m *memory, part string) { m.data[part][len(m.data[part])-6] ^= 1 },
		"unexpected EOF": func(m *memory, part string) { m.data[part] = m.data[part][:100] },
		"not Lifeboat's": func(m *memory, _ string) { m.data["c"] = []byte(`{"other": 1}`) },
		"newer Lifeboat": func(m *memory, _ string) { m.data["c"] = []byte(`{"format": 2, "segments": {}}`) },
	} {
		m := newMemory()
		must(t, storetest.Take(t, m.start(), "c").Write(t.Context(), pair(1, true)))
		spoil(m, slices.Max(slices.Collect(maps.Keys(m.data))))
		_, err := storetest.Take(t, m.start(), "c").List(t.Context(), "k")
		if err == nil || !strings.Contains(err.Error(), want) || len(m.data) != 2 {
			t.Errorf("got %v and %d objects, want %q", err, len(m.data), want)
		}
	}
}

// Terms start again once the lease is deleted, so a number alone does not name a writer.
func TestAThawedWriterDoesNotUndoAnotherWithItsTermNumber(t *testing.T) {
	m := newMemory()
	old := storetest.Take(t, m.start(), "c")
	must(t, old.Write(t.Context(), pair(1, false)))
	m.Memory = leasetest.Memory{}
	must(t, storetest.Take(t, m.start(), "c").Write(t.Context(), pair(2, false)))
	for range 2 {
		if err := old.Write(t.Context(), pair(3, false)); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a late write gave %v", err)
		}
	}
	if got := which(t, m.start().Records("c", 0)); got != 2 {
		t.Errorf("read %d", got)
	}
}
