//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"lifeboat/e2e/harness"
)

// heartbeat is Nova's report interval. Faults fall anywhere in it.
const heartbeat = 10 * time.Second

type bench struct {
	lab *harness.Lab
	options
}

// series is one contender's results for one kind of fault, in seconds.
type series struct {
	name  string
	by    contender
	fault string // a command of the lab

	noticed []float64 // fault to first evacuate request
	moved   []float64 // first request to last guest started
}

// measure interleaves the series, and changes their order each round, so that
// a busy moment or a cold cache favours none.
func (b bench) measure(ctx context.Context, all ...*series) error {
	for round := range b.faults {
		host := b.lab.Hosts[round%len(b.lab.Hosts)]
		for i := range all {
			s := all[(round+i)%len(all)]
			if err := b.trial(ctx, s, host); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			log.Printf("%d/%d %s: first request after %.2f s, last guest %.2f s later", round+1, b.faults, s.name, s.noticed[round], s.moved[round])
		}
	}
	return nil
}

// prepare leaves one host with servers, every other host empty, and the contender watching.
func (b bench) prepare(ctx context.Context, c contender, host string) ([]string, error) {
	if err := b.lab.Reset(ctx); err != nil {
		return nil, err
	}
	servers, err := b.lab.Boot(ctx, b.servers, host)
	if err != nil {
		return nil, err
	}
	return servers, c.watch(ctx)
}

func (b bench) trial(ctx context.Context, s *series, host string) error {
	defer s.by.stop()
	servers, err := b.prepare(ctx, s.by, host)
	if err != nil {
		return err
	}
	if err := harness.Sleep(ctx, rand.N(heartbeat)); err != nil {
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
	err = harness.Await(ctx, 5*time.Minute, func() error {
		events, err := b.lab.Events(failedAt)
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
	s.noticed = append(s.noticed, requests[0].At.Sub(failedAt).Seconds())
	s.moved = append(s.moved, starts[len(starts)-1].At.Sub(requests[0].At).Seconds())
	// A host that restarts before Nova has ended its records would spoil the next trial.
	return harness.Await(ctx, time.Minute, func() error {
		now, err := b.lab.Servers(ctx)
		if slices.ContainsFunc(servers, func(id string) bool { return now[id].Status != "ACTIVE" || now[id].Host == host }) {
			return fmt.Errorf("not every server is active elsewhere: %v (%w)", now, err)
		}
		return nil
	})
}

// idleRSS returns the most memory, in MiB, that p held while it watched a healthy cloud.
func (b bench) idleRSS(ctx context.Context, p process) (float64, error) {
	defer p.stop()
	if _, err := b.prepare(ctx, p, b.lab.Hosts[0]); err != nil {
		return 0, err
	}
	if err := harness.Sleep(ctx, b.idle); err != nil {
		return 0, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid()))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return 0, fmt.Errorf("read VmHWM: %w", err)
	}
	return kib / 1024, nil
}
