package router

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
)

// Kind is the stable code of an event.
type Kind string

// Events of sources. Text names the source.
const (
	Listening    Kind = "listening"
	Connected    Kind = "connected"
	Disconnected Kind = "disconnected" // with Err unless the other end closed it
	Refused      Kind = "refused"
	Skipped      Kind = "skipped" // a message or row that could not be used
	OtherPath    Kind = "other-path"
)

// Events of the engine.
const (
	Changed     Kind = "state-changed"
	Unlisted    Kind = "unlisted"
	Unsaid      Kind = "unsaid"
	Opened      Kind = "opened"
	Sent        Kind = "sent"
	WouldWrite  Kind = "would-write"
	Accepted    Kind = "accepted"
	WriteFailed Kind = "write-failed"
	Confirmed   Kind = "confirmed"
	Drifted     Kind = "drifted"
	Closed      Kind = "closed"
	ReadFailed  Kind = "check-failed"
	ReadAgain   Kind = "check-works"
)

// Event is something that happened. Which fields are set depends on Kind.
type Event struct {
	At         time.Time
	Kind       Kind
	Session    SessionID
	State, Was State
	Action     Action
	Try        int
	Outcome    Outcome
	Text       string
	Err        error
	// Repeat marks an event that is counted, but not worth another line.
	Repeat bool
}

const (
	eventBacklog = 4096
	// logDelay keeps the log's work off the processors while requests are being sent.
	logDelay = 25 * time.Millisecond
)

// Note implements Sink.
func (e *Engine) Note(event Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.stopped {
		event.At = time.Now()
		e.counts.notes[event.Kind]++
		e.emit(event)
	}
}

// emit never waits: a log that is stuck loses lines, not time.
func (e *Engine) emit(event Event) {
	if event.Repeat {
		return
	}
	select {
	case e.events <- &event:
	default:
		e.counts.dropped++
	}
}

// Tell passes events to listen, in order, until the engine has stopped.
func (e *Engine) Tell(listen func(Event)) {
	for event := range e.events {
		time.Sleep(time.Until(event.At.Add(logDelay)))
		listen(*event)
	}
}

// Level is how much the event matters.
func (e Event) Level() slog.Level {
	switch e.Kind {
	case WriteFailed, ReadFailed:
		return slog.LevelError
	case Refused, Skipped, OtherPath, Drifted, Disconnected, Unsaid:
		return slog.LevelWarn
	case Unlisted, Accepted:
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

// String is one sentence, which leaves out the session.
func (e Event) String() string {
	switch e.Kind {
	case Listening:
		return "listening on " + e.Text
	case Connected:
		return e.Text + " connected"
	case Disconnected:
		if e.Err == nil {
			return e.Text + " closed its stream"
		}
		return fmt.Sprintf("lost %s: %v", e.Text, e.Err)
	case Refused:
		return fmt.Sprintf("refused %s: %v", e.Text, e.Err)
	case Skipped, OtherPath:
		return fmt.Sprintf("skipped a message from %s: %v", e.Text, e.Err)
	case Changed:
		return fmt.Sprintf("%s, was %s", e.State, e.Was)
	case Unlisted:
		return fmt.Sprintf("%s, but no group names this session", e.State)
	case Sent:
		if e.Try > 1 {
			return fmt.Sprintf("moving %s, try %d", e.Action, e.Try)
		}
		return fmt.Sprintf("moving %s", e.Action)
	case WouldWrite:
		return fmt.Sprintf("dry run: would move %s", e.Action)
	case Accepted:
		return fmt.Sprintf("the cloud accepted %s", e.Action)
	case WriteFailed:
		return fmt.Sprintf("cannot move %s yet: %v", e.Action, e.Err)
	case Confirmed:
		return fmt.Sprintf("the cloud shows %s", e.Action)
	case Drifted:
		return fmt.Sprintf("moving %s again: the cloud shows it %s", e.Action, where(e.Text))
	case ReadFailed:
		return fmt.Sprintf("the consistency check failed: %v", e.Err)
	case ReadAgain:
		return "the consistency check works again"
	}
	return e.Text
}

func where(holder string) string { return "at " + cmp.Or(holder, "another place, or none") }

// Log writes the event with the time at which it happened.
func (e Event) Log(log *slog.Logger) {
	ctx := context.WithValue(context.Background(), eventKey{}, e)
	if !log.Enabled(ctx, e.Level()) {
		return
	}
	record := slog.NewRecord(e.At, e.Level(), e.String(), 0)
	if e.Session != (SessionID{}) {
		record.AddAttrs(slog.String("session", e.Session.String()))
	}
	record.AddAttrs(slog.String("code", string(e.Kind)))
	_ = log.Handler().Handle(ctx, record) // as Logger does
}

type eventKey struct{}

// Logged returns the event behind a log record, for a handler with words of its own.
func Logged(ctx context.Context) (Event, bool) {
	e, ok := ctx.Value(eventKey{}).(Event)
	return e, ok
}

// Printable makes another party's text safe for a log or a table.
func Printable(text string) string {
	return fmt.Sprintf("%.300s", strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
}
