//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/e2e/simsite"
	"lifeboat/internal/sim"
)

const (
	rackSize = 40
	// linear is what ten times the hosts may cost.
	linear = 12
	// patience is far beyond what any step needs, even on a busy machine.
	patience = 10 * time.Minute
	// hostLists is how a check reads the servers.
	hostLists = "compute GET /v2.1/servers/detail?host"
)

// bench is one site, and what has been measured on it.
type bench struct {
	*simsite.Site
	dir     string
	figures []figure
}

// measureSite prints the figures that it has, even if a part fails.
func measureSite(ctx context.Context) (err error) {
	log.SetPrefix(fmt.Sprintf("%5d hosts: ", *oneSite))
	b := &bench{}
	defer func() { err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(b.figures)) }()
	if b.dir, err = os.MkdirTemp("", "scale"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	// There is room for the servers of half the hosts, which is the most that max_down lets fail.
	b.Site, err = simsite.New(*binary, b.dir, simsite.Options{Hosts: *oneSite, Room: 48, Cloud: sim.Options{SpawnTime: time.Second}})
	if err != nil {
		return err
	}
	defer b.Close()
	last := len(b.Hosts) - 1
	steps := []struct {
		wanted bool
		run    func() error
	}{
		{true, func() error { return b.start(ctx) }},
		{wants("idle"), func() error { return b.idle(ctx) }},
		{wants("host"), func() error { return b.fail(ctx, "one host", b.Hosts[last:]) }},
		{wants("rack"), func() error { return b.fail(ctx, "a rack", b.Hosts[:min(rackSize, len(b.Hosts)/2-1)]) }},
		{wants("commands"), func() error { return b.timeCommands(ctx) }},
	}
	for _, step := range steps {
		if !step.wanted {
			continue
		}
		if err := step.run(); err != nil {
			lines := strings.Split(b.Daemon.Log(), "\n")
			return fmt.Errorf("%w\nthe daemon's log ends:\n%s", err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
		}
	}
	if broken := b.Broken(); len(broken) > 0 {
		return fmt.Errorf("broken promises: %v", broken)
	}
	log.Print("no promise was broken")
	return nil
}

func (b *bench) note(name string, value float64, target Target) {
	log.Printf("%s = %.4g", name, value)
	b.figures = append(b.figures, figure{Name: name, Value: value, Target: target})
}

// noteUse notes the daemon's CPU time since it had used before, divided by per, and its peak memory so far.
func (b *bench) noteUse(part, unit string, before time.Duration, per float64, cpu, memory Target) error {
	used, cpuErr := b.Daemon.CPU()
	peak, memoryErr := b.Daemon.PeakRSS()
	if err := errors.Join(cpuErr, memoryErr); err != nil {
		return err
	}
	b.note(part+": CPU, "+unit, (used-before).Seconds()/per, cpu)
	b.note(part+": peak RSS so far, MiB", peak, memory)
	return nil
}

func (b *bench) start(ctx context.Context) error {
	began := time.Now()
	if err := b.Daemon.Start(); err != nil {
		return err
	}
	if err := b.poll(ctx, func() bool { return b.fetch(ctx, "http://"+b.Daemon.HTTP+"/readyz") == nil }); err != nil {
		return err
	}
	b.note("start: to ready, s", time.Since(began).Seconds(), Target{})
	if err := b.AwaitWitnesses(ctx, patience); err != nil {
		return err
	}
	b.note("start: to every witness heard, s", time.Since(began).Seconds(), Target{})
	return b.noteUse("start", "s", 0, 1, Target{}, Target{})
}

// poll is finer than harness.Await, for what takes milliseconds.
func (b *bench) poll(ctx context.Context, done func() bool) error {
	for began := time.Now(); !done(); {
		if !b.Daemon.Running() || time.Since(began) > patience {
			return errors.New("the daemon has ended, or does not get on")
		}
		if err := harness.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) idle(ctx context.Context) error {
	b.TakeRequests()
	began := time.Now()
	before, err := b.Daemon.CPU()
	if err := errors.Join(err, harness.Sleep(ctx, *idleFor)); err != nil {
		return err
	}
	took, requests := time.Since(began), b.TakeRequests()
	if err := b.noteUse("idle", "cores", before, took.Seconds(), Target{AtMost: 0.25, Growth: linear}, Target{AtMost: 300, Growth: linear}); err != nil {
		return err
	}
	// The tenth is for the list of hypervisors, which comes in pages.
	watching := requests.Of("compute") + requests.Of("placement") - requests[hostLists]
	b.note("idle: Nova and Placement requests a minute", float64(watching)/took.Minutes(), Target{Growth: 1.02})
	b.note("idle: and the background check's, in all", float64(requests[hostLists]), Target{})
	b.note("idle: probes a second", float64(requests["icmp"])/took.Seconds(), Target{})
	return nil
}

// fail cuts the hosts' power, and reads the times from the simulator's own log.
func (b *bench) fail(ctx context.Context, what string, hosts []string) error {
	b.TakeRequests()
	earlier, began := len(b.World.Events()), time.Now()
	before, err := b.Daemon.CPU()
	for _, host := range hosts {
		err = errors.Join(err, b.World.Crash(host))
	}
	if err := errors.Join(err, b.AwaitGuests(ctx, patience)); err != nil {
		return err
	}
	events := b.World.Events()[earlier:]
	first := slices.IndexFunc(events, func(e sim.Event) bool { return e.What == "evacuate" })
	if first < 0 {
		return errors.New(what + ": its guests run again, but none was evacuated")
	}
	var lastGuest time.Time
	for _, e := range events {
		if e.What == "guest-start" {
			lastGuest = e.At
		}
	}
	requests := b.TakeRequests()
	b.note(what+": hosts that lost power", float64(len(hosts)), Target{})
	b.note(what+": to first evacuate request, s", events[first].At.Sub(began).Seconds(), Target{AtMost: 3})
	b.note(what+": to last guest, s", lastGuest.Sub(began).Seconds(), Target{})
	b.note(what+": Nova requests", float64(requests.Of("compute")), Target{})
	b.note(what+": Placement requests", float64(requests.Of("placement")), Target{})
	return b.noteUse(what, "s", before, 1, Target{Growth: linear}, Target{Growth: linear})
}
