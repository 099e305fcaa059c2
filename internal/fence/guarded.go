package fence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/internal/permit"
)

// loginPause follows a refused login, because BMCs lock out an account or an
// address after a few in quick succession.
const loginPause = 30 * time.Second

// guarded protects a device from its callers, however many and however eager.
type guarded struct {
	device  Device
	timeout time.Duration
	turn    chan struct{} // held for each request, and guards the fields below

	loginErr   error
	loginAgain time.Time
}

func (g *guarded) blind() bool {
	_, ok := g.device.(Blind)
	return ok
}

func (g *guarded) latches() bool {
	_, ok := g.device.(Latch)
	return ok
}

func (g *guarded) do(ctx context.Context, request func(context.Context) error) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
	}
	if err := cmp.Or(permit.Check(ctx), ctx.Err()); err != nil {
		return err
	}
	if time.Now().Before(g.loginAgain) {
		return g.loginErr
	}
	err := request(ctx)
	if errors.Is(err, ErrLogin) {
		g.loginErr, g.loginAgain = fmt.Errorf("%w (tried at most every %s)", err, loginPause), time.Now().Add(loginPause)
		return g.loginErr
	}
	return err
}

func (g *guarded) state(ctx context.Context) (Power, error) {
	var power Power
	err := g.do(ctx, func(ctx context.Context) (err error) {
		power, err = g.device.State(ctx)
		return err
	})
	if err != nil || power != On && power != Off {
		return Unknown, err
	}
	return power, nil
}

func (g *guarded) command(ctx context.Context, want Power) error {
	if want == On {
		return g.do(ctx, g.device.On)
	}
	return g.do(ctx, g.device.Off)
}

func (g *guarded) failure(ctx context.Context) error {
	if t, ok := g.device.(Tracker); ok {
		return g.do(ctx, t.Failure)
	}
	return nil
}
