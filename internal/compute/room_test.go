package compute

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute/inventory"
)

// timedRoom's readings take as long as takes says of each, and tell when they began.
func timedRoom(t *testing.T, takes func(n int32) time.Duration) (_ *sharedRoom, readings *atomic.Int32) {
	readings = new(atomic.Int32)
	return &sharedRoom{
		start: func(f func(context.Context)) { go f(t.Context()) },
		fetch: func(ctx context.Context) (*roomReading, error) {
			began := inventory.Resources{"began": time.Now().UnixNano()}
			select {
			case <-time.After(takes(readings.Add(1))):
			case <-ctx.Done():
			}
			return &roomReading{providers: map[string]inventory.Provider{"": {Free: began}}}, nil
		},
	}, readings
}

func TestSharedRoomIsNeverOlderThanTheQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, readings := timedRoom(t, func(int32) time.Duration { return 100 * time.Millisecond })
		var surveys sync.WaitGroup
		for range 40 {
			surveys.Go(func() {
				asked := time.Now().UnixNano()
				if r, err := room.read(t.Context()); err != nil || r.providers[""].Free["began"] < asked {
					t.Errorf("asked at %d, and got %+v, %v", asked, r, err)
				}
			})
			time.Sleep(7 * time.Millisecond)
		}
		if surveys.Wait(); readings.Load() != 4 {
			t.Errorf("40 questions within 280 ms took %d readings, want 4", readings.Load())
		}
	})
}

func TestSharedRoomOutlivesALostRequestAndItsAsker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, _ := timedRoom(t, func(n int32) time.Duration { return map[int32]time.Duration{1: time.Hour}[n] })
		began := time.Now()
		for range 2 { // one starts the lost reading, and one asks for the next
			ctx, cancel := context.WithTimeout(t.Context(), 2*gatherFor)
			if _, err := room.read(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("an asker that gave up got %v", err)
			}
			cancel()
		}
		if _, err := room.read(t.Context()); err != nil || time.Since(began) > overtakeAfter+3*gatherFor {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}
