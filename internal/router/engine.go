// Package router makes a cloud send traffic to the router beside Lifeboat when
// that router becomes VRRP master.
//
// A report is decided on the goroutine that read it, under one lock that is never
// held across I/O. Nothing between a message and its request touches a disk or a log.
package router

import (
	"context"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/when"
)

// maxUnlisted bounds the sessions that are remembered although no group names them.
const maxUnlisted = 4096

// Setup is the part of the configuration that can change while the engine runs.
type Setup struct {
	Groups     []Group
	Clouds     map[string]Cloud
	CheckEvery time.Duration
}

// session is a VRRP session that is configured, or that a source has reported.
type session struct {
	id       SessionID
	state    State
	since    time.Time
	sources  []*Source // those whose last word is state
	unsaid   bool      // its source runs, but has not named it
	claims   []*claim  // none unless configured
	failover *failover // the open one
}

// Engine keeps the cloud in step with the sessions.
type Engine struct {
	dryRun bool
	events chan *Event
	tasks  sync.WaitGroup

	mu         sync.Mutex
	timer      *time.Timer
	stopped    bool
	checkEvery time.Duration
	sessions   map[SessionID]*session
	listed     []*session // in the order of the configuration
	claims     []*claim
	clouds     map[string]*attached
	calls      map[*call]struct{}
	pace       *pace
	history    []*failover // the oldest first
	lastID     int
	counts     counts
}

// New returns an engine with no groups. Stop ends it.
func New(dryRun bool) *Engine {
	e := &Engine{
		dryRun: dryRun, events: make(chan *Event, eventBacklog), pace: newPace(),
		sessions: map[SessionID]*session{}, calls: map[*call]struct{}{}, counts: newCounts(),
	}
	e.timer = time.AfterFunc(time.Hour, func() { e.change(func(time.Time) {}) })
	return e
}

// change runs f under the lock, then starts whatever has become due.
func (e *Engine) change(f func(now time.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	now := time.Now()
	if f(now); e.stopped {
		return
	}
	if wake := when.Sooner(e.startWrites(now), e.startReads(now)); !wake.IsZero() {
		e.timer.Reset(wake.Sub(now))
	}
}

// Configure replaces the setup. Sessions keep their state, and actions that stay keep their phase.
func (e *Engine) Configure(s Setup) {
	e.change(func(now time.Time) {
		e.detach(now)
		type key struct {
			*session
			Action
		}
		kept := map[key]*claim{}
		for _, c := range e.claims {
			kept[key{c.session, c.action}], c.session.claims = c, nil
		}
		before := e.listed
		e.checkEvery, e.listed, e.claims = s.CheckEvery, nil, nil
		for name, cloud := range s.Clouds {
			e.attach(name, cloud)
		}
		for _, g := range s.Groups {
			session := e.session(now, g.Session)
			var added []*claim
			for _, action := range g.Actions {
				c := kept[key{session, action}]
				if c == nil {
					c = &claim{action: action, traits: action.Traits(), session: session, phase: Idle}
					added = append(added, c)
				}
				session.claims = append(session.claims, c)
				e.clouds[c.traits.Cloud].claims = append(e.clouds[c.traits.Cloud].claims, c)
			}
			e.listed, e.claims = append(e.listed, session), append(e.claims, session.claims...)
			if session.state == Master && len(added) > 0 {
				e.take(now, session, added, Moved, "the session is master, and has new actions")
			}
		}
		for _, session := range before {
			if len(session.claims) == 0 {
				e.close(now, session, Abandoned, "the session was removed from the configuration")
			}
			e.conclude(now, session)
		}
	})
}

func (e *Engine) session(now time.Time, id SessionID) *session {
	if e.sessions[id] == nil {
		e.sessions[id] = &session{id: id, state: Unknown, since: now}
	}
	return e.sessions[id]
}

// Report implements Sink.
func (e *Engine) Report(from *Source, reports []Report) {
	e.change(func(now time.Time) {
		e.counts.messages++
		for _, r := range reports {
			if e.sessions[r.Session] == nil && len(e.sessions) >= len(e.listed)+maxUnlisted {
				continue
			}
			s := e.session(now, r.Session)
			if s.unsaid = false; s.state != r.State {
				s.sources = nil
			}
			if !slices.Contains(s.sources, from) {
				s.sources = append(s.sources, from)
			}
			e.enter(now, s, r, from.Name)
		}
	})
}

// Lost implements Sink.
func (e *Engine) Lost(from *Source) {
	e.change(func(now time.Time) {
		for id, s := range e.sessions {
			i := slices.Index(s.sources, from)
			if i < 0 {
				continue
			}
			if s.sources = slices.Delete(s.sources, i, i+1); len(s.sources) > 0 {
				continue
			}
			if s.unsaid = false; len(s.claims) == 0 {
				delete(e.sessions, id)
			} else {
				e.enter(now, s, Report{State: Unknown}, "the loss of "+from.Name)
			}
		}
	})
}

// Settled implements Sink.
func (e *Engine) Settled(keepalived *Source) {
	e.change(func(now time.Time) {
		for _, s := range e.listed {
			if s.id.Instance != "" && len(s.sources) == 0 {
				s.sources, s.unsaid = []*Source{keepalived}, true
				e.emit(Event{At: now, Kind: Unsaid, Session: s.id, Text: unsaid(s.id, keepalived).String()})
			}
		}
	})
}

func (e *Engine) enter(now time.Time, s *session, r Report, by string) {
	was := s.state
	if was == r.State && !r.Contested {
		return
	}
	if was != r.State {
		s.state, s.since = r.State, now
	}
	if len(s.claims) == 0 {
		e.emit(Event{At: now, Kind: Unlisted, Session: s.id, State: r.State})
		return
	}
	e.emit(Event{At: now, Kind: Changed, Session: s.id, State: r.State, Was: was, Text: by})
	switch {
	case r.State == Master && was == Master:
		e.take(now, s, s.claims, Moved, "a rival was master too, according to "+by)
	case r.State == Master && was == Unknown && !r.Contested && !slices.ContainsFunc(s.claims, (*claim).elsewhere):
		// It writes all the same, since the last check may be out of date.
		e.take(now, s, s.claims, Unchanged, "master (was unknown), according to "+by+", and the last check showed everything here")
	case r.State == Master:
		e.take(now, s, s.claims, Moved, "became master (was "+string(was)+"), according to "+by)
	case was == Master:
		e.cancelWrites(now, func(c *claim) bool { return c.session == s })
		for _, c := range s.claims {
			c.release()
		}
		e.close(now, s, Abandoned, "became "+string(r.State)+" before the cloud showed every move")
	}
}

func (e *Engine) take(now time.Time, s *session, claims []*claim, aim Outcome, why string) {
	e.open(now, s, aim, why)
	for _, c := range claims {
		c.take(now)
		if e.dryRun {
			c.phase = Withheld
			e.step(s, Event{At: now, Kind: WouldWrite, Action: c.action})
		}
	}
	e.conclude(now, s)
}

// attached is a cloud in use.
type attached struct {
	Cloud
	ctx    context.Context
	cancel context.CancelFunc
	claims []*claim

	reading  bool
	readAt   time.Time // when the last read began
	failures int       // reads in a row that had an error
}

func (e *Engine) attach(name string, cloud Cloud) {
	a := &attached{Cloud: cloud}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	e.clouds[name] = a
	e.tasks.Go(func() { cloud.KeepWarm(a.ctx) })
}

func (e *Engine) detach(now time.Time) {
	e.cancelWrites(now, func(*claim) bool { return true })
	for _, a := range e.clouds {
		a.cancel()
	}
	e.clouds = map[string]*attached{}
}

// Stop cancels all work and waits for it. It undoes nothing in the cloud, and is safe to repeat.
func (e *Engine) Stop() {
	e.change(func(now time.Time) {
		e.stopped = true
		e.timer.Stop()
		e.detach(now)
		close(e.events)
	})
	e.tasks.Wait()
}
