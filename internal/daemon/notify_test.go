package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/audit"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/config"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/notify"
	"lifeboat/internal/openstack"
	"lifeboat/internal/provision"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/sim"
)

// inbox is a webhook.
type inbox struct {
	config.Webhook
	mu    sync.Mutex
	lines []string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var e notify.Event
		_ = json.NewDecoder(r.Body).Decode(&e)
		in.mu.Lock()
		defer in.mu.Unlock()
		in.lines = append(in.lines, fmt.Sprint(e.Kind, " ", e.Subject, " ", e.State))
		if e.Down != nil {
			in.lines = append(in.lines, fmt.Sprint("down ", e.State, " ", e.Down.Count, " ", e.Down.Servers[0].Name, " ", e.Down.Servers[0].Reason.Code))
		}
	}))
	t.Cleanup(server.Close)
	in.URL = config.Secret(server.URL)
	return in
}

// await returns what has come with a prefix, once that includes last.
func (in *inbox) await(t *testing.T, prefix, last string) (got []string) {
	t.Helper()
	eventually(t, prefix+last, func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		got = nil
		for _, line := range in.lines {
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				got = append(got, rest)
			}
		}
		return slices.Contains(got, last)
	})
	return got
}

func TestWebhooksHearOfARecoveryAndADrainWhileAnotherHangs(t *testing.T) {
	world := sim.New(sim.Options{ReportInterval: time.Second, SpawnTime: time.Millisecond, MigrateTime: time.Millisecond, StepTime: time.Millisecond})
	t.Cleanup(world.Close)
	settings := compute.Settings{Prober: world, Fencers: map[string]compute.Fencer{}, Policy: compute.DefaultPolicy()}
	for _, name := range []string{"c1", "c2", "c3"} {
		must(t, world.AddHost(sim.HostSpec{Name: name}))
		must(t, world.AddServer(sim.ServerSpec{Name: "on-" + name, Host: name}))
		bmc, err := redfish.New(redfish.Config{Address: sim.BMCURL(name), Username: sim.Username, Password: sim.Password, Transport: world.Transport()})
		must(t, err)
		settings.Fencers[name] = fence.NewChain([]fence.Level{{bmc}}, fence.DefaultTimeout)
	}
	must(t, world.AddServer(sim.ServerSpec{Name: "scratch", Host: "c2", LocalDisk: true}))
	var err error
	settings.Cloud, err = openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), world.Transport())
	must(t, err)
	in, hung := newInbox(t), httptest.NewUnstartedServer(nil)
	t.Cleanup(hung.Close)
	d, _ := (&site{T: t}).startWith(Options{Settings: &settings, Self: &compute.Self{Name: "ctl-1"}, Config: config.Config{Store: "file://" + t.TempDir(),
		Webhooks: []config.Webhook{{URL: config.Secret("http://" + hung.Listener.Addr().String())}, in.Webhook}}})
	eventually(t, "every witness", func() bool {
		s, _ := d.Compute().Status(t.Context())
		return s.Armed && len(s.Hosts) == 3 && !slices.ContainsFunc(s.Hosts, func(h compute.HostStatus) bool {
			return h.Witnesses != compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}
		})
	})
	_, err = d.Compute().StartJob(t.Context(), maintenance.Request{Kind: maintenance.Drain, Subject: "c1"}, "ann")
	must(t, err)
	if got := in.await(t, "job drain c1 ", "done"); !slices.Equal(got, []string{"opened", "done"}) {
		t.Errorf("of the drain: %q", got)
	}
	must(t, world.Crash("c2"))
	if got := in.await(t, "incident c2 ", "moved"); !slices.Equal(got[:5], []string{"suspect", "fencing", "fenced", "moving", "moved"}) {
		t.Errorf("of the recovery: %q", got)
	}
	in.await(t, "down ", "moved 1 scratch local-disk")
}

// told is a role with a set history.
type told[S any] struct {
	role.Role
	status    S
	incidents []role.Incident
}

func (r told[S]) Status(context.Context) (S, error)                  { return r.status, nil }
func (r told[S]) Incidents(context.Context) ([]role.Incident, error) { return r.incidents, nil }

func TestWebhooksHearOfFailoversAndFromTheHolderOfHandovers(t *testing.T) {
	in, log, now := newInbox(t), slog.New(slog.DiscardHandler), time.Now()
	for _, node := range []string{"standby", "holder"} {
		moved := []role.Incident{{ID: "1", Subject: node, Opened: now, Closed: now}}
		h := herald{&Daemon{notifier: notify.New(node, false, log), routes: api.Roles{Audit: audit.New(nil, node, log),
			Router:    told[router.Status]{incidents: moved},
			Provision: told[provision.Status]{status: provision.Status{Node: node, Holder: "holder", Handovers: moved}}}}, now}
		t.Cleanup(func() { h.daemon.notifier.Close() })
		p, err := h.reload(t.Context(), config.Config{Webhooks: []config.Webhook{in.Webhook}})
		must(t, err)
		_, err = p.apply()
		must(t, err)
		go func() { _ = h.Run(t.Context()) }()
		in.await(t, "failover ", node+" closed")
	}
	if got := in.await(t, "handover ", "holder closed"); len(got) != 1 {
		t.Errorf("handovers: %q", got)
	}
}
