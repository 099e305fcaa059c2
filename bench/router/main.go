//go:build linux

// Command router times failovers against an EC2 stub, for Lifeboat and for any
// command that keeps xrd-ha-app's contract. README.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"lifeboat/internal/router/aws/ec2test"
)

// part is one row of the result.
type part struct {
	name              string
	addresses, routes int
	separate          bool           // one message for each session
	idle              bool           // over TLS, after the stub has closed idle connections
	fault             *ec2test.Fault // meets the first write; the peer is left out
	// Targets: how many times faster than the peer, or how long the slowest round may take.
	faster float64
	within time.Duration
}

var parts = []part{
	{name: "1 address", addresses: 1, faster: 2},
	{name: "8 addresses", addresses: 8, faster: 5},
	{name: "64 addresses", addresses: 64, faster: 50},
	{name: "64 routes", routes: 64, faster: 10},
	{name: "8 addresses, idle, TLS", addresses: 8, idle: true, faster: 20},
	{name: "8 addresses, 8 messages", addresses: 8, separate: true},
	{name: "moved after one error", addresses: 1, fault: &ec2test.Internal, within: 300 * time.Millisecond},
	{name: "moved after no answer", addresses: 1, fault: &ec2test.Hang, within: 1500 * time.Millisecond},
}

const mostMemory = 37.5 // MiB

var (
	peer   = flag.String("peer", "", "shell `command` that runs xrd-ha-app, or something compatible")
	rounds = flag.Int("rounds", 21, "failovers for each part and contender; the slow parts take a third")
	binary = flag.String("lifeboat", "", "`path` of the binary (default: build it)")
	inside = flag.String("inside", "", "for the benchmark's own use")
)

func main() {
	flag.Parse()
	run := outside
	if *inside != "" {
		run = compare
	}
	if err := run(context.Background()); err != nil {
		if _, reported := errors.AsType[*exec.ExitError](err); !reported {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
		os.Exit(1)
	}
}

func outside(ctx context.Context) error {
	if *rounds < 1 || flag.NArg() > 0 {
		return errors.New("give -rounds of 1 or more, and put the peer's command in quotes")
	}
	dir, err := os.MkdirTemp("", "lifeboat-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *binary == "" {
		*binary = filepath.Join(dir, "lifeboat")
		build := exec.CommandContext(ctx, "go", "build", "-o", *binary, "lifeboat/cmd/lifeboat")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build Lifeboat: %s", out)
		}
	}
	return runConfined(ctx, append(os.Args[1:], "-lifeboat", *binary, "-inside", dir))
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func spread(samples []time.Duration) string {
	if len(samples) == 0 {
		return "-"
	}
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	return fmt.Sprintf("%.2f (%.2f to %.2f)", ms(median(samples)), ms(slices.Min(samples)), ms(slices.Max(samples)))
}

// judge returns the ratio of the medians, the target, and whether it was missed.
func (p part) judge(ours, theirs []time.Duration) (ratio, target string, missed bool) {
	switch {
	case p.within > 0:
		return "-", fmt.Sprintf("each within %s", p.within), slices.Max(ours) > p.within
	case len(theirs) == 0:
		return "-", "-", false
	}
	times, target := float64(median(theirs))/float64(median(ours)), "-"
	if p.faster > 0 {
		target = fmt.Sprintf("%gx", p.faster)
	}
	return fmt.Sprintf("%.1fx", times), target, times < p.faster
}

func compare(ctx context.Context) error {
	if err := confine(); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PART\tLIFEBOAT, MEDIAN MS\tPEER, MEDIAN MS\tRATIO\tTARGET")
	var failure error
	row := func(name, ours, theirs, ratio, target string, missed bool) {
		if missed {
			target, failure = target+" MISSED", errors.New("a target was missed")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", name, ours, theirs, ratio, target)
	}
	var memory [2]float64
	for _, p := range parts {
		fmt.Fprintf(os.Stderr, "measuring %s\n", p.name)
		results, err := p.measure(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		ours, theirs := results[0].samples, results[1].samples
		ratio, target, missed := p.judge(ours, theirs)
		row(p.name, spread(ours), spread(theirs), ratio, target, missed)
		memory = [2]float64{max(memory[0], results[0].memory), max(memory[1], results[1].memory)}
	}
	theirs, ratio := "-", "-"
	if *peer != "" {
		theirs, ratio = fmt.Sprintf("%.1f", memory[1]), fmt.Sprintf("%.1fx", memory[1]/memory[0])
	}
	row("peak memory, MiB", fmt.Sprintf("%.1f", memory[0]), theirs, ratio, fmt.Sprintf("2x, and %g MiB", mostMemory),
		memory[0] > mostMemory || *peer != "" && memory[0] > memory[1]/2)
	return errors.Join(table.Flush(), failure)
}
