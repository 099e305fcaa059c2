package provision

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/lease/leasetest"
)

func TestNobodyIsFencedByANameThatTwoNodesHave(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a", "c")
		a, twin := w.start("a", fencers), w.start("A.example.test", fencers)
		w.start("c", fencers)
		w.expect(time.Minute, "a probes, a claims")
		if s := twin.snapshot(); len(s.Warnings) != 1 || s.Warnings[0].Code != codeSameName || time.Since(s.Renewed) > testLease/4 {
			t.Errorf("the standby shows %+v", s)
		}
		a.link.Set(leasetest.Cut)
		w.expect(10*time.Minute, "")
		all, _ := twin.Incidents(t.Context())
		waited := map[string]bool{}
		for _, i := range all {
			if last := i.Steps[len(i.Steps)-1]; last.Code == "fence-ambiguous" {
				waited[strings.Fields(i.Steps[1].Text)[0]] = true
			}
		}
		if len(waited) != 2 {
			t.Errorf("only %v refused to fence", waited)
		}
	})
}

func TestARestartedNodeIsNotItsOwnNamesake(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a")
		w.start("a", fencers).link.Set(leasetest.Cut)
		again := w.start("a", fencers)
		w.expect(time.Minute, "a probes, a claims, a probes, a claims")
		if s := again.snapshot(); len(s.Warnings) > 0 || s.State != Holding {
			t.Errorf("it shows %+v", s)
		}
	})
}

func TestAnEntryThatMatchesThisNodeTooIsNotUsed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fencers := w.fencers(new(atomic.Bool), "a")
		one, two := w.start("a.one.test", fencers), w.start("a.two.test", fencers)
		one.link.Set(leasetest.Cut)
		w.expect(20*time.Second, "a.one.test probes, a.one.test claims")
		two.says("matches this node too")
	})
}
