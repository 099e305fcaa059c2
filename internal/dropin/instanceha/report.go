package instanceha

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
)

// notice is an event in InstanceHA's words.
type notice struct {
	reason, subject, text string
	warning               bool
}

// wholeCloud is the subject of a notice about no single host or aggregate.
const wholeCloud = "cluster"

// reporter retells the controller's events as InstanceHA's metrics and notices.
// Only the controller's loop calls it.
type reporter struct {
	metrics   *metrics
	send      func(notice) // never blocks
	incidents map[string]*progress
}

// progress is what has been told of one incident.
type progress struct {
	adopted, evacuated, enabled bool
	// sent holds when each server's first request went, until it has landed.
	sent map[string]time.Time
	// behind holds the selected servers that ran and have not moved.
	behind map[string]bool
}

func (r *reporter) observe(e compute.Event) {
	p := r.incidents[e.Incident]
	if p == nil {
		p = &progress{sent: map[string]time.Time{}, behind: map[string]bool{}}
		r.incidents[e.Incident] = p
	}
	if e.Server != nil {
		r.server(e, p)
		return
	}
	r.step(e, p)
	if e.Entered {
		r.phase(e, p)
	}
}

func (r *reporter) normal(c prometheus.Counter, reason, host, text string) {
	c.Inc()
	r.send(notice{reason: reason, subject: host, text: text})
}

func (r *reporter) warning(c prometheus.Counter, reason, host, text string) {
	c.Inc()
	r.send(notice{reason: reason, subject: host, text: text, warning: true})
}

func (r *reporter) step(e compute.Event, p *progress) {
	m, host, text := r.metrics, e.Host, e.Step.String()
	// Only the step after an adoption shows whether any work was left.
	if p.adopted && e.Step.Phase != recovery.Rejoining {
		r.warning(m.orphaned, "OrphanedHostRecovered", host, "carrying on a recovery that was left unfinished")
	}
	p.adopted = e.Step.Code == "adopted"
	switch e.Step.Code {
	case "fell-silent", "failed-again":
		r.warning(m.down.WithLabelValues(host), "HostDown", host, "the host has failed")
	case "rate-limited":
		r.warning(m.rateLimited, "FencingRateLimited", host, text)
	case "fence-failed", "no-device", "wrong-bmc":
		r.warning(m.fencing.WithLabelValues(host, failed), "FencingFailed", host, text)
	case "survey-failed", "force-down-failed", "power-on-failed", "rejoin-failed", "proof-stale":
		r.warning(m.processingFailed.WithLabelValues(host), "ProcessingFailed", host, text)
	case "enabling":
		p.enabled = true
	}
}

func (r *reporter) phase(e compute.Event, p *progress) {
	m, host, text := r.metrics, e.Host, e.Step.String()
	switch e.Step.Phase {
	case recovery.Fencing:
		r.normal(m.fencing.WithLabelValues(host, started), "FencingStarted", host, text)
	case recovery.Fenced:
		r.normal(m.fencing.WithLabelValues(host, succeeded), "FencingSucceeded", host, text)
	case recovery.Moving:
		r.normal(m.evacuation.WithLabelValues(host, started), "EvacuationStarted", host, text)
	case recovery.Moved:
		if p.evacuated = len(p.behind) == 0; p.evacuated {
			r.normal(m.evacuation.WithLabelValues(host, succeeded), "EvacuationSucceeded", host, text)
		} else {
			r.warning(m.evacuation.WithLabelValues(host, failed), "EvacuationFailed", host, text)
		}
	case recovery.Rejoining:
		if p.evacuated {
			r.normal(m.completed.WithLabelValues(host), "RecoveryCompleted", host, text)
		}
		p.evacuated = false
	case recovery.Healthy:
		if p.enabled && e.Step.Code == "in-service" {
			r.normal(m.reenabled.WithLabelValues(host), "HostReenabled", host, text)
		}
		delete(r.incidents, e.Incident)
	}
}

func (r *reporter) server(e compute.Event, p *progress) {
	s, host := e.Server, e.Host
	text := fmt.Sprintf("server %s (%q): %s", s.ServerID, s.Name, s.Reason)
	count := func(result string) prometheus.Counter { return r.metrics.instance.WithLabelValues(host, result) }
	inError := s.Reason.Code == "moved-in-error"
	if p.behind[s.ServerID] = true; !inError && !recovery.Matters([]move.Move{*s}, 0) {
		delete(p.behind, s.ServerID)
	}
	first, sent := p.sent[s.ServerID]
	switch {
	case !e.Entered:
	case s.Status == move.Moving && !sent:
		p.sent[s.ServerID] = e.Step.At
		reason := "InstanceEvacuationStarted"
		if s.Reason.Code == "found-moving" {
			reason = "InstanceEvacuationResumed"
		}
		r.normal(count(started), reason, host, text)
	case inError || s.Reason.Code == "gave-up":
		delete(p.sent, s.ServerID)
		r.warning(count(failed), "InstanceEvacuationFailed", host, text)
	case s.Status == move.Moved && s.Attempts > 0:
		if sent {
			r.metrics.instanceSeconds.WithLabelValues(host).Observe(e.Step.At.Sub(first).Seconds())
		}
		r.normal(count(succeeded), "InstanceEvacuationSucceeded", host, text)
	}
}

// watcher retells what lasts, which the status shows and no event does.
type watcher struct {
	metrics *metrics
	send    func(notice)
	// cycle is how often a condition is counted. InstanceHA counts it at each
	// poll, and alerts on the counter's rate would end if it rose only once.
	cycle   time.Duration
	counted map[condition]time.Time
	// onCliff holds the hosts that a heartbeat cliff held at the last look.
	onCliff map[string]bool
}

type condition struct{ reason, subject string }

func (w *watcher) observe(s compute.Status) {
	m, counted := w.metrics, map[condition]time.Time{}
	lasts := func(c prometheus.Counter, reason, subject, text string) {
		key := condition{reason, subject}
		if _, seen := counted[key]; seen {
			return
		}
		last, known := w.counted[key]
		if !known {
			w.send(notice{reason: reason, subject: subject, text: text, warning: true})
		}
		if !known || s.At.Sub(last) >= w.cycle {
			c.Inc()
			last = s.At
		}
		counted[key] = last
	}
	for _, hold := range s.Holds {
		switch hold.Code {
		case "too-many-down":
			lasts(m.thresholdExceeded, "ThresholdExceeded", wholeCloud, hold.String())
		case "all-down":
			lasts(m.allStale, "AllServicesStale", wholeCloud, hold.String())
		}
	}
	processing, onCliff := 0, map[string]bool{}
	var released []string
	for _, h := range s.Hosts {
		switch recovery.Phase(h.State) {
		case recovery.Fencing, recovery.Fenced, recovery.Moving, recovery.Moved:
			processing++
		}
		switch h.Why.Code {
		case "agent-silent", "heartbeat-fresh":
			lasts(m.reachable.WithLabelValues(h.Name), "HostReachable", h.Name, h.Why.String())
		case "aggregate-limit":
			lasts(m.aggregateExceeded.WithLabelValues(h.Why.Subject), "AggregateThresholdExceeded", h.Why.Subject, h.Why.String())
		case "heartbeat-cliff":
			onCliff[h.Name] = true
			lasts(m.cliff, "HeartbeatCliff", wholeCloud, h.Why.String())
		default:
			if w.onCliff[h.Name] && h.Witnesses.Heartbeat == compute.Silent && h.State != compute.Held {
				released = append(released, h.Name)
			}
		}
	}
	if len(released) > 0 {
		w.send(notice{reason: "HeartbeatCliffExpired", subject: wholeCloud, warning: true,
			text: "the loss of heartbeats is now taken as real, for " + strings.Join(released, ", ")})
	}
	m.processing.Set(float64(processing))
	w.counted, w.onCliff = counted, onCliff
}
