package api

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
)

// Metrics counts what the compute role has done since the process started.
type Metrics struct {
	registry      *prometheus.Registry
	incidents     prometheus.Counter
	fenceFailures prometheus.Counter
	phases        *prometheus.CounterVec
	outcomes      *prometheus.CounterVec
	serverMoved   prometheus.Histogram
	timeTo        map[recovery.Phase]prometheus.Histogram

	mu sync.Mutex
	// reached holds the phases of each open incident, so that a second fence is not timed from the first failure.
	reached map[string]map[recovery.Phase]bool
}

var outcomes = map[move.Status]bool{move.Moved: true, move.Restarted: true, move.Left: true, move.Failed: true, move.Deleted: true}

// NewMetrics returns metrics at zero.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	add := promauto.With(prometheus.WrapRegistererWithPrefix("lifeboat_", registry))
	seconds := func(name, help string) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help,
			Buckets: []float64{1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600}})
	}
	m := &Metrics{
		registry:      registry,
		incidents:     add.NewCounter(prometheus.CounterOpts{Name: "incidents_total", Help: "Incidents that this process has opened or carried on."}),
		fenceFailures: add.NewCounter(prometheus.CounterOpts{Name: "fence_failures_total", Help: "Recorded failures to fence a host."}),
		phases:        add.NewCounterVec(prometheus.CounterOpts{Name: "phases_entered_total", Help: "Times an incident entered a phase."}, []string{"phase"}),
		outcomes:      add.NewCounterVec(prometheus.CounterOpts{Name: "server_outcomes_total", Help: "Times a server reached an outcome."}, []string{"outcome"}),
		serverMoved:   seconds("failure_to_server_moved_seconds", "Time from a host's silence until one of its servers was on another host."),
		timeTo: map[recovery.Phase]prometheus.Histogram{
			recovery.Fenced: seconds("failure_to_fenced_seconds", "Time from a host's silence until it was first proven off."),
			recovery.Moved:  seconds("failure_to_moved_seconds", "Time from a host's silence until its incident first reached moved."),
		},
		reached: map[string]map[recovery.Phase]bool{},
	}
	// A series that first appears at 1 shows no increase.
	for _, p := range []recovery.Phase{
		recovery.Suspect, recovery.Fencing, recovery.Fenced, recovery.Moving, recovery.Moved, recovery.Rejoining, recovery.Healthy,
	} {
		m.phases.WithLabelValues(string(p))
	}
	for o := range outcomes {
		m.outcomes.WithLabelValues(string(o))
	}
	return m
}

// CountPackets adds a series for each counter that read returns. Call it at most once.
func (m *Metrics) CountPackets(read func() beacon.Counts) {
	for c := range read() {
		m.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "lifeboat_packets_total", Help: "Kdump and heartbeat packets, accepted or by why they were dropped.",
			ConstLabels: prometheus.Labels{"kind": string(c.Kind), "result": string(c.Result)},
		}, func() float64 { return float64(read()[c]) }))
	}
}

// Collector returns the counters.
func (m *Metrics) Collector() prometheus.Collector { return m.registry }

// Observe counts an event. It never blocks on a scrape.
func (m *Metrics) Observe(e compute.Event) {
	elapsed := max(e.Step.At.Sub(e.Opened), 0).Seconds()
	if e.Server == nil && e.Step.Code == "fence-failed" {
		m.fenceFailures.Inc()
	}
	switch {
	case !e.Entered:
	case e.Server == nil:
		m.entered(e.Incident, e.Step.Phase, elapsed)
	case outcomes[e.Server.Status]:
		m.outcomes.WithLabelValues(string(e.Server.Status)).Inc()
		if e.Server.Status == move.Moved {
			m.serverMoved.Observe(elapsed)
		}
	}
}

func (m *Metrics) entered(incident string, phase recovery.Phase, elapsed float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phases.WithLabelValues(string(phase)).Inc()
	if m.reached[incident] == nil {
		m.reached[incident] = map[recovery.Phase]bool{}
		m.incidents.Inc()
	}
	if h := m.timeTo[phase]; h != nil && !m.reached[incident][phase] {
		h.Observe(elapsed)
	}
	m.reached[incident][phase] = true
	if phase == recovery.Healthy {
		delete(m.reached, incident)
	}
}
