package contract

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/sim"
)

type simRig struct{ *sim.World }

func (r simRig) bus(up bool) error {
	if up {
		return r.SetPart(sim.Bus, sim.Up)
	}
	return r.SetPart(sim.Bus, sim.Down)
}

func (r simRig) migration(id string, fate sim.Fate) error { return r.SetMigration(id, 0, fate) }

func (r simRig) groups(*testing.T) compute.GroupDatabase { return r.GroupDatabase() }

func (r simRig) runsOn(id string) ([]string, error) {
	s, _ := r.Server(id)
	return s.RunsOn, nil
}

func TestSimulator(t *testing.T) {
	pace := pace{
		poll: 5 * time.Millisecond, report: 100 * time.Millisecond, slowSpawn: time.Second,
		rpcTimeout: 1500 * time.Millisecond, patience: 20 * time.Second,
	}
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			w := sim.New(sim.Options{
				ReportInterval: pace.report, ServiceDownTime: pace.rpcTimeout, RPCTimeout: pace.rpcTimeout,
				BootTime: time.Millisecond, SpawnTime: time.Millisecond, StepTime: time.Millisecond, PowerSyncDelay: pace.report,
				MigrateTime: time.Millisecond, CrashNotice: time.Millisecond,
			})
			server := httptest.NewServer(w.Handler())
			t.Cleanup(server.Close)
			t.Cleanup(w.Close)
			var hosts []string
			for n := 1; n <= 3; n++ {
				hosts = append(hosts, fmt.Sprintf("compute-%02d.example.test", n))
				check(t, w.AddHost(sim.HostSpec{Name: hosts[n-1], Zone: fmt.Sprint("az", n), Aggregates: []string{"ha"}}))
			}
			w.LabelAggregate("ha", map[string]string{"evacuable": "true"})
			w.AddFlavor(sim.Flavor{Name: "small-ha", Specs: map[string]string{"evacuable": "true"}})
			w.AddImage(sim.Image{Name: "tiny-ha", Tags: []string{"evacuable"}})
			story.tell(t, newCloud(t, simRig{w}, pace, server.URL+sim.AuthPath, sim.Password, hosts))
		})
	}
}
