//go:build linux && e2e

package simsite_test

import (
	"log"
	"os"
	"testing"
	"time"

	"lifeboat/e2e/simsite"
	"lifeboat/internal/sim"
)

func TestMain(m *testing.M) {
	if err := simsite.Confine(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func TestDaemonRecoversAHost(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	binary, err := simsite.Build(ctx, dir)
	must(err)
	site, err := simsite.New(binary, dir, simsite.Options{Hosts: 300, Cloud: sim.Options{ReportInterval: time.Second, SpawnTime: time.Second}})
	must(err)
	defer func() {
		if must(site.Close()); t.Failed() {
			t.Log(site.Daemon.Log())
		}
	}()
	must(site.Daemon.Start())
	must(site.AwaitWitnesses(ctx, time.Minute))
	must(site.World.Crash(site.Hosts[256]))
	must(site.AwaitGuests(ctx, time.Minute))
	if broken := site.Broken(); len(broken) > 0 {
		t.Error(broken)
	}
	requests := site.TakeRequests()
	if n := requests.Of("compute POST /v2.1/servers/{id}/action"); n != 20 || requests["icmp"] < 300 || requests["bmc"] < 300 {
		t.Errorf("want 20 evacuations, and a probe and a BMC read of each host; got %v", requests)
	}
	if used, err := site.Daemon.CPU(); used <= 0 {
		t.Errorf("the daemon used %s of CPU: %v", used, err)
	}
}
