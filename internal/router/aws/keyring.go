package aws

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"lifeboat/internal/router"
)

const (
	// refetchAfter is the least time between two fetches that a refusal causes.
	refetchAfter = time.Second
	fetchTimeout = 5 * time.Second
	renewRetry   = 5 * time.Second
)

// keyring renews credentials in the background, where the SDK would do it inside a call.
type keyring struct {
	fetch   func(context.Context) (sdk.Credentials, error)
	current atomic.Pointer[lease]

	turn      chan struct{} // held while a call fetches
	fetchedAt time.Time
	failure   error
}

type lease struct {
	sdk.Credentials
	renewAt time.Time // zero for never
	refused atomic.Bool
}

// get waits only if there are no credentials, or EC2 has refused them. Old ones are
// better than none: AWS honours an instance's past their time while it cannot renew them.
func (k *keyring) get(ctx context.Context) (*lease, error) {
	held := k.current.Load()
	if held != nil && !held.refused.Load() {
		return held, nil
	}
	if err := take(ctx, k.turn); err != nil {
		return nil, fmt.Errorf("still waiting for AWS credentials: %w", err)
	}
	defer func() { <-k.turn }()
	if k.current.Load() == held && time.Since(k.fetchedAt) >= refetchAfter {
		// One caller's impatience must not hold up the next.
		if k.failure = k.renew(ctx); ctx.Err() == nil && (held != nil || k.failure != nil) {
			k.fetchedAt = time.Now()
		}
		// Only EC2 can say that the old ones are still bad. A source that hangs must not hold up every call.
		if held != nil {
			held.refused.Store(false)
		}
	}
	if held = k.current.Load(); held != nil {
		return held, nil
	}
	return nil, fmt.Errorf("found no AWS credentials: %s; give the pod or instance a role", router.Printable(k.failure.Error()))
}

func (k *keyring) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	got, err := k.fetch(ctx)
	if err != nil {
		return err
	}
	fresh := &lease{Credentials: got}
	if got.CanExpire {
		fresh.renewAt = time.Now().Add(time.Until(got.Expires) / 2)
	}
	k.current.Store(fresh)
	return nil
}

func (k *keyring) keepFresh(ctx context.Context) {
	for tick := time.Tick(renewRetry); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if held := k.current.Load(); held != nil && !held.renewAt.IsZero() && time.Now().After(held.renewAt) {
			_ = k.renew(ctx) // if it never works, the checks fail once EC2 refuses the old ones
		}
	}
}
