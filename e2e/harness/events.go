//go:build linux

package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Event is one line of the lab's events.log, which lab/README.md describes.
type Event struct {
	At   time.Time
	Host string
	Name string
	Args []string
}

// Is reports whether the event has this name and begins with these arguments.
func (e Event) Is(name string, args ...string) bool {
	return e.Name == name && len(e.Args) >= len(args) && slices.Equal(e.Args[:len(args)], args)
}

func (e Event) String() string {
	return fmt.Sprintf("%s %s %s %s", e.At.UTC().Format("15:04:05.000"), e.Host, e.Name, strings.Join(e.Args, " "))
}

// Events are in order of time.
type Events []Event

// Events reads what has happened since a time.
func (l *Lab) Events(since time.Time) (Events, error) {
	data, err := os.ReadFile(filepath.Join(l.Dir, "events.log"))
	if err != nil {
		return nil, err
	}
	var events Events
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || !strings.HasSuffix(line, "\n") {
			continue // still being written
		}
		seconds, err := strconv.ParseFloat(fields[0], 64)
		if err != nil {
			return nil, fmt.Errorf("events.log: %w", err)
		}
		if at := time.UnixMilli(int64(seconds * 1000)); !at.Before(since) {
			events = append(events, Event{at, fields[1], fields[2], fields[3:]})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events, nil
}

// Named keeps the events for which Is holds.
func (es Events) Named(name string, args ...string) Events {
	return slices.DeleteFunc(slices.Clone(es), func(e Event) bool { return !e.Is(name, args...) })
}

// On keeps one host's events.
func (es Events) On(host string) Events {
	return slices.DeleteFunc(slices.Clone(es), func(e Event) bool { return e.Host != host })
}

func (es Events) String() string {
	var b strings.Builder
	for _, e := range es {
		fmt.Fprintln(&b, e)
	}
	return b.String()
}
