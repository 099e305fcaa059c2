//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

// patience is how long any one step may take. It is no target: bench/ has those.
const patience = 4 * time.Minute

// quickRejoin shortens a wait that only TestCrashAndHang needs at its default.
const quickRejoin = "steady_for: 5s"

// story is one test's use of a lab: an empty, healthy cloud and a daemon with an empty store.
type story struct {
	*testing.T
	lab    *harness.Lab
	daemon *harness.Daemon
}

// begin runs the test beside others, on whichever lab is free.
func begin(t *testing.T, config harness.Config) story {
	t.Helper()
	s := unstarted(t, config)
	check(t, s.daemon.Start())
	return s
}

// unstarted leaves it to the caller to start the daemon.
func unstarted(t *testing.T, config harness.Config) story {
	t.Helper()
	own := labs.take(t)
	return prepare(t, own, func(binary, dir string) (*harness.Daemon, error) { return own.NewDaemon(binary, dir, config) })
}

func prepare(t *testing.T, own *harness.Lab, create func(binary, dir string) (*harness.Daemon, error)) story {
	t.Helper()
	path, err := binary()
	check(t, err)
	check(t, own.Reset(t.Context()))
	began := time.Now()
	dir, err := os.MkdirTemp("", "lifeboat") // t.TempDir is too long for a socket
	check(t, err)
	daemon, err := create(path, dir)
	check(t, err)
	s := story{t, own, daemon}
	t.Cleanup(func() {
		defer os.RemoveAll(dir)
		if !daemon.Running() {
			t.Error("the daemon is not running at the end")
		}
		status, err := daemon.Command(context.Background(), "status")
		daemon.Kill()
		s.neverTwo(s.events(began))
		if t.Failed() {
			t.Logf("events:\n%s\nstatus (%v):\n%s\nlog:\n%s", s.events(began), err, status, daemon.Log())
		}
	})
	return s
}

func (s story) await(done func() error) {
	s.Helper()
	check(s.T, harness.Await(s.Context(), patience, done))
}

func (s story) events(since time.Time) harness.Events {
	s.Helper()
	events, err := s.lab.Events(since)
	check(s.T, err)
	return events
}

// awaitEvents waits until a filter of the events since a time has count of them.
func (s story) awaitEvents(since time.Time, count int, what string, filter func(harness.Events) harness.Events) {
	s.Helper()
	s.await(func() error {
		if n := len(filter(s.events(since))); n < count {
			return fmt.Errorf("saw %d of %d %s", n, count, what)
		}
		return nil
	})
}

func (s story) boot(count int, host string, options ...string) []string {
	s.Helper()
	ids, err := s.lab.Boot(s.Context(), count, host, options...)
	check(s.T, err)
	return ids
}

func (s story) nova(method, path string, body harness.JSON) {
	s.Helper()
	check(s.T, s.lab.Nova(s.Context(), method, path, body, nil))
}

func (s story) servers() map[string]harness.Server {
	s.Helper()
	servers, err := s.lab.Servers(s.Context())
	check(s.T, err)
	return servers
}

func (s story) service(host string) harness.Service {
	s.Helper()
	services, err := s.lab.Services(s.Context())
	check(s.T, err)
	return services[host]
}

func (s story) mark(ids []string, metadata harness.JSON) {
	s.Helper()
	for _, id := range ids {
		s.nova(http.MethodPost, "servers/"+id+"/metadata", harness.JSON{"metadata": metadata})
	}
}

func (s story) slowSpawns(ids []string, seconds string) {
	s.Helper()
	s.mark(ids, harness.JSON{"lab_spawn_seconds": seconds})
}

// stop stops servers as their owner would.
func (s story) stop(ids []string, host string) {
	s.Helper()
	for _, id := range ids {
		check(s.T, s.lab.Act(s.Context(), id, "os-stop", nil))
	}
	s.awaitServers(ids, "SHUTOFF", on(host))
}

// Nova hands out 97,536 MiB of each host: two that fit, or a filler and nothing.
const fitsTwice, filler = "e2e-fits-twice", "e2e-filler"

func (s story) addLargeFlavors() {
	s.Helper()
	for name, ram := range map[string]int{fitsTwice: 40000, filler: 60000} {
		_ = s.lab.Nova(s.Context(), http.MethodDelete, "flavors/"+name, nil, nil) // left by an earlier test
		s.nova(http.MethodPost, "flavors", harness.JSON{"flavor": harness.JSON{"id": name, "name": name, "ram": ram, "vcpus": 1, "disk": 1}})
	}
}

// novaGroup is a server group as Nova shows it.
type novaGroup struct {
	Group struct{ ID, Policy string } `json:"server_group"`
}

func (s story) newGroup(fields harness.JSON) (id string) {
	s.Helper()
	var reply novaGroup
	check(s.T, s.lab.Nova(s.Context(), http.MethodPost, "os-server-groups", harness.JSON{"server_group": fields}, &reply))
	return reply.Group.ID
}

// lifeboat runs a command, and returns all that it printed.
func (s story) lifeboat(wantExit int, args ...string) string {
	s.Helper()
	out, err := s.daemon.Command(s.Context(), args...)
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		out, code = strings.SplitN(err.Error(), "\n", 2)[1], exit.ExitCode()
	} else {
		check(s.T, err)
	}
	if code != wantExit {
		s.Fatalf("%q exits %d, want %d:\n%s", args, code, wantExit, out)
	}
	s.Logf("$ lifeboat %s\n%s", strings.Join(args, " "), out)
	return out
}

// together runs parts of the story at once. Each keeps to hosts of its own.
func (s story) together(parts map[string]func(story)) {
	var running sync.WaitGroup
	for name, part := range parts {
		running.Go(func() { s.Run(name, func(t *testing.T) { part(story{t, s.lab, s.daemon}) }) })
	}
	running.Wait()
}

func on(hosts ...string) func(string) bool {
	return func(host string) bool { return slices.Contains(hosts, host) }
}

// failure is one fault made on one host.
type failure struct {
	host string
	at   time.Time
}

// fail waits until the daemon watches the host, then runs a fault command of the s.lab.
func (s story) fail(fault, host string) failure {
	s.Helper()
	check(s.T, s.daemon.AwaitWitnesses(s.Context(), host))
	f := failure{host, time.Now()}
	check(s.T, s.lab.Run(s.Context(), fault, host))
	return f
}

// awaitServers waits until Nova shows the servers idle, in a status, and where they belong.
func (s story) awaitServers(ids []string, status string, belongs func(host string) bool) {
	s.Helper()
	s.await(func() error {
		servers := s.servers()
		for _, id := range ids {
			if server := servers[id]; server.Status != status || server.Task != "" || !belongs(server.Host) {
				return fmt.Errorf("server %s is not %s in its place: %+v", id, status, server)
			}
		}
		return nil
	})
}

func (f failure) here(host string) bool      { return host == f.host }
func (f failure) elsewhere(host string) bool { return host != f.host }

func (s story) awaitInService(f failure) {
	s.Helper()
	s.awaitEvents(f.at, 1, "returns of "+f.host, func(e harness.Events) harness.Events { return e.On(f.host).Named("enabled") })
	s.await(func() error {
		if service := s.service(f.host); !service.InService() {
			return fmt.Errorf("not back in service: %+v", service)
		}
		return nil
	})
}

// movedOnce checks that each server got one request and one rebuild, all while
// the host was fenced.
func (s story) movedOnce(f failure, ids []string) {
	s.Helper()
	events := s.events(f.at)
	for _, id := range ids {
		requests, rebuilds := events.Named("evacuate", id), events.Named("guest-start", id, "spawn")
		if len(requests) != 1 || len(rebuilds) != 1 {
			s.Errorf("server %s had %d evacuate requests and %d rebuilds, want one of each", id, len(requests), len(rebuilds))
			continue
		}
		fenced := false
		for _, e := range events.On(f.host) {
			switch {
			case e.Is("power-off", "bmc") && e.At.Before(requests[0].At):
				fenced = true
			case e.Is("power-on") && e.At.Before(rebuilds[0].At):
				fenced = false
			}
		}
		if !fenced {
			s.Errorf("%s was not fenced from the request for %s to its rebuild", f.host, id)
		}
	}
}

// notMoved checks that nobody asked to evacuate the servers.
func (s story) notMoved(f failure, ids []string) {
	s.Helper()
	for _, id := range ids {
		if requests := s.events(f.at).Named("evacuate", id); len(requests) > 0 {
			s.Errorf("server %s should have stayed:\n%s", id, requests)
		}
	}
}

// restartedInPlace waits for the hypervisor's word, since Nova shows a dead host's servers as ACTIVE.
func (s story) restartedInPlace(f failure, ids []string) {
	s.Helper()
	for _, id := range ids {
		s.awaitEvents(f.at, 1, "restarts of "+id, func(e harness.Events) harness.Events { return e.On(f.host).Named("guest-start", id) })
	}
	s.awaitServers(ids, "ACTIVE", f.here)
	s.notMoved(f, ids)
}

// untouched checks that no host but those given lost power or was changed in Nova.
func (s story) untouched(since time.Time, but ...string) {
	s.Helper()
	for _, e := range s.events(since) {
		if (e.Is("power-off") || e.Is("forced-down") || e.Is("disabled")) && !slices.Contains(but, e.Host) {
			s.Errorf("a living host was touched: %s", e)
		}
	}
}

// neverTwo replays the events, and fails if a guest was evacuated or started while it ran elsewhere.
func (s story) neverTwo(events harness.Events) {
	s.Helper()
	runsOn := map[string]string{}
	for _, e := range events {
		switch e.Name {
		case "power-off", "panic":
			for id, host := range runsOn {
				if host == e.Host {
					delete(runsOn, id)
				}
			}
		case "guest-stop", "guest-crash", "guest-destroy":
			if runsOn[e.Args[0]] == e.Host {
				delete(runsOn, e.Args[0])
			}
		case "evacuate", "guest-start":
			if host, runs := runsOn[e.Args[0]]; runs && host != e.Host {
				s.Errorf("the guest still ran on %s: %s", host, e)
			}
			if e.Name == "guest-start" {
				runsOn[e.Args[0]] = e.Host
			}
		}
	}
}
