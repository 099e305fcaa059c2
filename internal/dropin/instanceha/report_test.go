package instanceha

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
)

func TestARecoveryInInstanceHAsWords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrial(t)
		r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: 20 * time.Second})
		r.server(sim.ServerSpec{Name: "off", Host: "c1", SpawnTime: 40 * time.Second, State: sim.Stopped})
		r.fail(r.world.Crash, 10*time.Second, "c1")
		_, during := r.get("/metrics")
		contains(t, during+r.flags("c1"), "instanceha_hosts_processing 1\n", "c1 forced down, instanceha evacuation")
		time.Sleep(3 * time.Minute)
		want := []string{"Normal ServiceStarted [cluster]", "Warning HostDown [c1]"}
		for reason := range strings.FieldsSeq(`FencingStarted FencingSucceeded EvacuationStarted InstanceEvacuationStarted InstanceEvacuationStarted
			InstanceEvacuationSucceeded InstanceEvacuationSucceeded EvacuationSucceeded RecoveryCompleted HostReenabled`) {
			want = append(want, "Normal "+reason+" [c1]")
		}
		if got := r.told(); !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if off, _ := r.world.Server("off"); off.Host == "c1" || off.State != sim.Stopped {
			t.Errorf("%+v", off)
		}
		_, scrape := r.get("/metrics")
		for line := range strings.Lines(`fencing_total{host="c1",result="started"} 1
			fencing_total{host="c1",result="succeeded"} 1
			evacuation_total{host="c1",result="started"} 1
			evacuation_total{host="c1",result="succeeded"} 1
			instance_evacuation_total{host="c1",result="started"} 2
			instance_evacuation_total{host="c1",result="succeeded"} 2
			instance_evacuation_duration_seconds_bucket{host="c1",le="10"} 0
			instance_evacuation_duration_seconds_bucket{host="c1",le="30"} 1
			instance_evacuation_duration_seconds_bucket{host="c1",le="60"} 2
			host_down_total{host="c1"} 1
			host_reenabled_total{host="c1"} 1
			recovery_completed_total{host="c1"} 1
			poll_cycles_total{result="error"} 0
			heartbeat_rejected_total{reason="hmac_failed"} 0
			hosts_processing 0
			k8s_api_reachable 1
			`) {
			contains(t, scrape, "\ninstanceha_"+strings.TrimLeft(line, "\t"))
		}
		contains(t, scrape, `instanceha_poll_duration_seconds_bucket{le="300"}`, "\nlifeboat_incidents_total 1\n")
	})
}

func TestTroubleInInstanceHAsWords(t *testing.T) {
	for _, c := range []struct {
		events, metric string
		keys           []string
		story          func(*trial) string
	}{
		{"ThresholdExceeded [cluster]", "threshold_exceeded_total 2", []string{"THRESHOLD: 20"}, twoCrash},
		{"FencingRateLimited [c", "fencing_rate_limited_total 1", []string{"MAX_HOSTS_PER_CYCLE: 1"}, twoCrash},
		{"HostReachable [c1]", `host_reachable_total{host="c1"} 4`, nil, agentDies},
		{"HeartbeatCliff [cluster], HeartbeatCliffExpired [cluster]", "heartbeat_cliff_total 3", []string{heartbeats}, cliff},
		{"InstanceEvacuationFailed [c1], EvacuationFailed [c1]", `instance_evacuation_total{host="c1",result="failed"} 1`, nil, failingMove},
		{"EvacuationFailed [c1]", `evacuation_total{host="c1",result="failed"} 1`, nil, localDiskBeside},
		{"FencingFailed [c1]", `fencing_total{host="c1",result="failed"} 1`, []string{"FENCING_TIMEOUT: 5"}, slowBMC},
		{"AggregateThresholdExceeded [ha]", `aggregate_threshold_exceeded_total{aggregate="ha"} 1`, nil, func(r *trial) string {
			r.world.LabelAggregate("ha", map[string]string{"instanceha:max_failures": "0"})
			return crash(r)
		}},
		{"AllServicesStale [cluster]", "all_services_stale_total 1", nil, func(r *trial) string {
			r.fail(r.world.Hang, 30*time.Second, "c1", "c2", "c3", "c4", "c5", "c6")
			return ""
		}},
		{"ProcessingFailed [c1]", `processing_failed_total{host="c1"} 1`, nil, func(r *trial) string {
			r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: time.Minute})
			r.fail(r.world.Crash, 10*time.Second, "c1")
			r.fail(func(host string) error { return r.world.SetBMC(host, sim.Down) }, 30*time.Second, "c1")
			return ""
		}},
		{"OrphanedHostRecovered [c1]", "orphaned_host_recovered_total 1", nil, func(r *trial) string {
			r.servers("c1", "a")
			for host, marker := range map[string]string{"c1": "instanceha evacuation: ", "c2": "instanceha evacuation complete: "} {
				must(r.t, errors.Join(r.world.Disable(host, marker+"2000-01-01T00:00:00"), r.world.Crash(host), r.world.ForceDown(host, true)))
			}
			r.start()
			return ""
		}},
	} {
		t.Run(strings.Fields(c.events)[0], func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				r := newTrial(t)
				r.keys(c.keys...)
				c.story(r)
				told := strings.Join(r.told(), "\n")
				for want := range strings.SplitSeq(c.events, ", ") {
					if strings.Count(told, "Warning "+want) != 1 {
						t.Errorf("want %s once, in:\n%s", want, told)
					}
				}
				if strings.Contains(told, " EvacuationFailed") && strings.Contains(told, "RecoveryCompleted") {
					t.Errorf("it both failed and completed:\n%s", told)
				}
				if _, scrape := r.get("/metrics"); !strings.Contains(scrape, "\ninstanceha_"+c.metric+"\n") {
					_, got, _ := strings.Cut(scrape, "\ninstanceha_"+strings.Fields(c.metric)[0])
					t.Errorf("want %s, got %.4q", c.metric, got)
				}
			})
		})
	}
}

// localDiskBeside has one server that moves, and one whose local disk keeps it behind.
func localDiskBeside(r *trial) string {
	r.server(sim.ServerSpec{Name: "local", Host: "c1", LocalDisk: true})
	return crash(r)
}

func TestHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrial(t)
		check := func(when, want string, gauges ...string) {
			t.Helper()
			live, hash := r.get("/anything")
			ready, word := r.get("/healthz")
			if got := fmt.Sprint(ready, " ", word); live != http.StatusOK || len(hash) != 64 || got != want {
				t.Errorf("%s: / gives %d %q, and /healthz %s", when, live, hash, got)
			}
			_, scrape := r.get("/metrics")
			contains(t, scrape, gauges...)
		}
		must(t, r.world.SetPart(sim.NovaAPI, sim.Down))
		r.start()
		check("before a good poll", "503 not ready")
		nova := func(h sim.Health) {
			must(t, r.world.SetPart(sim.NovaAPI, h))
			time.Sleep(time.Minute)
		}
		nova(sim.Up)
		check("after one", "200 ok", "instanceha_poll_consecutive_failures 0\n")
		nova(sim.Down)
		check("without Nova", "503 not ready")
		nova(sim.Up)
		r.set(func() { r.apiDown = true })
		time.Sleep(15 * time.Second)
		check("after one failed ping", "200 ok", "instanceha_k8s_api_reachable 1\n")
		time.Sleep(30 * time.Second)
		check("after three", "503 not ready", "instanceha_k8s_api_reachable 0\n")
		r.set(func() { r.apiDown = false })
		time.Sleep(15 * time.Second)
		check("with Kubernetes back", "200 ok", "instanceha_k8s_api_reachable 1\n")
	})
}

func TestAHungLoopFailsLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrial(t)
		r.start()
		stall := make(chan struct{})
		r.set(func() { r.stall = stall })
		time.Sleep(20 * time.Second)
		contains(t, fmt.Sprintln(r.get("/")), "500 the loop has not run")
		contains(t, fmt.Sprintln(r.get("/healthz")), "503 not ready")
		close(stall)
		time.Sleep(5 * time.Second)
		if status, body := r.get("/"); status != http.StatusOK {
			t.Errorf("once the loop runs again: %d %s", status, body)
		}
	})
}

func TestAMoveThatInstanceHABeganIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrial(t)
		r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: 2 * time.Minute})
		must(t, errors.Join(r.world.Crash("c1"), r.world.ForceDown("c1", true), r.world.Disable("c1", "instanceha evacuation: 2000-01-01T00:00:00")))
		_, login, err := load(r.source())
		must(t, err)
		instanceHA, err := openstack.New(login, r)
		must(t, err)
		a, _ := r.world.Server("a")
		must(t, instanceHA.Evacuate(t.Context(), a.ID, ""))
		r.start()
		time.Sleep(3 * time.Minute)
		told := strings.Join(r.told(), "\n")
		contains(t, told, "Normal InstanceEvacuationResumed [c1]", "Normal InstanceEvacuationSucceeded [c1]")
		if a, _ = r.world.Server("a"); a.Rebuilds != 1 || strings.Contains(told, "InstanceEvacuationStarted") {
			t.Errorf("%d rebuilds, and:\n%s", a.Rebuilds, told)
		}
	})
}

func TestKubernetesNeverDelaysARecovery(t *testing.T) {
	for warning, spoil := range map[string]func(*trial){
		"events are dropped until one is accepted": func(r *trial) { r.eventsErr = errors.New("forbidden") },
		"takes events too slowly":                  func(r *trial) { r.eventsLag = time.Hour },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newTrial(t)
			spoil(r)
			r.start()
			if r.eventsLag > 0 {
				for range 2 * maxQueued {
					r.service.cluster.send(notice{})
				}
			}
			if got := crash(r); got != "evacuate 0s" || r.logged(warning) != 1 {
				t.Errorf("%s, and %d times %q", got, r.logged(warning), warning)
			}
		})
	}
}
