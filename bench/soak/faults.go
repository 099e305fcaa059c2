//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/e2e/simsite"
	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/sim"
)

var (
	powerLoss = fault{"power loss", failHost((*sim.World).Crash)}
	drain     = fault{"drain", onHost((*stage).drain)}

	lanes = []lane{
		{2 * time.Second, []fault{powerLoss}},
		{2 * time.Second, []fault{powerLoss}},
		{2 * time.Second, []fault{powerLoss, {"power loss with BMC out", onHost((*stage).loseBMC)}}},
		// One lane has all that leaves a host silent and on, since two such hosts at once count as a network's fault.
		{2 * time.Second, []fault{{"hang", failHost((*sim.World).Hang)}, {"reboot", onHost((*stage).reboot)}}},
		{10 * time.Second, []fault{drain}},
		{5 * time.Second, []fault{{"guest crash", onHost((*stage).crashGuest)}, {"server replaced", onHost((*stage).replaceServer)}}},
		{45 * time.Second, []fault{{"Nova out", outage(sim.NovaAPI, sim.Down)}, {"Nova hung", outage(sim.NovaAPI, sim.Hanging)},
			{"Placement out", outage(sim.Placement, sim.Down)}, {"Keystone out", outage(sim.Keystone, sim.Down)}}},
		{15 * time.Second, []fault{{"reload", func(s *stage, _ context.Context, _ *rand.Rand) error { return s.Daemon.Signal(syscall.SIGHUP) }}}},
		{30 * time.Second, []fault{{"receiver out", (*stage).loseReceiver}}},
		{4 * time.Second, []fault{{"watcher", (*stage).watch}, {"client cut off", (*stage).cutClient}, {"pause", onHost((*stage).pause)},
			{"page", (*stage).readPage}, {"command", (*stage).command}}},
	}
)

func failHost(fail func(*sim.World, string) error) func(*stage, context.Context, *rand.Rand) error {
	return onHost(func(s *stage, ctx context.Context, host string) error {
		if err := fail(s.World, host); err != nil {
			return err
		}
		return s.awaitRecovery(ctx, host)
	})
}

// awaitRecovery asks the simulator too, since the daemon shows a host as healthy until it has noticed.
func (s *stage) awaitRecovery(ctx context.Context, host string) error {
	return s.awaitHost(ctx, host, func(h compute.HostStatus) bool {
		if h.State == compute.Down && len(h.Servers) == 0 {
			_ = s.World.Restore(host) // its servers had just left, so it is an operator's to mend
		}
		truth, _ := s.World.Host(host)
		return truth.Agent && s.inService(h)
	})
}

func (s *stage) reboot(ctx context.Context, host string) error {
	truth, _ := s.World.Host(host)
	if err := s.World.Reboot(host); err != nil {
		return err
	}
	for _, name := range truth.Guests {
		if err := s.awaitGuest(ctx, name); err != nil {
			return err
		}
	}
	return s.awaitRecovery(ctx, host)
}

func (s *stage) loseBMC(ctx context.Context, host string) error {
	err := errors.Join(s.World.SetBMC(host, sim.Hanging), s.World.Crash(host), harness.Sleep(ctx, 10*time.Second), s.World.SetBMC(host, sim.Up))
	if err != nil {
		return err
	}
	return s.awaitRecovery(ctx, host)
}

func (s *stage) drain(ctx context.Context, host string) error {
	for _, request := range []maintenance.Request{{Kind: maintenance.Drain, Subject: host}, {Kind: maintenance.Release, Subject: host, BringBack: true}} {
		var job maintenance.Job
		// An outage refuses a request. A job that other faults leave incomplete has ended all the same.
		err := harness.Await(ctx, patience, func() (err error) {
			if job.ID == "" {
				job, err = s.client.StartJob(ctx, request)
			} else if now, failed := s.client.Job(ctx, job.ID); failed == nil {
				job = now
			}
			if err == nil && job.Closed.IsZero() {
				err = fmt.Errorf("job %s is open: %s", job.ID, job.Why)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.awaitHost(ctx, host, s.inService)
}

func (s *stage) awaitGuest(ctx context.Context, name string) error {
	return harness.Await(ctx, patience, func() error {
		if server, _ := s.World.Server(name); len(server.RunsOn) == 0 && server.State != sim.Deleted {
			return fmt.Errorf("guest %s does not run", name)
		}
		return nil
	})
}

// idleGuest returns the host's oldest guest that Nova is doing nothing to, if there is one.
func (s *stage) idleGuest(host string) (name string, found bool) {
	truth, _ := s.World.Host(host)
	for _, name := range truth.Guests {
		if server, _ := s.World.Server(name); server.Task == "" && server.Host == host {
			return name, true
		}
	}
	return "", false
}

// crashGuest deletes the server once it runs again, so that none reaches its limit of restarts.
func (s *stage) crashGuest(ctx context.Context, host string) error {
	name, found := s.idleGuest(host)
	if !found {
		return nil
	}
	if err := errors.Join(s.World.CrashGuest(name), s.awaitGuest(ctx, name)); err != nil {
		return err
	}
	return s.replace(name, host)
}

func (s *stage) replaceServer(_ context.Context, host string) error {
	if name, found := s.idleGuest(host); found {
		return s.replace(name, host)
	}
	return nil
}

var replacements atomic.Int64

// replace gives the daemon an ID that it has never seen, and one that it will never see again.
func (s *stage) replace(name, host string) error {
	return errors.Join(s.World.Delete(name), s.World.AddServer(sim.ServerSpec{Name: fmt.Sprintf("new-%07d", replacements.Add(1)), Host: host}))
}

func outage(part sim.Part, health sim.Health) func(*stage, context.Context, *rand.Rand) error {
	return func(s *stage, ctx context.Context, rng *rand.Rand) error {
		return errors.Join(s.World.SetPart(part, health), harness.Sleep(ctx, about(rng, 12*time.Second)), s.World.SetPart(part, sim.Up))
	}
}

func (s *stage) pause(ctx context.Context, host string) error {
	return harness.Await(ctx, patience, func() error {
		_, err := s.client.Pause(ctx, api.PauseRequest{Host: host, For: 2 * time.Second})
		return err
	})
}

// watch kills a `status --watch` after a while.
func (s *stage) watch(ctx context.Context, rng *rand.Rand) error {
	watching, cancel := context.WithTimeout(ctx, about(rng, 4*time.Second))
	defer cancel()
	if _, err := s.Daemon.Command(watching, "status", "--watch"); watching.Err() == nil {
		return errors.Join(errors.New("it ended by itself"), err)
	}
	return nil
}

func (s *stage) command(ctx context.Context, rng *rand.Rand) error {
	commands := [][]string{{"incidents"}, {"jobs"}, {"audit"}, {"check"}, {"server-group", "list"}, {"rehearse", s.Hosts[rng.IntN(hosts)]}}
	_, _ = s.Daemon.Command(ctx, commands[rng.IntN(len(commands))]...) // during an outage some are refused
	return nil
}

func (s *stage) readPage(ctx context.Context, _ *rand.Rand) error {
	client, err := api.NewRemoteClient(api.Remote{URL: s.API, Token: simsite.Token})
	if err != nil {
		return err
	}
	return harness.Await(ctx, patience, func() error {
		_, err := client.Status(ctx)
		return err
	})
}

// cutClient hangs up at a random point of a request, or before its answer is read.
func (s *stage) cutClient(_ context.Context, rng *rand.Rand) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.API, "http://"))
	if err != nil {
		return err
	}
	request := "GET /v1/status HTTP/1.1\r\nHost: soak\r\nAuthorization: Bearer " + simsite.Token + "\r\n\r\n"
	_, err = io.WriteString(conn, request[:min(rng.IntN(2*len(request)), len(request))])
	return errors.Join(err, conn.Close())
}

// receiver takes webhook events, unless it is out: then it drops each connection.
type receiver struct {
	*http.Server
	url string
	out atomic.Bool
	got atomic.Int64
}

func newReceiver() (*receiver, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receiver{url: "http://" + l.Addr().String()}
	r.Server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if r.out.Load() {
			panic(http.ErrAbortHandler)
		}
		r.got.Add(1)
	})}
	go func() { _ = r.Serve(l) }() // ends at Close
	return r, nil
}

func (s *stage) loseReceiver(ctx context.Context, rng *rand.Rand) error {
	s.hook.out.Store(true)
	defer s.hook.out.Store(false)
	return harness.Sleep(ctx, about(rng, 15*time.Second))
}
