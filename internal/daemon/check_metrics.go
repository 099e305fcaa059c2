package daemon

import (
	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/check"
)

func checkGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("lifeboat_check_"+name, help, labels, nil)
}

var (
	gaugeCheckTime     = checkGauge("timestamp_seconds", "When the latest check began. The gauges of a check are absent before the first.")
	gaugeCheckTook     = checkGauge("duration_seconds", "How long it took.")
	gaugeCheckTrouble  = checkGauge("trouble", "1 if it found trouble.")
	gaugeCheckFindings = checkGauge("findings", "What each cause affects: hosts, servers, domains or actions, and 1 for the setup.", "role", "severity", "code", "kind")
	gaugeCheckServers  = checkGauge("servers", "Servers by what would become of them if their host failed.", "protection")
	gaugeCheckHost     = checkGauge("host_stranded_servers", "Servers that would find no room if their host failed. Absent for a host with none.", "host")
	gaugeCheckDomain   = checkGauge("domain_stranded_servers", "Servers that would find no room if their fault domain failed.", "domain")
	gaugeCheckDetect   = checkGauge("slowest_detection_seconds", "The longest that a protected host could hang before it is found failed.")
)

// checkGauges has the compute role's part on the leader alone, so that sums count each finding once.
type checkGauges struct{ checker *checker }

// Describe sends nothing, since the series come and go.
func (checkGauges) Describe(chan<- *prometheus.Desc) {}

func (g checkGauges) Collect(ch chan<- prometheus.Metric) {
	parts := []*keeper{g.checker.local}
	if l := g.checker.leader(); l != nil {
		parts = append(parts, l.checks.keeper)
	}
	var reports []check.Report
	for _, part := range parts {
		kept := part.kept.Load()
		if kept == nil {
			return
		}
		reports = append(reports, *kept)
	}
	r := check.Join(reports...).Accept(g.checker.settings.Load().Accept)
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		// A name that is no valid label loses its own series, and no other.
		if m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			ch <- m
		}
	}
	trouble := 0.0
	if r.Troubled() {
		trouble = 1
	}
	send(gaugeCheckTime, float64(r.At.Unix()))
	send(gaugeCheckTook, r.Took.Seconds())
	send(gaugeCheckTrouble, trouble)
	counts := map[[4]string]int{}
	for _, f := range r.Findings {
		counts[[4]string{string(f.Role), string(f.Severity), f.Code, string(f.Kind)}] += max(f.Count, 1)
	}
	for labels, n := range counts {
		send(gaugeCheckFindings, float64(n), labels[:]...)
	}
	cloud := r.Compute
	if cloud == nil {
		return
	}
	send(gaugeCheckServers, float64(cloud.Tally.Protected), string(check.Protected))
	send(gaugeCheckServers, float64(cloud.Tally.Excluded), string(check.Excluded))
	send(gaugeCheckServers, float64(cloud.Tally.Unprotected), string(check.Unprotected))
	slowest := 0.0
	for _, h := range cloud.Hosts {
		if h.Stranded > 0 {
			send(gaugeCheckHost, float64(h.Stranded), h.Name)
		}
		if h.Protected {
			slowest = max(slowest, h.Detect.Hang.Seconds())
		}
	}
	send(gaugeCheckDetect, slowest)
	for _, d := range cloud.Domains {
		send(gaugeCheckDomain, float64(d.Stranded), d.Name)
	}
}
