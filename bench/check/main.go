// Command check times the analysis of `lifeboat check` on made-up clouds, beyond reading them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"lifeboat/internal/check"
	"lifeboat/internal/check/checktest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/snapshot/snapshottest"
)

const target = 5 * time.Second

type cloud struct {
	name    string
	full    float64
	domains move.Domains
}

var clouds = []cloud{
	{"70% full, one domain", 0.7, move.Domains{From: move.NoDomains}},
	{"70% full, 3 zones", 0.7, move.Domains{From: move.DomainZones}},
	{"70% full, racks of 40", 0.7, move.Domains{From: move.DomainAggregates}},
	{"95% full, strict racks", 0.95, move.Domains{From: move.DomainAggregates, Strict: true}},
	{"overfull, 3 zones", 1.8, move.Domains{From: move.DomainZones}},
}

func main() {
	hosts, servers := flag.Int("hosts", 5000, "hosts"), flag.Int("servers", 100000, "servers")
	runs := flag.Int("runs", 3, "runs of each cloud; the median counts")
	flag.Parse()
	if min(*hosts, *servers, *runs) < 1 {
		fmt.Fprintln(os.Stderr, "-hosts, -servers and -runs must be at least 1")
		os.Exit(2)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "CLOUD\tMEDIAN\tSLOWEST\tMEAN CPU\tSTRANDED BY HOST\tBY DOMAIN\tWITHIN %s\n", target)
	missed := false
	for _, c := range clouds {
		times, cpu, result, err := measure(c, snapshottest.Shape{Seed: 1, Hosts: *hosts, Servers: *servers, Full: c.full}, *runs)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		var byHost, byDomain int
		for _, h := range result.Hosts {
			byHost += h.Stranded
		}
		for _, d := range result.Domains {
			byDomain += d.Stranded
		}
		median := times[len(times)/2]
		missed = missed || median > target
		fmt.Fprintf(out, "%s\t%.2f s\t%.2f s\t%.2f s\t%d\t%d\t%t\n", c.name, median.Seconds(), times[len(times)-1].Seconds(), cpu.Seconds(), byHost, byDomain, median <= target)
	}
	out.Flush()
	if missed {
		os.Exit(1)
	}
}

// measure returns the times in order, and the mean use of processors, which a busy machine changes less.
func measure(c cloud, shape snapshottest.Shape, runs int) (times []time.Duration, cpu time.Duration, result *check.Cloud, err error) {
	s, policy := snapshottest.Generate(shape), compute.DefaultPolicy()
	policy.Move.Domains = c.domains
	before := processorTime()
	for range runs {
		began := time.Now()
		e, err := checktest.Evidence(context.Background(), s, policy)
		if err != nil {
			return nil, 0, nil, err
		}
		result = check.Analyse(e, &check.Findings{})
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times, (processorTime() - before) / time.Duration(runs), result, nil
}

func processorTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for a bad argument
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
