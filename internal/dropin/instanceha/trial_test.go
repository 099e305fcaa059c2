package instanceha

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/daemon"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/kube"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pod is InstanceHA's files and variables.
type pod struct {
	t   testing.TB
	dir string
	env map[string]string
}

func newPod(t testing.TB) *pod {
	// A socket's path is short, and a test's name is not.
	dir, err := os.MkdirTemp("", "iha")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &pod{t: t, dir: dir, env: map[string]string{StateVariable: filepath.Join(dir, "state"), "LIFEBOAT_BIND": "127.0.0.1:0"}}
	p.env[configPath] = p.write("config.yaml", "config:\n  SHARED_STORAGE: ceph\n")
	p.env[fencingPath] = p.write("fencing.yaml", "FencingConfig:\n  c1: {agent: ipmi, ipaddr: 127.0.0.1, login: admin, passwd: hush}\n")
	p.env[securePath] = p.write("secure.yaml", "clouds:\n  overcloud:\n    auth:\n      password: "+sim.Password+"\n")
	p.env[cloudsPath] = p.clouds(sim.AuthURL, "regionOne")
	return p
}

func (p *pod) write(name, content string) string {
	path := filepath.Join(p.dir, name)
	must(p.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (p *pod) clouds(authURL, region string) string {
	return p.write("clouds.yaml", fmt.Sprintf(`clouds:
  overcloud:
    region_name: %s
    auth:
      auth_url: %s
      username: admin
      project_name: admin
      user_domain_name: Default
      project_domain_name: Default
`, region, authURL))
}

// keys writes config.yaml from lines of the form "KEY: value".
func (p *pod) keys(lines ...string) {
	p.write("config.yaml", "config:\n  "+strings.Join(lines, "\n  ")+"\n")
}

func (p *pod) source() Source {
	src := SourceFrom(func(name string) string { return p.env[name] })
	src.Credential = p.dir
	return src
}

func (p *pod) translate() *translation {
	p.t.Helper()
	s, err := translate(p.source(), "")
	must(p.t, err)
	return s
}

const heartbeatKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

// trial is the drop-in on a simulated cloud, in a synctest bubble. Only the network is replaced.
type trial struct {
	*pod
	world   *sim.World
	service *service
	began   time.Time // of the latest fault

	mu        sync.Mutex
	log       strings.Builder
	events    []kube.Event
	apiDown   bool
	eventsErr error
	eventsLag time.Duration
	muted     []string // hosts whose heartbeat packets are lost
	dumping   string
	stall     chan struct{}       // if set, the loop waits for it to close
	keystone  func(*http.Request) // if set, sees each login first
	sent      map[inventory.Packet]time.Time
}

// newTrial has the hosts c1 to c6 in an aggregate tagged evacuable, and no servers.
func newTrial(t *testing.T) *trial {
	r := &trial{pod: newPod(t), world: sim.New(sim.Options{}), sent: map[inventory.Packet]time.Time{}}
	t.Cleanup(r.world.Close)
	r.env["HEARTBEAT_HMAC_KEY_PATH"] = r.write("hmac-key", heartbeatKey)
	for i := range 6 {
		r.host(sim.HostSpec{Name: fmt.Sprint("c", i+1), Aggregates: []string{"ha"}})
	}
	r.world.LabelAggregate("ha", map[string]string{"evacuable": "true"})
	return r
}

func (r *trial) host(spec sim.HostSpec)     { must(r.t, r.world.AddHost(spec)) }
func (r *trial) server(spec sim.ServerSpec) { must(r.t, r.world.AddServer(spec)) }

func (r *trial) servers(host string, names ...string) {
	for _, name := range names {
		r.server(sim.ServerSpec{Name: name, Host: host})
	}
}

// start returns once every witness has been seen working.
func (r *trial) start() {
	fencing := "FencingConfig:\n"
	for _, h := range r.world.Hosts() {
		fencing += fmt.Sprintf("  %s.example.org: {agent: redfish, ipaddr: %s, ipport: 80, login: %s, passwd: %s, uuid: %s}\n",
			h.Name, strings.TrimPrefix(sim.BMCURL(h.Name), "http://"), sim.Username, sim.Password, bmcSystem)
	}
	r.write("fencing.yaml", fencing)
	setup, login, err := load(r.source())
	must(r.t, err)
	cloud, err := openstack.New(login, r)
	must(r.t, err)
	log := slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: setup.Config.Log.Level}))
	c := &cluster{api: r, log: log, about: kube.Event{Name: "instanceha"}, queue: make(chan kube.Event, maxQueued)}
	settings := compute.Settings{Cloud: cloud, Prober: r.world, Fencers: map[string]compute.Fencer{}, Policy: setup.Config.Compute.Policy}
	settings.Hold = func() reason.Reason {
		var stall chan struct{}
		if r.set(func() { stall = r.stall }); stall != nil {
			<-stall
		}
		return c.hold()
	}
	if setup.Config.Compute.Kdump != nil || setup.Config.Compute.Heartbeat != nil {
		settings.Listener = packets{r, setup.Config.Compute.Kdump != nil, setup.Config.Compute.Heartbeat != nil}
	}
	for host, levels := range setup.Config.Fencing {
		d := levels[0][0]
		device, err := redfish.New(redfish.Config{Address: d.Address, System: d.System,
			Username: d.Username, Password: string(d.Password), Transport: r})
		must(r.t, err)
		settings.Fencers[host] = fence.NewChain([]fence.Level{{device}}, d.Timeout)
	}
	setup.Config.Socket = ""
	ctx, stop := context.WithCancel(context.Background())
	r.service, err = start(ctx, &setup.keys, c, daemon.Options{
		Config: setup.Config, Settings: &settings, Self: &compute.Self{Name: "pod"}, Warnings: setup.Warnings, Log: log})
	r.t.Cleanup(func() {
		if stop(); r.service != nil {
			must(r.t, r.service.daemon.Wait())
			r.service.workers.Wait()
		}
		if r.t.Failed() {
			r.t.Log(r.log.String())
		}
	})
	must(r.t, err)
	time.Sleep(31 * time.Second)
}

// fail starts the drop-in if need be, does something to each host, and waits.
func (r *trial) fail(fault func(host string) error, wait time.Duration, hosts ...string) {
	if r.service == nil {
		r.start()
	}
	r.began = time.Now()
	for _, host := range hosts {
		must(r.t, fault(host))
	}
	time.Sleep(wait)
}

// times says when the world saw something, counted from the fault and rounded to 5 s.
func (r *trial) times(what string) string {
	var times []string
	for _, e := range r.world.Events() {
		if e.What == what && e.At.After(r.began) {
			times = append(times, e.At.Sub(r.began).Round(5*time.Second).String())
		}
	}
	return what + " " + orNone(times)
}

func orNone(list []string) string {
	if len(list) == 0 {
		return "none"
	}
	return strings.Join(list, " ")
}

// moved names the servers that have been rebuilt elsewhere.
func (r *trial) moved() string {
	var names []string
	for _, s := range r.world.Servers() {
		if s.Rebuilds > 0 {
			names = append(names, s.Name)
		}
	}
	return "moved " + orNone(names)
}

// flags says how Nova shows a host.
func (r *trial) flags(host string) string {
	h, _ := r.world.Host(host)
	marker, _, _ := strings.Cut(h.Reason, ":")
	switch {
	case h.ForcedDown:
		return host + " forced down, " + marker
	case h.Disabled:
		return host + " disabled, " + marker
	}
	return host + " enabled"
}

func (r *trial) get(path string) (status int, body string) {
	w := httptest.NewRecorder()
	r.service.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

// told lists the events so far, as "Type Reason [subject]".
func (r *trial) told() (all []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		subject, _, _ := strings.Cut(e.Message, "] ")
		all = append(all, e.Type+" "+e.Reason+" "+subject+"]")
	}
	return all
}

func (r *trial) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *trial) logged(text string) (n int) {
	r.set(func() { n = strings.Count(r.log.String(), text) })
	return n
}

func (r *trial) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

// RoundTrip takes a little time, so that an answer is later than its request.
func (r *trial) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(5 * time.Millisecond)
	if req.URL.Port() != "" {
		req = req.Clone(req.Context())
		req.URL.Host = req.URL.Hostname()
	}
	if r.keystone != nil && strings.HasSuffix(req.URL.Path, "/auth/tokens") {
		req = req.Clone(req.Context())
		r.keystone(req)
	}
	return r.world.Transport().RoundTrip(req)
}

func (r *trial) Ping(context.Context) (err error) {
	r.set(func() {
		if r.apiDown {
			err = errors.New("no route to host")
		}
	})
	return err
}

func (r *trial) CreateEvent(ctx context.Context, e kube.Event) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(r.eventsLag):
	}
	r.set(func() { r.events = append(r.events, e) })
	return r.eventsErr
}

// packets stands in for the UDP ports that are open, and for the stock senders.
type packets struct {
	*trial
	kdump, heartbeat bool
}

func (packets) Expect(map[string][]netip.Addr) {}

func (p packets) Take() (taken []inventory.Packet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	send := func(packet inventory.Packet, every time.Duration) {
		if time.Since(p.sent[packet]) >= every {
			p.sent[packet], packet.At = time.Now(), time.Now()
			taken = append(taken, packet)
		}
	}
	for _, h := range p.world.Hosts() {
		if p.kdump && p.dumping == h.Name && h.Powered {
			send(inventory.Packet{Host: h.Name, Kdump: true}, 10*time.Second)
		} else if p.heartbeat && h.Alive && !slices.Contains(p.muted, h.Name) {
			send(inventory.Packet{Host: h.Name}, 30*time.Second)
		}
	}
	return taken
}

const bmcSystem = "1"
