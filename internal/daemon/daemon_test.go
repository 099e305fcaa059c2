package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw: " + what)
		}
	}
}

// site is a daemon's files, and an empty cloud that takes any password starting with "good".
type site struct {
	*testing.T
	dir, socket, cloud string
	// token is the one last used to read Nova. It is the password that it was issued for.
	token atomic.Value
	// hasHost gives the cloud the compute host c1.site.
	hasHost atomic.Bool
}

func newSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir(), socket: apitest.SocketPath(t)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v3/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		var login struct {
			Auth struct {
				Identity struct {
					Password struct{ User struct{ Password string } }
				}
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&login)
		password := login.Auth.Identity.Password.User.Password
		if !strings.HasPrefix(password, "good") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("X-Subject-Token", password)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token": {"expires_at": "2999-01-01T00:00:00.000000Z", "catalog": [{"type": "compute",
			"endpoints": [{"interface": "public", "region": "one", "url": "http://%s/v2.1"}]}]}}`, r.Host)
	})
	mux.HandleFunc("GET /v2.1/", func(w http.ResponseWriter, r *http.Request) {
		s.token.Store(r.Header.Get("X-Auth-Token"))
		w.Header().Set("Content-Type", "application/json")
		service, node := "", ""
		if s.hasHost.Load() {
			service = `, {"id": "s1", "binary": "nova-compute", "host": "c1.site", "state": "up", "status": "enabled"}`
			node = `{"id": "n1", "hypervisor_hostname": "c1.site", "host_ip": "127.0.0.11", "service": {"id": "s1", "host": "c1.site"}}`
		}
		fmt.Fprintf(w, `{"services": [{"binary": "nova-scheduler", "state": "up"}%s], "hypervisors": [%s], "aggregates": []}`, service, node)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.cloud = server.URL
	t.Setenv("OS_CLIENT_CONFIG_FILE", filepath.Join(s.dir, "clouds.yaml"))
	t.Setenv("OS_CLIENT_SECURE_FILE", s.write("secure.yaml", "clouds: {}"))
	t.Setenv("NODE_NAME", "node-7")
	s.login("good-1")
	s.configure("")
	return s
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	must(s.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *site) login(password string) {
	s.write("clouds.yaml", fmt.Sprintf("clouds: {test: {auth: {auth_url: %q, user_id: u, password: %s, project_id: p}}}", s.cloud+"/v3", password))
}

// configure writes a working file, in which the first line with each key counts.
func (s *site) configure(lines ...string) {
	lines = append(lines, "store: file://./state", "socket: "+s.socket, "metrics: 127.0.0.1:0", "compute: {cloud: test, probe: {method: tcp}}")
	var kept, keys []string
	for _, line := range lines {
		if key, _, _ := strings.Cut(line, ":"); !slices.Contains(keys, key) {
			kept, keys = append(kept, line), append(keys, key)
		}
	}
	s.write("lifeboat.yaml", strings.Join(kept, "\n"))
}

func (s *site) load() (config.Config, error) { return Load(filepath.Join(s.dir, "lifeboat.yaml")) }

func (s *site) start() (d *Daemon, stop func()) {
	c, err := s.load()
	must(s.T, err)
	return s.startWith(Options{Config: c})
}

func (s *site) startWith(o Options) (d *Daemon, stop func()) {
	o.Version, o.Resolver = "test", noDNS{}
	ctx, cancel := context.WithCancel(context.Background())
	d, err := Start(ctx, o)
	stop = func() { cancel(); must(s.T, d.Wait()) }
	must(s.T, err)
	s.Cleanup(stop)
	return d, stop
}

func (s *site) status() compute.Status {
	got, err := api.NewClient(s.socket).Status(s.Context())
	must(s.T, err)
	return *got.Compute
}

func (s *site) warning(code string) string {
	all := s.status().Warnings
	if i := slices.IndexFunc(all, func(r reason.Reason) bool { return r.Code == code }); i >= 0 {
		return all[i].Text
	}
	return ""
}

func (s *site) get(d *Daemon, path string) (int, string) {
	resp, err := http.Get("http://" + d.MetricsAddress() + path)
	must(s.T, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

func (s *site) awaitReady(d *Daemon) {
	eventually(s.T, "readiness", func() bool { code, _ := s.get(d, "/readyz"); return code == http.StatusOK })
}

func TestPauseOutlivesARestart(t *testing.T) {
	s := newSite(t)
	_, stop := s.start()
	_, err := api.NewClient(s.socket).Pause(t.Context(), api.PauseRequest{})
	must(t, err)
	stop()
	if _, err := os.Stat(s.socket); err == nil {
		t.Error("the socket was left behind")
	}
	s.start()
	if got := s.status(); len(got.Pauses) != 1 || got.Leader != "node-7" {
		t.Errorf("status = %+v, want one pause and the leader node-7", got)
	}
}

func TestFailedStartReleasesWhatItTook(t *testing.T) {
	s := newSite(t)
	c, err := s.load()
	must(t, err)
	must(t, os.WriteFile(s.socket, nil, 0o600))
	if _, err := Start(t.Context(), Options{Config: c}); err == nil || !strings.Contains(err.Error(), "not a socket") {
		t.Fatalf("Start: %v", err)
	}
	must(t, os.Remove(s.socket))
	s.start()
}

func TestLoginProblemIsListedWithTheOthers(t *testing.T) {
	s := newSite(t)
	s.configure("bogus: 1", "compute: {cloud: absent}")
	_, err := s.load()
	if ps, _ := errors.AsType[config.Problems](err); len(ps) != 2 || ps[1].Key != "compute.cloud" || ps[1].Line != 2 {
		t.Errorf("problems:\n%v", err)
	}
}

func TestBadReloadKeepsTheOldSettings(t *testing.T) {
	s := newSite(t)
	d, _ := s.start()
	s.awaitReady(d)
	for want, spoil := range map[string]func(){
		"lifeboat.yaml:1: bogus": func() { s.configure("bogus: 1") },
		"cannot read":            func() { s.configure("fencing: {c1: {agent: ipmi, address: 127.0.0.1, password_file: gone}}") },
		"compute.cloud":          func() { s.write("clouds.yaml", "[") },
		"new login":              func() { s.login("hunter") },
	} {
		spoil()
		_, err := d.Reload(t.Context(), s.load)
		_, metrics := s.get(d, "/metrics")
		if got := s.warning("reload-failed"); err == nil || !strings.Contains(got, want) || strings.Contains(got, "hunter") ||
			!strings.Contains(metrics, "lifeboat_config_last_reload_successful 0") {
			t.Errorf("error %v and warning %q; want %q and the metric at 0", err, got, want)
		}
		if _, err := d.compute.adapters.settings.Cloud.Services(t.Context()); err != nil {
			t.Errorf("after %q the old login is gone: %v", want, err)
		}
		s.login("good-1")
		s.configure()
		_, err = d.Reload(t.Context(), s.load)
		must(t, err)
		if _, metrics = s.get(d, "/metrics"); s.warning("reload-failed") != "" || !strings.Contains(metrics, "lifeboat_config_last_reload_successful 1") {
			t.Error("a good reload did not clear the warning and the metric")
		}
	}
}

func TestReloadMendsARefusedLogin(t *testing.T) {
	s := newSite(t)
	s.login("wrong")
	d, _ := s.start()
	if live, _ := s.get(d, "/healthz"); live != http.StatusOK {
		t.Errorf("/healthz = %d", live)
	}
	if ready, _ := s.get(d, "/readyz"); ready != http.StatusServiceUnavailable {
		t.Errorf("/readyz = %d", ready)
	}
	s.login("good-2")
	_, err := d.Reload(t.Context(), s.load)
	must(t, err)
	s.awaitReady(d)
	if got := s.token.Load(); got != "good-2" {
		t.Errorf("Nova is read with %v", got)
	}
}

func TestReloadNamesKeysThatNeedARestart(t *testing.T) {
	s := newSite(t)
	d, _ := s.start()
	s.configure("store: file://./other", `metrics: ""`, "socket: "+s.socket+"2")
	_, err := d.Reload(t.Context(), s.load)
	must(t, err)
	if got := s.warning("restart-needed"); !strings.HasSuffix(got, "metrics, socket, store") {
		t.Errorf("warning = %q", got)
	}
}

func TestEmbedderOptions(t *testing.T) {
	s := newSite(t)
	c, err := s.load()
	must(t, err)
	s.write("clouds.yaml", "[")
	login := openstack.PasswordLogin(s.cloud+"/v3", "u", "good-given", "p")
	var polls atomic.Int32
	d, _ := s.startWith(Options{
		Config: c, Login: &login, Warnings: []reason.Reason{reason.New("given", "from the start")},
		Hold:   func() reason.Reason { return reason.New("outside", "held") },
		Polled: func(time.Duration, error) { polls.Add(1) },
	})
	s.awaitReady(d)
	_, err = d.Reload(t.Context(), func() (config.Config, error) { return c, nil })
	must(t, err)
	held := slices.ContainsFunc(s.status().Holds, func(r reason.Reason) bool { return r.Code == "outside" })
	if !held || polls.Load() == 0 || s.token.Load() != "good-given" || s.warning("given") != "from the start" {
		t.Errorf("%d polls with %v; status = %+v", polls.Load(), s.token.Load(), s.status())
	}
	if d.SetWarnings(nil); s.warning("given") != "" {
		t.Error("the warning was not withdrawn")
	}
	families, err := d.Metrics().Gather()
	must(t, err)
	var names []string
	for _, f := range families {
		names = append(names, f.GetName())
	}
	foreign := slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "lifeboat_") })
	if foreign || !slices.Contains(names, "lifeboat_armed") || !slices.Contains(names, "lifeboat_incidents_total") {
		t.Errorf("metrics = %q", names)
	}
}

func TestRegionChoosesTheEndpointUntilARestart(t *testing.T) {
	s := newSite(t)
	s.configure("compute: {cloud: test, region: two, probe: {method: none}}")
	d, _ := s.start()
	s.configure("compute: {cloud: test, region: one, probe: {method: none}}")
	_, err := d.Reload(t.Context(), s.load)
	must(t, err)
	_, err = d.compute.adapters.settings.Cloud.Services(t.Context())
	if got := s.warning("restart-needed"); err == nil || !strings.Contains(err.Error(), `region "two"`) || !strings.HasSuffix(got, "compute.region") {
		t.Errorf("error %v, and warning %q", err, got)
	}
}

func TestSignals(t *testing.T) {
	s := newSite(t)
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(t, err)
	defer log.Close()
	logged := func(message string) {
		t.Helper()
		eventually(t, message, func() bool {
			text, _ := os.ReadFile(log.Name())
			return strings.Contains(string(text), `"msg":"`+message)
		})
	}
	ended := make(chan error, 1)
	go func() { ended <- Process{Load: s.load, Stderr: log, JSON: true}.Run(t.Context()) }()
	logged("started")
	s.configure("bogus: 1")
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	logged("reload failed")
	s.configure()
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	logged("reloaded")
	must(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	must(t, <-ended)
	logged(`stopped"`)
}
