// Package when has the arithmetic of deadlines and retries.
package when

import (
	"context"
	"time"
)

// Doubled is the pause after failures in a row, counted from 0: first, then twice as long each time, up to most.
func Doubled(first time.Duration, failures int, most time.Duration) time.Duration {
	if failures = max(failures, 0); first > most>>failures {
		return most
	}
	return first << failures
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Sooner takes the zero time for never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Sleep lets d pass, unless ctx ends first. It reports whether ctx still runs.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
