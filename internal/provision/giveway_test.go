package provision

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/permit"
)

func TestASuccessorThatDiesInMidFencePassesTheDebtOn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var broken atomic.Bool
		broken.Store(true)
		fencers := w.fencers(&broken, "a", "b", "c", "d")
		a, b := w.start("a", fencers), w.start("b", fencers)
		a.link.Set(leasetest.Cut)
		w.expect(3*testLease, "a probes, a claims")
		c := w.start("c", fencers)
		b.link.Set(leasetest.Cut)
		w.expect(testLease, "")
		broken.Store(false)
		w.expect(time.Minute, "a is fenced, c probes, c claims")
		// The debt is paid, and c has had the address.
		w.start("d", fencers)
		c.link.Set(leasetest.Cut)
		w.expect(time.Minute, "c is fenced, d probes, d claims")
	})
}

type slowFencer struct{ permitted chan error }

func (f slowFencer) Fence(ctx context.Context) (fence.Proof, error) {
	time.Sleep(3 * testLease)
	f.permitted <- permit.Check(ctx)
	return fence.Proof{}, ctx.Err()
}

func TestAFenceSendsNothingOnceTheLeaseHasRunOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		f := slowFencer{make(chan error, 1)}
		a, b := w.start("a", map[string]Fencer{}), w.start("b", map[string]Fencer{"a": f})
		a.link.Set(leasetest.Cut)
		time.Sleep(2 * testLease)
		b.link.Set(leasetest.Cut)
		if <-f.permitted == nil {
			t.Error("a retry would still be sent")
		}
	})
}

func TestANodeThatCannotFenceLetsAnotherTry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var broken atomic.Bool
		broken.Store(true)
		a := w.start("a", w.fencers(&broken, "a"))
		w.start("b", w.fencers(&broken, "a"))
		a.link.Set(leasetest.Cut)
		w.expect(3*testLease, "a probes, a claims")
		w.start("c", w.fencers(new(atomic.Bool), "a", "b"))
		w.expect(time.Minute, "a is fenced, c probes, c claims")
	})
}

func TestAHolderWhoseServiceKeepsFailingGivesWay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a", "b")
		a := w.start("a", fencers, Command{"ironic", []string{"0s", "10s"}})
		w.start("b", fencers)
		w.expect(30*time.Second, "a probes, a claims, a starts ironic")
		w.expect(time.Hour, "a stops ironic, b claims")
		if all, _ := a.Incidents(t.Context()); !strings.Contains(fmt.Sprint(all), "a stepped down: ironic ended") {
			t.Errorf("incidents: %v", all)
		}
	})
}

func TestTheOnlyNodeKeepsTheAddress(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.alone = true
		w.start("a", nil, Command{"ironic", []string{"0s", "10s"}})
		w.expect(10*time.Minute, "a probes, a claims, a starts ironic")
	})
}

func TestARareCrashMovesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start("a", nil, Command{"ironic", []string{"0s", "2m"}})
		w.start("b", nil)
		w.expect(time.Hour, "a probes, a claims, a starts ironic")
	})
}

func TestAFaultOfEveryNodeMovesTheAddressEverLessOften(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		crashing := Command{"ironic", []string{"0s", "10s"}}
		a := w.start("a", nil, crashing)
		w.start("b", nil, crashing)
		time.Sleep(time.Hour)
		before := a.snapshot().Term
		time.Sleep(2 * time.Hour)
		if moves := a.snapshot().Term - before; moves < 6 || moves > 8 {
			t.Errorf("the address moved %d times in two hours", moves)
		}
	})
}

func TestASlowRecordDoesNotCostTheRelease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a", "b")
		a := w.start("a", fencers)
		w.start("b", fencers)
		w.recordsHang.Store(true)
		a.holdFails.Store(true)
		w.expect(time.Minute, "a probes, a claims, b claims")
	})
}
