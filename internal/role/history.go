package role

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"lifeboat/internal/store"
)

const (
	// historyKind ends in its format version.
	historyKind = "role-incident-1"
	maxHistory  = 200
)

// History keeps a role's latest incidents in the store, under the lease that has the role's name.
type History struct {
	Store store.Backend
	Role  Name
}

// List returns the newest first. Any replica may call it.
func (h History) List(ctx context.Context) ([]Incident, error) {
	records, err := h.Store.Records(string(h.Role), 0).List(ctx, historyKind)
	if err != nil {
		return nil, err
	}
	all := make([]Incident, len(records))
	for i, r := range records {
		if err := json.Unmarshal(r.Value, &all[i]); err != nil {
			return nil, fmt.Errorf("the record of incident %q cannot be read: %w", r.Key, err)
		}
	}
	slices.SortStableFunc(all, func(a, b Incident) int { return b.Opened.Compare(a.Opened) })
	return all, nil
}

// Save adds an incident, or replaces the one with its ID, and drops the oldest. It
// fails with store.ErrConflict once the lease has a later term than the one given.
func (h History) Save(ctx context.Context, term uint64, incident Incident) error {
	value, err := json.Marshal(incident)
	if err != nil {
		return err
	}
	others, err := h.List(ctx)
	if err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(i Incident) bool { return i.ID == incident.ID })
	changes := []store.Record{{Kind: historyKind, Key: incident.ID, Value: value}}
	for _, old := range others[min(len(others), maxHistory-1):] {
		changes = append(changes, store.Record{Kind: historyKind, Key: old.ID})
	}
	return h.Store.Records(string(h.Role), term).Write(ctx, changes)
}
