package api

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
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

	gaugeHostReasons   = gauge("hosts_by_reason", "Hosts that are not healthy, by why.", "state", "code")
	gaugeServerReasons = gauge("servers_by_reason", "Servers of open incidents that ran when their host failed, by why they have their status.", "status", "code")

	gaugeConditions    = gauge("hosts_in_condition", "Hosts that take no servers, by why.", "condition")
	gaugeHostCondition = gauge("host_condition", "1 for the condition that a host is in, if any.", "host", "condition")
	gaugeHostDomain    = gauge("host_domain", "1 for a host's fault domain, if it has one.", "host", "domain")
	gaugeJobs          = gauge("jobs", "Open jobs.", "kind")
	gaugeJobServers    = gauge("job_servers", "Servers of open jobs.", "status")
	gaugeDisplaced     = gauge("displaced_servers", "Servers outside their home fault domain.")
	gaugeCrashed       = gauge("crashed_guests", "Guests that crashed lately, and are restarted or have been given up.", "state")
	gaugeRelaxed       = gauge("relaxed_groups", "Server groups whose policy is set aside just now.")
)

var serverStatuses = []move.Status{
	move.Queued, move.Waiting, move.Moving, move.Stopping, move.Moved, move.Left, move.Failed, move.Restarting, move.Restarted, move.Stopped, move.Deleted,
}

var jobKinds = []maintenance.Kind{maintenance.Drain, maintenance.Release, maintenance.Move, maintenance.Heal, maintenance.Return}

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
		out.reasons(s.Hosts)
		out.plannedWork(s)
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

// counted has a series for each label, also at zero.
func counted[L ~string](out samples, d *prometheus.Desc, labels []L, counts map[L]float64) {
	for _, label := range labels {
		out.value(d, counts[label], string(label))
	}
}

func (out samples) hosts(hosts []compute.HostStatus) {
	states, conditions, servers := map[compute.HostState]float64{}, map[compute.Condition]float64{}, map[move.Status]float64{}
	for _, h := range hosts {
		states[h.State]++
		out.flag(gaugeHostState, true, h.Name, string(h.State))
		out.flag(gaugeProtected, h.Protected, h.Name)
		if h.Condition != "" {
			conditions[h.Condition]++
			out.flag(gaugeHostCondition, true, h.Name, string(h.Condition))
		}
		if h.Domain != "" {
			out.flag(gaugeHostDomain, true, h.Name, h.Domain)
		}
		for _, m := range h.Servers {
			servers[m.Status]++
		}
	}
	counted(out, gaugeHosts, compute.HostStates, states)
	counted(out, gaugeConditions, compute.Conditions, conditions)
	counted(out, gaugeServers, serverStatuses, servers)
}

// reasons has a series for each code, and none for each host or server.
func (out samples) reasons(hosts []compute.HostStatus) {
	type series struct {
		gauge       *prometheus.Desc
		state, code string
	}
	counts := map[series]float64{}
	for _, h := range hosts {
		if !h.Why.IsZero() {
			counts[series{gaugeHostReasons, string(h.State), h.Why.Code}]++
		}
		for _, m := range h.Servers {
			if m.WasRunning {
				counts[series{gaugeServerReasons, string(m.Status), m.Reason.Code}]++
			}
		}
	}
	for s, n := range counts {
		out.value(s.gauge, n, s.state, s.code)
	}
}

func (out samples) plannedWork(s *compute.Status) {
	kinds, servers, gaveUp := map[maintenance.Kind]float64{}, map[move.Status]float64{}, 0.0
	for _, job := range s.Jobs {
		kinds[job.Kind]++
		for _, m := range job.Servers {
			servers[m.Status]++
		}
	}
	for _, crash := range s.Crashed {
		gaveUp += flagValue(crash.GaveUp)
	}
	counted(out, gaugeJobs, jobKinds, kinds)
	counted(out, gaugeJobServers, serverStatuses, servers)
	out.value(gaugeCrashed, float64(len(s.Crashed))-gaveUp, "restarting")
	out.value(gaugeCrashed, gaveUp, "given-up")
	out.value(gaugeDisplaced, float64(len(s.Displaced)))
	out.value(gaugeRelaxed, float64(len(s.Relaxed)))
}
