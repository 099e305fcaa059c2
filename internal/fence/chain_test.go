package fence_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
)

var _ compute.Fencer = (*fence.Chain)(nil)

var (
	errSilent  = errors.New("no answer; check the network")
	errRefused = errors.New("refused; check the log")
)

// device obeys at once, unless its fault says otherwise.
type device struct {
	name string
	// fault sees each request ("read", "off" or "on") and its number among those of its kind.
	fault   func(request string, n int) error
	latency time.Duration
	deaf    bool // accepts commands and does nothing

	off, busy, overlapped atomic.Bool
	mu                    sync.Mutex
	requests              []string
}

func (d *device) String() string { return d.name }

func (d *device) count(request string) (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.requests {
		if r == request {
			n++
		}
	}
	return n
}

func (d *device) serve(ctx context.Context, request string) error {
	if d.busy.Swap(true) {
		d.overlapped.Store(true)
	}
	defer d.busy.Store(false)
	d.mu.Lock()
	d.requests = append(d.requests, request)
	d.mu.Unlock()
	select {
	case <-time.After(d.latency):
	case <-ctx.Done():
		return ctx.Err()
	}
	if d.fault != nil {
		if err := d.fault(request, d.count(request)); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	if request != "read" && !d.deaf {
		d.off.Store(request == "off")
	}
	return nil
}

func (d *device) Off(ctx context.Context) error { return d.serve(ctx, "off") }
func (d *device) On(ctx context.Context) error  { return d.serve(ctx, "on") }

func (d *device) State(ctx context.Context) (fence.Power, error) {
	if err := d.serve(ctx, "read"); err != nil {
		return fence.Off, err // which must not be believed
	}
	if d.off.Load() {
		return fence.Off, nil
	}
	return fence.On, nil
}

func switchedOff(d *device) *device {
	d.off.Store(true)
	return d
}

func always(err error) func(string, int) error { return func(string, int) error { return err } }

// failing fails the requests of one kind numbered from first to last.
func failing(request string, first, last int, err error) func(string, int) error {
	return func(r string, n int) error {
		if r == request && n >= first && n <= last {
			return err
		}
		return nil
	}
}

func chain(levels ...fence.Level) *fence.Chain { return fence.NewChain(levels, fence.DefaultTimeout) }

func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want one with %q", err, part)
		}
	}
}

func TestFenceOneDevice(t *testing.T) {
	const ever = 1000
	for name, tc := range map[string]struct {
		d        *device
		offAfter time.Duration // when it goes off by itself
		err      string
		offs     int
		within   time.Duration
	}{
		"obedient":               {d: &device{}, offs: 1},
		"already off":            {d: switchedOff(&device{}), offs: 1},
		"refused because off":    {d: switchedOff(&device{fault: failing("off", 1, ever, errRefused)}), offs: 1},
		"refused while on":       {d: &device{fault: failing("off", 1, ever, errRefused)}, err: "power reads on: bmc: refused", offs: 4, within: 10 * time.Second},
		"refused at first":       {d: &device{fault: failing("off", 1, 2, errRefused)}, offs: 3, within: 6 * time.Second},
		"reply lost but obeyed":  {d: &device{fault: failing("off", 1, ever, errSilent)}, offAfter: time.Second, offs: 1, within: 2 * time.Second},
		"slow":                   {d: &device{deaf: true}, offAfter: 45 * time.Second, offs: 1, within: 46 * time.Second},
		"never off":              {d: &device{deaf: true}, err: "still reads on after 2m0s", offs: 2, within: fence.DefaultTimeout},
		"one read lost":          {d: &device{deaf: true, fault: failing("read", 5, 5, errSilent)}, offAfter: 20 * time.Second, offs: 1, within: 21 * time.Second},
		"one slow read lost":     {d: &device{latency: 15 * time.Second, fault: failing("read", 2, 2, errSilent)}, offs: 1, within: 61 * time.Second},
		"silent after accepting": {d: &device{fault: failing("read", 1, ever, errSilent)}, err: "no answer", offs: 1, within: 11 * time.Second},
		"unreachable at once":    {d: &device{fault: always(errSilent)}, err: "no answer", offs: 1, within: time.Second},
		"unreachable by timeout": {d: &device{latency: 4 * time.Second, fault: always(errSilent)}, err: "no answer", offs: 0, within: 9 * time.Second},
		"hung":                   {d: &device{latency: time.Hour}, err: "no answer within 2m0s", offs: 0, within: fence.DefaultTimeout},
	} {
		bubble(t, name, func(t *testing.T) {
			tc.d.name = "bmc"
			if tc.offAfter > 0 {
				time.AfterFunc(tc.offAfter, func() { tc.d.off.Store(true) })
			}
			began := time.Now()
			proof, err := chain(fence.Level{tc.d}).Fence(t.Context())
			if tc.err != "" {
				wantError(t, err, tc.err)
			} else if err != nil || proof != (fence.Proof{Device: "bmc"}) || !tc.d.off.Load() {
				t.Fatalf("Fence = %+v, %v with off = %v", proof, err, tc.d.off.Load())
			}
			if took := time.Since(began); took > tc.within || tc.d.count("off") != tc.offs || tc.d.requests[0] != "read" {
				t.Errorf("took %s and sent %v; want at most %s, and %d offs after a read", took, tc.d.requests, tc.within, tc.offs)
			}
		})
	}
}

func TestBadPasswordIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &device{name: "bmc", fault: always(fence.ErrLogin)}
		c := chain(fence.Level{d})
		for range 25 {
			_, fenceErr := c.Fence(t.Context())
			_, readErr := c.Read(t.Context(), 0)
			if !errors.Is(fenceErr, fence.ErrLogin) || !errors.Is(readErr, fence.ErrLogin) {
				t.Fatalf("errors = %v and %v, want refused logins", fenceErr, readErr)
			}
			time.Sleep(time.Second)
		}
		if len(d.requests) != 1 {
			t.Fatalf("sent %v in 25 s, want one request", d.requests)
		}
		d.fault = nil
		time.Sleep(5 * time.Second)
		if _, err := c.Fence(t.Context()); err != nil {
			t.Fatalf("with the password corrected: %v", err)
		}
	})
}

func TestFenceLevels(t *testing.T) {
	bubble(t, "the first to prove ends it", func(t *testing.T) {
		a, b, unused := &device{name: "a"}, &device{name: "b"}, &device{name: "c"}
		c := chain(fence.Level{&device{name: "bmc", fault: always(errSilent)}}, fence.Level{a, b}, fence.Level{unused})
		proof, err := c.Fence(t.Context())
		if err != nil || proof != (fence.Proof{Level: 1, Device: "a + b"}) || !a.off.Load() || !b.off.Load() || len(unused.requests) > 0 {
			t.Fatalf("Fence = %+v, %v; last level got %v", proof, err, unused.requests)
		}
		if got := c.String(); got != "bmc, then a + b, then c" {
			t.Errorf("String = %q", got)
		}
	})
	bubble(t, "one feed is not enough", func(t *testing.T) {
		_, err := chain(
			fence.Level{&device{name: "bmc", fault: always(errSilent)}},
			fence.Level{&device{name: "a"}, &device{name: "b", fault: failing("off", 1, 99, errRefused)}},
		).Fence(t.Context())
		wantError(t, err, "level 1: bmc: no answer; check the network; level 2: power reads on: b: refused; check the log")
	})
	bubble(t, "feeds off at different times", func(t *testing.T) {
		a, b := switchedOff(&device{name: "a", deaf: true}), &device{name: "b", deaf: true}
		time.AfterFunc(5*time.Second, func() { a.off.Store(false) })
		time.AfterFunc(10*time.Second, func() { b.off.Store(true) })
		_, err := chain(fence.Level{a, b}).Fence(t.Context())
		wantError(t, err, "a: accepted power-off, but power still reads on")
	})
	bubble(t, "nothing proves nothing", func(t *testing.T) {
		for _, c := range []*fence.Chain{chain(), chain(fence.Level{})} {
			_, err := c.Fence(t.Context())
			wantError(t, err, "under fencing")
		}
	})
}

func TestCancellationSendsNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bmc, pdu := &device{name: "bmc", deaf: true}, &device{name: "pdu"}
		c := chain(fence.Level{bmc}, fence.Level{pdu})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		if _, err := c.Fence(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 3*time.Second {
			t.Fatalf("Fence = %v after %s", err, time.Since(began))
		}
		sent := len(bmc.requests)
		_, fenceErr := c.Fence(ctx)
		onErr := c.PowerOn(ctx, 1)
		time.Sleep(time.Hour)
		if fenceErr == nil || onErr == nil || len(bmc.requests) != sent || len(pdu.requests) > 0 {
			t.Fatalf("after cancellation: %v, %v; sent %v and %v", fenceErr, onErr, bmc.requests[sent:], pdu.requests)
		}
	})
}

func TestRead(t *testing.T) {
	on, off, silent := &device{name: "on"}, switchedOff(&device{name: "off"}), &device{name: "silent", fault: always(errSilent)}
	c := chain(fence.Level{off, off}, fence.Level{off, on}, fence.Level{silent, on}, fence.Level{off, silent}, fence.Level{})
	for level, want := range map[int]fence.Power{
		-1: fence.Unknown, 0: fence.Off, 1: fence.On, 2: fence.On, 3: fence.Unknown, 4: fence.Unknown, 5: fence.Unknown,
	} {
		if got, err := c.Read(t.Context(), level); got != want || (err != nil) != (want == fence.Unknown) {
			t.Errorf("Read(%d) = %s, %v; want %s", level, got, err, want)
		}
	}
}

func TestOneRequestInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &device{name: "bmc", latency: 5 * time.Second}
		c := chain(fence.Level{d}, fence.Level{d})
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() {
				if _, err := c.Read(t.Context(), i%2); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, err := c.Read(ctx, 0); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("a queued read ended with %v after %s", err, time.Since(began))
		}
		wg.Wait()
		if d.overlapped.Load() || d.count("read") != 6 {
			t.Errorf("overlapped = %v, with %d reads", d.overlapped.Load(), d.count("read"))
		}
	})
}

func TestPowerOnOneDevice(t *testing.T) {
	for name, tc := range map[string]struct {
		d       *device
		onAfter time.Duration
		err     string
		ons     int
	}{
		"obedient":         {d: switchedOff(&device{}), ons: 1},
		"already on":       {d: &device{}},
		"slow":             {d: switchedOff(&device{deaf: true}), onAfter: 46 * time.Second, ons: 1},
		"refused at first": {d: switchedOff(&device{fault: failing("on", 1, 9, errRefused)}), ons: 10},
		"never on":         {d: switchedOff(&device{deaf: true}), err: "still reads off after 2m0s", ons: 2},
		"unreachable":      {d: switchedOff(&device{fault: always(errSilent)}), err: "no answer"},
	} {
		bubble(t, name, func(t *testing.T) {
			if tc.onAfter > 0 {
				time.AfterFunc(tc.onAfter, func() { tc.d.off.Store(false) })
			}
			err := chain(fence.Level{tc.d}).PowerOn(t.Context(), 0)
			if tc.err != "" {
				wantError(t, err, tc.err)
			} else if err != nil || tc.d.off.Load() {
				t.Fatalf("PowerOn = %v with off = %v", err, tc.d.off.Load())
			}
			if got := tc.d.count("on"); got != tc.ons {
				t.Errorf("sent on %d times, want %d", got, tc.ons)
			}
		})
	}
}

func TestPowerOnLevels(t *testing.T) {
	bubble(t, "a BMC boots after its PDU", func(t *testing.T) {
		pdu, later, began := switchedOff(&device{name: "pdu"}), &device{name: "later"}, time.Now()
		bmc := switchedOff(&device{name: "bmc", fault: func(string, int) error {
			if pdu.off.Load() || time.Since(began) < 90*time.Second {
				return errSilent
			}
			return nil
		}})
		err := chain(fence.Level{bmc}, fence.Level{pdu}, fence.Level{later}).PowerOn(t.Context(), 1)
		if err != nil || bmc.off.Load() || bmc.count("on") != 1 || later.count("on") > 0 {
			t.Fatalf("PowerOn = %v; BMC off = %v after %d ons", err, bmc.off.Load(), bmc.count("on"))
		}
	})
	bubble(t, "an earlier level that stays out of reach is excused", func(t *testing.T) {
		for _, cause := range []error{errSilent, fence.ErrLogin} {
			pdu := switchedOff(&device{name: "pdu"})
			err := chain(fence.Level{&device{name: "bmc", fault: always(cause)}}, fence.Level{pdu}).PowerOn(t.Context(), 1)
			if err != nil || pdu.off.Load() {
				t.Errorf("with %v: PowerOn = %v", cause, err)
			}
		}
	})
	bubble(t, "an earlier level that reads off is not", func(t *testing.T) {
		bmc := switchedOff(&device{name: "bmc", fault: failing("on", 1, 999, errRefused)})
		err := chain(fence.Level{bmc}, fence.Level{switchedOff(&device{name: "pdu"})}).PowerOn(t.Context(), 1)
		wantError(t, err, "level 1: power reads off: bmc: refused")
	})
	bubble(t, "one dead feed does not keep the other off", func(t *testing.T) {
		b := switchedOff(&device{name: "b", fault: failing("on", 1, 3, errRefused)})
		err := chain(fence.Level{&device{name: "a", fault: always(errSilent)}, b}).PowerOn(t.Context(), 0)
		if wantError(t, err, "a: no answer"); b.off.Load() {
			t.Error("b is still off")
		}
	})
	wantError(t, chain().PowerOn(t.Context(), 0), "no device at fence level 1")
}

func TestFenceBeatsPowerOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := switchedOff(&device{name: "bmc", latency: time.Second, fault: failing("on", 1, 3, errRefused)})
		c := chain(fence.Level{d})
		var wg sync.WaitGroup
		var before, during error
		wg.Go(func() { before = c.PowerOn(t.Context(), 0) })
		time.Sleep(4 * time.Second)
		wg.Go(func() {
			time.Sleep(time.Millisecond)
			during = c.PowerOn(t.Context(), 0)
		})
		if _, err := c.Fence(t.Context()); err != nil {
			t.Fatal(err)
		}
		wg.Wait()
		wantError(t, before, "being fenced")
		wantError(t, during, "being fenced")
		if slices.Contains(d.requests[slices.Index(d.requests, "off"):], "on") {
			t.Fatalf("on followed off: %v", d.requests)
		}
	})
}
