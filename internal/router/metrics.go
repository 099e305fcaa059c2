package router

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

// result is how a call to a cloud ended.
type result string

const (
	succeeded  result = "ok"
	errored    result = "error"
	throttled  result = "throttled"
	unanswered result = "unanswered"
)

// counts are kept under the engine's lock, so none is lost with a line of the log.
type counts struct {
	messages, dropped float64
	notes             map[Kind]float64
	writes, checks    map[result]float64
	failovers         map[Outcome]float64
	took              prometheus.Histogram
}

func newCounts() counts {
	return counts{
		notes:     map[Kind]float64{},
		writes:    map[result]float64{succeeded: 0, errored: 0, throttled: 0, unanswered: 0},
		checks:    map[result]float64{succeeded: 0, errored: 0},
		failovers: map[Outcome]float64{Moved: 0, Repaired: 0, Unchanged: 0, Abandoned: 0, DryRun: 0},
		took: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "lifeboat_router_failover_seconds", Help: "Time from a failover's cause until the cloud showed every move.",
			Buckets: []float64{.1, .25, .5, 1, 2, 5, 10, 30, 60},
		}),
	}
}

// Collector returns the lifeboat_router_* metrics.
func (e *Engine) Collector() prometheus.Collector { return collector{e} }

type collector struct{ *Engine }

// Describe promises nothing, since a reload can add the first session.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (e collector) Collect(out chan<- prometheus.Metric) {
	e.mu.Lock()
	c := e.counts
	c.notes, c.writes, c.checks, c.failovers = maps.Clone(c.notes), maps.Clone(c.writes), maps.Clone(c.checks), maps.Clone(c.failovers)
	e.mu.Unlock()
	metric := func(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
		desc := prometheus.NewDesc("lifeboat_router_"+name, help, labels, nil)
		return func(v float64, values ...string) { out <- prometheus.MustNewConstMetric(desc, kind, v, values...) }
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	metric(counter, "messages_total", "Messages that reported on sessions.")(c.messages)
	metric(counter, "skipped_total", "Messages that were bad in whole or part, too large, or on another path.")(c.notes[Skipped] + c.notes[OtherPath])
	metric(counter, "streams_refused_total", "Streams that were turned away.")(c.notes[Refused])
	metric(counter, "streams_ended_total", "Streams that were closed, lost or replaced.")(c.notes[Disconnected])
	metric(counter, "log_lines_dropped_total", "Lines lost because the log could not keep up.")(c.dropped)
	each(c.writes, metric(counter, "writes_total", "Attempts to move one resource.", "result"))
	each(c.checks, metric(counter, "checks_total", "Consistency checks of one cloud.", "result"))
	each(c.failovers, metric(counter, "failovers_total", "Failovers that have ended.", "outcome"))
	out <- c.took

	state := metric(gauge, "session_state", "1 for the state that a session is in.", "session", "state")
	sessions, pending, troubled := e.Status().Sessions, 0.0, 0.0
	for _, s := range sessions {
		for _, is := range []State{Unknown, Backup, Master} {
			state(one(s.State == is), s.Name, string(is))
		}
		for _, a := range s.Actions {
			pending += one(a.Phase == Writing || a.Phase == Written)
			troubled += one(!a.Trouble.IsZero())
		}
	}
	metric(gauge, "actions_pending", "Actions of master sessions that the cloud does not show yet.")(pending)
	metric(gauge, "actions_failing", "Actions whose last write or check failed.")(troubled)
}

func each[K ~string](values map[K]float64, put func(float64, ...string)) {
	for label, v := range values {
		put(v, string(label))
	}
}

func one(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
