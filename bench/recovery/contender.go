//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"lifeboat/e2e/harness"
)

// contender is something that recovers a host.
type contender interface {
	// watch starts it with no memory of earlier faults, and returns when it is ready for one on host.
	watch(ctx context.Context, host string) error
	// failed is called after the fault. One that finds faults by itself does nothing.
	failed(ctx context.Context, host string, servers []string) error
	// stop fails if it had ended by itself, and is safe to call after a watch that failed.
	stop() error
}

// program is a contender that runs as a process.
type program struct {
	*harness.Process
	dir string
	// prepare writes its files into a new folder.
	prepare func(dir string) (*harness.Process, error)
	ready   func(ctx context.Context, host string) error
}

func (p *program) watch(ctx context.Context, host string) error {
	dir, err := os.MkdirTemp(p.dir, "")
	if err != nil {
		return err
	}
	if p.Process, err = p.prepare(dir); err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	if err := p.ready(ctx, host); err != nil {
		return err
	}
	return p.running()
}

func (p *program) running() error {
	if !p.Running() {
		return fmt.Errorf("it has ended:\n%s", p.Log())
	}
	return nil
}

func (*program) failed(context.Context, string, []string) error { return nil }

func (p *program) stop() error {
	if p.Process == nil {
		return nil
	}
	defer p.Kill()
	return p.running()
}

func (b bench) lifeboat(create func(dir string) (*harness.Daemon, error)) *program {
	var daemon *harness.Daemon
	return &program{
		dir: b.dir,
		prepare: func(dir string) (_ *harness.Process, err error) {
			if daemon, err = create(dir); err != nil {
				return nil, err
			}
			return daemon.Process, nil
		},
		ready: func(ctx context.Context, host string) error { return daemon.AwaitWitnesses(ctx, host) },
	}
}

func (b bench) native(config harness.Config) *program {
	return b.lifeboat(func(dir string) (*harness.Daemon, error) { return b.lab.NewDaemon(b.binary, dir, config) })
}

func (b bench) dropIn() *program {
	return b.lifeboat(func(dir string) (*harness.Daemon, error) { return b.lab.NewDropIn(b.binary, dir, nil) })
}

func (b bench) peerWith(keys harness.Keys) *program {
	return &program{
		dir: b.dir,
		prepare: func(dir string) (*harness.Process, error) {
			return b.lab.NewPeer(dir, keys, "sh", "-c", "exec "+b.peer)
		},
		ready: func(ctx context.Context, _ string) error { return harness.Sleep(ctx, b.peerStart) },
	}
}

// bareScript is the floor: told of the fault, it sends every request at once and checks nothing.
type bareScript struct {
	lab   *harness.Lab
	cloud *harness.Cloud
}

// scriptIdles is about as long as Lifeboat takes to get ready, which Nova spends settling.
const scriptIdles = 5 * time.Second

// watch logs in afresh, as Lifeboat does. Nova hands the token on to Glance and
// Neutron, which are slower with one that they have not seen.
func (s *bareScript) watch(ctx context.Context, _ string) (err error) {
	if s.cloud, err = s.lab.Login(ctx); err != nil {
		return err
	}
	return harness.Sleep(ctx, scriptIdles)
}

func (s *bareScript) failed(ctx context.Context, host string, servers []string) error {
	if err := takeOut(ctx, s.cloud, host); err != nil {
		return err
	}
	return s.fire(ctx, servers, "evacuate", harness.JSON{})
}

// fire sends one action for each server, all at once.
func (s *bareScript) fire(ctx context.Context, servers []string, action string, args harness.JSON) error {
	errs := make([]error, len(servers))
	var requests sync.WaitGroup
	for i, id := range servers {
		requests.Go(func() { errs[i] = s.cloud.Act(ctx, id, action, args) })
	}
	requests.Wait()
	return errors.Join(errs...)
}

func (*bareScript) stop() error { return nil }

// takeOut forces a host down and disables it, with a reason that no contender takes for its own.
func takeOut(ctx context.Context, cloud *harness.Cloud, host string) error {
	services, err := cloud.Services(ctx)
	if err != nil {
		return err
	}
	return cloud.UpdateService(ctx, services[host], harness.JSON{"forced_down": true, "status": "disabled", "disabled_reason": "benchmark"})
}
