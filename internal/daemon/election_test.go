package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/notify"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

// fleet is replicas on one store and one simulated cloud, in virtual time.
type fleet struct {
	*testing.T
	world *sim.World
	store *file.Store
}

// member is a replica, and its ways to the store and to the cloud.
type member struct {
	*computeRole
	leasetest.Link
	fleet    *fleet
	isolated atomic.Bool
	// changes counts its requests that could change something.
	changes atomic.Int32
	stop    func()
}

func withFleet(t *testing.T, test func(*fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{T: t, world: sim.New(sim.Options{SpawnTime: 8 * time.Second})}
		var err error
		f.store, err = file.Open(t.TempDir())
		must(t, err)
		t.Cleanup(func() {
			f.world.Close()
			f.store.Close()
		})
		for i := range 4 {
			must(t, f.world.AddHost(sim.HostSpec{Name: fmt.Sprint("c", i)}))
		}
		for i := range 6 {
			must(t, f.world.AddServer(sim.ServerSpec{Name: fmt.Sprint("s", i), Host: "c0"}))
		}
		test(f)
		if broken := f.world.Violations(); len(broken) > 0 {
			t.Error(broken)
		}
	})
}

func (m *member) RoundTrip(r *http.Request) (*http.Response, error) {
	if m.isolated.Load() {
		return nil, syscall.EHOSTUNREACH
	}
	if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/auth/tokens") {
		m.changes.Add(1)
	}
	time.Sleep(10 * time.Millisecond)
	return m.fleet.world.Transport().RoundTrip(r)
}

func (m *member) Records(name string, term uint64) store.Store {
	return linkedRecords{m.fleet.store.Records(name, term), &m.Link}
}

func (*member) Close() error { return nil }

type linkedRecords struct {
	store.Store
	link *leasetest.Link
}

func (r linkedRecords) Write(ctx context.Context, changes []store.Record) error {
	if _, err := r.link.ReadLease(ctx, "any"); err != nil {
		return err
	}
	return r.Store.Write(ctx, changes)
}

// join returns once the replica has had time to take a free lease.
func (f *fleet) join(node string, dryRun bool) *member {
	m := &member{fleet: f}
	m.To = f.store
	cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), m)
	must(f.T, err)
	settings := compute.Settings{Cloud: cloud, Prober: f.world, Fencers: map[string]compute.Fencer{}, Policy: compute.DefaultPolicy()}
	settings.Policy.Move.Parallel = 2
	for _, h := range f.world.Hosts() {
		bmc, err := redfish.New(redfish.Config{Address: sim.BMCURL(h.Name), Username: sim.Username, Password: sim.Password, Transport: m})
		must(f.T, err)
		settings.Fencers[h.Name] = fence.NewChain([]fence.Level{{bmc}}, fence.DefaultTimeout)
	}
	log := slog.New(slog.DiscardHandler)
	m.computeRole = &computeRole{
		log: log, store: m, adapters: adapters{settings: settings}, metrics: api.NewMetrics(), notifier: notify.New(node, dryRun, log),
		options:  compute.Options{Self: compute.Self{Name: node}, DryRun: dryRun, Log: log},
		warnings: func() []reason.Reason { return nil },
	}
	m.election = newElection(env{config: config.Default(), log: log, node: node, dryRun: dryRun}, m.computeRole)
	m.election.stand("")
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(ctx) })
	m.stop = func() { cancel(); running.Wait() }
	f.Cleanup(m.stop)
	time.Sleep(time.Second)
	return m
}

func (f *fleet) requests() (n int) {
	for _, s := range f.world.Servers() {
		n += s.Evacuates
	}
	return n
}

// crash returns when two servers are on their way and four are unsent.
func (f *fleet) crash() {
	time.Sleep(30 * time.Second)
	must(f.T, f.world.Crash("c0"))
	eventually(f.T, "two requests", func() bool { return f.requests() == 2 })
}

func (f *fleet) wantRecovered() {
	f.Helper()
	time.Sleep(2 * time.Minute)
	for _, s := range f.world.Servers() {
		if s.Evacuates != 1 || s.Rebuilds != 1 || len(s.RunsOn) != 1 {
			f.Errorf("want one move of %+v", s)
		}
	}
}

func TestOneReplicaActs(t *testing.T) {
	withFleet(t, func(f *fleet) {
		trial, a, b := f.join("trial", true), f.join("a", false), f.join("b", false)
		f.crash()
		f.wantRecovered()
		if a.changes.Load() == 0 || b.changes.Load()+trial.changes.Load() != 0 {
			f.Errorf("changes: %d by the leader, %d by the follower, %d by the dry run", a.changes.Load(), b.changes.Load(), trial.changes.Load())
		}
		if got := *b.election.status(); got != (api.Replica{Node: "b", Leader: "a", Term: 1}) || b.Live() != nil || b.Ready() != nil {
			f.Errorf("the follower says %+v, %v, %v", got, b.Live(), b.Ready())
		}
		for m, want := range map[*member]bool{a: true, b: false} {
			monitor, err := api.NewMonitor("test", m)
			must(f.T, err)
			w := httptest.NewRecorder()
			monitor.Server().Handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if body := w.Body.String(); strings.Contains(body, "\nlifeboat_leader 1\n") != want || strings.Contains(body, "lifeboat_hosts{") != want {
				f.Errorf("leader=%t has the metrics:\n%s", want, body)
			}
		}
	})
}

func TestASuccessorFinishesARecovery(t *testing.T) {
	for name, fault := range map[string]func(*member){
		"stopped": func(m *member) { m.stop() },
		"refused": func(m *member) { m.Set(leasetest.Refused) },
		"cut":     func(m *member) { m.Set(leasetest.Cut) },
		"deaf":    func(m *member) { m.Set(leasetest.Deaf) },
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				a, b := f.join("a", false), f.join("b", false)
				f.crash()
				sent := a.changes.Load()
				fault(a)
				time.Sleep(10 * time.Second)
				if b.changes.Load() == 0 {
					f.Error("the successor has done nothing after 10 s")
				}
				a.Set(leasetest.Healthy)
				f.wantRecovered()
				if late := a.changes.Load() - sent; late != 0 {
					f.Errorf("the old leader made %d more changes", late)
				}
			})
		})
	}
}

func TestAStoreOutageStopsFencingAndLosesNothing(t *testing.T) {
	withFleet(t, func(f *fleet) {
		a, b := f.join("a", false), f.join("b", false)
		time.Sleep(30 * time.Second)
		ctx := api.WithCaller(f.Context(), "ann")
		_, err := api.NewLocalClient(a).Pause(ctx, api.PauseRequest{Host: "c3"})
		must(f.T, err)
		a.Set(leasetest.Refused)
		b.Set(leasetest.Refused)
		must(f.T, f.world.Crash("c0"))
		time.Sleep(5 * time.Minute)
		if n := a.changes.Load() + b.changes.Load(); n != 0 || a.Live() != nil || a.Ready() == nil {
			f.Errorf("%d changes in the outage; live: %v; ready: %v", n, a.Live(), a.Ready())
		}
		d := &Daemon{compute: a.computeRole, notifier: a.notifier}
		d.standing.Store(new([]reason.Reason))
		s, err := api.NewLocalClient(api.Roles{Compute: a, Daemon: d.describe}.Handler()).Status(ctx)
		if err != nil || s.Compute != nil || s.Replica.Leader != "" || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0].Text, "connection refused") {
			f.Errorf("status in the outage: %+v, %v", s, err)
		}
		b.Set(leasetest.Healthy)
		f.wantRecovered()
		if s, err := api.NewLocalClient(b).ComputeStatus(ctx); err != nil || len(s.Pauses) != 1 || s.Pauses[0].By != "ann" {
			f.Errorf("pauses: %+v, %v", s.Pauses, err)
		}
	})
}

func TestALeaderThatCannotReachTheCloudGivesWay(t *testing.T) {
	withFleet(t, func(f *fleet) {
		a, b := f.join("a", false), f.join("b", false)
		f.crash()
		a.isolated.Store(true)
		f.wantRecovered()
		if s := b.election.status(); !s.Leads || s.Term != 2 {
			f.Errorf("the other replica says %+v", s)
		}
	})
}

func TestUnreadableRecordsAreSaidAndNotLed(t *testing.T) {
	withFleet(t, func(f *fleet) {
		must(f.T, f.store.Records("compute", 0).Write(f.Context(), []store.Record{{Kind: "compute-pause", Key: "*", Value: []byte(`{"version": 99}`)}}))
		if err := f.join("a", false).Ready(); err == nil || !strings.Contains(err.Error(), "run the newer Lifeboat") {
			f.Errorf("Ready = %v", err)
		}
	})
}
