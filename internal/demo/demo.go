// Package demo runs the real daemon and adapters against a simulated cloud on
// loopback, and fails a host.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
)

// Victim is the host that loses power.
const Victim = "compute-02"

// limit is far beyond what the demo needs, even on a busy machine.
const limit = 2 * time.Minute

// Audience is told what happens, on the goroutine that called Run.
type Audience struct {
	// Ready is called just before the host fails.
	Ready func(compute.Status)
	Event func(compute.Event)
}

// Run returns the incident once it has closed, or an error if the simulator saw a promise broken.
func Run(ctx context.Context, audience Audience) (inc recovery.Incident, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errors.New("the demo did not finish in time"))
	defer cancel()
	// Only the cloud is sped up. Detection runs on its defaults.
	world := sim.New(sim.Options{ReportInterval: time.Second, BootTime: 2 * time.Second, SpawnTime: time.Second, StepTime: 20 * time.Millisecond})
	defer world.Close()
	if err := populate(world); err != nil {
		return inc, err
	}
	settings, err := connect(ctx, world)
	if err != nil {
		return inc, err
	}
	dir, err := os.MkdirTemp("", "lifeboat-demo")
	if err != nil {
		return inc, err
	}
	defer os.RemoveAll(dir)

	events := make(chan compute.Event, 1000) // more than one incident of this size makes
	d, err := daemon.Start(ctx, daemon.Options{Config: config.Config{Store: "file://" + dir}, Settings: &settings,
		Self: &compute.Self{Name: "demo"}, Notify: func(e compute.Event) { events <- e }})
	if err != nil {
		return inc, err
	}
	defer func() {
		cancel()
		err = errors.Join(err, d.Wait())
	}()
	status, err := awaitWitnesses(ctx, d.Compute())
	if err != nil {
		return inc, err
	}
	audience.Ready(status)
	if err := world.Crash(Victim); err != nil {
		return inc, err
	}
	for closed := false; !closed; {
		select {
		case e := <-events:
			audience.Event(e)
			closed = e.Server == nil && e.Step.Phase == recovery.Healthy
		case <-ctx.Done():
			return inc, context.Cause(ctx)
		}
	}
	if broken := slices.Concat(world.Violations(), world.Settled(), world.Stranded()); len(broken) > 0 {
		return inc, fmt.Errorf("the simulator found broken promises or servers left down: %v", broken)
	}
	incidents, err := d.Compute().Incidents(ctx, compute.AllPast)
	if err != nil {
		return inc, err
	}
	return incidents[0], nil
}

func populate(w *sim.World) (err error) {
	for i := 1; i <= 4; i++ {
		err = errors.Join(err, w.AddHost(sim.HostSpec{Name: fmt.Sprintf("compute-%02d", i)}))
	}
	err = errors.Join(err, w.AddGroup(sim.GroupSpec{Name: "db", Policy: sim.AntiAffinity}))
	for _, s := range []sim.ServerSpec{
		{Name: "db-1", Host: Victim, Group: "db", Metadata: map[string]string{marks.Native().Priority: "900"}},
		{Name: "db-2", Host: "compute-01", Group: "db"},
		{Name: "web-1", Host: Victim},
		{Name: "web-2", Host: Victim},
		{Name: "scratch", Host: Victim, LocalDisk: true},
		{Name: "archive", Host: Victim, State: sim.Stopped},
	} {
		err = errors.Join(err, w.AddServer(s))
	}
	return err
}

// connect serves the cloud and its BMCs until ctx ends, and points the real adapters at them.
// Probes stay in memory, because a loopback address cannot fall silent.
func connect(ctx context.Context, w *sim.World) (compute.Settings, error) {
	s := compute.Settings{Prober: w, Fencers: map[string]compute.Fencer{}, Policy: compute.DefaultPolicy()}
	s.Policy.Recover.SteadyFor = 3 * time.Second
	for _, h := range w.Hosts() {
		handler, err := w.BMCHandler(h.Name)
		if err != nil {
			return s, err
		}
		address, err := serve(ctx, handler)
		if err != nil {
			return s, err
		}
		device, err := redfish.New(redfish.Config{Address: address, Username: sim.Username, Password: sim.Password})
		if err != nil {
			return s, err
		}
		s.Fencers[h.Name] = fence.NewChain([]fence.Level{{device}}, fence.DefaultTimeout)
	}
	address, err := serve(ctx, w.Handler())
	if err != nil {
		return s, err
	}
	s.Cloud, err = openstack.New(openstack.PasswordLogin(address+sim.AuthPath, sim.Username, sim.Password, sim.Project), nil)
	return s, err
}

func serve(ctx context.Context, h http.Handler) (url string, err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("the demo needs to listen on loopback: %w", err)
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(l) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + l.Addr().String(), nil
}

// awaitWitnesses waits until each has been seen working for every host.
func awaitWitnesses(ctx context.Context, c api.Compute) (compute.Status, error) {
	all := compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}
	for {
		status, err := c.Status(ctx)
		if err != nil || len(status.Hosts) > 0 && !slices.ContainsFunc(status.Hosts, func(h compute.HostStatus) bool { return h.Witnesses != all }) {
			return status, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
