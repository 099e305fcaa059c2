package scenario

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/noop"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
	"lifeboat/internal/store"
)

// daemon is one life of the controller. Once killed, nothing it does gets out.
type daemon struct {
	*compute.Controller
	run     *run
	started time.Time
	ctx     context.Context
	kill    context.CancelFunc
}

// start begins a new life, with an empty store if forget is set.
func (r *run) start(forget bool) error {
	if old := r.daemon(); old != nil {
		old.kill()
	}
	if forget {
		r.store.clear()
	}
	d := &daemon{run: r, started: time.Now()}
	d.ctx, d.kill = context.WithCancel(context.Background())
	settings, err := r.settings(d)
	if err != nil {
		return err
	}
	d.Controller, err = compute.New(d.ctx, compute.Options{Settings: settings, Store: d, Self: r.self, DryRun: r.dryRun, Log: slog.New(&r.transcript)})
	if err != nil {
		return err
	}
	r.current.Store(d)
	r.lives.Go(func() { d.Run(d.ctx) })
	return nil
}

func (r *run) daemon() *daemon { return r.current.Load() }

func (r *run) settings(d *daemon) (compute.Settings, error) {
	cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), d)
	s := compute.Settings{Cloud: cloud, Fencers: map[string]compute.Fencer{}, Addresses: maps.Clone(r.addresses), Listener: &r.packets, Policy: r.policy}
	if !r.noDatabase {
		s.GroupDatabase = database{r.world.GroupDatabase(), d}
	}
	if !r.noProbes {
		s.Prober = r.world
	}
	for name, e := range r.entries {
		addresses := []string{sim.BMCURL(e.host)}
		if e.pdu {
			addresses = append(addresses, sim.PDUURL(e.host))
		}
		var levels []fence.Level
		for _, address := range addresses {
			device, bad := redfish.New(redfish.Config{Address: address, Username: sim.Username, Password: e.password, Transport: d})
			levels, err = append(levels, fence.Level{device}), errors.Join(err, bad)
		}
		if e.noop {
			levels = []fence.Level{{noop.New()}}
		}
		s.Fencers[name] = fence.NewChain(levels, fence.DefaultTimeout)
	}
	return s, err
}

// effect runs something with a lasting effect. The daemon can be killed just before or just after.
func (d *daemon) effect(f func()) error {
	for i := range 2 {
		if err := d.ctx.Err(); err != nil {
			return err
		}
		if d.run.steps.Add(1) == int64(d.run.opts.KillAtStep) {
			d.kill()
			d.run.killed <- struct{}{}
			return d.ctx.Err()
		}
		if i == 0 {
			f()
		}
	}
	return nil
}

// RoundTrip is the network. Each request takes its own fixed time, so that
// requests sent together arrive in the same order in every run.
func (d *daemon) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	sum := fnv.New32a()
	_, _ = io.WriteString(sum, req.Method+req.URL.String())
	time.Sleep(10*time.Millisecond + time.Duration(sum.Sum32()%10_000_000))
	network := d.run.network
	if strings.HasSuffix(req.URL.Path, "/servers/detail") {
		select {
		case <-time.After(time.Duration(d.run.slow.Load())):
		case <-req.Context().Done():
		}
	}
	if req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/auth/tokens") {
		return network.RoundTrip(req)
	}
	body, err := io.ReadAll(cmp.Or[io.Reader](req.Body, http.NoBody))
	if err != nil {
		return nil, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	if bytes.Contains(body, []byte(`"evacuate"`)) {
		if text := d.run.beforeEvacuate.Swap(nil); text != nil {
			d.run.play(&line{text: *text})
		}
	}
	if killed := d.effect(func() { resp, err = network.RoundTrip(req) }); killed != nil { //nolint:bodyclose // returned below, and in memory
		return nil, killed
	}
	return resp, err
}

func (d *daemon) List(ctx context.Context, kind string) ([]store.Record, error) {
	return d.run.store.list(kind), ctx.Err()
}

func (d *daemon) Write(ctx context.Context, changes []store.Record) error {
	if err := d.run.store.await(ctx); err != nil {
		return err
	}
	return d.effect(func() { d.run.store.write(changes) })
}

// disk is a store in memory that outlives the daemon, and can fail or hang.
type disk struct {
	mu      sync.Mutex
	health  sim.Health
	records map[string]store.Record
}

func (s *disk) set(h sim.Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health = h
}

func (s *disk) await(ctx context.Context) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		health := s.health
		s.mu.Unlock()
		switch health {
		case sim.Up:
			return nil
		case sim.Down:
			return errors.New("no space left on device")
		}
		time.Sleep(time.Second)
	}
	return ctx.Err()
}

func (s *disk) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = map[string]store.Record{}
}

func (s *disk) list(kind string) (records []store.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if r := s.records[key]; r.Kind == kind {
			records = append(records, r)
		}
	}
	return records
}

func (s *disk) write(changes []store.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range changes {
		if key := r.Kind + "/" + r.Key; r.Value == nil {
			delete(s.records, key)
		} else {
			s.records[key] = r
		}
	}
}
