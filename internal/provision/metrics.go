package provision

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "lifeboat_provision_"

type metrics struct {
	registry                    *prometheus.Registry
	handovers, losses, restarts *prometheus.CounterVec
	handoverSeconds             prometheus.Gauge
}

func newMetrics(status func() Status) *metrics {
	registry := prometheus.NewRegistry()
	add := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	m := &metrics{
		registry:  registry,
		handovers: counter("handovers_total", "Times this node took the address.", "cause"),
		losses:    counter("losses_total", "Times this node lost the lease without being told to stop.", "code"),
		restarts:  counter("service_restarts_total", "Times a service ended and was started again.", "kind", "name"),
		handoverSeconds: add.NewGauge(prometheus.GaugeOpts{Name: metricPrefix + "last_handover_seconds",
			Help: "From the previous holder's last sign until this node had the address."}),
	}
	for _, cause := range []string{causeFirst, causeReleased, causeExpired, causeRegained} {
		m.handovers.WithLabelValues(cause)
	}
	registry.MustRegister(gauges(status))
	return m
}

// Collector implements role.Health.
func (r *Role) Collector() prometheus.Collector { return r.metrics.registry }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

var (
	holdingDesc = describe("holding", "1 while this node holds the address.", "address")
	holderDesc  = describe("holder", "1 for the node that holds the lease, as this one sees it.", "node")
	termDesc    = describe("term", "The lease's term, which rises with each holder.")
	gateDesc    = describe("gate", "1 if an nftables gate ends this node's hold.")
	serviceDesc = describe("service_up", "1 if a service of the holder runs, or an image is in place.", "kind", "name")
	problemDesc = describe("problems", "Problems and warnings that status shows.", "code")
)

// gauges reads the status at each scrape.
type gauges func() Status

func (gauges) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{holdingDesc, holderDesc, termDesc, gateDesc, serviceDesc, problemDesc} {
		ch <- d
	}
}

func (status gauges) Collect(ch chan<- prometheus.Metric) {
	s := status()
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, value, labels...); err == nil {
			ch <- m
		}
	}
	flag := map[bool]float64{true: 1}
	gauge(holdingDesc, flag[s.State == Holding], s.Address)
	gauge(termDesc, float64(s.Term))
	gauge(gateDesc, flag[s.Gate])
	if s.Holder != "" {
		gauge(holderDesc, 1, s.Holder)
	}
	for _, service := range s.Services {
		gauge(serviceDesc, flag[service.Up], service.Kind, service.Name)
	}
	counts := map[string]float64{}
	for _, p := range slices.Concat(s.Problems, s.Warnings) {
		counts[p.Code]++
	}
	for code, n := range counts {
		gauge(problemDesc, n, code)
	}
}
