package snapshot

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A reading is kept for a few times what it cost, within these bounds.
const (
	keepTimes   = 4
	keepAtLeast = 2 * time.Second
	keepAtMost  = 5 * time.Minute
)

// Cache keeps those who ask often from loading Nova: one reading runs at a time, and serves for a while.
type Cache struct {
	reading *semaphore.Weighted

	mu   sync.Mutex
	kept *Snapshot
	from Cloud
}

// NewCache returns an empty one.
func NewCache() *Cache { return &Cache{reading: semaphore.NewWeighted(1)} }

// Take is the package's Take, or a recent result of it for the same cloud and tag.
func (c *Cache) Take(ctx context.Context, cloud Cloud, tag string) (*Snapshot, error) {
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reading.Release(1)
	c.mu.Lock()
	kept, from := c.kept, c.from
	c.mu.Unlock()
	if kept != nil && from == cloud && kept.Tag == tag {
		return kept, nil
	}
	began := time.Now()
	s, err := Take(ctx, cloud, tag)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept, c.from = s, cloud
	// It is dropped by a timer, so that an idle daemon does not hold a large cloud in memory.
	time.AfterFunc(min(max(keepTimes*time.Since(began), keepAtLeast), keepAtMost), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.kept == s {
			c.kept, c.from = nil, nil
		}
	})
	return s, nil
}
