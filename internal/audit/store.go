package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

const (
	// Name is that of the records, and of the lease that a daemon takes for as long as it writes them.
	Name = "audit"
	// kind ends in its format version.
	kind = "audit-1"

	leaseLength = 10 * time.Second
	saveWait    = 3 * leaseLength
	stopWait    = 2 * time.Second
	// savePause gathers a burst into one write, and leaves the other replicas their turn.
	savePause  = time.Second
	retryPause = 15 * time.Second
)

// List returns the entries of every daemon on the store, newest first.
func (l *Log) List(ctx context.Context) ([]Entry, error) {
	// Taken first, so that an entry that is being saved is in one of the two.
	unsaved, all := l.pending(), map[string]Entry{}
	if l.store != nil {
		var err error
		if all, err = read(ctx, l.store.Records(Name, 0)); err != nil {
			return nil, err
		}
	}
	maps.Copy(all, unsaved)
	kept, _ := bound(all)
	return kept, nil
}

func (l *Log) pending() map[string]Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.unsaved)
}

func read(ctx context.Context, from store.Store) (map[string]Entry, error) {
	records, err := from.List(ctx, kind)
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	all := make(map[string]Entry, len(records))
	for _, r := range records {
		var e Entry
		if err := json.Unmarshal(r.Value, &e); err != nil {
			return nil, fmt.Errorf("entry %q of the audit log cannot be read: %w", r.Key, err)
		}
		all[e.ID] = e
	}
	return all, nil
}

// Run saves entries until ctx ends, and then once more.
func (l *Log) Run(ctx context.Context) {
	if l.store == nil {
		<-ctx.Done()
		return
	}
	elector := lease.New(lease.Config{Leases: l.store, Name: Name, Node: l.node, Duration: leaseLength})
	for ctx.Err() == nil {
		pause := savePause
		if err := l.save(ctx, elector, saveWait); err != nil && ctx.Err() == nil {
			l.log.Warn("cannot store the audit log; its entries wait in memory", "error", err)
			pause = retryPause
		}
		when.Sleep(ctx, pause)
		if len(l.pending()) == 0 {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
		}
	}
	if err := l.save(context.WithoutCancel(ctx), elector, stopWait); err != nil {
		l.log.Warn("the audit log's last entries are only in this log", "error", err)
	}
}

func (l *Log) save(ctx context.Context, elector *lease.Elector, wait time.Duration) error {
	if len(l.pending()) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	term, err := elector.Campaign(ctx)
	if err != nil {
		return fmt.Errorf("the store did not give the lease %s: %w", Name, cmp.Or(elector.View().Err, err))
	}
	defer func() {
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWait)
		defer cancel()
		_ = term.Release(releasing) // else it runs out
	}()
	records := l.store.Records(Name, term.Number)
	all, err := read(ctx, records)
	if err != nil {
		return err
	}
	batch := l.pending()
	maps.Copy(all, batch)
	kept, excess := bound(all)
	var changes []store.Record
	for _, e := range kept {
		if _, changed := batch[e.ID]; changed {
			value, _ := json.Marshal(e) // text and a time always encode
			changes = append(changes, store.Record{Kind: kind, Key: e.ID, Value: value})
		}
	}
	for _, e := range excess {
		changes = append(changes, store.Record{Kind: kind, Key: e.ID})
	}
	if err := records.Write(ctx, changes); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.unsaved, func(id string, e Entry) bool { return batch[id] == e })
	return nil
}
