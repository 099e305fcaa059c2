//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"lifeboat/e2e/harness"
)

// heartbeat is Nova's report interval.
const heartbeat = 10 * time.Second

// series is one contender's results for one kind of fault, in seconds.
type series struct {
	name  string
	by    contender
	fault string        // a command of the lab
	poll  time.Duration // of a contender that looks less often than hosts report

	servers int
	noticed []float64 // fault to first evacuate request
	moved   []float64 // first request to last guest started
}

// phase is where a fault falls, as shares of the two periods.
type phase struct{ heartbeat, poll float64 }

// phases draws one from each nth of both periods, in random order, so that a
// mean of few faults owes little to luck.
func phases(seed uint64, n int) []phase {
	random := rand.New(rand.NewPCG(seed, 0))
	heartbeats, polls := random.Perm(n), random.Perm(n)
	within := func(nth int) float64 { return (float64(nth) + random.Float64()) / float64(n) }
	all := make([]phase, n)
	for i := range all {
		all[i] = phase{within(heartbeats[i]), within(polls[i])}
	}
	return all
}

// measure interleaves the series, and changes their order each round, so that a
// busy moment favours none. All get the same phases.
func (b bench) measure(ctx context.Context, st stage, rounds int, all ...*series) error {
	// Nova's processes load code and open connections at their first evacuation.
	if err := b.trial(ctx, st, &series{by: &bareScript{lab: b.lab}, fault: "crash"}, phase{}); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	for round, p := range phases(b.seed, rounds) {
		for i := range all {
			s := all[(round+i)%len(all)]
			if err := b.trial(ctx, st, s, p); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			log.Printf("%d/%d %s: first request after %.2f s, last guest %.2f s later", round+1, rounds, s.name, s.noticed[round], s.moved[round])
		}
	}
	return nil
}

func (b bench) trial(ctx context.Context, st stage, s *series, p phase) error {
	host, servers, err := st.set(ctx)
	if err != nil {
		return err
	}
	err = b.recoverOnce(ctx, s, p, host, servers)
	if process, ok := s.by.(*program); ok && err != nil && process.Process != nil && process.Running() {
		err = fmt.Errorf("%w\nits log:\n%s", err, process.Log())
	}
	if err := errors.Join(err, s.by.stop()); err != nil {
		return err
	}
	// A host that restarts before Nova has ended its records would spoil the next trial.
	return b.awaitElsewhere(ctx, host, servers)
}

func (b bench) awaitElsewhere(ctx context.Context, host string, servers []string) error {
	return harness.Await(ctx, time.Minute, func() error {
		now, err := b.lab.Servers(ctx)
		if slices.ContainsFunc(servers, func(id string) bool { return now[id].Status != "ACTIVE" || now[id].Host == host }) {
			return fmt.Errorf("not every server is active elsewhere: %v (%w)", now, err)
		}
		return nil
	})
}

// awaitPhase starts the contender, and returns at the moment for the fault.
func (s *series) awaitPhase(ctx context.Context, p phase, host string) error {
	before, after := time.Duration(0), time.Duration(p.heartbeat*float64(heartbeat))
	if s.poll > 0 {
		// Its polls count from its start, so moving the start sets the two phases apart.
		before, after = after, time.Duration(p.poll*float64(s.poll))
	}
	if err := harness.Sleep(ctx, before); err != nil {
		return err
	}
	if err := s.by.watch(ctx, host); err != nil {
		return err
	}
	return harness.Sleep(ctx, after)
}

func (b bench) recoverOnce(ctx context.Context, s *series, p phase, host string, servers []string) error {
	began := time.Now()
	if err := s.awaitPhase(ctx, p, host); err != nil {
		return err
	}
	// The lab's own start-up counts against the contender.
	failedAt := time.Now()
	if err := b.lab.Run(ctx, s.fault, host); err != nil {
		return err
	}
	if err := s.by.failed(ctx, host, servers); err != nil {
		return err
	}

	// Only the log is read meanwhile: asking Nova would slow what is being timed.
	var requests, starts harness.Events
	err := harness.Await(ctx, 5*time.Minute, func() error {
		events, err := b.lab.Events(began)
		if err != nil {
			return err
		}
		requests, starts = events.Named("evacuate"), events.Named("guest-start")
		waiting := func(id string) bool { return len(starts.Named("guest-start", id, "spawn")) == 0 }
		if len(requests) < len(servers) || slices.ContainsFunc(servers, waiting) {
			return fmt.Errorf("not every server has moved:\n%s", events)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if requests[0].At.Before(failedAt) {
		return fmt.Errorf("a server was evacuated before the fault: %s", requests[0])
	}
	s.servers = len(servers)
	s.noticed = append(s.noticed, requests[0].At.Sub(failedAt).Seconds())
	s.moved = append(s.moved, starts[len(starts)-1].At.Sub(requests[0].At).Seconds())
	return nil
}
