package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
	"lifeboat/internal/sim"
)

// Visit is the way in to a demo that is being served.
type Visit struct {
	// Link has the token in its fragment, which a browser does not send.
	Link  string `json:"link"`
	API   string `json:"api"`
	Token string `json:"token"`
}

// Serve runs a simulated cloud with the page on loopback until ctx ends. It calls ready once a failure would be noticed.
func Serve(ctx context.Context, port uint16, version string, ready func(Visit) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Slow enough to watch.
	world := sim.New(sim.Options{ReportInterval: time.Second, BootTime: 6 * time.Second, SpawnTime: 3 * time.Second,
		MigrateTime: 4 * time.Second, StepTime: 20 * time.Millisecond})
	defer world.Close()
	if err := populateRacks(world); err != nil {
		return err
	}
	settings, err := connect(ctx, world)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "lifeboat-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	token := api.TokenPrefix + rand.Text()
	c := config.Config{Store: "file://" + dir, Check: config.Check{Every: time.Minute},
		API: config.API{Listen: fmt.Sprintf("127.0.0.1:%d", port), TokenFile: filepath.Join(dir, "tokens")}}
	if err := os.WriteFile(c.API.TokenFile, []byte("visitor full "+token), 0o600); err != nil {
		return err
	}
	v := &vandal{world: world, started: make(chan struct{})}
	d, err := daemon.Start(ctx, daemon.Options{Config: c, Settings: &settings, Self: &compute.Self{Name: "demo"}, Version: version, Routes: api.DemoRoutes(v)})
	if err != nil {
		return err
	}
	v.compute = d.Compute()
	close(v.started)
	if _, err = awaitWitnesses(ctx, d.Compute()); err == nil {
		base := "http://" + d.APIAddress()
		err = ready(Visit{Link: base + "/#token=" + token, API: base, Token: token})
	}
	if ctx.Err() != nil {
		err = nil // an interrupt is how it ends
	} else if err != nil {
		cancel()
	}
	return errors.Join(err, d.Wait())
}

// populateRacks builds three zones of four hosts, with a few servers that will not recover.
func populateRacks(w *sim.World) (err error) {
	add := func(more error) { err = errors.Join(err, more) }
	medium := sim.Flavor{Name: "medium", VCPUs: 4, RAMMiB: 8192, RootGiB: 40}
	large := sim.Flavor{Name: "large", VCPUs: 8, RAMMiB: 16384, RootGiB: 80}
	add(w.AddGroup(sim.GroupSpec{Name: "db", Policy: sim.AntiAffinity}))
	for i := range 12 {
		host := fmt.Sprintf("compute-%02d", i+1)
		add(w.AddHost(sim.HostSpec{Name: host, Zone: fmt.Sprintf("rack-%c", 'a'+i/4), VCPUs: 48, RAMMiB: 96 << 10}))
		if i%4 == 1 {
			add(w.AddServer(sim.ServerSpec{Name: fmt.Sprintf("db-%d", i/4+1), Host: host, Flavor: large, Group: "db",
				Metadata: map[string]string{marks.Native().Priority: "900"}}))
		}
		for j, name := range []string{"web", "api", "cache", "queue", "worker", "search", "build"}[:2+(i*5+3)%6] {
			add(w.AddServer(sim.ServerSpec{Name: fmt.Sprintf("%s-%d", name, i+1), Host: host, Flavor: medium, SpawnTime: time.Duration(2+j) * time.Second}))
		}
	}
	add(w.AddServer(sim.ServerSpec{Name: "scratch", Host: Victim, LocalDisk: true}))
	add(w.AddServer(sim.ServerSpec{Name: "archive", Host: "compute-07", State: sim.Stopped}))
	add(w.AddServer(sim.ServerSpec{Name: "vault", Host: "compute-11", VTPM: true}))
	return err
}
