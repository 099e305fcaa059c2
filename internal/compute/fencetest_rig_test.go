package compute_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
	"lifeboat/internal/store"
)

// bench is the real controller on four simulated hosts. c1 and c2 are in maintenance, and c3 runs a server.
type bench struct {
	*testing.T
	world   *sim.World
	network http.RoundTripper
	// entries holds the URL of each host's levels.
	entries  map[string][]string
	macs     map[netip.Addr]string
	noProbes bool
	prober   compute.Prober // the world, if nil
	self     compute.Self

	*life
	lives sync.WaitGroup
	// steps counts the moments just before and after each lasting effect.
	steps, killAt atomic.Int64
	storeDown     atomic.Bool
	mu            sync.Mutex
	records       map[string]store.Record
}

// life is one run of the daemon. Once it is killed, nothing that it does gets out.
type life struct {
	*compute.Controller
	bench *bench
	ctx   context.Context
	kill  context.CancelFunc
}

// onBench runs story once the daemon has seen every witness work.
func onBench(t *testing.T, name string, setup, story func(*bench)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			b := &bench{T: t, world: sim.New(sim.Options{}), entries: map[string][]string{}, macs: map[netip.Addr]string{}, records: map[string]store.Record{}}
			defer b.lives.Wait()
			defer b.world.Close()
			b.network = b.world.Transport()
			for _, host := range []string{"c1", "c2", "c3", "c4"} {
				b.must(b.world.AddHost(sim.HostSpec{Name: host, Hypervisor: "node-" + host + ".example", PDU: true}))
				b.entries[host] = []string{sim.BMCURL(host)}
			}
			b.must(b.world.AddServer(sim.ServerSpec{Name: "web", Host: "c3"}))
			if setup != nil {
				setup(b)
			}
			b.start()
			defer func() { b.kill() }()
			time.Sleep(35 * time.Second)
			for _, host := range []string{"c1", "c2"} {
				_, lockErr := b.Lock(b.ctx, host, "", "ann")
				_, err := b.Maintain(b.ctx, host, "ann")
				b.must(errors.Join(lockErr, err))
			}
			story(b)
		})
	})
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) settings() compute.Settings {
	cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), b.life)
	b.must(err)
	s := compute.Settings{Cloud: cloud, Fencers: map[string]compute.Fencer{}, Policy: compute.DefaultPolicy()}
	if !b.noProbes {
		s.Prober = cmp.Or[compute.Prober](b.prober, b.world)
	}
	for host, addresses := range b.entries {
		var levels []fence.Level
		for _, address := range addresses {
			device, err := redfish.New(redfish.Config{Address: address, Username: sim.Username, Password: sim.Password, Transport: b.life})
			b.must(err)
			levels = append(levels, fence.Level{device})
		}
		s.Fencers[host] = fence.NewChain(levels, 0)
	}
	return s
}

func (b *bench) start() {
	l := &life{bench: b}
	l.ctx, l.kill = context.WithCancel(context.Background())
	b.life = l
	var err error
	l.Controller, err = compute.New(l.ctx, compute.Options{Settings: b.settings(), Store: l, Self: b.self, Log: slog.New(slog.NewTextHandler(b.Output(), nil))})
	b.must(err)
	b.lives.Go(func() { l.Run(l.ctx) })
}

func (l *life) effect(f func()) error {
	for i := range 2 {
		if l.bench.steps.Add(1) == l.bench.killAt.Load() {
			l.kill()
		}
		if err := l.ctx.Err(); err != nil {
			return err
		}
		if i == 0 {
			f()
		}
	}
	return nil
}

func (l *life) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	time.Sleep(10 * time.Millisecond)
	if req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/auth/tokens") {
		return l.bench.network.RoundTrip(req)
	}
	if killed := l.effect(func() { resp, err = l.bench.network.RoundTrip(req) }); killed != nil { //nolint:bodyclose // in memory
		return nil, killed
	}
	return resp, err
}

func (l *life) List(_ context.Context, kind string) (records []store.Record, _ error) {
	l.bench.mu.Lock()
	defer l.bench.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(l.bench.records)), func(r store.Record) bool { return r.Kind != kind || r.Value == nil }), nil
}

func (l *life) Write(_ context.Context, changes []store.Record) error {
	if l.bench.storeDown.Load() {
		return errors.New("no space left on device")
	}
	return l.effect(func() {
		l.bench.mu.Lock()
		defer l.bench.mu.Unlock()
		for _, r := range changes {
			l.bench.records[r.Kind+"/"+r.Key] = r
		}
	})
}

func (b *bench) neighbours() map[netip.Addr]string { return b.macs }

func (b *bench) bmc(host string) *bmc.BMC {
	device, err := b.world.BMC(host)
	b.must(err)
	return device
}

func (b *bench) swap(one, other string) {
	b.entries[one], b.entries[other] = b.entries[other], b.entries[one]
}

func (b *bench) compare(host string) compute.LevelReport {
	b.Helper()
	report, err := b.CompareFence(b.ctx, host, b.neighbours)
	b.must(err)
	return report.Levels[0]
}

func (b *bench) begin(host string, level int) error {
	_, err := b.StartFenceTest(b.ctx, compute.FenceTestRequest{Host: host, Level: level}, b.neighbours, "ann")
	return err
}

// end waits for the open test, and checks its result and that every host has power.
func (b *bench) end(outcome compute.Outcome, code string) compute.FenceTest {
	b.Helper()
	for range 30 * 60 {
		time.Sleep(time.Second)
		test, err := b.LatestFenceTest(b.ctx)
		if b.must(err); test.Ended.IsZero() {
			continue
		}
		if test.Outcome != outcome || test.Reason.Code != code {
			b.Fatalf("the test ended as %+v, want %s (%s)", test, outcome, code)
		}
		b.allPowered()
		return test
	}
	b.Fatal("the test never ended")
	return compute.FenceTest{}
}

func (b *bench) allPowered() {
	b.Helper()
	for _, h := range b.world.Hosts() {
		if !h.Powered {
			b.Fatalf("%s was left off", h.Name)
		}
	}
}

// refused checks that a test is refused for these causes at least, and that no power was switched.
func (b *bench) refused(host string, level int, codes ...string) {
	b.Helper()
	before := len(b.events("power-off"))
	refusal, ok := errors.AsType[*reason.Refusal](b.begin(host, level))
	for _, code := range codes {
		if !ok || !slices.ContainsFunc(refusal.Blockers, func(r reason.Reason) bool { return r.Code == code }) {
			b.Fatalf("refused with %v, want %s", refusal, code)
		}
	}
	if time.Sleep(10 * time.Second); len(b.events("power-off")) > before {
		b.Fatal("a refused test switched something off")
	}
}

func (b *bench) events(what string) []sim.Event {
	return slices.DeleteFunc(b.world.Events(), func(e sim.Event) bool { return e.What != what })
}

func (b *bench) pin(host string, level int) compute.PinnedLevel {
	b.Helper()
	pins, err := b.Pins(b.ctx)
	b.must(err)
	return pins[slices.IndexFunc(pins, func(p compute.Pin) bool { return p.Host == host })].Levels[level-1]
}
