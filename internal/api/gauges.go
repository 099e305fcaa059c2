package api

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// scrapeWait is well under Prometheus's default timeout of 10 s.
const scrapeWait = 2 * time.Second

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("lifeboat_"+name, help, labels, nil)
}

var (
	gaugeStatusUp  = gauge("status_up", "1 if the loop answered this scrape. At 0 the gauges of its status are absent.")
	gaugeArmed     = gauge("armed", "1 if a failed host would be fenced now.")
	gaugeDryRun    = gauge("dry_run", "1 during a dry run.")
	gaugePaused    = gauge("paused", "1 if all hosts are paused.")
	gaugeHolds     = gauge("holds", "Holds that stop new fencing.", "code")
	gaugeWarnings  = gauge("warnings", "Warnings, of the daemon and of its hosts.", "code")
	gaugeNovaAge   = gauge("nova_observation_age_seconds", "Time since Nova last answered; +Inf if it never has.")
	gaugeHosts     = gauge("hosts", "Hosts in each state.", "state")
	gaugeHostState = gauge("host_state", "1 for the state that a host is in.", "host", "state")
	gaugeProtected = gauge("host_protected", "1 if the host has a fence device that answers.", "host")
	gaugeHostPause = gauge("host_paused", "1 for each host that is paused by name.", "host")
	gaugeServers   = gauge("servers", "Servers of open incidents.", "status")
)

var serverStatuses = []move.Status{
	move.Queued, move.Waiting, move.Moving, move.Stopping, move.Moved, move.Left, move.Failed, move.Restarting, move.Restarted, move.Deleted,
}

// statusCollector reads the gauges from the loop at each scrape.
type statusCollector struct {
	compute Compute
	// asking admits one call at a time, so a hung loop strands one goroutine and not one per scrape.
	asking chan struct{}
}

// Gauges returns the metrics that are read from c's status.
func Gauges(c Compute) prometheus.Collector {
	return statusCollector{compute: c, asking: make(chan struct{}, 1)}
}

// Describe sends nothing, which makes the collector unchecked: its series come and go.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(ch chan<- prometheus.Metric) {
	out := samples(ch)
	s := c.status()
	out.flag(gaugeStatusUp, s != nil)
	if s != nil {
		out.overall(s)
		out.hosts(s.Hosts)
	}
}

// status returns nil if the loop does not answer in time.
func (c statusCollector) status() *compute.Status {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	select {
	case c.asking <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	answer := make(chan *compute.Status, 1)
	go func() {
		defer func() { <-c.asking }()
		defer close(answer)
		if s, err := c.compute.Status(ctx); err == nil {
			answer <- &s
		}
	}()
	select {
	case s := <-answer:
		return s
	case <-ctx.Done():
		return nil
	}
}

type samples chan<- prometheus.Metric

func (out samples) value(d *prometheus.Desc, v float64, labels ...string) {
	for i, l := range labels {
		labels[i] = strings.ToValidUTF8(l, "\uFFFD")
	}
	out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
}

func (out samples) flag(d *prometheus.Desc, set bool, labels ...string) {
	out.value(d, flagValue(set), labels...)
}

func (out samples) byCode(d *prometheus.Desc, reasons []reason.Reason) {
	counts := map[string]float64{}
	for _, r := range reasons {
		counts[r.Code]++
	}
	for code, n := range counts {
		out.value(d, n, code)
	}
}

func (out samples) overall(s *compute.Status) {
	out.flag(gaugeArmed, s.Armed)
	out.flag(gaugeDryRun, s.DryRun)
	out.byCode(gaugeHolds, s.Holds)

	warnings := append([]reason.Reason{}, s.Warnings...)
	for _, h := range s.Hosts {
		warnings = append(warnings, h.Warnings...)
	}
	out.byCode(gaugeWarnings, warnings)

	all := false
	for _, p := range s.Pauses {
		if p.Host == "" {
			all = true
		} else {
			out.flag(gaugeHostPause, true, p.Host)
		}
	}
	out.flag(gaugePaused, all)

	age := math.Inf(1)
	if !s.Observed.IsZero() {
		age = s.At.Sub(s.Observed).Seconds()
	}
	out.value(gaugeNovaAge, age)
}

func (out samples) hosts(hosts []compute.HostStatus) {
	states, servers := map[compute.HostState]float64{}, map[move.Status]float64{}
	for _, h := range hosts {
		states[h.State]++
		out.flag(gaugeHostState, true, h.Name, string(h.State))
		out.flag(gaugeProtected, h.Protected, h.Name)
		for _, m := range h.Servers {
			servers[m.Status]++
		}
	}
	for _, state := range compute.HostStates {
		out.value(gaugeHosts, states[state], string(state))
	}
	for _, status := range serverStatuses {
		out.value(gaugeServers, servers[status], string(status))
	}
}
