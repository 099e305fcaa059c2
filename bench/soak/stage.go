//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/e2e/harness"
	"lifeboat/e2e/simsite"
	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/sim"
)

type stage struct {
	*simsite.Site
	client  *api.Client
	hook    *receiver
	samples []sample

	mu    sync.Mutex
	taken []string       // the hosts that a fault is using
	done  map[string]int // by the fault's name
}

// fault makes trouble, and returns once that is over.
type fault struct {
	name string
	run  func(s *stage, ctx context.Context, rng *rand.Rand) error
}

// lane runs its faults one after another, in a shuffled order, with a pause of about gap.
type lane struct {
	gap    time.Duration
	faults []fault
}

// play runs every lane beside the others for a while. A fault that has begun is seen to its end.
func (s *stage) play(ctx context.Context, round uint64, length time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithTimeout(ctx, length)
	defer stop()
	for n, l := range lanes {
		group.Go(func() error {
			rng := rand.New(rand.NewPCG(*seed, round<<32|uint64(n)))
			for {
				for _, i := range rng.Perm(len(l.faults)) {
					if harness.Sleep(running, about(rng, l.gap)) != nil {
						return ctx.Err()
					}
					if err := l.faults[i].run(s, ctx, rng); err != nil {
						return fmt.Errorf("%s: %w", l.faults[i].name, err)
					}
					s.mu.Lock()
					s.done[l.faults[i].name]++
					s.mu.Unlock()
				}
			}
		})
	}
	group.Go(func() error { return s.sample(running) })
	group.Go(func() error { return s.followRemedies(running) })
	return group.Wait()
}

// followRemedies resets each running server that a returning destination marked ERROR, as the daemon's log asks.
// Until then Nova would refuse to reboot it.
func (s *stage) followRemedies(ctx context.Context) error {
	for harness.Sleep(ctx, time.Second) == nil {
		for _, server := range s.World.Servers() {
			if server.State != sim.Error || server.Rebuilding || len(server.RunsOn) == 0 {
				continue
			}
			if s.World.ResetState(server.Name, sim.Active) == nil { // or it has just been deleted
				s.mu.Lock()
				s.done["ERROR reset by the operator"]++
				s.mu.Unlock()
			}
		}
	}
	return nil
}

// sample scrapes the daemon each second until ctx ends.
func (s *stage) sample(ctx context.Context) error {
	for harness.Sleep(ctx, time.Second) == nil {
		if !s.Daemon.Running() {
			return errors.New("the daemon has ended")
		}
		// On a busy machine a scrape may fail. A window with too few is refused later.
		if got, err := scrape(ctx, s.Daemon.HTTP); err == nil {
			if s.samples = append(s.samples, got); len(s.samples)%300 == 0 {
				fmt.Println(time.Now().UTC().Format(time.TimeOnly), got)
			}
		}
	}
	return nil
}

// rest waits until every recovery has ended, asks the simulator's judge, and returns the samples of a quiet spell.
func (s *stage) rest(ctx context.Context) ([]sample, error) {
	err := harness.Await(ctx, patience, func() error {
		status, err := s.client.ComputeStatus(ctx)
		for _, h := range status.Hosts {
			if !s.inService(h) {
				err = errors.Join(err, fmt.Errorf("%s is %s: %s", h.Name, h.State, h.Why))
			}
		}
		for _, j := range status.Jobs {
			err = errors.Join(err, fmt.Errorf("job %s is open: %s", j.ID, j.Why))
		}
		return err
	})
	if err == nil {
		err = s.AwaitGuests(ctx, patience)
	}
	if broken := s.Broken(); len(broken) > 0 {
		err = errors.Join(err, fmt.Errorf("promises broke:\n%s", strings.Join(broken, "\n")))
	}
	if err != nil {
		return nil, err
	}
	quiet, stop := context.WithTimeout(ctx, restFor)
	defer stop()
	before := len(s.samples)
	err = s.sample(quiet)
	return s.samples[before:], errors.Join(err, ctx.Err())
}

func about(rng *rand.Rand, d time.Duration) time.Duration {
	return d/2 + time.Duration(rng.Int64N(int64(d)))
}

func (s *stage) summary() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.done)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, s.done[name]))
	}
	return strings.Join(parts, ", ")
}

// onHost makes a fault of something done to a host that has guests and no other trouble.
func onHost(f func(s *stage, ctx context.Context, host string) error) func(*stage, context.Context, *rand.Rand) error {
	return func(s *stage, ctx context.Context, rng *rand.Rand) error {
		var host string
		order := rng.Perm(len(s.Hosts))
		err := harness.Await(ctx, patience, func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, i := range order {
				if h, _ := s.World.Host(s.Hosts[i]); len(h.Guests) >= servers/2 && !slices.Contains(s.taken, h.Name) {
					host, s.taken = h.Name, append(s.taken, h.Name)
					return nil
				}
			}
			return errors.New("no host is free and has guests")
		})
		if err != nil {
			return err
		}
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.taken = slices.DeleteFunc(s.taken, func(other string) bool { return other == host })
		}()
		if err := f(s, ctx, host); err != nil {
			return fmt.Errorf("%s: %w", host, err)
		}
		return nil
	}
}

// awaitHost waits until the daemon shows a host as wanted.
func (s *stage) awaitHost(ctx context.Context, host string, wanted func(compute.HostStatus) bool) error {
	return harness.Await(ctx, patience, func() error {
		if err := harness.Sleep(ctx, time.Second); err != nil {
			return err
		}
		status, err := s.client.ComputeStatus(ctx)
		if i := slices.IndexFunc(status.Hosts, func(h compute.HostStatus) bool { return h.Name == host }); i >= 0 && !wanted(status.Hosts[i]) {
			return fmt.Errorf("it is %s: %s; holds: %v", status.Hosts[i].State, status.Hosts[i].Why, status.Holds)
		} else if i < 0 {
			return errors.Join(errors.New("the daemon does not show it"), err)
		}
		return nil
	})
}

// inService reports that a host is healthy. As an operator would, it enables one that its third failure in a day keeps out.
func (s *stage) inService(h compute.HostStatus) bool {
	if h.State == compute.Disabled && h.Incident == "" && h.Lock == nil {
		_ = s.World.Enable(h.Name) // it exists
	}
	return h.State == compute.Healthy
}
