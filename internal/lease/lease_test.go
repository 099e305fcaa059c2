package lease_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/store"
)

const duration = 4 * time.Second

type candidate struct {
	*lease.Elector
	link *leasetest.Link
}

func join(leases store.Leases, node string, options ...func(*lease.Config)) candidate {
	link := &leasetest.Link{To: leases}
	cfg := lease.Config{Leases: link, Name: "job", Node: node, Contact: node + ":1", Duration: duration}
	for _, set := range options {
		set(&cfg)
	}
	return candidate{lease.New(cfg), link}
}

func (c candidate) win(t *testing.T) *lease.Term {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	term, err := c.Campaign(ctx)
	if err != nil {
		t.Fatalf("never won: %v", c.View().Err)
	}
	t.Cleanup(term.Abandon)
	return term
}

func (c candidate) campaign(t *testing.T) <-chan *lease.Term {
	won := make(chan *lease.Term, 1)
	go func() {
		if term, err := c.Campaign(t.Context()); err == nil {
			won <- term
			<-t.Context().Done()
			term.Abandon()
		}
	}()
	synctest.Wait()
	return won
}

func bubble(t *testing.T, test func(*testing.T, *leasetest.Memory)) {
	synctest.Test(t, func(t *testing.T) { test(t, &leasetest.Memory{}) })
}

func TestHolderKeepsTheLeaseAndOthersSeeIt(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		var latest atomic.Pointer[time.Time]
		a := join(m, "a", func(c *lease.Config) { c.Renewed = func(d time.Time) error { latest.Store(&d); return nil } })
		b := join(m, "b")
		term := a.win(t)
		won := b.campaign(t)
		time.Sleep(time.Minute)
		synctest.Wait()
		if term.Check() != nil || len(won) > 0 || term.Number != 1 || term.Previous.Node != "" || term.Previous.Released {
			t.Fatalf("term %+v: %v; rival won: %v", term, term.Check(), len(won) > 0)
		}
		if want := time.Now().Add(duration); !latest.Load().Equal(want) || !term.Deadline().Equal(want) {
			t.Errorf("deadline %v, hook got %v, want %v", term.Deadline(), latest.Load(), want)
		}
		if v := b.View(); !v.Held || v.Mine || v.Lease.Node != "a" || v.Lease.Contact != "a:1" || !a.View().Mine {
			t.Errorf("b sees %+v, a sees %+v", v, a.View())
		}
	})
}

func TestReleaseLetsASuccessorStartAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		first := join(m, "a").win(t)
		won := join(m, "b").campaign(t)
		start := time.Now()
		if err := first.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
		second := <-won
		if p := second.Previous; time.Since(start) > 0 || p.Node != "a" || !p.Released || !p.JustReleased || second.Number != 2 {
			t.Errorf("after %v: term %d follows %+v", time.Since(start), second.Number, p)
		}
		if !errors.Is(first.Check(), lease.ErrResigned) {
			t.Errorf("the first term: %v", first.Check())
		}
		if err := second.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
		if p := join(m, "c").win(t).Previous; !p.Released || p.JustReleased {
			t.Errorf("a release that nobody watched gives %+v", p)
		}
	})
}

func TestCutOffHolderStopsBeforeItsSuccessorStarts(t *testing.T) {
	for _, fault := range []leasetest.Fault{leasetest.Refused, leasetest.Cut, leasetest.Deaf} {
		bubble(t, func(t *testing.T, m *leasetest.Memory) {
			const linger = 2 * time.Second
			a := join(m, "a", func(c *lease.Config) { c.Linger = linger })
			first := a.win(t)
			won := join(m, "b").campaign(t)
			a.link.Set(fault)
			<-first.Context().Done()
			if !time.Now().Equal(first.Deadline()) || !errors.Is(first.Check(), lease.ErrExpired) || a.View().Held {
				t.Errorf("fault %d: ended %v after the deadline: %v", fault, time.Since(first.Deadline()), first.Check())
			}
			second := <-won
			if gap := time.Since(first.Deadline()); gap < linger || gap > linger+duration/2 || second.Previous.Released {
				t.Errorf("fault %d: successor after %v, following %+v", fault, gap, second.Previous)
			}
			a.link.Set(leasetest.Healthy)
			if err := first.Release(t.Context()); err != nil || a.View().Lease.Node != "b" || !a.View().Held {
				t.Errorf("fault %d: a late release: %v, leaving %+v", fault, err, a.View())
			}
		})
	}
}

func TestLostAnswerToARenewalCostsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		a := join(m, "a")
		term := a.win(t)
		a.link.Set(leasetest.Deaf)
		time.Sleep(duration / 2)
		a.link.Set(leasetest.Healthy)
		time.Sleep(time.Minute)
		if err := term.Check(); err != nil {
			t.Error(err)
		}
	})
}

func TestHolderKeepsItsPlaceAcrossAStoreOutage(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		a, b := join(m, "a"), join(m, "b")
		a.win(t)
		won := b.campaign(t)
		a.link.Set(leasetest.Refused)
		b.link.Set(leasetest.Refused)
		time.Sleep(time.Minute)
		if v := b.View(); v.Held || !errors.Is(v.Err, leasetest.ErrRefused) {
			t.Errorf("during the outage b sees %+v", v)
		}
		b.link.Set(leasetest.Healthy)
		time.Sleep(duration / 2)
		a.link.Set(leasetest.Healthy)
		if again := a.win(t); len(won) > 0 || again.Number != 2 || again.Previous.Node != "a" {
			t.Errorf("term %d follows %+v", again.Number, again.Previous)
		}
	})
}

func TestHungPreconditionEndsTheTermAndBarsTheNext(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		var hang atomic.Bool
		var stuck atomic.Int32
		heal := make(chan struct{})
		a := join(m, "a", func(c *lease.Config) {
			c.Precondition = func(context.Context) error {
				if hang.Load() {
					stuck.Add(1)
					<-heal
				}
				return nil
			}
		})
		term := a.win(t)
		hang.Store(true)
		<-term.Context().Done()
		if !errors.Is(term.Check(), lease.ErrPreconditionHangs) {
			t.Errorf("cause: %v", term.Check())
		}
		won := a.campaign(t)
		time.Sleep(time.Minute)
		if len(won) > 0 || stuck.Load() != 1 {
			t.Errorf("won: %v, with %d calls stuck", len(won) > 0, stuck.Load())
		}
		join(m, "b").win(t).Abandon()
		synctest.Wait()
		if v := a.View(); v.Lease.Node != "b" {
			t.Errorf("meanwhile a sees %+v", v)
		}
		close(heal)
		<-won
	})
}

func TestFailingHookEndsTheTerm(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		broken := errors.New("broken")
		term := join(m, "a", func(c *lease.Config) { c.Renewed = func(time.Time) error { return broken } }).win(t)
		<-term.Context().Done()
		if !errors.Is(term.Check(), broken) {
			t.Errorf("cause: %v", term.Check())
		}
	})
}

func TestGiveBackPassesThePredecessorOn(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		if err := join(m, "z").win(t).GiveBack(t.Context()); err != nil {
			t.Fatal(err)
		}
		first := join(m, "a").win(t)
		first.Abandon()
		if err := join(m, "b").win(t).GiveBack(t.Context()); err != nil {
			t.Fatal(err)
		}
		last := join(m, "c").win(t)
		if p := last.Previous; first.Previous.Node != "" || p.Node != "a" || p.Released || last.Number != 4 {
			t.Errorf("a follows %+v; term %d follows %+v", first.Previous, last.Number, p)
		}
	})
}

func TestGiveBackDuringAnOutageIsRemembered(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		join(m, "a").win(t).Abandon()
		b := join(m, "b")
		term := b.win(t)
		b.link.Set(leasetest.Refused)
		err := term.GiveBack(t.Context())
		b.link.Set(leasetest.Healthy)
		if p := b.win(t).Previous; err == nil || p.Node != "a" || p.Released {
			t.Errorf("after %v, b follows %+v", err, p)
		}
	})
}

// swappable loses every lease when it is given another store.
type swappable struct{ store.Leases }

func TestDeletedLeaseIsWaitedOut(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		first, s := join(m, "a").win(t), &swappable{m}
		b := join(s, "b")
		ctx, cancel := context.WithTimeout(t.Context(), duration)
		defer cancel()
		b.Observe(ctx)
		first.Abandon()
		s.Leases = &leasetest.Memory{}
		if second := b.win(t); time.Now().Before(first.Deadline()) || second.Number != 2 {
			t.Errorf("term %d began %v before the first ran out", second.Number, time.Until(first.Deadline()))
		}
	})
}

func TestObserveWritesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		watcher := join(m, "w")
		go watcher.Observe(t.Context())
		time.Sleep(time.Minute)
		if term := join(m, "a").win(t); term.Number != 1 {
			t.Errorf("term %d", term.Number)
		}
		synctest.Wait()
		if v := watcher.View(); !v.Held || v.Lease.Node != "a" {
			t.Errorf("the watcher sees %+v", v)
		}
	})
}

func TestNeverTwoHoldersUnderRandomFaults(t *testing.T) {
	for seed := range uint64(20) {
		bubble(t, func(t *testing.T, m *leasetest.Memory) {
			var mu sync.Mutex
			var last *lease.Term
			all := []candidate{join(m, "a"), join(m, "b"), join(m, "c")}
			for _, c := range all {
				go func() {
					for {
						term, err := c.Campaign(t.Context())
						if err != nil {
							return
						}
						mu.Lock()
						if last != nil && (last.Check() == nil || last.Number >= term.Number) {
							t.Errorf("seed %d: term %d began beside term %d", seed, term.Number, last.Number)
						}
						last = term
						mu.Unlock()
						stop := context.AfterFunc(t.Context(), term.Abandon)
						<-term.Context().Done()
						stop()
					}
				}()
			}
			random := rand.New(rand.NewPCG(seed, 0))
			for range 200 {
				all[random.IntN(len(all))].link.Set(leasetest.Fault(max(0, random.IntN(6)-2)))
				time.Sleep(time.Duration(random.Int64N(int64(duration))))
			}
			for _, c := range all {
				c.link.Set(leasetest.Healthy)
			}
			time.Sleep(4 * duration)
			mu.Lock()
			defer mu.Unlock()
			if last.Check() != nil || last.Number < 5 {
				t.Errorf("seed %d: after healing, term %d: %v", seed, last.Number, last.Check())
			}
		})
	}
}
