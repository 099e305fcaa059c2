package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewMonitor returns the server of /healthz, /readyz and /metrics. It changes nothing, and needs no login.
func NewMonitor(c Compute, m *Metrics) *http.Server {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", health(c.Live))
	mux.Handle("GET /readyz", health(c.Ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{m.Gatherer(c), process}, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: 8,
	}))
	s := newHTTPServer(mux)
	s.ReadTimeout, s.WriteTimeout = 30*time.Second, 30*time.Second
	return s
}

// Gatherer returns every lifeboat_* metric: the counters, and the gauges of c's status.
func (m *Metrics) Gatherer(c Compute) prometheus.Gatherer {
	status := prometheus.NewRegistry()
	status.MustRegister(newStatusCollector(c))
	return prometheus.Gatherers{m.registry, status}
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
