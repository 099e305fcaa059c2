package compute

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/store"
)

// formatVersion is written into every record. A record with a higher one is refused.
const formatVersion = 1

// The kinds of record.
const (
	kindHost     = "compute-host"
	kindPause    = "compute-pause"
	kindIncident = "compute-incident"
	kindHistory  = "compute-history"
)

// The oldest closed incidents are dropped beyond either bound.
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
		h.Power.Condemned == old.Wrong && slices.Equal(failures, old.Failures) {
		return old, false
	}
	return memo{append([]netip.Addr(nil), answered...), h.device, h.Power.Trusted, h.Power.Condemned, failures}, true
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
	for _, r := range records {
		var e envelope[T]
		err := json.Unmarshal(r.Value, &e)
		switch {
		case e.Version > formatVersion:
			return fmt.Errorf("record %s/%s has format %d, and this Lifeboat reads up to %d; run the newer Lifeboat that wrote it",
				kind, r.Key, e.Version, formatVersion)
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
	return fmt.Errorf("record %s/%s is damaged; move the store aside, and Lifeboat picks up unfinished recoveries from Nova", r.Kind, r.Key)
}

// pastIncident is the loop's index of one closed incident, which itself stays in the store.
type pastIncident struct {
	key  string
	size int
}

// allHosts is the key of the pause of every host.
const allHosts = "*"

func (c *Controller) loadRecords(ctx context.Context) error {
	if err := load(ctx, c.store, kindPause, func(r store.Record, p Pause) error {
		c.pauses[r.Key] = p
		return nil
	}); err != nil {
		return err
	}
	if err := load(ctx, c.store, kindHost, func(r store.Record, m memo) error {
		h := c.addHost(r.Key)
		h.memo, h.failures = m, m.Failures
		return nil
	}); err != nil {
		return err
	}
	if err := load(ctx, c.store, kindIncident, func(r store.Record, inc recovery.Incident) error {
		if inc.Host == "" || len(inc.Steps) == 0 {
			return damaged(r)
		}
		h := c.addHost(inc.Host)
		h.incident, h.stored = &inc, &inc
		return nil
	}); err != nil {
		return err
	}
	return load(ctx, c.store, kindHistory, func(r store.Record, _ struct{}) error {
		c.history = append(c.history, pastIncident{r.Key, len(r.Value)})
		return nil
	})
}

// archive returns the writes that move a closed incident into the history, and the index after them.
func archive(history []pastIncident, inc recovery.Incident) ([]store.Record, []pastIncident) {
	closed := encode(kindHistory, inc.ID, inc)
	writes := []store.Record{{Kind: kindIncident, Key: inc.ID}, closed}
	history = append(slices.Clip(history), pastIncident{inc.ID, len(closed.Value)})
	size := 0
	for _, past := range history {
		size += past.size
	}
	for len(history) > 1 && (len(history) > maxHistory || size > maxHistoryBytes) {
		writes = append(writes, store.Record{Kind: kindHistory, Key: history[0].key})
		size, history = size-history[0].size, history[1:]
	}
	return writes, history
}

// Incidents returns the open incidents and the history, newest first.
func (c *Controller) Incidents(ctx context.Context) ([]recovery.Incident, error) {
	// Open ones are read first, so that one closing meanwhile is seen twice rather than not at all.
	byID := map[string]recovery.Incident{}
	for _, kind := range []string{kindIncident, kindHistory} {
		if err := load(ctx, c.store, kind, func(_ store.Record, inc recovery.Incident) error {
			byID[inc.ID] = inc
			return nil
		}); err != nil {
			return nil, err
		}
	}
	incidents := make([]recovery.Incident, 0, len(byID))
	for _, inc := range byID {
		incidents = append(incidents, inc)
	}
	slices.SortFunc(incidents, func(a, b recovery.Incident) int { return strings.Compare(b.ID, a.ID) })
	return incidents, nil
}
