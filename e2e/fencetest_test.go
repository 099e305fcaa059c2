//go:build e2e

package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/fence/neighbour"
)

func TestFenceTest(t *testing.T) {
	s := unstarted(t, harness.Config{})
	right, one, other, busy := s.lab.Hosts[0], s.lab.Hosts[1], s.lab.Hosts[2], s.lab.Hosts[3]
	config, err := os.ReadFile(s.daemon.ConfigFile())
	check(t, err)
	config = []byte(strings.NewReplacer(one+":", other+":", other+":", one+":").Replace(string(config)))
	check(t, os.WriteFile(s.daemon.ConfigFile(), config, 0o600))
	check(t, s.daemon.Start())
	s.boot(1, busy)
	check(t, s.daemon.AwaitWitnesses(t.Context(), right, one, other))
	for _, host := range []string{right, one, other} {
		s.lifeboat(0, "host", "lock", host, "--yes")
		s.lifeboat(0, "host", "maintain", host, "--yes")
	}
	began := time.Now()
	test := func(wantExit int, host string, flags ...string) string {
		t.Helper()
		return s.lifeboat(wantExit, append([]string{"host", "fence-test", host}, flags...)...)
	}

	if macs := slices.Collect(maps.Values(neighbour.Table())); !slices.Contains(macs, "02:00:00:00:01:01") {
		t.Errorf("the MAC of %s is not among %v", right, macs)
	}
	// IPMI tells a GUID, which no host shows.
	s.says(test(3, right), "UUID", "NOT PROVED", "nothing could be compared")
	s.says(test(1, busy, "--power-off", "--yes"), "runs 1 server", "not in maintenance")
	s.says(test(2, right, "--power-off"), "ANOTHER MACHINE")
	if offs := s.events(began).Named("power-off"); len(offs) > 0 {
		t.Fatalf("switched off without consent:\n%s", offs)
	}

	s.says(test(0, right, "--power-off", "--yes"), "Passed")
	s.says(test(0, right), "Power-off test passed")
	s.says(test(3, one, "--power-off", "--yes"), "FAILED", one+" and "+other+" look swapped")
	s.says(test(3, other, "--power-off", "--yes"), "FAILED", other+" and "+one+" are swapped")

	events := s.events(began)
	for _, host := range []string{right, one, other} {
		if len(events.On(host).Named("power-off")) != 1 || len(events.On(host).Named("power-on")) != 1 {
			t.Errorf("%s was not switched off and on once", host)
		}
	}
	if offs := events.Named("power-off"); len(offs) != 3 {
		t.Errorf("other hosts were switched off:\n%s", offs)
	}
}
