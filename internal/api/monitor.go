package api

import (
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"lifeboat/internal/role"
)

// Monitor is the health and the metrics of all of a daemon's roles.
type Monitor struct {
	roles    []role.Health
	registry *prometheus.Registry
	reloadOK prometheus.Gauge
}

// NewMonitor fails if two roles claim one metric.
func NewMonitor(version string, roles ...role.Health) (*Monitor, error) {
	m := &Monitor{roles: roles, registry: prometheus.NewRegistry()}
	add := promauto.With(prometheus.WrapRegistererWithPrefix("lifeboat_", m.registry))
	add.NewGauge(prometheus.GaugeOpts{Name: "build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()}}).Set(1)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "live", Help: "1 if /healthz succeeds."}, func() float64 { return flagValue(m.live() == nil) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "ready", Help: "1 if /readyz succeeds."}, func() float64 { return flagValue(m.ready() == nil) })
	m.reloadOK = add.NewGauge(prometheus.GaugeOpts{Name: "config_last_reload_successful", Help: "0 from a failed reload until a good one."})
	m.Reloaded(true)
	for _, r := range roles {
		if err := m.registry.Register(r.Collector()); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func flagValue(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (m *Monitor) live() error  { return m.each(role.Health.Live) }
func (m *Monitor) ready() error { return m.each(role.Health.Ready) }

func (m *Monitor) each(check func(role.Health) error) (err error) {
	for _, r := range m.roles {
		err = errors.Join(err, check(r))
	}
	return err
}

// Reloaded records how the last reload went.
func (m *Monitor) Reloaded(ok bool) { m.reloadOK.Set(flagValue(ok)) }

// Gatherer returns every lifeboat_* metric.
func (m *Monitor) Gatherer() prometheus.Gatherer { return m.registry }

// Server returns the server of /healthz, /readyz and /metrics. It changes nothing, and needs no login.
func (m *Monitor) Server() *http.Server {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", health(m.live))
	mux.Handle("GET /readyz", health(m.ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{m.registry, process}, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: 8,
	}))
	s := newHTTPServer(mux)
	s.ReadTimeout, s.WriteTimeout = 30*time.Second, 30*time.Second
	return s
}

func health(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
