//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"lifeboat/e2e/harness"
)

const (
	drainServers = 30
	// scriptInFlight keeps Nova busy. All 30 at once exhaust Placement's database connections, and half then fail.
	scriptInFlight = 8
	drainLimit     = 3 * time.Minute
)

// drainer is a way to empty a living host.
type drainer struct {
	name string
	// prepare is not timed. It returns what is.
	prepare func(ctx context.Context, host string, servers []string) (drain func() error, stop func() error, err error)
	took    []float64 // start to last guest arrived
}

// drain moves the same servers to and fro between the first zone's two hosts. They are
// pinned to it, so that Nova picks for the script the destination that Lifeboat does.
func (b bench) drain(ctx context.Context) (r results, err error) {
	if err := b.lab.Reset(ctx); err != nil {
		return r, err
	}
	from, to := b.lab.Hosts[0], b.lab.Hosts[1]
	servers, err := b.lab.Boot(ctx, drainServers, from, "--az", "az1")
	if err != nil {
		return r, err
	}
	// Nova's processes load code and open connections at their first migration.
	for _, host := range []string{from, to} {
		if err := b.drainOnce(ctx, &drainer{prepare: b.scriptDrain}, host, servers[:1]); err != nil {
			return r, fmt.Errorf("warm up: %w", err)
		}
	}
	ours, script := &drainer{name: "lifeboat", prepare: b.lifeboatDrain}, &drainer{name: "script", prepare: b.scriptDrain}
	for turn := range 2 * b.drains {
		// In this order, each gets both directions.
		d := []*drainer{ours, script, script, ours}[turn%4]
		if err := b.drainOnce(ctx, d, from, servers); err != nil {
			return r, fmt.Errorf("%s: %w", d.name, err)
		}
		log.Printf("%d/%d %s: last guest after %.2f s", len(d.took), b.drains, d.name, d.took[len(d.took)-1])
		from, to = to, from
	}
	for _, d := range []*drainer{ours, script} {
		r.notes = append(r.notes, fmt.Sprintf("%s, %d drains of %d servers, start to last guest in seconds, mean, median (range): %s", d.name, b.drains, drainServers, spread(d.took)))
	}
	r.targets = []target{{"drain, start to last guest, median over the script's", median(ours.took) / median(script.took), atMost, 1.2, "x"}}
	return r, nil
}

func (b bench) lifeboatDrain(ctx context.Context, host string, _ []string) (drain, stop func() error, err error) {
	var daemon *harness.Daemon
	p := b.lifeboat(func(dir string) (_ *harness.Daemon, err error) {
		daemon, err = b.lab.NewDaemon(b.binary, dir, harness.Config{})
		return daemon, err
	})
	return func() error {
		_, err := daemon.Command(ctx, "host", "drain", host, "--yes")
		return err
	}, p.stop, p.watch(ctx, host)
}

func (b bench) scriptDrain(ctx context.Context, host string, servers []string) (drain, stop func() error, err error) {
	s := &bareScript{lab: b.lab}
	return func() error {
		began := time.Now()
		services, err := s.cloud.Services(ctx)
		if err == nil {
			err = s.cloud.UpdateService(ctx, services[host], harness.JSON{"status": "disabled"})
		}
		if err != nil {
			return err
		}
		return s.migrate(ctx, servers, began)
	}, s.stop, s.watch(ctx, host)
}

// migrate learns of arrivals from the lab's log, which costs Nova nothing.
func (s *bareScript) migrate(ctx context.Context, servers []string, began time.Time) error {
	for sent := 0; sent < len(servers); {
		events, err := s.lab.Events(began)
		if err != nil || time.Since(began) > drainLimit {
			return errors.Join(err, fmt.Errorf("stopped after %d requests", sent))
		}
		next := min(len(events.Named("guest-start"))+scriptInFlight, len(servers))
		err = s.fire(ctx, servers[sent:next], "os-migrateLive", harness.JSON{"host": nil, "block_migration": "auto"})
		if err := errors.Join(err, harness.Sleep(ctx, 100*time.Millisecond)); err != nil {
			return err
		}
		sent = next
	}
	return nil
}

func (b bench) drainOnce(ctx context.Context, d *drainer, host string, servers []string) error {
	drain, stop, err := d.prepare(ctx, host, servers)
	began := time.Now()
	if err == nil {
		err = drain()
	}
	if err := errors.Join(err, stop()); err != nil {
		return err
	}
	// Only the log is read meanwhile: asking Nova would slow what is being timed.
	err = harness.Await(ctx, drainLimit, func() error {
		events, err := b.lab.Events(began)
		arrivals := events.Named("guest-start")
		if len(arrivals) != len(servers) || len(arrivals.On(host)) > 0 {
			return fmt.Errorf("not every server has moved once (%w):\n%s", err, events)
		}
		d.took = append(d.took, arrivals[len(arrivals)-1].At.Sub(began).Seconds())
		return nil
	})
	if err == nil {
		err = b.awaitElsewhere(ctx, host, servers)
	}
	if err == nil {
		// While the source still frees allocations, an enable can lose a race in Placement and leave the host unusable for a minute.
		err = harness.Sleep(ctx, scriptIdles)
	}
	if err != nil {
		return err
	}
	return harness.Await(ctx, time.Minute, func() error { return b.lab.EnableHosts(ctx, host) })
}
