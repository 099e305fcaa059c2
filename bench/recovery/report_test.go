//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"
)

func TestOneMissFailsTheRun(t *testing.T) {
	var out strings.Builder
	if printTargets(&out, target{"slow", 3.01, atMost, 3, " s"}, target{"small", 37, atMost, 37, " MiB"},
		target{"behind", 4.9, atLeast, 5, "x"}, target{"ahead", 10, atLeast, 10, "x"}) {
		t.Error("a miss passed")
	}
	want := `MEASURE  MEASURED   TARGET          RESULT
slow     3.01 s     at most 3 s     MISSED
small    37.00 MiB  at most 37 MiB  met
behind   4.90x      at least 5x     MISSED
ahead    10.00x     at least 10x    met
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestPhasesCoverThePeriodAndRepeat(t *testing.T) {
	got := phases(7, 10)
	var heartbeats, polls []int
	for _, p := range got {
		heartbeats, polls = append(heartbeats, int(p.heartbeat*10)), append(polls, int(p.poll*10))
	}
	if slices.Equal(heartbeats, polls) {
		t.Errorf("the two phases go together: %v", got)
	}
	for _, tenths := range [][]int{heartbeats, polls} {
		if slices.Sort(tenths); !slices.Equal(tenths, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}) {
			t.Errorf("got the tenths %v, want each once", tenths)
		}
	}
	if !slices.Equal(got, phases(7, 10)) || slices.Equal(got, phases(8, 10)) {
		t.Error("the seed does not decide the phases")
	}
}

func TestMean(t *testing.T) {
	if got := mean([]float64{9, 1, 2}); got != 4 {
		t.Errorf("got %v, want 4", got)
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 4, 2}); odd != 2 || even != 3 {
		t.Errorf("got %v and %v, want 2 and 3", odd, even)
	}
}
