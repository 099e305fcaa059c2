//go:build linux

package main

import (
	"io"
	"testing"
)

func TestReportCountsMisses(t *testing.T) {
	for name, c := range map[string]struct {
		target       Target
		small, large float64
		missed       int
	}{
		"within both":       {Target{AtMost: 300, Growth: 12}, 25, 300, 0},
		"too high":          {Target{AtMost: 300, Growth: 12}, 100, 301, 1},
		"small one high":    {Target{AtMost: 3}, 3.1, 2, 1},
		"grows too fast":    {Target{AtMost: 300, Growth: 12}, 10, 121, 1},
		"grows from naught": {Target{Growth: 12}, 0, 1, 1},
		"no target":         {Target{}, 1, 1000, 0},
	} {
		clouds := []cloud{{500, []figure{{Name: "x", Value: c.small, Target: c.target}}}, {5000, []figure{{Name: "x", Value: c.large, Target: c.target}}}}
		if missed := report(io.Discard, clouds); missed != c.missed {
			t.Errorf("%s: %d missed, want %d", name, missed, c.missed)
		}
	}
}
