//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// The drop-in gets only InstanceHA's files and variables. One host crashes while
// it finishes another's recovery, which saves a minute.
func TestAsInstanceHA(t *testing.T) {
	own := labs.take(t)
	s := prepare(t, own, func(binary, dir string) (*harness.Daemon, error) {
		return own.NewDropIn(binary, dir, harness.Keys{"POLL": "45", "DELTA": "30", "THRESHOLD": "50", "SMART_EVACUATION": "true",
			"WORKERS": "4", "RESERVED_HOSTS": "true", "FORCE_RESERVED_HOST_EVACUATION": "true"})
	})
	abandoned, host, spares := lab.Hosts[0], lab.Hosts[2], lab.Hosts[4:]
	tagged := tagOutOfSight(t, own)
	byFlavor := s.boot(2, host, "--flavor", tagged.flavor)
	byImage := s.boot(1, host, "--flavor", "small", "--image", tagged.image)
	untagged := s.boot(1, host, "--flavor", "small")
	running, stopped := []string{byFlavor[0], byImage[0]}, byFlavor[1:]
	check(t, s.lab.Act(t.Context(), stopped[0], "os-stop", nil))
	for _, spare := range spares {
		check(t, s.lab.UpdateService(t.Context(), s.service(spare), harness.JSON{"status": "disabled", "disabled_reason": "reserved"}))
	}
	halfDone, inherited := s.leaveHalfDone(abandoned, lab.Hosts[1])
	s.awaitServers(stopped, "SHUTOFF", on(host))

	check(t, s.daemon.Start())
	crash := s.fail("crash", host)
	onSpare := on(spares...)
	s.awaitServers(running, "ACTIVE", onSpare)
	s.awaitServers(stopped, "SHUTOFF", onSpare)
	s.restartedInPlace(crash, untagged)
	s.awaitServers(inherited[1:], "ACTIVE", onSpare)
	s.awaitInService(crash)
	s.awaitInService(halfDone)
	s.movedOnce(crash, slices.Concat(running, stopped))
	s.movedOnce(halfDone, inherited)
	s.untouched(halfDone.at, host, abandoned)

	servers := s.servers()
	if server := servers[stopped[0]]; server.Status != "SHUTOFF" {
		t.Errorf("the stopped server is %+v", server)
	}
	if server := servers[inherited[1]]; server.Locked {
		t.Errorf("InstanceHA's lock is still on %+v", server)
	}
	if spare := servers[running[0]].Host; spare == servers[inherited[1]].Host {
		t.Errorf("both recoveries took the spare %s", spare)
	}
	for _, f := range []failure{crash, halfDone} {
		s.markedAsInstanceHA(f)
	}
	s.awaitPage("/", "")
	s.awaitPage("/healthz", "ok")
	s.awaitPage("/metrics",
		fmt.Sprintf(`instanceha_host_down_total{host=%q} 1`, host),
		fmt.Sprintf(`instanceha_fencing_total{host=%q,result="succeeded"} 1`, host),
		fmt.Sprintf(`instanceha_evacuation_total{host=%q,result="succeeded"} 1`, host),
		fmt.Sprintf(`instanceha_instance_evacuation_total{host=%q,result="succeeded"} 3`, host),
		fmt.Sprintf(`instanceha_recovery_completed_total{host=%q} 1`, host),
		fmt.Sprintf(`instanceha_host_reenabled_total{host=%q} 1`, host),
		fmt.Sprintf(`instanceha_host_reenabled_total{host=%q} 1`, abandoned),
		`instanceha_hosts_processing 0`)
}

// leaveHalfDone does what InstanceHA would have done before it was killed. Of
// the servers, the first has moved, the second is locked, and the third is untouched.
func (s story) leaveHalfDone(host, dest string) (failure, []string) {
	s.Helper()
	ctx, ids := s.Context(), s.boot(3, host)
	f := failure{host, time.Now()}
	check(s.T, s.lab.Run(ctx, "chassis", host, "set", "power", "0"))
	check(s.T, s.lab.UpdateService(ctx, s.service(host), harness.JSON{"forced_down": true, "status": "disabled",
		"disabled_reason": "instanceha evacuation: " + f.at.UTC().Format(instanceHATime)}))
	check(s.T, s.lab.Act(ctx, ids[0], "evacuate", harness.JSON{"host": dest}))
	check(s.T, s.lab.Act(ctx, ids[1], "lock", harness.JSON{"locked_reason": "instanceha-evacuation"}))
	s.awaitServers(ids[:1], "ACTIVE", f.elsewhere)
	return f, ids
}

// instanceHATime is Python's isoformat.
const instanceHATime = "2006-01-02T15:04:05.000000-07:00"

// markedAsInstanceHA checks the disable reasons that a host went through.
func (s story) markedAsInstanceHA(f failure) {
	s.Helper()
	var markers []string
	for _, e := range s.events(f.at).On(f.host).Named("disabled") {
		marker, stamp, _ := strings.Cut(strings.Join(e.Args, " "), ": ")
		if _, err := time.Parse(instanceHATime, stamp); err != nil {
			s.Errorf("%s: %v", e, err)
		}
		markers = append(markers, marker)
	}
	if want := []string{"instanceha evacuation", "instanceha evacuation complete"}; !slices.Equal(slices.Compact(markers), want) {
		s.Errorf("%s was marked %q, want %q", f.host, markers, want)
	}
}

// awaitPage waits until the daemon answers 200 with these lines. An empty line matches any page.
func (s story) awaitPage(path string, lines ...string) {
	s.Helper()
	check(s.T, harness.Await(s.Context(), 10*time.Second, func() error {
		resp, err := http.Get("http://" + s.daemon.HTTP + path)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		for _, line := range lines {
			if resp.StatusCode != http.StatusOK || !slices.Contains(strings.Split(string(body)+"\n", "\n"), line) {
				return fmt.Errorf("%s lacks %q: %s\n%s", path, line, resp.Status, body)
			}
		}
		return err
	}))
}
