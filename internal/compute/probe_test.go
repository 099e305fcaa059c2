package compute_test

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"lifeboat/internal/sim"
)

// starved is a prober that needs a second to ask every address.
type starved struct{ *sim.World }

func (s starved) Probe(ctx context.Context, addrs []netip.Addr) ([]bool, error) {
	select {
	case <-time.After(time.Second):
		return s.World.Probe(ctx, addrs)
	case <-ctx.Done():
		return nil, errors.New("too slow")
	}
}

func TestSlowProbesDelayARecoveryButDoNotHoldIt(t *testing.T) {
	onBench(t, "power loss", func(b *bench) { b.prober = starved{b.world} }, func(b *bench) {
		b.must(b.world.Crash("c3"))
		time.Sleep(15 * time.Second)
		if down, broken := b.world.Stranded(), b.world.Violations(); len(down)+len(broken) > 0 {
			b.Errorf("still down: %v; broken: %v", down, broken)
		}
	})
}
