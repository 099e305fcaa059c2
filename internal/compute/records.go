package compute

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/store"
)

// formatVersion is written into every record. A record with a higher one is refused.
const formatVersion = 1

// The kinds of record.
const (
	kindHost      = "compute-host"
	kindPause     = "compute-pause"
	kindIncident  = "compute-incident"
	kindHistory   = "compute-history"
	kindLock      = "compute-lock"
	kindJob       = "compute-job"
	kindPastJob   = "compute-job-history"
	kindDisplaced = "compute-displaced"
	kindGroup     = "compute-group"
	kindCrash     = "compute-crash"
	kindCursor    = "compute-cursor"
)

// The oldest closed incidents, and jobs, are dropped beyond either bound.
const (
	maxHistory      = 1000
	maxHistoryBytes = 8 << 20
)

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// memo is what is remembered of a host: which witnesses have been seen working, and its recent failures.
type memo struct {
	Answered []netip.Addr `json:"answered,omitempty"`
	Device   string       `json:"device,omitempty"`
	Trusted  bool         `json:"trusted,omitempty"`
	Wrong    bool         `json:"wrong,omitempty"`
	Failures []time.Time  `json:"failures,omitempty"`
	// Recovered is when its last incident closed, having dealt with any boot before that.
	Recovered time.Time `json:"recovered,omitzero"`
}

// newMemo returns a host's memo, and whether it differs from the stored one.
func (h *host) newMemo(now time.Time) (memo, bool) {
	var room [4]netip.Addr
	answered := room[:0]
	for _, p := range h.Probes {
		if p.Seen {
			answered = append(answered, p.Addr)
		}
	}
	old, failures := h.memo, h.recentFailures(now)
	if slices.Equal(answered, old.Answered) && h.device == old.Device && h.Power.Trusted == old.Trusted &&
		h.Power.Condemned == old.Wrong && slices.Equal(failures, old.Failures) && h.recovered.Equal(old.Recovered) {
		return old, false
	}
	return memo{append([]netip.Addr(nil), answered...), h.device, h.Power.Trusted, h.Power.Condemned, failures, h.recovered}, true
}

func encode[T any](kind, key string, data T) store.Record {
	// These types hold nothing that JSON cannot.
	value, _ := json.Marshal(envelope[T]{formatVersion, data})
	return store.Record{Kind: kind, Key: key, Value: value}
}

// load calls f with each record of a kind.
func load[T any](ctx context.Context, s store.Store, kind string, f func(store.Record, T) error) error {
	records, err := s.List(ctx, kind)
	if err != nil {
		return err
	}
	return decodeEach(records, f)
}

func decodeEach[T any](records []store.Record, f func(store.Record, T) error) error {
	for _, r := range records {
		var e envelope[T]
		err := json.Unmarshal(r.Value, &e)
		switch {
		case e.Version > formatVersion:
			return fmt.Errorf("record %s/%s has format %d, and this Lifeboat reads up to %d; run the newer Lifeboat that wrote it",
				r.Kind, r.Key, e.Version, formatVersion)
		case err != nil || e.Version < 1:
			return damaged(r)
		}
		if err := f(r, e.Data); err != nil {
			return err
		}
	}
	return nil
}

func damaged(r store.Record) error {
	return fmt.Errorf("record %s/%s is damaged; start on an empty store, and Lifeboat picks up unfinished recoveries from Nova", r.Kind, r.Key)
}

// pastRecord is the loop's index of one closed incident or job, which itself stays in the store.
type pastRecord struct {
	key  string
	size int
}

// allHosts is the key of the pause of every host.
const allHosts = "*"

// loadEach is load for records that cannot be wrong once they are read.
func loadEach[T any](ctx context.Context, s store.Store, kind string, f func(key string, value T)) error {
	return load(ctx, s, kind, func(r store.Record, value T) error {
		f(r.Key, value)
		return nil
	})
}

func loadIndex(ctx context.Context, s store.Store, kind string, index *[]pastRecord) error {
	return load(ctx, s, kind, func(r store.Record, _ struct{}) error {
		*index = append(*index, pastRecord{r.Key, len(r.Value)})
		return nil
	})
}

func (c *Controller) loadRecords(ctx context.Context) error {
	s := c.store
	return cmp.Or(
		loadEach(ctx, s, kindPause, func(key string, p Pause) { c.pauses[key] = p }),
		loadEach(ctx, s, kindHost, func(name string, m memo) {
			h := c.addHost(name)
			h.memo, h.failures, h.recovered = m, m.Failures, m.Recovered
		}),
		load(ctx, s, kindIncident, func(r store.Record, inc recovery.Incident) error {
			if inc.Host == "" || len(inc.Steps) == 0 {
				return damaged(r)
			}
			h := c.addHost(inc.Host)
			h.incident, h.stored = &inc, &inc
			return nil
		}),
		loadIndex(ctx, s, kindHistory, &c.history),
		loadEach(ctx, s, kindLock, func(name string, l maintenance.Lock) { c.addHost(name).lock = &l }),
		loadEach(ctx, s, kindJob, func(_ string, j maintenance.Job) { c.jobs = append(c.jobs, &job{Job: j, stored: j}) }),
		loadIndex(ctx, s, kindPastJob, &c.pastJobs),
		loadEach(ctx, s, kindDisplaced, func(id string, d maintenance.Displaced) { c.displaced[id] = d }),
		loadEach(ctx, s, kindGroup, func(id string, n groupNote) { c.overrides.groups[id] = &groupState{groupNote: n} }),
		loadEach(ctx, s, kindCrash, func(id string, crash guests.Crash) { c.watch.crashes[id] = crash }),
		loadEach(ctx, s, kindCursor, func(_ string, at time.Time) { c.watch.since, c.watch.stored = at, at }),
	)
}

// archive returns the writes that move a record of a kind into its history, and the index after them.
func archive(history []pastRecord, open string, closed store.Record) ([]store.Record, []pastRecord) {
	writes := []store.Record{{Kind: open, Key: closed.Key}, closed}
	history = append(slices.Clip(history), pastRecord{closed.Key, len(closed.Value)})
	size := 0
	for _, past := range history {
		size += past.size
	}
	for len(history) > 1 && (len(history) > maxHistory || size > maxHistoryBytes) {
		writes = append(writes, store.Record{Kind: closed.Kind, Key: history[0].key})
		size, history = size-history[0].size, history[1:]
	}
	return writes, history
}

// AllPast asks for the whole of a history.
const AllPast = math.MaxInt

// newestFirst returns the open records and the latest past of their history, and decodes no more. Keys begin with the time.
func newestFirst[T any](ctx context.Context, s store.Store, open, closed string, past int) ([]T, error) {
	// Open ones are read first, so that one closing meanwhile is seen twice rather than not at all.
	byKey := map[string]T{}
	keep := func(r store.Record, value T) error {
		byKey[r.Key] = value
		return nil
	}
	if err := load(ctx, s, open, keep); err != nil {
		return nil, err
	}
	history, err := s.List(ctx, closed)
	if err != nil {
		return nil, err
	}
	if err := decodeEach(history[max(0, len(history)-past):], keep); err != nil {
		return nil, err
	}
	all := make([]T, 0, len(byKey))
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(byKey))) {
		all = append(all, byKey[key])
	}
	return all, nil
}

// JobOf returns the job that a write stores, if it stores one.
func JobOf(r store.Record) (j maintenance.Job, isJob bool) {
	if r.Kind != kindJob && r.Kind != kindPastJob {
		return j, false
	}
	var e envelope[maintenance.Job]
	err := json.Unmarshal(r.Value, &e) // fails for a deletion
	return e.Data, err == nil
}

// Incidents returns the open incidents and the latest past closed ones, newest first.
func (c *Controller) Incidents(ctx context.Context, past int) ([]recovery.Incident, error) {
	return newestFirst[recovery.Incident](ctx, c.store, kindIncident, kindHistory, past)
}

// Remembered returns the records of a controller that knows these, for a rehearsal to start from.
func Remembered(pauses []Pause, locks []maintenance.Lock, displaced []maintenance.Displaced) (records []store.Record) {
	for _, p := range pauses {
		records = append(records, encode(kindPause, cmp.Or(p.Host, allHosts), p))
	}
	for _, l := range locks {
		records = append(records, encode(kindLock, l.Host, l))
	}
	for _, d := range displaced {
		records = append(records, encode(kindDisplaced, d.ServerID, d))
	}
	return records
}
