package lease_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/store"
)

// restored is a store made from a backup of l. With the zero Lease it is one whose lease was deleted.
func restored(t *testing.T, l store.Lease) *leasetest.Memory {
	m := &leasetest.Memory{}
	if l.Revision != "" {
		l.Revision = ""
		if _, err := m.SwapLease(t.Context(), "job", l); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func (c candidate) observe(t *testing.T, d time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	c.Observe(ctx)
}

func TestALeaseThatWentBackIsWaitedOut(t *testing.T) {
	for _, backup := range []string{"deleted", "released", "own", "shorter"} {
		t.Run(backup, func(t *testing.T) {
			bubble(t, func(t *testing.T, m *leasetest.Memory) {
				s, backups := &swappable{m}, map[string]store.Lease{}
				a := join(s, "a")
				first := a.win(t)
				backups["own"] = a.View().Lease
				if err := first.Release(t.Context()); err != nil {
					t.Fatal(err)
				}
				backups["released"] = a.View().Lease
				backups["shorter"] = store.Lease{Holder: "z/1", Node: "z", Term: 1, Duration: time.Second, Revision: "1"}
				b := join(m, "b", func(c *lease.Config) { c.Duration = 3 * duration })
				second := b.win(t)
				a.observe(t, duration)
				b.link.Set(leasetest.Cut)
				s.Leases = restored(t, backups[backup])
				if third := a.win(t); second.Check() == nil || third.Number != 3 || third.Previous.Node != "b" {
					t.Errorf("term %d follows %+v, whose term says %v", third.Number, third.Previous, second.Check())
				}
			})
		})
	}
}

func TestAThawedHolderDoesNotTakeADeletedLeaseForItsOwn(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		s := &swappable{m}
		a, b := join(s, "a"), join(m, "b")
		a.win(t).Abandon()
		second := b.win(t)
		b.link.Set(leasetest.Cut)
		s.Leases = &leasetest.Memory{}
		if a.win(t); second.Check() == nil {
			t.Error("two hold the lease")
		}
	})
}

func TestAWaryNewcomerWaitsOutADeletedLease(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		a := join(m, "a")
		first := a.win(t)
		a.link.Set(leasetest.Cut)
		if join(&leasetest.Memory{}, "b", func(c *lease.Config) { c.Wary = true }).win(t); first.Check() == nil {
			t.Error("two hold the lease")
		}
	})
}

func TestAHolderRegainsItsDeletedLeaseAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		a := join(m, "a")
		first := a.win(t)
		synctest.Wait()
		a.link.Set(leasetest.Refused)
		a.link.To = &leasetest.Memory{}
		a.link.Set(leasetest.Healthy)
		<-first.Context().Done()
		ended := time.Now()
		if again := a.win(t); time.Since(ended) > 0 || again.Number != 2 {
			t.Errorf("term %d began after %s", again.Number, time.Since(ended))
		}
	})
}

func TestALiveHolderOfALowerTermIsFollowed(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		s := &swappable{m}
		a := join(s, "a")
		a.win(t)
		a.win(t).Abandon()
		s.Leases = &leasetest.Memory{}
		other := join(s.Leases, "b").win(t)
		a.observe(t, duration)
		if v := a.View(); !v.Held || v.Lease.Node != "b" {
			t.Errorf("a sees %+v", v)
		}
		other.Abandon()
		if next := a.win(t); next.Number != 3 {
			t.Errorf("a has term %d again", next.Number)
		}
	})
}

func TestAHolderDoesNotTakeANewcomersLeaseForABackup(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		a, emptied := join(m, "a"), &leasetest.Memory{}
		for range 9 { // which also keeps the two stores' revisions apart
			a.win(t)
		}
		last := a.win(t)
		newcomer := join(emptied, "b").win(t)
		synctest.Wait()
		a.link.To = emptied
		a.link.Set(leasetest.Healthy)
		<-last.Context().Done()
		won := a.campaign(t)
		if time.Sleep(time.Minute); len(won) > 0 || newcomer.Check() != nil {
			t.Errorf("the newcomer's term says %v", newcomer.Check())
		}
	})
}

// A restored etcd gives out the same revisions again.
func TestAnOldRevisionIsNotTrustedAfterAnOutage(t *testing.T) {
	for _, frozen := range []bool{true, false} {
		bubble(t, func(t *testing.T, m *leasetest.Memory) {
			a, emptied := join(m, "a"), &leasetest.Memory{}
			first := a.win(t)
			if frozen {
				first.Abandon()
				time.Sleep(duration)
			} else {
				a.link.Set(leasetest.Refused)
				time.Sleep(duration / 2)
			}
			join(emptied, "b").win(t)
			synctest.Wait()
			a.link.To = emptied
			a.link.Set(leasetest.Healthy)
			err := first.Release(t.Context())
			if l, _ := emptied.ReadLease(t.Context(), "job"); l.Node != "b" || err != nil {
				t.Errorf("frozen=%t: the store has %+v, after %v", frozen, l, err)
			}
		})
	}
}

// Its successor might power it off.
func TestTheLastHolderComesFirstAfterARestore(t *testing.T) {
	bubble(t, func(t *testing.T, m *leasetest.Memory) {
		s := &swappable{m}
		a, b := join(s, "a"), join(s, "b")
		a.win(t)
		backup := a.View().Lease
		a.win(t).Abandon()
		b.observe(t, time.Second)
		s.Leases = restored(t, backup)
		won := b.campaign(t)
		time.Sleep(duration / 4)
		if a.win(t); len(won) > 0 {
			t.Error("b came first")
		}
	})
}
