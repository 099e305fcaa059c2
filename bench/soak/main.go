//go:build linux

// Command soak fails a simulated cloud again and again under one lifeboat process, in real time. It exits 1 unless
// the daemon's memory, goroutines, descriptors and store stay flat, every recovery ends, and no promise breaks. It needs root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"lifeboat/e2e/simsite"
	"lifeboat/internal/api"
	"lifeboat/internal/sim"
)

const (
	hosts   = 60
	servers = 10 // on each, at first
	// patience is for a machine that is busy with other work.
	patience = 10 * time.Minute
	// restFor outlasts idle connections, whose number depends on the last burst of work.
	restFor = 2 * time.Minute
)

var (
	length = flag.Duration("for", time.Hour, "how long to keep failing things; the run takes about 6 minutes more")
	seed   = flag.Uint64("seed", 1, "of the faults; their timing is the machine's")
	binary = flag.String("lifeboat", "", "a binary to run, in place of building one")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run() error {
	if *length < time.Minute || flag.NArg() > 0 {
		return errors.New("give only flags, and -for at least 1m")
	}
	if err := simsite.Confine(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	if *binary == "" {
		*binary, err = simsite.Build(ctx, dir)
	} else {
		*binary, err = filepath.Abs(*binary)
	}
	if err == nil {
		err = soak(ctx, dir)
	}
	if err != nil {
		return fmt.Errorf("%w\nthe daemon's log and store, and samples.csv, are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func soak(ctx context.Context, dir string) error {
	hook, err := newReceiver()
	if err != nil {
		return err
	}
	defer hook.Close()
	site, err := simsite.New(*binary, dir, simsite.Options{Hosts: hosts, Servers: servers,
		Cloud: sim.Options{ReportInterval: 5 * time.Second, BootTime: 5 * time.Second, SpawnTime: time.Second, MigrateTime: time.Second,
			CrashNotice: 2 * time.Second, StepTime: 20 * time.Millisecond, TokenLife: 10 * time.Minute},
		Compute: []string{"detect: {unsure_for: 1m}", "recover: {steady_for: 5s, restart_crashed: true}"},
		Top:     []string{fmt.Sprintf("webhooks: [{name: soak, url: %q}]", hook.url)}})
	if err != nil {
		return err
	}
	defer site.Close()
	s := &stage{Site: site, client: api.NewClient(filepath.Join(dir, "socket")), hook: hook, done: map[string]int{}}

	fmt.Println("Filling each history to its bound")
	if err := s.age(ctx); err != nil {
		return err
	}
	began := time.Now()
	var windows [2][]sample
	for round, spell := range []time.Duration{*length / 4, *length - *length/4} {
		fmt.Printf("Failing things for %s with seed %d, then resting for %s\n", spell, *seed, restFor)
		if err = s.play(ctx, uint64(round), spell); err == nil {
			windows[round], err = s.rest(ctx)
		}
		if err = errors.Join(err, writeSamples(filepath.Join(dir, "samples.csv"), s.samples)); err != nil {
			return err
		}
	}
	used, err := site.Daemon.CPU()
	if hook.got.Load() == 0 {
		err = errors.New("no webhook event arrived")
	}
	if err = errors.Join(err, site.Daemon.Terminate()); err != nil {
		return err
	}
	fmt.Printf("\n%s.\nEvery recovery ended, and no promise broke. %d webhook events arrived. The daemon used %.0f%% of a core.\n\n",
		s.summary(), hook.got.Load(), 100*used.Seconds()/time.Since(began).Seconds())
	return errors.Join(s.checkBounds(ctx, os.Stdout), judge(os.Stdout, windows[0], windows[1], s.samples))
}
