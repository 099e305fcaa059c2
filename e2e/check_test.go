//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	checks "lifeboat/internal/check"
)

// troubles runs check, and returns its report with the subjects of each trouble: servers by ID, others by name.
func (s story) troubles(wantExit int) (report checks.Report, found map[string][]string) {
	s.Helper()
	check(s.T, json.Unmarshal([]byte(s.lifeboat(wantExit, "check", "--json")), &report))
	found = map[string][]string{}
	for _, f := range report.Findings {
		if f.Severity != checks.Trouble {
			continue
		}
		names := found[f.Code]
		for _, subject := range f.Subjects {
			if names = append(names, subject.Name); subject.ID != "" {
				names[len(names)-1] = subject.ID
			}
		}
		found[f.Code] = slices.Sorted(slices.Values(names))
	}
	return report, found
}

// rewrite replaces what a pattern matches in lifeboat.yaml.
func (s story) rewrite(pattern, with string) {
	s.Helper()
	old, err := os.ReadFile(s.daemon.ConfigFile())
	check(s.T, err)
	next := regexp.MustCompile(pattern).ReplaceAll(old, []byte(with))
	if string(next) == string(old) {
		s.Fatalf("%s is not in:\n%s", pattern, old)
	}
	check(s.T, os.WriteFile(s.daemon.ConfigFile(), next, 0o600))
}

func TestCheckFindsPlantedProblems(t *testing.T) {
	s := unstarted(t, harness.Config{})
	hosts := s.lab.Hosts
	check(t, s.daemon.UseGroupDatabase("", ""))
	s.addLargeFlavors()
	var plain, resized, pair, fillers []string
	s.together(map[string]func(story){
		"plain":   func(s story) { plain = s.boot(1, hosts[5], "--flavor", "small", "--image", "tiny") },
		"resized": func(s story) { resized = s.boot(1, hosts[5], "--flavor", "small-ha") },
		"pair": func(s story) {
			pair = s.boot(2, hosts[5], "--flavor", "small-ha", "--group", s.newGroup(harness.JSON{"name": "pair", "policy": "affinity"}))
		},
	})
	clean, _ := s.troubles(0)
	if len(clean.Findings) > 0 || clean.Compute.Tally != (checks.Tally{Protected: 4}) || len(clean.Compute.Domains) != 3 {
		t.Errorf("a clean cloud gives %+v and %+v", clean.Findings, clean.Compute)
	}
	if _, err := os.Stat(s.daemon.StoreDir()); err == nil {
		t.Error("the check made a store")
	}

	s.together(map[string]func(story){
		"resize": func(s story) {
			s.nova(http.MethodPost, "servers/"+resized[0]+"/action", harness.JSON{"migrate": harness.JSON{}})
			s.awaitServers(resized, "VERIFY_RESIZE", on(hosts...))
		},
		"fill": func(s story) {
			var reply struct {
				Server struct {
					ID    string
					Image struct{ ID string }
				}
			}
			check(s.T, s.lab.Nova(s.Context(), http.MethodGet, "servers/"+plain[0], nil, &reply))
			for _, host := range hosts {
				check(s.T, s.lab.Nova(s.Context(), http.MethodPost, "servers", harness.JSON{"server": harness.JSON{"name": "filler", "host": host,
					"flavorRef": filler, "imageRef": reply.Server.Image.ID, "networks": "none", "metadata": harness.JSON{"evacuable": "true"}}}, &reply))
				fillers = append(fillers, reply.Server.ID)
			}
			s.awaitServers(fillers, "ACTIVE", on(hosts...))
		},
		"firewall": func(s story) { check(s.T, s.lab.Run(s.Context(), "cut", hosts[4])) },
	})
	check(t, s.daemon.Configure(harness.Config{LocalDisks: true, Unfenced: hosts[:1]}))
	check(t, s.daemon.UseGroupDatabase("", ""))
	s.rewrite(`(compute-02.*)password_file: [^}]*`, "${1}password: wrong")
	// Under another name, the config file cannot tell that this is compute-03's BMC.
	s.rewrite(`(?s)(compute-03[^\n]*127.0.0.1:(\d+).*compute-04[^\n]*)127.0.0.1:\d+`, "${1}localhost:${2}")
	s.rewrite(`\nfencing:\n`, "\nfencing:\n  compute-99: {agent: ipmi, address: \"127.0.0.1:1\", username: admin, password: unused}\n")
	s.rewrite(`\ncompute:\n`, "\ncompute:\n  shared_storage: [ceph]\n")
	s.rewrite(`mysql://lifeboat@`, "mysql://nobody@")
	want := map[string][]string{
		"no-device": hosts[:1], "bmc-failing": hosts[1:2], "bmc-shared": hosts[2:4], "no-probe": hosts[4:5],
		"no-such-host": nil, "no-such-aggregate": nil, "group-database": nil,
		"local-disk": plain, "resized": resized, "group-policy": slices.Sorted(slices.Values(pair)), "no-room": slices.Sorted(slices.Values(fillers)),
	}
	began := time.Now()
	wantPlanted := func(byDaemon bool) {
		t.Helper()
		if report, got := s.troubles(3); !maps.EqualFunc(got, want, slices.Equal) || (report.Daemon != "") != byDaemon {
			t.Errorf("daemon %q finds\n%v, want\n%v", report.Daemon, got, want)
		}
	}
	wantPlanted(false)
	check(t, s.daemon.Start())
	check(t, harness.AwaitListener(s.Context(), s.daemon.HTTP))
	s.await(func() error { _, err := s.daemon.Status(s.Context()); return err })
	wantPlanted(true)
	s.awaitPage("/metrics", "lifeboat_check_trouble 1", fmt.Sprintf(`lifeboat_check_host_stranded_servers{host=%q} 1`, hosts[0]))

	// A file that the daemon has not loaded is checked by the command itself.
	s.rewrite(`cloud: overcloud`, "cloud: demo")
	s.says(s.lifeboat(3, "check"), "[not-admin]", "[cloud-unread]", "[other-settings]")
	if events := s.events(began); len(events) > 0 {
		t.Errorf("the checks changed something:\n%s", strings.TrimSpace(events.String()))
	}
}
