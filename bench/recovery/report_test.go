//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestOneMissFailsTheRun(t *testing.T) {
	var out strings.Builder
	if printTargets(&out, target{"slow", 3.01, 3, " s"}, target{"small", 37, 37, " MiB"}) {
		t.Error("a miss passed")
	}
	want := `MEASURE  MEASURED   AT MOST  RESULT
slow     3.01 s     3 s      MISSED
small    37.00 MiB  37 MiB   met
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 4, 2}); odd != 2 || even != 3 {
		t.Errorf("got %v and %v, want 2 and 3", odd, even)
	}
}
