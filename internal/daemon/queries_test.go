package daemon

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/api/querytest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/config"
	"lifeboat/internal/lease"
	"lifeboat/internal/reason"
)

// The provision role needs a network link to start, and has this test in its own package.
func TestAlertsAndPanelsNameRealMetrics(t *testing.T) {
	const id = "11111111-2222-3333-4444-555555555555"
	s := newSite(t)
	s.write("key", strings.Repeat("ab", 32))
	s.configure(`compute: {cloud: test, probe: {method: none}, kdump: {listen: "127.0.0.1:0"}, heartbeat: {listen: "127.0.0.1:0", key_file: key}}`,
		"webhooks: [{url: "+s.cloud+"}]",
		`router: {listen: "127.0.0.1:0", neutron: {cloud: test}, groups: [{interface: eth0, vrid: 1, actions: [{neutron_floating_ip: {id: `+id+`, port: `+id+`}}]}]}`)
	d, _ := s.start()
	_, checked, _ := startChecked(t, config.Check{}, 0)
	eventually(t, "a check", func() bool {
		_, err := api.NewLocalClient(checked.Handler()).Check(api.WithCaller(t.Context(), "test"))
		return err == nil && slices.Contains(checkSeries(t, checked), "servers protected=2")
	})

	// Some series exist only in trouble, or on a shared store.
	why := reason.Reason{Code: "any"}
	troubled := compute.Status{Holds: []reason.Reason{why}, Pauses: []compute.Pause{{Host: "c1"}},
		Hosts: []compute.HostStatus{{Name: "c1", Why: why, Servers: []move.Move{{WasRunning: true}}}}}
	rest := prometheus.NewRegistry()
	rest.MustRegister(api.Gauges(&apitest.Compute{View: troubled}), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		leaderGauges{&computeRole{election: &election{elector: lease.New(lease.Config{})}}})
	querytest.Check(t, func(metric string) bool { return !strings.HasPrefix(metric, "lifeboat_provision_") }, d.Metrics(), checked.Metrics(), rest)
}
