package daemon

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/semaphore"

	"lifeboat/internal/reason"
	"lifeboat/internal/rehearse"
)

func TestRehearsalsWaitTheirTurnInABoundedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rehearser{queue: semaphore.NewWeighted(rehearsalQueue), turn: semaphore.NewWeighted(1)}
		must(t, r.turn.Acquire(t.Context(), 1))
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, rehearsalQueue)
		for range rehearsalQueue {
			go func() {
				_, err := r.Rehearse(ctx, rehearse.Request{Domain: "az1"})
				ended <- err
			}()
		}
		synctest.Wait()
		_, err := r.Snapshot(ctx)
		if refusal, ok := errors.AsType[*reason.Refusal](err); !ok || refusal.Blockers[0].Code != "busy" || len(ended) > 0 {
			t.Errorf("one too many got %v, and %d did not wait", err, len(ended))
		}
		cancel()
		synctest.Wait()
		if len(ended) != rehearsalQueue || !r.queue.TryAcquire(rehearsalQueue) {
			t.Error("callers that left kept their places")
		}
	})
}
