package api_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

func get(s *http.Server, path string) (int, string) {
	w := httptest.NewRecorder()
	s.Handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w.Code, w.Body.String()
}

type monitored struct {
	api.Compute
	counters *api.Metrics
}

func (m monitored) Collector() prometheus.Collector {
	both := prometheus.NewRegistry()
	both.MustRegister(m.counters.Collector(), api.Gauges(m.Compute))
	return both
}

func monitor(t *testing.T, c api.Compute, counters *api.Metrics) *http.Server {
	m, err := api.NewMonitor("v1", monitored{c, counters})
	must(t, err)
	return m.Server()
}

func wantSamples(t *testing.T, s *http.Server, samples ...string) {
	t.Helper()
	_, body := get(s, "/metrics")
	for _, sample := range samples {
		if !strings.Contains(body, "\nlifeboat_"+sample+"\n") {
			t.Errorf("no sample lifeboat_%s", sample)
		}
	}
}

func TestMonitorServesHealthAndNoCommands(t *testing.T) {
	s := monitor(t, &apitest.Compute{NotReady: errors.New("cannot read Nova")}, api.NewMetrics())
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 503, "/metrics": 200, "/v1/status": 404, "/v1/pause": 404} {
		if code, body := get(s, path); code != want {
			t.Errorf("%s = %d %s, want %d", path, code, body, want)
		}
	}
	wantSamples(t, s, "live 1", "ready 0", "nova_observation_age_seconds +Inf")
}

func TestGaugesFollowStatus(t *testing.T) {
	now := time.Now()
	wantSamples(t, monitor(t, &apitest.Compute{View: compute.Status{
		At: now, Observed: now.Add(-3 * time.Second),
		Holds:  []reason.Reason{{Code: "no-scheduler"}},
		Pauses: []compute.Pause{{}, {Host: "c1"}},
		Hosts: []compute.HostStatus{
			{Name: "c2", State: "moving", Servers: []move.Move{{Status: move.Waiting}, {Status: move.Waiting}, {Status: move.Failed}, {Status: move.Queued}}},
			{Name: "c1", State: compute.Healthy, Protected: true},
			{Name: "a\"\n\xff", State: compute.Healthy, Warnings: []reason.Reason{{Code: "no-device"}}},
		},
	}}, api.NewMetrics()),
		"status_up 1", "armed 0", "paused 1", `host_paused{host="c1"} 1`, `holds{code="no-scheduler"} 1`, `warnings{code="no-device"} 1`,
		"nova_observation_age_seconds 3", `hosts{state="healthy"} 2`, `hosts{state="fenced"} 0`, `host_state{host="c2",state="moving"} 1`,
		`host_protected{host="c1"} 1`, "host_protected{host=\"a\\\"\\n\uFFFD\"} 0",
		`servers{status="waiting"} 2`, `servers{status="moving"} 0`, `servers{status="failed"} 1`, `servers{status="queued"} 1`)
}

func TestGaugesOfPlannedWork(t *testing.T) {
	wantSamples(t, monitor(t, &apitest.Compute{View: compute.Status{
		Hosts:     []compute.HostStatus{{Name: "c1", Domain: "az1", Condition: compute.Draining}, {Name: "c2"}},
		Jobs:      []maintenance.Job{{Kind: maintenance.Drain, Servers: []move.Move{{Status: move.Stopped}, {Status: move.Moving}, {Status: move.Moving}}}},
		Displaced: make([]maintenance.Displaced, 3),
		Crashed:   []guests.Crash{{GaveUp: true}, {}, {}},
		Relaxed:   make([]groups.Override, 1),
	}}, api.NewMetrics()),
		`hosts_in_condition{condition="draining"} 1`, `hosts_in_condition{condition="maintenance"} 0`,
		`host_condition{condition="draining",host="c1"} 1`, `host_domain{domain="az1",host="c1"} 1`,
		`jobs{kind="drain"} 1`, `jobs{kind="return"} 0`, `job_servers{status="moving"} 2`, `job_servers{status="stopped"} 1`, `servers{status="moving"} 0`,
		"displaced_servers 3", `crashed_guests{state="restarting"} 2`, `crashed_guests{state="given-up"} 1`, "relaxed_groups 1")
}

func TestCountersFollowEvents(t *testing.T) {
	m := api.NewMetrics()
	opened := time.Now()
	event := func(second int, phase recovery.Phase, code string, entered bool, server *move.Move) {
		m.Observe(compute.Event{Incident: "i", Opened: opened, Entered: entered, Server: server, Step: recovery.Step{
			At: opened.Add(time.Duration(second) * time.Second), Phase: phase, Reason: reason.Reason{Code: code},
		}})
	}
	event(0, recovery.Suspect, "", true, nil)
	event(1, recovery.Fencing, "", true, nil)
	event(2, recovery.Fencing, "fence-failed", false, nil)
	event(4, recovery.Fenced, "", true, nil)
	event(5, recovery.Moving, "", true, &move.Move{Status: move.Moving})
	event(6, recovery.Fencing, "", true, nil)
	event(7, recovery.Fenced, "", true, nil)
	event(8, recovery.Moving, "", true, &move.Move{Status: move.Moved})
	event(9, recovery.Moving, "", false, &move.Move{Status: move.Moved})
	event(10, recovery.Moved, "", true, nil)
	event(60, recovery.Healthy, "", true, nil)
	wantSamples(t, monitor(t, &apitest.Compute{}, m),
		"incidents_total 1", "fence_failures_total 1", `phases_entered_total{phase="fenced"} 2`, `phases_entered_total{phase="rejoining"} 0`,
		`server_outcomes_total{outcome="moved"} 1`, `server_outcomes_total{outcome="failed"} 0`,
		"failure_to_fenced_seconds_count 1", "failure_to_fenced_seconds_sum 4", "failure_to_moved_seconds_sum 10",
		"failure_to_server_moved_seconds_sum 8", "config_last_reload_successful 1")
}

// hung heeds no context.
type hung struct {
	apitest.Compute
	asked   atomic.Int32
	release chan struct{}
}

func (h *hung) Status(context.Context) (compute.Status, error) {
	h.asked.Add(1)
	<-h.release
	return compute.Status{}, nil
}

func TestHungLoopDoesNotHangAScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := &hung{release: make(chan struct{})}
		loop.Dead = errors.New("hung")
		s := monitor(t, loop, api.NewMetrics())
		for range 3 {
			wantSamples(t, s, "status_up 0", "live 0", "incidents_total 0")
		}
		if code, _ := get(s, "/healthz"); code != http.StatusServiceUnavailable {
			t.Errorf("/healthz = %d", code)
		}
		if n := loop.asked.Load(); n != 1 {
			t.Errorf("%d calls are stranded, want 1", n)
		}
		close(loop.release)
		wantSamples(t, s, "status_up 1")
	})
}

func TestReasonsAreCountedByCode(t *testing.T) {
	down := move.Move{Status: move.Left, WasRunning: true, Reason: reason.Reason{Code: "local-disk"}}
	off := move.Move{Status: move.Left, Reason: down.Reason}
	host := compute.HostStatus{Name: "c1", State: "rejoining", Why: reason.Reason{Code: "wrong-bmc"}, Servers: []move.Move{down, off}}
	twin := host
	twin.Name = "c2"
	wantSamples(t, monitor(t, &apitest.Compute{View: compute.Status{Hosts: []compute.HostStatus{host, twin}}}, api.NewMetrics()),
		`hosts_by_reason{code="wrong-bmc",state="rejoining"} 2`, `servers_by_reason{code="local-disk",status="left"} 2`)
}
