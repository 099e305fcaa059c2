// Package checktest gives an inventory working witnesses, for tests and benchmarks.
package checktest

import (
	"context"
	"net/netip"
	"slices"

	"lifeboat/internal/check"
	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/snapshot"
	"lifeboat/internal/store"
)

// BMC is a fence device that can only be read.
type BMC struct {
	compute.Fencer
	Name  string
	Power fence.Power
	Err   error
}

// Read implements compute.Fencer.
func (b *BMC) Read(context.Context, int) (fence.Power, error) { return b.Power, b.Err }

func (b *BMC) String() string { return b.Name }

// Network answers for every address but its own entries. It sends nothing.
type Network []netip.Addr

// Probe implements compute.Prober.
func (n Network) Probe(_ context.Context, addrs []netip.Addr) ([]bool, error) {
	answered := make([]bool, len(addrs))
	for i, addr := range addrs {
		answered[i] = !slices.Contains(n, addr)
	}
	return answered, nil
}

type emptyStore struct{ store.Store }

func (emptyStore) List(context.Context, string) ([]store.Record, error) { return nil, nil }

// Evidence is that of a cloud whose every host answers and has a BMC that reads on, unless a change says otherwise.
func Evidence(ctx context.Context, s *snapshot.Snapshot, policy compute.Policy, changes ...func(*compute.Options)) (check.Evidence, error) {
	o := compute.Options{Store: emptyStore{}, Self: compute.Self{Name: "controller"},
		Settings: compute.Settings{Policy: policy, Prober: Network{}, Fencers: map[string]compute.Fencer{}}}
	for _, service := range s.Services.Compute {
		o.Settings.Fencers[service.Host] = &BMC{Name: "bmc of " + service.Host, Power: fence.On}
	}
	for _, change := range changes {
		change(&o)
	}
	outlook, err := compute.Inspect(ctx, o, check.ReadingOf(s))
	return check.Evidence{Snapshot: s, Outlook: outlook}, err
}
