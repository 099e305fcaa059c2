//go:build linux

package simsite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
)

// AwaitWitnesses waits until the daemon has seen every host's heartbeat, probe and BMC work.
func (s *Site) AwaitWitnesses(ctx context.Context, limit time.Duration) error {
	all := compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}
	return harness.Await(ctx, limit, func() error {
		status, err := s.Daemon.Status(ctx)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(status.Hosts, func(h compute.HostStatus) bool { return h.Witnesses != all }); i >= 0 {
			return fmt.Errorf("a host lacks a witness: %+v", status.Hosts[i])
		}
		if len(status.Hosts) != len(s.Hosts) {
			return fmt.Errorf("the daemon knows %d hosts of %d; its holds are %v", len(status.Hosts), len(s.Hosts), status.Holds)
		}
		return nil
	})
}

// AwaitGuests waits until every server that should run does.
func (s *Site) AwaitGuests(ctx context.Context, limit time.Duration) error {
	return harness.Await(ctx, limit, func() error {
		if down := s.World.Stranded(); len(down) > 0 {
			return fmt.Errorf("%d servers are down, such as %s", len(down), down[0])
		}
		return nil
	})
}
