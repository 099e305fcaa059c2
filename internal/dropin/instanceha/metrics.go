package instanceha

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"lifeboat/internal/beacon"
)

// metrics are InstanceHA's, by its names and labels.
type metrics struct {
	registry *prometheus.Registry
	add      promauto.Factory

	fencing, evacuation, instance                             *prometheus.CounterVec // by host and result
	down, reachable, reenabled, completed, processingFailed   *prometheus.CounterVec // by host
	aggregateExceeded, polls                                  *prometheus.CounterVec
	thresholdExceeded, orphaned, cliff, rateLimited, allStale prometheus.Counter
	pollFailures, processing, apiReachable                    prometheus.Gauge
	instanceSeconds                                           *prometheus.HistogramVec
	pollSeconds                                               prometheus.Histogram
}

// The values of the label "result".
const (
	started   = "started"
	succeeded = "succeeded"
	failed    = "failed"
)

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("instanceha_", registry))
	by := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string) prometheus.Counter { return by(name, help).WithLabelValues() }
	gauge := func(name, help string) prometheus.Gauge {
		return add.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := &metrics{
		registry: registry, add: add,
		fencing:           by("fencing_total", "Fences of a host.", "host", "result"),
		evacuation:        by("evacuation_total", "Evacuations of a whole host.", "host", "result"),
		instance:          by("instance_evacuation_total", "Evacuations of one server, by the host that it left.", "host", "result"),
		down:              by("host_down_total", "Times a host with servers to recover was found failed.", "host"),
		reachable:         by("host_reachable_total", "Rises each POLL while nova-compute is silent on a host that shows life.", "host"),
		reenabled:         by("host_reenabled_total", "Times a recovered host was put back in service.", "host"),
		completed:         by("recovery_completed_total", "Recoveries that moved every selected server and released the host.", "host"),
		processingFailed:  by("processing_failed_total", "Failures of steps other than a fence or a move.", "host"),
		aggregateExceeded: by("aggregate_threshold_exceeded_total", "Rises each POLL while an aggregate's max_failures holds a host.", "aggregate"),
		polls:             by("poll_cycles_total", "Readings of Nova's service list.", "result"),
		thresholdExceeded: counter("threshold_exceeded_total", "Rises each POLL while more than THRESHOLD of the hosts are silent."),
		orphaned:          counter("orphaned_host_recovered_total", "Unfinished recoveries picked up from their markers in Nova."),
		cliff:             counter("heartbeat_cliff_total", "Rises each POLL while a sudden loss of heartbeats holds a host."),
		rateLimited:       counter("fencing_rate_limited_total", "Fences put off by MAX_HOSTS_PER_CYCLE."),
		allStale:          counter("all_services_stale_total", "Rises each POLL while every host is silent."),
		pollFailures:      gauge("poll_consecutive_failures", "Readings of Nova's service list that have failed since the last good one."),
		processing:        gauge("hosts_processing", "Hosts being fenced or evacuated."),
		apiReachable:      gauge("k8s_api_reachable", "0 while an unreachable Kubernetes API holds all fencing."),
		instanceSeconds: add.NewHistogramVec(prometheus.HistogramOpts{Name: "instance_evacuation_duration_seconds",
			Help: "Time from the first request until a server was on another host.", Buckets: []float64{10, 30, 60, 120, 180, 300, 600}}, []string{"host"}),
		pollSeconds: add.NewHistogram(prometheus.HistogramOpts{Name: "poll_duration_seconds",
			Help: "Time to read Nova's service list.", Buckets: []float64{1, 5, 10, 30, 60, 120, 300}}),
	}
	m.apiReachable.Set(1)
	m.polls.WithLabelValues("success")
	m.polls.WithLabelValues("error")
	return m
}

func (m *metrics) polled(took time.Duration, failures int64) {
	result := "success"
	if failures > 0 {
		result = "error"
	}
	m.polls.WithLabelValues(result).Inc()
	m.pollFailures.Set(float64(failures))
	m.pollSeconds.Observe(took.Seconds())
}

// countRejected reads the listener's counts at each scrape.
func (m *metrics) countRejected(packets func() beacon.Counts) {
	for label, results := range map[string][]beacon.Result{
		"hmac_failed": {beacon.Unsigned}, "timestamp_invalid": {beacon.Stale, beacon.Replayed},
	} {
		m.add.NewCounterFunc(prometheus.CounterOpts{Name: "heartbeat_rejected_total", Help: "Heartbeat packets that were not believed.",
			ConstLabels: prometheus.Labels{"reason": label}}, func() (sum float64) {
			counts := packets()
			for _, result := range results {
				sum += float64(counts[beacon.Counter{Kind: beacon.Heartbeat, Result: result}])
			}
			return sum
		})
	}
}
