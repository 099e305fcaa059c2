//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/rehearse"
)

var (
	inventories    = flag.Int("inventories", 1, "rehearse on this many random inventories, each against a real crash")
	firstInventory = flag.Int("first-inventory", 1, "the seed of the first of those")
)

// Nova hands out 97,536 MiB of each host, and at most 65,536 to one server.
var rehearsalSizes = []int{15000, 22000, 35000, 60000, 64000}

func rehearsalFlavor(size int) string { return "e2e-rehearse-" + strconv.Itoa(rehearsalSizes[size]) }

const tenantSecret = "tenant-secret-canary"

// randomInventory returns a host with five servers. Two of three seeds leave too little room for them.
func (s story) randomInventory(seed int) (victim string, running []string, tight bool) {
	s.Helper()
	for size, ram := range rehearsalSizes {
		name := rehearsalFlavor(size)
		_ = s.lab.Nova(s.Context(), http.MethodDelete, "flavors/"+name, nil, nil) // left by an earlier test
		s.nova(http.MethodPost, "flavors", harness.JSON{"flavor": harness.JSON{"id": name, "name": name, "ram": ram, "vcpus": 1, "disk": 1}})
	}
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	hosts := slices.Clone(lab.Hosts)
	r.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	victim, tight = hosts[0], seed%3 != 0
	open := hosts[1:]
	if tight {
		open = hosts[1:3]
		for _, host := range hosts[3:] {
			check(s.T, s.lab.UpdateService(s.Context(), s.service(host), harness.JSON{"status": "disabled"}))
		}
	}
	group := s.newGroup(harness.JSON{"name": "rehearse", "policy": "anti-affinity"})
	s.Cleanup(func() { _ = s.lab.Nova(context.Background(), http.MethodDelete, "os-server-groups/"+group, nil, nil) })
	// What is left of two hosts is at most 75,072 MiB, and the servers that may move take 80,000 or more.
	s.boot(1, open[0], "--flavor", rehearsalFlavor(3+r.IntN(2)), "--group", group)
	s.boot(1, open[1], "--flavor", rehearsalFlavor(3+r.IntN(2)))
	movable := s.boot(1, victim, "--flavor", rehearsalFlavor(0), "--group", group)
	for _, size := range []int{2, r.IntN(2), r.IntN(2)} {
		movable = append(movable, s.boot(1, victim, "--flavor", rehearsalFlavor(size))...)
	}
	for _, id := range movable {
		s.mark([]string{id}, harness.JSON{"evacuable": "true", "lifeboat:priority": strconv.Itoa(1 + r.IntN(1000)), "root_password": tenantSecret})
	}
	odd := s.boot(1, victim, "--flavor", "small")
	switch r.IntN(4) {
	case 0:
		s.stop(odd, victim)
		return victim, movable, tight
	case 1:
		s.mark(odd, harness.JSON{"evacuable": "true"})
	case 2:
		s.mark(odd, harness.JSON{"evacuable": "true", "lifeboat:recovery_action": "stop"})
	}
	return victim, append(movable, odd...), tight
}

// rehearsal returns who would stay down, and the result.
func (s story) rehearsal(args ...string) (down []string, result rehearse.Result) {
	s.Helper()
	out, err := s.daemon.Command(s.Context(), append([]string{"rehearse", "--json"}, args...)...)
	if json.Unmarshal([]byte(out), &result) != nil || (err != nil) != (len(result.Down) > 0) {
		s.Fatalf("rehearse: %v\n%s", err, out)
	}
	for _, server := range result.Down {
		down = append(down, server.ID)
	}
	slices.Sort(down)
	return down, result
}

// awaitNothingMoreMoves waits for the power-on that follows the last move.
func (s story) awaitNothingMoreMoves(f failure) {
	s.Helper()
	s.awaitEvents(f.at, 1, "attempts to power on", func(e harness.Events) harness.Events { return e.On(f.host).Named("power-on", "bmc") })
	s.await(func() error {
		status, err := s.daemon.Status(s.Context())
		for _, h := range status.Hosts {
			if move.Count(h.Servers, move.Is(move.Queued))+move.Count(h.Servers, move.Is(move.Moving)) > 0 {
				return fmt.Errorf("servers still move: %+v", h)
			}
		}
		return err
	})
}

func TestRehearsalNamesWhoStaysDown(t *testing.T) {
	for seed := *firstInventory; seed < *firstInventory+*inventories; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			s := begin(t, harness.Config{LocalDisks: true})
			victim, running, tight := s.randomInventory(seed)
			check(t, s.daemon.AwaitWitnesses(s.Context(), victim))

			before := time.Now()
			predicted, result := s.rehearsal(victim)
			noRoom := slices.ContainsFunc(result.Down, func(d rehearse.Stay) bool { return d.Why.Code == "no-room" })
			if noRoom != tight {
				t.Errorf("tight is %t, and the rehearsal says: %+v", tight, result)
			}
			file := filepath.Join(t.TempDir(), "cloud.json")
			s.lifeboat(0, "snapshot", file)
			if data, err := os.ReadFile(file); err != nil || strings.Contains(string(data), tenantSecret) {
				t.Errorf("the snapshot is missing or has a tenant's secret: %v", err)
			}
			if saved, _ := s.rehearsal(victim, "--snapshot", file); !slices.Equal(saved, predicted) {
				t.Errorf("from the file %v, and live %v", saved, predicted)
			}
			// Nova reaps the guests of earlier tests in its own time.
			if events := slices.DeleteFunc(s.events(before), func(e harness.Event) bool { return e.Is("guest-destroy") }); len(events) > 0 {
				t.Errorf("a rehearsal touched the cloud:\n%s", events)
			}

			wreck := s.fail("wreck", victim)
			s.awaitNothingMoreMoves(wreck)
			events, servers := s.events(wreck.at), s.servers()
			down := slices.DeleteFunc(running, func(id string) bool { return len(events.Named("guest-start", id)) > 0 })
			if slices.Sort(down); !slices.Equal(down, predicted) {
				t.Errorf("%v stayed down, and the rehearsal said %+v", down, result)
			}
			right := 0
			for _, m := range result.Moves {
				if servers[m.ID].Host == m.To {
					right++
				}
			}
			t.Logf("seed %d: tight %t; %d stayed down, %d foretold; %d of %d destinations foretold", seed, tight, len(down), len(predicted), right, len(result.Moves))
		})
	}
}
