package compute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute/inventory"
)

// roomReading is the whole cloud's capacity and server groups. It is never changed.
type roomReading struct {
	// providers is by host, and nil when Placement may not be read.
	providers map[string]inventory.Provider
	groups    []inventory.Group // smallest first
}

func readRoom(ctx context.Context, cloud Cloud, hostOf map[string]string) (*roomReading, error) {
	r := &roomReading{}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) { r.groups, err = cloud.Groups(ctx); return err })
	g.Go(func() error {
		providers, err := cloud.Providers(ctx)
		if errors.Is(err, inventory.ErrDenied) {
			// Nova can still schedule; we only lose the estimate.
			return nil
		}
		r.providers = byHost(providers, hostOf)
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("read capacity and server groups: %w", err)
	}
	slices.SortStableFunc(r.groups, func(a, b inventory.Group) int { return len(a.Members) - len(b.Members) })
	return r, nil
}

func byHost(providers []inventory.Provider, hostOf map[string]string) map[string]inventory.Provider {
	index := make(map[string]inventory.Provider, len(providers))
	for _, p := range providers {
		index[hostOf[p.ID]] = p
	}
	return index
}

const (
	// overtakeAfter is how long a reading of room keeps the next one waiting, so that one lost request does not hold up every host.
	overtakeAfter = time.Second
	// gatherFor lets surveys that began together share a reading, whichever asks first. It is odd so that, in virtual time, none asks just as it ends.
	gatherFor = 1013 * time.Microsecond
)

// sharedRoom lets the surveys of hosts that failed together share readings. Nobody gets one
// that began before they asked, since it might not show the moves that their records do.
type sharedRoom struct {
	// start runs a reading on a goroutine that no single survey can cancel.
	start func(func(context.Context))
	fetch func(context.Context) (*roomReading, error)

	mu sync.Mutex
	// next has not begun, and latest has. Either may be nil.
	next, latest *roomFlight
}

type roomFlight struct {
	done    chan struct{}
	reading *roomReading
	err     error
}

func (c *Controller) newSharedRoom(hostOf map[string]string) *sharedRoom {
	cloud := c.settings.Cloud
	return &sharedRoom{
		start: func(f func(context.Context)) { c.workers.Go(func() { f(c.ctx) }) },
		fetch: func(ctx context.Context) (*roomReading, error) { return readRoom(ctx, cloud, hostOf) },
	}
}

// read is for the loop's tasks.
func (s *sharedRoom) read(ctx context.Context) (*roomReading, error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &roomFlight{done: make(chan struct{})}
		before := s.latest
		s.start(func(ctx context.Context) { s.fly(ctx, before) })
	}
	f := s.next
	s.mu.Unlock()
	select {
	case <-f.done:
		return f.reading, f.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *sharedRoom) fly(ctx context.Context, before *roomFlight) {
	if before != nil {
		select {
		case <-before.done:
		case <-time.After(overtakeAfter):
		}
	}
	time.Sleep(gatherFor)
	s.mu.Lock()
	f := s.next
	s.next, s.latest = nil, f
	s.mu.Unlock()
	f.reading, f.err = s.fetch(ctx)
	close(f.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == f {
		s.latest = nil
	}
}
