package sim

import (
	"slices"
	"time"
)

// Nova's migration_type values.
const (
	kindEvacuation = "evacuation"
	kindLive       = "live-migration"
	kindCold       = "migration"
)

// The life of a migration record.
const (
	statusAccepted  = "accepted"
	statusClaimed   = "pre-migrating"
	statusDone      = "done"
	statusCompleted = "completed"
	statusError     = "error"  // conductor or scheduler
	statusFailed    = "failed" // a host

	statusQueued    = "queued"
	statusPreparing = "preparing"
	statusRunning   = "running"
	statusCancelled = "cancelled"

	statusCopying    = "migrating"
	statusCopied     = "post-migrating"
	statusFinished   = "finished"
	statusConfirming = "confirming"
	statusConfirmed  = "confirmed"
)

// migration is Nova's record of a move. It can differ from what happened.
type migration struct {
	id               int
	kind             string
	server           *server
	by               actor
	source, dest     *host
	claimed          bool // it names the destination's node
	status           string
	created, updated time.Time
	held             []*host // the server's allocations, while the record holds them
}

func (m *migration) open() bool {
	return !slices.Contains([]string{statusDone, statusCompleted, statusConfirmed, statusError, statusFailed, statusCancelled}, m.status)
}

func (w *World) newRecord(kind string, s *server, source, dest *host) *migration {
	m := &migration{id: len(w.migrations) + 1, kind: kind, server: s, source: source, dest: dest, status: statusAccepted, created: w.now}
	w.migrations = append(w.migrations, m)
	s.records, source.records = append(s.records, m), append(source.records, m)
	return m
}

// setStatus accepts nil: a rebuild that found no record goes on without one.
func (w *World) setStatus(m *migration, status string) {
	if m != nil {
		m.status, m.updated = status, w.now
	}
}

// recordIn returns the server's oldest record with a status, or nil.
func (s *server) recordIn(status string) *migration {
	if i := slices.IndexFunc(s.records, func(m *migration) bool { return m.status == status }); i >= 0 {
		return s.records[i]
	}
	return nil
}

// passingThrough reports that an open record has the server arriving at h, or migrating from it.
func (s *server) passingThrough(h *host) bool {
	return slices.ContainsFunc(s.records, func(m *migration) bool {
		return m.open() && m.claimed && (m.dest == h || m.source == h && m.kind != kindEvacuation)
	})
}

// hold takes over the server's allocations, so that it can get new ones at its destination.
func (m *migration) hold() {
	if s := m.server; slices.Contains(s.allocations, m.source) {
		m.held, s.allocations = s.allocations, nil
	}
}

// drop frees what the record holds.
func (m *migration) drop() {
	for _, h := range m.held {
		h.use(m.server.demand(), -1)
	}
	m.held = nil
}

// revert gives the server its allocations back, unless it has left by other means.
func (m *migration) revert(dest *host) {
	s, held := m.server, m.held
	m.drop()
	s.withdraw(dest)
	if s.host == m.source {
		for _, h := range held {
			s.allocate(h)
		}
	}
}

// withdraw frees a destination, unless an evacuation has since brought the server there or is bringing it.
func (s *server) withdraw(dest *host) {
	if s.host != dest && !slices.ContainsFunc(s.moves, func(r *rebuild) bool { return r.dest == dest }) {
		s.release(dest)
	}
}
