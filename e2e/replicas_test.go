//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/api"
	"lifeboat/internal/kube/kubetest"
	"lifeboat/internal/store/etcd/etcdtest"
)

var allReplicaFaults = flag.Bool("replica-matrix", false, "try every fault of the leader on both stores, and hold a successor to 10 s")

// sharedStore is a real store. lines configure a replica that reaches it at an address.
type sharedStore struct {
	address string
	lines   func(address, name string) string
}

func startEtcd(t *testing.T) sharedStore {
	return sharedStore{etcdtest.Start(t, 1, "http")[0].Address, func(address, name string) string {
		return fmt.Sprintf("store: etcd://%s/%s", address, name)
	}}
}

func startKubernetes(t *testing.T) sharedStore {
	cluster := kubetest.Start(t)
	cluster.Namespace(t, "ha")
	account := cluster.Account(t, "ha", "lifeboat", kubetest.StoreRules...)
	return sharedStore{"127.0.0.1:" + cluster.Port, func(address, name string) string {
		return fmt.Sprintf("store: kubernetes://ha/%s\nstore_login: {server: %q, token_file: %s, ca_file: %s}", name, address, account.TokenFile, account.CAFile)
	}}
}

type replica struct {
	*harness.Daemon
	wire *harness.Wire // to the store
}

// leaderFaults each return how to undo themselves. A partitioned leader still reaches Nova and the BMCs.
var leaderFaults = map[string]func(story, replica) (undo func()){
	"none": nil,
	"kill": func(s story, r replica) func() {
		r.Kill()
		return func() { check(s.T, r.Start()) }
	},
	"freeze": func(s story, r replica) func() {
		check(s.T, r.Signal(syscall.SIGSTOP))
		return func() { check(s.T, r.Signal(syscall.SIGCONT)) }
	},
	"partition": func(_ story, r replica) func() { return r.wire.Cut() },
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct {
		name, always string
		start        func(*testing.T) sharedStore
	}{{"etcd", "freeze", startEtcd}, {"kubernetes", "partition", startKubernetes}} {
		for _, fault := range slices.Sorted(maps.Keys(leaderFaults)) {
			if fault == kind.always || *allReplicaFaults {
				t.Run(kind.name+"/"+fault, func(t *testing.T) {
					own := labs.take(t)
					replicaStory(t, own, kind.start(t), fault)
				})
			}
		}
	}
}

// beginReplicas starts three at once. The story's daemon is the first.
func beginReplicas(t *testing.T, own *harness.Lab, shared sharedStore, name string) (story, map[string]replica) {
	replicas := map[string]replica{}
	create := func(binary, dir string) (*harness.Daemon, error) {
		wire, err := harness.NewWire(t.Context(), shared.address)
		check(t, err)
		node := fmt.Sprint("ctl-", len(replicas)+1)
		d, err := own.NewReplica(binary, dir, node, shared.lines(wire.Address, name), harness.Config{Recover: twoAtATime})
		replicas[node] = replica{d, wire}
		return d, err
	}
	s := prepare(t, own, create)
	for range 2 {
		path, err := binary()
		check(t, err)
		dir, err := os.MkdirTemp("", "lifeboat")
		check(t, err)
		d, err := create(path, dir)
		check(t, err)
		t.Cleanup(func() {
			if d.Kill(); t.Failed() {
				t.Logf("log of another replica:\n%s", d.Log())
			}
			os.RemoveAll(dir)
		})
	}
	for _, r := range replicas {
		check(t, r.Start())
	}
	return s, replicas
}

// agreed waits until all of the replicas show the status of one leader, which is among them.
func (s story) agreed(replicas map[string]replica) (view api.Status) {
	s.Helper()
	s.await(func() error {
		leaders := map[string]bool{}
		for node, r := range replicas {
			out, err := r.Command(s.Context(), "status", "--json")
			view = api.Status{}
			if err != nil || json.Unmarshal([]byte(out), &view) != nil || view.Compute == nil || view.Compute.Leader != view.Replica.Leader {
				return errors.Join(err, fmt.Errorf("%s shows no leader's status: %s", node, out))
			}
			leaders[view.Compute.Leader] = true
		}
		if _, among := replicas[view.Compute.Leader]; len(leaders) != 1 || !among {
			return fmt.Errorf("the leaders are %v", leaders)
		}
		return nil
	})
	return view
}

func replicaStory(t *testing.T, own *harness.Lab, shared sharedStore, fault string) {
	s, replicas := beginReplicas(t, own, shared, fault)
	host, paused := lab.Hosts[0], lab.Hosts[2]
	ids := s.boot(4, host)
	s.slowSpawns(ids, "6")
	first := s.agreed(replicas)
	others := maps.Clone(replicas)
	delete(others, first.Compute.Leader)
	follower := slices.Collect(maps.Values(others))[0]
	_, err := follower.Command(t.Context(), "pause", paused)
	check(t, err)

	crash := s.fail("crash", host)
	requests := func(e harness.Events) harness.Events { return e.Named("evacuate") }
	s.awaitEvents(crash.at, 2, "evacuate requests", requests)
	acting := 1
	if inflict := leaderFaults[fault]; inflict != nil {
		acting++
		at := time.Now()
		undo := inflict(s, replicas[first.Compute.Leader])
		if sent := len(requests(s.events(crash.at))); sent != 2 {
			t.Fatalf("the fault came after %d requests, which is not mid-recovery", sent)
		}
		s.awaitEvents(at, 1, "requests of a successor", requests)
		s.agreed(others)
		took := requests(s.events(at))[0].At.Sub(at)
		t.Logf("a successor's first evacuate request came %.1f s after the fault", took.Seconds())
		if *allReplicaFaults && took > 10*time.Second {
			t.Error("that is over 10 s")
		}
		// The old leader returns while servers that it never sent are on their way.
		undo()
	}
	s.awaitServers(ids, "ACTIVE", crash.elsewhere)
	s.awaitInService(crash)
	s.movedOnce(crash, ids)
	s.untouched(crash.at, host)
	if offs := s.events(crash.at).Named("power-off", "bmc"); len(offs) != 1 {
		t.Errorf("want one fence, got:\n%s", offs)
	}
	for _, r := range replicas {
		if strings.Contains(r.Log(), "incident=") {
			acting--
		}
	}
	if acting != 0 {
		t.Errorf("%+d replicas took part in the incident, beside the leaders", -acting)
	}
	if p := s.agreed(replicas).Compute.Pauses; len(p) != 1 || p[0].Host != paused || p[0].By != "root" {
		t.Errorf("the pause given to a follower is now %+v", p)
	}
	s.moveRecords(replicas, follower, shared.lines(shared.address, fault+"-copy"), host)
}

// moveRecords exports from the running replicas, and starts another on a copy.
func (s story) moveRecords(replicas map[string]replica, from replica, store, host string) {
	exported, err := from.Command(s.Context(), "records", "export")
	check(s.T, err)
	file := filepath.Join(s.TempDir(), "records.json")
	check(s.T, os.WriteFile(file, []byte(exported), 0o600))
	if _, err := from.Command(s.Context(), "records", "import", file, "--yes"); err == nil || !strings.Contains(err.Error(), "stop every replica") {
		s.Errorf("an import under a running leader gave %v", err)
	}
	for _, r := range replicas {
		check(s.T, r.Terminate())
	}
	path, err := binary()
	check(s.T, err)
	moved, err := s.lab.NewReplica(path, filepath.Dir(s.daemon.ConfigFile()), "moved", store, harness.Config{})
	check(s.T, err)
	*s.daemon = *moved
	_, err = s.daemon.Command(s.Context(), "records", "import", file, "--yes")
	check(s.T, err)
	check(s.T, s.daemon.Start())
	s.await(func() error {
		_, err := s.daemon.Command(s.Context(), "incidents", host)
		return err
	})
}
