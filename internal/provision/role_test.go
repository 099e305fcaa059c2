package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/lease"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/provision/address"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
	"lifeboat/internal/when"
)

const testLease = 4 * time.Second

// world is a network on which a node answers until the kernel would silence it. It fails the test at two.
type world struct {
	t       *testing.T
	leases  leasetest.Memory
	records *file.Store
	gated   bool
	alone   bool // on a file store

	recordsHang atomic.Bool

	mu       sync.Mutex
	until    map[string]time.Time
	stranger bool // has the address
	events   []string
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		records, err := file.Open(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { records.Close() })
		test(t, &world{t: t, records: records, gated: true, until: map[string]time.Time{}})
	})
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) event(format string, args ...any) {
	w.do(func() { w.events = append(w.events, fmt.Sprintf(format, args...)) })
}

// expect lets d pass, and compares the events since the last call.
func (w *world) expect(d time.Duration, want string) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	var got string
	w.do(func() { got, w.events = strings.Join(w.events, ", "), nil })
	if got != want {
		w.t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

type backend struct {
	*leasetest.Link
	w *world
}

func (b backend) Records(name string, _ uint64) store.Store {
	return hanging{b.w.records.Records(name, 0), &b.w.recordsHang}
}

func (backend) Close() error { return nil }

type hanging struct {
	store.Store
	hangs *atomic.Bool
}

func (h hanging) Write(ctx context.Context, changes []store.Record) error {
	if h.hangs.Load() {
		<-ctx.Done()
	}
	return h.Store.Write(ctx, changes)
}

type fakeNode struct {
	*Role
	w        *world
	name     string
	link     *leasetest.Link
	stop     func()
	settings Settings
	// The faults.
	unfit, holdFails, dropFails atomic.Bool
}

func (w *world) start(name string, fencers map[string]Fencer, commands ...Command) *fakeNode {
	n := &fakeNode{w: w, name: name, link: &leasetest.Link{To: &w.leases}, settings: Defaults()}
	n.settings.Lease, n.settings.FencePrevious, n.settings.Commands = testLease, fencers != nil, commands
	n.Role = newRole(Options{Settings: n.settings, Fencers: fencers, Store: backend{n.link, w}, Shared: !w.alone, Node: name, Log: slog.New(slog.DiscardHandler)}, fakeMachine{n})
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() { cancel(); <-done })
	w.t.Cleanup(n.stop)
	synctest.Wait()
	return n
}

func (n *fakeNode) says(want string) {
	n.w.t.Helper()
	if err := n.Ready(); err == nil || !strings.Contains(err.Error(), want) {
		n.w.t.Fatalf("%s says %v, want %q", n.name, err, want)
	}
}

type fakeMachine struct{ *fakeNode }

func (m fakeMachine) Describe() (string, bool)          { return "eth1", m.w.gated }
func (fakeMachine) Vet(context.Context, Settings) error { return nil }
func (fakeMachine) Announce(context.Context) error      { return nil }
func (fakeMachine) Carrier() error                      { return nil }
func (fakeMachine) Clear() error                        { return nil }
func (fakeMachine) Close() error                        { return nil }

func failIf(fault *atomic.Bool, err error) error {
	if fault.Load() {
		return err
	}
	return nil
}

func (m fakeMachine) Fit() error {
	return failIf(&m.unfit, problem{reason.FromError("shared-dir", errors.New("read-only; mount it"))})
}

func (m fakeMachine) Probe(ctx context.Context) (err error) {
	if m.Ready() == nil {
		m.w.t.Errorf("%s is ready before it has the address", m.name)
	}
	m.w.do(func() {
		if m.w.stranger {
			err = address.ErrInUse
		}
	})
	if err == nil {
		m.w.event("%s probes", m.name)
	}
	return err
}

func (m fakeMachine) Hold(deadline time.Time) error {
	if m.holdFails.Load() {
		return errors.New("no such device")
	}
	if !m.w.gated {
		deadline = deadline.Add(time.Second + address.ExpiryLag)
	}
	var claims bool
	m.w.do(func() {
		for other, until := range m.w.until {
			if other != m.name && time.Now().Before(until) {
				m.w.t.Errorf("%s answers beside %s", m.name, other)
			}
		}
		claims, m.w.until[m.name] = !time.Now().Before(m.w.until[m.name]), deadline
	})
	if claims {
		m.w.event("%s claims", m.name)
	}
	return nil
}

func (m fakeMachine) Drop() error {
	if !m.dropFails.Load() {
		m.w.do(func() { delete(m.w.until, m.name) })
	}
	return failIf(&m.dropFails, errors.New("stuck"))
}

// Jobs makes commands that take as long to stop as their first argument says, and crash as often as a second does.
func (m fakeMachine) Jobs(s Settings) (all []job) {
	for _, c := range s.Commands {
		all = append(all, job{kind: "command", name: c.Name, spec: c.Run[0], grace: commandGrace,
			run: func(ctx context.Context, _ *lease.Term, show func(func(*Service))) {
				m.w.event("%s starts %s", m.name, c.Name)
				show(func(s *Service) { s.Up = true })
				if len(c.Run) > 1 {
					every, _ := time.ParseDuration(c.Run[1])
					for when.Sleep(ctx, every); ctx.Err() == nil; when.Sleep(ctx, every) {
						show(func(s *Service) { s.Up, s.Problem = false, reason.New("service-failed", "%s ended", c.Name) })
						show(func(s *Service) { s.Up, s.Problem = true, reason.Reason{} })
					}
				}
				<-ctx.Done()
				d, _ := time.ParseDuration(c.Run[0])
				when.Sleep(m.w.t.Context(), d)
				m.w.event("%s stops %s", m.name, c.Name)
			}})
	}
	return all
}

type fencerFunc func() error

func (f fencerFunc) Fence(context.Context) (fence.Proof, error) {
	return fence.Proof{Device: "bmc"}, f()
}

func (w *world) fencers(broken *atomic.Bool, names ...string) map[string]Fencer {
	all := map[string]Fencer{}
	for _, name := range names {
		all[name] = fencerFunc(func() error {
			if !broken.Load() {
				w.event("%s is fenced", name)
			}
			return failIf(broken, errors.New("no answer"))
		})
	}
	return all
}

func TestReleaseWaitsForCommandsAndSkipsTheProbe(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ironic := Command{"ironic", []string{"2s"}}
		a, b := w.start("a", nil, ironic), w.start("b", nil, ironic)
		w.expect(5*time.Minute, "a probes, a claims, a starts ironic")
		began := time.Now()
		a.stop()
		w.expect(0, "a stops ironic, b claims, b starts ironic")
		s, _ := b.Status(t.Context())
		if time.Since(began) != 2*time.Second || s.Holder != "b" || len(s.Handovers) != 2 || s.Handovers[0].Outcome != "a to b, released" || b.Ready() != nil {
			t.Errorf("after %s: %+v, %v", time.Since(began), s, b.Ready())
		}
	})
}

func TestNodeThatMayStillActDoesNotRelease(t *testing.T) {
	for _, gated := range []bool{true, false} {
		for _, stuckCommand := range []bool{true, false} {
			inWorld(t, func(t *testing.T, w *world) {
				w.gated = gated
				a := w.start("a", nil, Command{"ironic", []string{map[bool]string{true: "1h", false: "0s"}[stuckCommand]}})
				w.start("b", nil)
				a.dropFails.Store(!stuckCommand)
				a.stop()
				w.do(func() { w.events = nil })
				w.expect(testLease/2, "")
				w.expect(2*testLease, "b probes, b claims")
			})
		}
	}
}

func TestStrangerKeepsEveryNodeWaiting(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.stranger = true
		a, b := w.start("a", nil), w.start("b", nil)
		a.says("is in use")
		a.stop()
		w.expect(time.Minute, "")
		b.says("is in use")
		w.do(func() { w.stranger = false })
		w.expect(retryProbe, "b probes, b claims")
		all, _ := b.Incidents(t.Context())
		if len(all) != 2 || all[0].Closed.IsZero() || all[1].Closed.IsZero() {
			t.Errorf("incidents: %+v", all)
		}
	})
}

func TestNoAddressUntilThePreviousHolderIsOff(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var broken atomic.Bool
		broken.Store(true)
		fencers := w.fencers(&broken, "a.example.test", "b", "c")
		a, b := w.start("a", fencers), w.start("b", fencers)
		a.link.Set(leasetest.Cut)
		w.expect(time.Minute, "a probes, a claims")
		b.says("a could not be powered off: no answer")
		// The debt passes to the next node.
		w.start("c", fencers)
		b.stop()
		w.expect(time.Minute, "")
		broken.Store(false)
		w.expect(retryFence, "a.example.test is fenced, c probes, c claims")
	})
}

func TestReloadOverridesAMissingFenceEntry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a.one.test", "a.two.test")
		a, b := w.start("a", fencers), w.start("b", fencers)
		a.link.Set(leasetest.Refused)
		w.expect(time.Minute, "a probes, a claims")
		b.says("a needs one entry under fencing, and 2 match it")
		a.says("the store does not keep the lease")
		b.settings.FencePrevious, b.settings.Lease = false, time.Second
		if restart, err := b.Reload(t.Context(), b.settings, nil); err != nil || !slices.Equal(restart, []string{"provision.lease"}) {
			t.Errorf("restart for %v, %v", restart, err)
		}
		w.expect(0, "b probes, b claims")
	})
}

func TestFaultyHolderStepsDownAndIsNotFenced(t *testing.T) {
	for name, fault := range map[string]func(*fakeNode){
		"read-only":      func(n *fakeNode) { n.unfit.Store(true) },
		"no such device": func(n *fakeNode) { n.holdFails.Store(true) },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			fencers := w.fencers(new(atomic.Bool), "a", "b")
			a := w.start("a", fencers)
			w.start("b", fencers)
			fault(a)
			w.expect(time.Minute, "a probes, a claims, b claims")
			if s, _ := a.Status(t.Context()); len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0].Text, name) {
				t.Errorf("warnings: %v", s.Warnings)
			}
			if all, _ := a.Incidents(t.Context()); !strings.Contains(fmt.Sprint(all), "a stepped down: "+name) {
				t.Errorf("incidents: %v", all)
			}
		})
	}
}

func TestStoreOutageFencesNobody(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a", "b")
		nodes := []*fakeNode{w.start("a", fencers), w.start("b", fencers)}
		for _, fault := range []leasetest.Fault{leasetest.Cut, leasetest.Healthy} {
			for _, n := range nodes {
				n.link.Set(fault)
			}
			time.Sleep(time.Minute)
		}
		w.expect(0, "a probes, a claims, a probes, a claims")
	})
}

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a", nil, Command{"kept", []string{"0s"}})
		w.expect(0, "a probes, a claims, a starts kept")
		for _, step := range [][2]string{{"0s", "a starts other"}, {"1s", "a stops other, a starts other"}} {
			a.settings.Commands = []Command{{"kept", []string{"0s"}}, {"other", []string{step[0]}}}
			if _, err := a.Reload(t.Context(), a.settings, nil); err != nil {
				t.Fatal(err)
			}
			w.expect(time.Minute, step[1])
		}
	})
}
