package when

import (
	"testing"
	"time"
)

func TestDoubledNeitherOverflowsNorPassesItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{-1: time.Hour, 0: time.Hour, 1: 2 * time.Hour, 4: 16 * time.Hour, 5: 24 * time.Hour, 40: 24 * time.Hour, 1000: 24 * time.Hour} {
		if got := Doubled(time.Hour, failures, 24*time.Hour); got != want {
			t.Errorf("after %d failures: %s, want %s", failures, got, want)
		}
	}
}
