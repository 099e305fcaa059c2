// Package routertest helps to test the router role's sources and clouds.
package routertest

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
)

// patience is far beyond what any step needs, even on a busy machine.
const patience = 30 * time.Second

// Await polls until done reports true.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

// Run runs a source until the test ends.
func Run(t testing.TB, source func(context.Context) error) {
	ended := make(chan error)
	go func() { ended <- source(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}

// ServeEC2 serves a fake until the test ends, and points the SDK's whole environment at it.
func ServeEC2(t testing.TB, o ec2test.Options) *ec2test.EC2 {
	ec2 := ec2test.New(o)
	server := httptest.NewServer(ec2)
	t.Cleanup(server.Close)
	for _, variable := range ec2test.Environment(server.URL) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return ec2
}

// Sink records what a source says.
type Sink struct {
	t     testing.TB
	lines chan string

	mu    sync.Mutex
	notes map[router.Kind][]router.Event
}

// NewSink returns an empty record.
func NewSink(t testing.TB) *Sink {
	return &Sink{t: t, lines: make(chan string, 1000), notes: map[router.Kind][]router.Event{}}
}

// Report records "SESSION STATE", with " contested" if it is.
func (s *Sink) Report(_ *router.Source, reports []router.Report) {
	for _, r := range reports {
		line := fmt.Sprint(r.Session, " ", r.State)
		if r.Contested {
			line += " contested"
		}
		s.lines <- line
	}
}

// Lost records "lost".
func (s *Sink) Lost(*router.Source) { s.lines <- "lost" }

// Settled records nothing.
func (*Sink) Settled(*router.Source) {}

// Note implements router.Sink.
func (s *Sink) Note(e router.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes[e.Kind] = append(s.notes[e.Kind], e)
}

// Noted returns the events of one kind so far.
func (s *Sink) Noted(kind router.Kind) []router.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notes[kind]
}

// Want waits for the next lines of the record.
func (s *Sink) Want(lines ...string) {
	s.t.Helper()
	for _, want := range lines {
		Await(s.t, want, func() bool { return len(s.lines) > 0 })
		if got := <-s.lines; got != want {
			s.t.Fatalf("the source said %q, want %q", got, want)
		}
	}
}
