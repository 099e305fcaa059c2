//go:build linux

package main

import (
	"io"
	"strings"
	"testing"
)

func TestJudgeTellsALeakFromABurst(t *testing.T) {
	for i, g := range gauges {
		first, burst, leak := make([]sample, 100), make([]sample, 100), make([]sample, 100)
		for n := range first {
			burst[n][i], leak[n][i] = float64(max(0, 80-n))*g.tolerance, 1.1*g.tolerance
		}
		if err := judge(io.Discard, first, burst, nil); err != nil {
			t.Errorf("a burst that passes: %v", err)
		}
		if err := judge(io.Discard, first, leak, nil); err == nil || !strings.HasPrefix(err.Error(), g.name) {
			t.Errorf("a leak of %s: %v", g.name, err)
		}
	}
	if few := make([]sample, leastSamples-1); judge(io.Discard, few, few, nil) == nil {
		t.Error("too few samples passed")
	}
}
