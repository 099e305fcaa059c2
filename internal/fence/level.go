package fence

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/when"
)

// Most BMCs show a change at once. The rest are read no faster than they can bear.
const (
	firstPoll   = 100 * time.Millisecond
	slowestPoll = time.Second
)

type level []*guarded

func (l level) String() string {
	names := make([]string, len(l))
	for i, g := range l {
		names[i] = g.device.String()
	}
	return strings.Join(names, " + ")
}

// timeout is that of the slowest device.
func (l level) timeout() (longest time.Duration) {
	for _, g := range l {
		longest = max(longest, g.timeout)
	}
	return longest
}

// sighted returns the devices that can see the power.
func (l level) sighted() level { return slices.DeleteFunc(slices.Clone(l), (*guarded).blind) }

func (l level) read(ctx context.Context) (Power, error) {
	if l = l.sighted(); len(l) == 0 {
		return Unknown, nil
	}
	powers, errs := make([]Power, len(l)), make(failures, len(l))
	var wg sync.WaitGroup
	for i, g := range l {
		wg.Go(func() { powers[i], errs[i] = g.state(ctx) })
	}
	wg.Wait()
	switch {
	case slices.Contains(powers, On):
		return On, nil
	case slices.Contains(powers, Unknown):
		return Unknown, slices.DeleteFunc(errs, func(err error) bool { return err == nil }).orNil()
	}
	return Off, nil
}

// switchOff returns nil once every device reads off in the same round of reads.
func (l level) switchOff(ctx context.Context) error {
	changes := l.drive(ctx, change{want: Off}, func(changes []*change) bool {
		return slices.ContainsFunc(changes, (*change).hopeless) || !slices.ContainsFunc(changes, (*change).waiting)
	})
	cutShort := slices.ContainsFunc(changes, (*change).hopeless)
	var failed failures
	for _, c := range changes {
		if !c.done() && (c.hopeless() || !cutShort) {
			failed = append(failed, c.explain(l.timeout()))
		}
	}
	return failed.orNil()
}

// switchOn goes on with the other devices when one fails. Those that may be
// booting are waited for, and optional ones are excused if they never answer.
func (l level) switchOn(ctx context.Context, booting, optional bool) error {
	changes := l.drive(ctx, change{want: On, booting: booting}, func(changes []*change) bool {
		return !slices.ContainsFunc(changes, (*change).waiting)
	})
	var failed failures
	for _, c := range changes {
		if excused := optional && c.heard.IsZero(); !c.done() && !excused {
			failed = append(failed, c.explain(l.timeout()))
		}
	}
	return failed.orNil()
}

// restore switches on the devices that are found off, and says if there were any.
// It waits for none that is on its way, and passes over one that cannot be read.
func (l level) restore(ctx context.Context) (found bool, err error) {
	stuck := func(c *change) bool { return !c.done() && (c.power == Off || c.refusal != nil) }
	changes := l.drive(ctx, change{want: On}, func(changes []*change) bool {
		return !slices.ContainsFunc(changes, func(c *change) bool { return c.waiting() && (stuck(c) || c.lost > 0) })
	})
	var failed failures
	for _, c := range changes {
		found = found || !c.sent.IsZero() && !c.latches()
		if stuck(c) {
			failed = append(failed, c.explain(l.timeout()))
		}
	}
	return found, failed.orNil()
}

// drive steps a copy of plan for each device, in rounds, until over or out of time.
func (l level) drive(ctx context.Context, plan change, over func([]*change) bool) []*change {
	ctx, cancel := context.WithTimeout(ctx, l.timeout())
	defer cancel()
	changes := make([]*change, len(l))
	for i, g := range l {
		c := plan
		c.guarded, c.power, c.began = g, Unknown, time.Now()
		changes[i] = &c
	}
	for polls := 0; ; polls++ {
		var wg sync.WaitGroup
		for _, c := range changes {
			if !c.hopeless() {
				wg.Go(func() { c.step(ctx) })
			}
		}
		wg.Wait()
		if over(changes) {
			return changes
		}
		if !when.Sleep(ctx, when.Doubled(firstPoll, polls, slowestPoll)) {
			return changes
		}
	}
}
