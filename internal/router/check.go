package router

import (
	"context"
	"errors"
	"time"

	"lifeboat/internal/when"
)

const (
	// readSpacing keeps early checks within a cloud's rate for reads.
	readSpacing = 100 * time.Millisecond
	// readPatience is how many times a cloud's patience a read may take.
	readPatience = 5
)

func read(ctx context.Context, cloud Cloud, actions []Action) []Sighting {
	ctx, cancel := context.WithTimeout(ctx, readPatience*cloud.Patience())
	defer cancel()
	return cloud.Read(ctx, actions)
}

// Survey reads every action once, before the setup is put to use. Missing holds
// what the cloud says it does not have, and unread what it gave no answer on.
func (s Setup) Survey(ctx context.Context) (missing, unread []error) {
	for name, cloud := range s.Clouds {
		said := map[string]bool{}
		for _, seen := range read(ctx, cloud, ActionsIn(s.Groups, name)) {
			switch {
			case seen.Err == nil || said[seen.Err.Error()]:
				continue
			case errors.Is(seen.Err, ErrNoSuchResource):
				missing = append(missing, seen.Err)
			default:
				unread = append(unread, seen.Err)
			}
			said[seen.Err.Error()] = true
		}
	}
	return missing, unread
}

// Discard releases what Survey opened, for a setup that will not be used.
func (s Setup) Discard() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, cloud := range s.Clouds {
		cloud.KeepWarm(ended)
	}
}

// nextRead is when a cloud is due to be read. One read serves all its claims.
func (a *attached) nextRead(every time.Duration) time.Time {
	if a.failures > 0 {
		every = when.Doubled(time.Second, a.failures-1, every)
	}
	at := a.readAt.Add(every)
	for _, c := range a.claims {
		at = when.Sooner(at, c.lookAt)
	}
	return when.Later(at, a.readAt.Add(readSpacing))
}

func (e *Engine) startReads(now time.Time) (wake time.Time) {
	for _, a := range e.clouds {
		if a.reading || len(a.claims) == 0 {
			continue
		}
		if at := a.nextRead(e.checkEvery); at.After(now) {
			wake = when.Sooner(wake, at)
			continue
		}
		a.reading, a.readAt = true, now
		actions := make([]Action, len(a.claims))
		for i, c := range a.claims {
			actions[i] = c.action
		}
		e.tasks.Go(func() {
			seen := read(a.ctx, a.Cloud, actions)
			e.change(func(now time.Time) { e.checked(now, a, seen) })
		})
	}
	return wake
}

func (e *Engine) checked(now time.Time, a *attached, seen []Sighting) {
	if a.ctx.Err() != nil {
		return
	}
	a.reading = false
	failed := map[string]bool{}
	for i, c := range a.claims {
		if err := seen[i].Err; err != nil {
			// Many actions share one request, and so one error.
			if c.seen.Err == nil && !failed[err.Error()] {
				e.emit(Event{At: now, Kind: ReadFailed, Err: err})
			}
			failed[err.Error()] = true
		}
		switch c.sighted(now, a.readAt, seen[i], e.checkEvery) {
		case confirmed:
			e.step(c.session, Event{At: now, Kind: Confirmed, Action: c.action})
			e.conclude(now, c.session)
		case taken:
			e.open(now, c.session, Repaired, "still master, but the cloud no longer shows "+c.action.String())
			e.step(c.session, Event{At: now, Kind: Drifted, Action: c.action, Text: seen[i].Holder})
		case notShown:
			c.session.expectMove(Moved)
			e.step(c.session, Event{At: now, Kind: Drifted, Action: c.action, Text: seen[i].Holder})
		}
	}
	if len(failed) > 0 {
		a.failures++
		e.counts.checks[errored]++
		return
	}
	if a.failures > 0 {
		e.emit(Event{At: now, Kind: ReadAgain})
	}
	a.failures = 0
	e.counts.checks[succeeded]++
}
