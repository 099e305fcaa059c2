package provision

import (
	"context"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/sim/timed"
	"lifeboat/internal/store"
	"lifeboat/internal/when"
)

// client is one process's way to the store.
type client struct{ *process }

// ask sends a request, which has its effect even if its sender has gone by the time it arrives.
func (c client) ask(ctx context.Context, effect func() error) error {
	var there time.Duration
	var cut bool
	if err := c.call("request", func() error {
		there, cut = c.delay("late"), c.has("cut")
		return c.fails("refuse")
	}); err != nil {
		return err
	}
	result := make(chan error, 1)
	if there > 0 && !cut {
		time.AfterFunc(there, func() { result <- effect() })
	} else if !cut {
		result <- effect()
	}
	select {
	case err := <-result:
		return c.answer(ctx, err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c client) answer(ctx context.Context, result error) error {
	var back time.Duration
	var lost bool
	if c.Do(func() { back, lost = c.delay("slow"), c.has("cut") || c.has("deaf") }); lost {
		<-ctx.Done()
	} else if back > 0 {
		when.Sleep(ctx, back)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.call("answer", func() error { return result })
}

func (b *box) delay(fault string) time.Duration {
	if !b.has(fault) {
		return 0
	}
	d := timed.Jitter(b.delays[fault])
	b.landing = when.Later(b.landing, time.Now().Add(d))
	return d
}

// fetch is ask for a request that has a result.
func fetch[T any](ctx context.Context, c client, effect func() (T, error)) (none T, err error) {
	var result T
	if err := c.ask(ctx, func() (err error) { result, err = effect(); return err }); err != nil {
		return none, err
	}
	return result, nil
}

func (c client) ReadLease(ctx context.Context, name string) (store.Lease, error) {
	return fetch(ctx, c, func() (store.Lease, error) { return c.leases.ReadLease(context.Background(), name) })
}

func (c client) SwapLease(ctx context.Context, name string, next store.Lease) (store.Lease, error) {
	return fetch(ctx, c, func() (store.Lease, error) { return c.leases.SwapLease(context.Background(), name, next) })
}

func (c client) AwaitLease(ctx context.Context, name, revision string) (store.Lease, error) {
	return fetch(ctx, c, func() (store.Lease, error) { return c.leases.AwaitLease(ctx, name, revision) })
}

func (c client) Records(_ string, term uint64) store.Store { return records{c, term} }

type records struct {
	client
	term uint64
}

func (r records) List(ctx context.Context, _ string) ([]store.Record, error) {
	return fetch(ctx, r.client, func() (all []store.Record, _ error) {
		r.Do(func() {
			for _, key := range slices.Sorted(maps.Keys(r.records)) {
				all = append(all, r.records[key])
			}
		})
		return all, nil
	})
}

func (r records) Write(ctx context.Context, changes []store.Record) error {
	return r.ask(ctx, func() error {
		r.Lock()
		defer r.Unlock()
		if r.lease().Term > r.term {
			return store.ErrConflict
		}
		for _, c := range changes {
			if r.records[c.Key] = c; c.Value == nil {
				delete(r.records, c.Key)
			}
		}
		return nil
	})
}
