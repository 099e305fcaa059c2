package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	ms      = time.Millisecond
	latency = 50 * ms
)

// thing is an action. Those in one batch share a call.
type thing struct{ name, batch string }

func (t thing) String() string { return t.name }
func (t thing) Traits() Traits {
	return Traits{Cloud: "fake", Kind: "thing", Resource: t.name, Batch: t.batch, Quota: "writes"}
}

var (
	errHang     = errors.New("hang")
	errPassing  = errors.New("it answered 500; wait")
	errThrottle = Throttled{errors.New("slow down"), 200 * ms}
)

// stage is an engine and its cloud, in virtual time. The thing named "bad" is always rejected.
type stage struct {
	*Engine
	t      *testing.T
	source *Source
	start  time.Time

	mu      sync.Mutex
	here    map[string]time.Time // from when reads show it
	lag     time.Duration
	faults  []error
	readErr error
	writes  []string
}

func (s *stage) Patience() time.Duration  { return time.Second }
func (s *stage) KeepWarm(context.Context) {}

func (s *stage) Write(ctx context.Context, actions []Action) (err error) {
	s.with(func() {
		if err = ctx.Err(); err != nil {
			return
		}
		s.writes = append(s.writes, fmt.Sprint(time.Since(s.start), " ", actions))
		if len(s.faults) > 0 {
			err, s.faults = s.faults[0], s.faults[1:]
		}
	})
	if errors.Is(err, errHang) {
		<-ctx.Done()
	}
	time.Sleep(latency)
	if slices.ContainsFunc(actions, func(a Action) bool { return a.String() == "bad" }) {
		return Mark(errors.New("no such address"), ErrRejected)
	}
	s.with(func() {
		for _, a := range actions {
			if _, has := s.here[a.String()]; err == nil && !has {
				s.here[a.String()] = time.Now().Add(s.lag)
			}
		}
	})
	return err
}

func (s *stage) Read(_ context.Context, actions []Action) (seen []Sighting) {
	s.with(func() {
		for _, a := range actions {
			from, has := s.here[a.String()]
			seen = append(seen, Sighting{Here: has && !from.After(time.Now()), Err: s.readErr})
		}
	})
	time.Sleep(latency)
	return seen
}

func (s *stage) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func vrid(n int) SessionID { return SessionID{Interface: "e0", VRID: n} }

// configure gives each thing a session, numbered from 1.
func (s *stage) configure(things ...thing) {
	setup := Setup{Clouds: map[string]Cloud{"fake": s}, CheckEvery: 10 * time.Second}
	for i, t := range things {
		setup.Groups = append(setup.Groups, Group{vrid(i + 1), []Action{t}})
	}
	s.Configure(setup)
}

func play(t *testing.T, dryRun bool, things []thing, story func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{Engine: New(dryRun), t: t, source: &Source{Name: "xr"}, here: map[string]time.Time{}}
		defer s.Stop()
		s.configure(things...)
		time.Sleep(time.Second)
		s.start = time.Now()
		story(s)
	})
}

func (s *stage) say(state State, vrids ...int) {
	var reports []Report
	for _, n := range vrids {
		reports = append(reports, Report{Session: vrid(n), State: state})
	}
	s.Report(s.source, reports)
	synctest.Wait()
}

func (s *stage) at(d time.Duration) {
	time.Sleep(time.Until(s.start.Add(d)))
	synctest.Wait()
}

func (s *stage) steal(name string) { s.with(func() { delete(s.here, name) }) }

// wantWrites takes them in any order.
func (s *stage) wantWrites(want ...string) {
	s.t.Helper()
	s.with(func() {
		if !slices.Equal(slices.Sorted(slices.Values(s.writes)), slices.Sorted(slices.Values(want))) {
			s.t.Errorf("writes are %q, want %q", s.writes, want)
		}
	})
}

func (s *stage) wantOutcomes(want ...string) {
	s.t.Helper()
	var got []string
	for _, i := range slices.Backward(s.Incidents()) {
		got = append(got, i.Outcome)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("outcomes are %q, want %q", got, want)
	}
}

func (s *stage) metric(name string) (sum float64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.Collector())
	families, err := registry.Gather()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, f := range families {
		if f.GetName() == name {
			for _, m := range f.GetMetric() {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
			return sum
		}
	}
	s.t.Fatalf("there is no metric %s", name)
	return 0
}
