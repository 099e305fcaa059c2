//go:build e2e

package e2e

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// pool lends labs to stories. A story mostly waits, and only one daemon may act on a cloud.
type pool struct {
	first *harness.Lab
	free  chan *harness.Lab

	mu      sync.Mutex
	asked   int
	opened  []*harness.Lab
	failed  error
	opening sync.WaitGroup
}

func newPool(first *harness.Lab, size int) *pool {
	p := &pool{first: first, free: make(chan *harness.Lab, max(size, 1))}
	p.free <- first
	return p
}

// take makes a test parallel, and returns a lab that is its own until it ends.
// A further lab starts only once a further story has asked.
func (p *pool) take(t *testing.T) *harness.Lab {
	p.mu.Lock()
	if n := p.asked; n > 0 && n < cap(p.free) {
		p.opening.Go(func() { p.open(n) })
	}
	p.asked++
	p.mu.Unlock()
	t.Parallel()
	own, began := <-p.free, time.Now()
	t.Cleanup(func() {
		t.Logf("had %s for %s", own.Dir, time.Since(began).Round(time.Second))
		p.free <- own
	})
	return own
}

// open leaves the stories to the other labs if it fails.
func (p *pool) open(n int) {
	sibling, err := p.first.Sibling(context.Background(), n)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failed = errors.Join(p.failed, err); err == nil {
		p.opened = append(p.opened, sibling)
		p.free <- sibling
	}
}

// close leaves the first lab healthy for the next package.
func (p *pool) close() error {
	p.opening.Wait()
	err := p.failed
	for _, sibling := range p.opened {
		err = errors.Join(err, sibling.Close())
	}
	return errors.Join(err, p.first.Reset(context.Background()))
}
