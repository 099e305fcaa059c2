package rehearse

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
	"lifeboat/internal/snapshot"
)

var seeds = flag.Int("seeds", 12, "compare this many random clouds")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomWorld has five hosts of different sizes, which servers of every kind nearly fill.
func randomWorld(t *testing.T, r *rand.Rand) *sim.World {
	w := sim.New(sim.Options{MaxMicroversion: 96})
	for n := range 5 {
		must(t, w.AddHost(sim.HostSpec{Name: fmt.Sprint("c", n), Zone: fmt.Sprint("az", n%2), RAMMiB: 16384 + 1000*r.Int64N(16) + int64(n)}))
	}
	w.AddImage(sim.Image{Name: "ha", Tags: []string{"evacuable"}})
	must(t, w.AddGroup(sim.GroupSpec{Name: "apart", Policy: sim.AntiAffinity}))
	for n := range 20 + r.IntN(15) {
		host := r.IntN(5)
		spec := sim.ServerSpec{Name: fmt.Sprint("s", n), Host: fmt.Sprint("c", host), Flavor: sim.Flavor{RAMMiB: 2048 * (1 + r.Int64N(3))},
			Metadata: map[string]string{"lifeboat:priority": strconv.Itoa(1 + r.IntN(1000))}}
		switch r.IntN(12) {
		case 0:
			spec.LocalDisk = true
		case 1:
			spec.LocalDisk, spec.Image = true, "ha"
		case 2:
			spec.State = sim.Stopped
		case 3:
			spec.State = sim.Paused
		case 4:
			spec.VTPM = true
		case 5, 6:
			spec.Zone = fmt.Sprint("az", host%2)
		case 7:
			spec.Group = "apart"
		}
		_ = w.AddServer(spec) // a full host takes no more
	}
	return w
}

// The crash has all that a rehearsal leaves out: every server, probes, Redfish, HTTP and the loop's own pace.
func TestRehearsalForetellsASimulatedCrash(t *testing.T) {
	tight := 0
	for seed := range *seeds {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			w := randomWorld(t, r)
			defer w.Close()
			cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), w.Transport())
			must(t, err)
			bmc, err := redfish.New(redfish.Config{Address: sim.BMCURL("c0"), Username: sim.Username, Password: sim.Password, Transport: w.Transport()})
			must(t, err)
			settings := compute.Settings{Cloud: cloud, Prober: w, Policy: compute.DefaultPolicy(),
				Fencers: map[string]compute.Fencer{"c0": fence.NewChain([]fence.Level{{bmc}}, 0)}}
			settings.Policy.Move.Domains.Strict = r.IntN(4) == 0

			s, err := snapshot.Take(t.Context(), cloud, settings.Policy.Move.Tag)
			must(t, err)
			result, err := Run(t.Context(), s, Setup{Policy: settings.Policy, Devices: Describe(settings.Fencers)}, Request{Hosts: []string{"c0"}})
			must(t, err)
			if events := w.Events(); len(events) > 0 {
				t.Fatalf("seed %d: the rehearsal touched the cloud: %v", seed, events)
			}
			var foretold []string
			for _, stay := range result.Down {
				foretold = append(foretold, stay.Name)
			}
			if slices.ContainsFunc(result.Down, func(s Stay) bool { return s.Why.Code == "no-room" }) {
				tight++
			}

			ctx, stop := context.WithCancel(t.Context())
			controller, err := compute.New(ctx, compute.Options{Settings: settings, Store: records{}, Log: slog.New(slog.DiscardHandler)})
			must(t, err)
			var loop sync.WaitGroup
			loop.Go(func() { controller.Run(ctx) })
			time.Sleep(30 * time.Second)
			must(t, w.Wreck("c0"))
			time.Sleep(90 * time.Second)
			stop()
			loop.Wait()
			down := w.Stranded()
			// The simulator does not count a paused guest, which a rehearsal does.
			for _, before := range s.Servers {
				if before.Power == inventory.GuestPaused {
					after, err := cloud.Server(t.Context(), before.ID)
					must(t, err)
					if after.Host == "c0" {
						down = append(down, after.Name)
					}
				}
			}
			if !slices.Equal(slices.Sorted(slices.Values(down)), slices.Sorted(slices.Values(foretold))) {
				t.Errorf("seed %d: %v stayed down, and the rehearsal said %s", seed, down, summary(result))
			}
		})
	}
	if t.Logf("%d of %d clouds were short of room", tight, *seeds); tight < *seeds/4 {
		t.Error("too few clouds were short of room to show much")
	}
}
