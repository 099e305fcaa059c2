package fence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// DefaultTimeout is how long a level may take from the off command until a read
// says off. Some BMCs serve a cached power state for over a minute.
const DefaultTimeout = 2 * time.Minute

var errFencing = errors.New("the host is being fenced, so it was not powered on")

// Level is devices that must all be off to stop a host, such as its two power feeds.
type Level []Device

// Chain is one host's levels, in the order to try them. It is safe for concurrent use.
type Chain struct {
	levels []level

	mu       sync.Mutex
	fences   int // under way
	yielding map[context.Context]func()
}

type timed struct {
	Device
	timeout time.Duration
}

// WithTimeout gives a device, once in a chain, its own time to change its power
// in place of the chain's. A level gets the longest of its devices'. Zero changes nothing.
func WithTimeout(d Device, timeout time.Duration) Device {
	if timeout <= 0 {
		return d
	}
	return timed{d, timeout}
}

// NewChain gives each level timeout to change its power, or DefaultTimeout for zero.
func NewChain(levels []Level, timeout time.Duration) *Chain {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	c := &Chain{yielding: map[context.Context]func(){}}
	turns := map[string]chan struct{}{} // a device may be in several levels
	for _, devices := range levels {
		var l level
		for _, d := range devices {
			if turns[d.String()] == nil {
				turns[d.String()] = make(chan struct{}, 1)
			}
			g := &guarded{device: d, timeout: timeout, turn: turns[d.String()]}
			if t, ok := d.(timed); ok {
				g.device, g.timeout = t.Device, t.timeout
			}
			l = append(l, g)
		}
		c.levels = append(c.levels, l)
	}
	return c
}

// Fence tries the levels in order until one reads off after an off command.
// It stops any PowerOn under way, whose next retry would undo the proof.
func (c *Chain) Fence(ctx context.Context) (Proof, error) {
	defer c.beginFence()()
	if len(c.levels) == 0 {
		return Proof{}, errors.New("no fence device is configured; add one under fencing")
	}
	var failed failures
	for i := range c.levels {
		l, err := c.level(i)
		if err == nil {
			err = l.switchOff(ctx)
		}
		if err == nil {
			return Proof{Level: i, Device: l.String(), Assumed: len(l.sighted()) == 0}, nil
		}
		if ctx.Err() != nil {
			return Proof{}, ctx.Err()
		}
		failed = append(failed, c.at(i, err))
	}
	return Proof{}, failed
}

// SwitchOff is Fence with one level only, to test it.
func (c *Chain) SwitchOff(ctx context.Context, level int) error {
	defer c.beginFence()()
	l, err := c.level(level)
	if err != nil {
		return err
	}
	return l.switchOff(ctx)
}

// Level names a level's devices, and says how long they may take to change the power.
// The name is empty if there is no such level.
func (c *Chain) Level(level int) (devices string, timeout time.Duration) {
	l, _ := c.level(level)
	return l.String(), l.timeout()
}

// Read says Off only if every device of the level does, and On if any does.
// Blind devices do not count, and a level with no other is Unknown.
func (c *Chain) Read(ctx context.Context, level int) (Power, error) {
	l, err := c.level(level)
	if err != nil {
		return Unknown, err
	}
	return l.read(ctx)
}

// PowerOn undoes a fence that ended at level. It goes from the last level to the
// first, so that a PDU comes before the BMC it feeds. Later levels are included
// because a failed attempt may have left one feed off. An earlier
// device gets the timeout to boot. If it never answers, or refuses the login,
// that is no failure: the fence passed it by for the same reason, and many
// hosts start by themselves when power returns.
func (c *Chain) PowerOn(ctx context.Context, level int) error {
	proving, err := c.level(level)
	if err != nil {
		return err
	}
	ctx, end := c.yieldToFence(ctx, errFencing)
	defer end()
	var failed failures
	restored := false
	for i := len(c.levels) - 1; i > level; i-- {
		found, err := c.levels[i].restore(ctx)
		if restored = restored || found; err != nil {
			failed = append(failed, c.at(i, err))
		}
	}
	if err := proving.switchOn(ctx, restored, false); err != nil {
		failed = append(failed, c.at(level, err))
	} else {
		for i := level - 1; i >= 0; i-- {
			if err := c.levels[i].switchOn(ctx, true, true); err != nil {
				failed = append(failed, c.at(i, err))
			}
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return failed.orNil()
}

// Withdraw takes back what a fence left in place on a host that is running: a
// Latch's request, which would switch it off later, and a feed that is off.
func (c *Chain) Withdraw(ctx context.Context) error {
	ctx, end := c.yieldToFence(ctx, errFencing)
	defer end()
	var failed failures
	for i, l := range c.levels {
		if i > 0 || len(l) > 1 || slices.ContainsFunc(l, (*guarded).latches) {
			if _, err := l.restore(ctx); err != nil {
				failed = append(failed, c.at(i, err))
			}
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return failed.orNil()
}

// String names the devices, as in "ipmi a:623, then pdu b + pdu c".
func (c *Chain) String() string {
	names := make([]string, len(c.levels))
	for i, l := range c.levels {
		names[i] = l.String()
	}
	return strings.Join(names, ", then ")
}

func (c *Chain) level(i int) (level, error) {
	if i < 0 || i >= len(c.levels) || len(c.levels[i]) == 0 {
		return nil, fmt.Errorf("the host has no device at fence level %d; check its entry under fencing", i+1)
	}
	return c.levels[i], nil
}

// at names a level for people, who count from one, if there is a choice.
func (c *Chain) at(level int, err error) error {
	if len(c.levels) == 1 {
		return err
	}
	return fmt.Errorf("level %d: %w", level+1, err)
}

func (c *Chain) beginFence() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fences++
	for _, stop := range c.yielding {
		stop()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fences--
	}
}

// yieldToFence returns a context that a fence ends, with cause.
func (c *Chain) yieldToFence(parent context.Context, cause error) (ctx context.Context, end func()) {
	ctx, stop := context.WithCancelCause(parent)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fences > 0 {
		stop(cause)
	}
	c.yielding[ctx] = func() { stop(cause) }
	return ctx, func() {
		stop(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.yielding, ctx)
	}
}

// failures joins errors on one line, as they end up in tables and logs.
type failures []error

func (f failures) Error() string {
	texts := make([]string, len(f))
	for i, err := range f {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

func (f failures) Unwrap() []error { return f }

func (f failures) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}
