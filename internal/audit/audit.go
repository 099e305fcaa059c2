// Package audit keeps what operators asked for, and what came of it.
package audit

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/store"
)

const (
	// Denials and tenants have bounds of their own, so that neither can push operators' actions out.
	maxActions = 1000
	maxDenials = 200
	maxTenants = 200
	maxText    = 1024
)

// Outcome is how a request ended.
type Outcome string

// A Started request is still running, or its daemon died. Denied is for lack of rights, and Refused for any other blocker.
const (
	Started Outcome = "started"
	Done    Outcome = "done"
	Refused Outcome = "refused"
	Denied  Outcome = "denied"
	Failed  Outcome = "failed"
)

// Entry is one request.
type Entry struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
	By string    `json:"by"`
	// Tenant marks a Keystone user without the admin role.
	Tenant bool `json:"tenant,omitempty"`
	// From is the caller's address, or "socket". Node is the daemon that was asked.
	From string `json:"from"`
	Node string `json:"node"`
	// Action is the method and path, and Request the start of the body.
	Action  string  `json:"action"`
	Request string  `json:"request,omitempty"`
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
}

// Log never makes a request wait for the store: Run writes behind it.
type Log struct {
	store store.Backend
	node  string
	log   *slog.Logger
	wake  chan struct{}

	mu      sync.Mutex
	unsaved map[string]Entry
}

// New returns a log that is kept in memory if the store is nil.
func New(s store.Backend, node string, log *slog.Logger) *Log {
	return &Log{store: s, node: node, log: log, wake: make(chan struct{}, 1), unsaved: map[string]Entry{}}
}

// Who is the caller of a request, as in Entry.
type Who struct {
	Name, From string
	Tenant     bool
}

// Begin records a request before it is acted on, and returns the function that records its end.
func (l *Log) Begin(who Who, action, request string) (end func(outcome Outcome, cause string)) {
	e := Entry{ID: strings.ToLower(rand.Text()[:16]), At: time.Now().UTC(), By: clip(who.Name), Tenant: who.Tenant, From: who.From, Node: l.node,
		Action: clip(action), Request: clip(request), Outcome: Started}
	l.log.Info("operator asks", "audit", e.ID, "by", e.By, "from", e.From, "action", e.Action, "request", e.Request)
	l.put(e)
	return func(outcome Outcome, cause string) {
		e.Outcome, e.Error = outcome, clip(cause)
		l.log.Info("operator answered", "audit", e.ID, "by", e.By, "action", e.Action, "outcome", e.Outcome, "error", e.Error)
		l.put(e)
	}
}

func clip(s string) string {
	if s = strings.TrimSpace(s); len(s) > maxText {
		s = s[:maxText] + "…"
	}
	return strings.ToValidUTF8(s, "")
}

func (l *Log) put(e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsaved[e.ID] = e
	_, excess := bound(l.unsaved)
	for _, old := range excess {
		delete(l.unsaved, old.ID)
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// bound returns the entries to keep, newest first, and those to drop. An open request displaces none, since it may yet be denied.
func bound(all map[string]Entry) (kept, excess []Entry) {
	newestFirst := func(a, b Entry) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) }
	actions, denials, tenants, open := maxActions, maxDenials, maxTenants, maxActions
	kept = make([]Entry, 0, len(all))
	for _, e := range slices.SortedFunc(maps.Values(all), newestFirst) {
		room := &actions
		switch {
		case e.Outcome == Denied:
			room = &denials
		case e.Outcome == Started:
			room = &open
		case e.Tenant:
			room = &tenants
		}
		if *room--; *room >= 0 {
			kept = append(kept, e)
		} else {
			excess = append(excess, e)
		}
	}
	return kept, excess
}
