package compute_test

import (
	"fmt"
	"testing"

	"lifeboat/internal/sim"
)

func TestManyMembersAreFoundHostByHost(t *testing.T) {
	const members = 300
	requests := &tally{paths: map[string]int{}}
	onBench(t, "list", func(b *bench) {
		requests.next, b.network = b.network, requests
		b.must(b.world.AddGroup(sim.GroupSpec{Name: "web", Policy: sim.SoftAntiAffinity}))
		for n := range 2 {
			b.must(b.world.AddHost(sim.HostSpec{Name: fmt.Sprint("big-", n), VCPUs: members, RAMMiB: 2048 * members}))
		}
		for n := range members {
			b.must(b.world.AddServer(sim.ServerSpec{Name: fmt.Sprint("web-", n), Host: fmt.Sprint("big-", n%2), Group: "web"}))
		}
	}, func(b *bench) {
		requests.take()
		reports, err := b.Groups(b.ctx)
		b.must(err)
		if len(reports) != 1 || len(reports[0].Members) != members {
			b.Fatalf("got %+v", reports)
		}
		for _, m := range reports[0].Members {
			if truth, _ := b.world.Server(m.ID); m.Host != truth.Host {
				b.Errorf("%s is on %s, not %q", truth.Name, truth.Host, m.Host)
			}
		}
		if paths := requests.take(); len(paths) > 5 {
			b.Errorf("members were read one by one: %v", paths)
		}
	})
}
