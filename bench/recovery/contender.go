//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"sync"

	"lifeboat/e2e/harness"
)

// contender is something that recovers a host. To compare another tool,
// implement this and give it a series in run.
type contender interface {
	// watch starts it with no memory of earlier faults, and returns when it is ready for one.
	watch(ctx context.Context) error
	// failed is called after the fault. One that finds faults by itself does nothing.
	failed(ctx context.Context, host string, servers []string) error
	// stop is safe to call after a watch that failed.
	stop()
}

// process is a contender whose memory can be measured.
type process interface {
	contender
	pid() int
}

// lifeboat is the daemon with default detection.
type lifeboat struct {
	lab         *harness.Lab
	binary, dir string
	daemon      *harness.Daemon
}

func (l *lifeboat) watch(ctx context.Context) error {
	dir, err := os.MkdirTemp(l.dir, "")
	if err != nil {
		return err
	}
	if l.daemon, err = l.lab.NewDaemon(l.binary, dir, harness.Config{}); err != nil {
		return err
	}
	if err := l.daemon.Start(); err != nil {
		return err
	}
	if err := l.daemon.AwaitWitnesses(ctx, l.lab.Hosts...); err != nil {
		return errors.Join(err, errors.New(l.daemon.Log()))
	}
	return nil
}

func (*lifeboat) failed(context.Context, string, []string) error { return nil }

func (l *lifeboat) stop() {
	if l.daemon != nil {
		l.daemon.Kill()
	}
}

func (l *lifeboat) pid() int { return l.daemon.PID() }

// bareScript is the floor: told of the fault, it sends every request at once and checks nothing.
type bareScript struct{ lab *harness.Lab }

func (bareScript) watch(context.Context) error { return nil }

func (s bareScript) failed(ctx context.Context, host string, servers []string) error {
	services, err := s.lab.Services(ctx)
	if err != nil {
		return err
	}
	if err := s.lab.UpdateService(ctx, services[host], harness.JSON{"forced_down": true, "status": "disabled"}); err != nil {
		return err
	}
	errs := make([]error, len(servers))
	var requests sync.WaitGroup
	for i, id := range servers {
		requests.Go(func() { errs[i] = s.lab.Act(ctx, id, "evacuate", harness.JSON{}) })
	}
	requests.Wait()
	return errors.Join(errs...)
}

func (bareScript) stop() {}
