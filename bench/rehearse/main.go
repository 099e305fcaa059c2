//go:build unix

// Command rehearse times rehearsals on a generated cloud, and the saving and reading of its snapshot.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/rehearse"
	"lifeboat/internal/snapshot"
	"lifeboat/internal/snapshot/snapshottest"
)

var (
	hosts   = flag.Int("hosts", 5000, "hosts in the cloud")
	servers = flag.Int("servers", 100_000, "servers in the cloud")
	runs    = flag.Int("runs", 5, "runs of each case but the rack, each on other hosts")
	only    = flag.String("only", "", "run just the case with this name")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

// A case fails neighbours, in a cloud whose memory is used to the share full.
var cases = []struct {
	name      string
	failed    int
	full      float64
	noDevices bool
	once      bool // it is too slow to repeat
}{
	{name: "one-host", failed: 1},
	{name: "one-host-full-cloud", failed: 1, full: 100},
	{name: "one-host-no-device", failed: 1, noDevices: true},
	{name: "three-hosts", failed: 3},
	{name: "rack", failed: 40, once: true},
}

func main() {
	flag.Parse()
	if *runs < 1 || *hosts < 40*(*runs+1) {
		log.Fatal("-runs must be at least 1, and -hosts at least 40 for each run and 40 more")
	}
	if err := measure(); err != nil {
		log.Fatal(err)
	}
}

func measure() error {
	if *profile != "" {
		f, err := os.Create(*profile)
		if err == nil {
			err = pprof.StartCPUProfile(f)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer out.Flush()
	fmt.Fprintf(out, "%d hosts, %d servers, %d runs\n\nCASE\tMEDIAN\tSLOWEST\tMEAN CPU\tMOVED\tDOWN\n", *hosts, *servers, *runs)
	for _, c := range cases {
		if *only != "" && c.name != *only {
			continue
		}
		cloud := snapshottest.Generate(snapshottest.Shape{Seed: 1, Hosts: *hosts, Servers: *servers, Full: c.full})
		setup := rehearse.Setup{Policy: compute.DefaultPolicy(), Devices: map[string]rehearse.Device{}}
		for n := 0; n < *hosts && !c.noDevices; n++ {
			setup.Devices[snapshottest.Host(n)] = rehearse.Device{Name: "bmc"}
		}
		var took []time.Duration
		moved, down, spent := 0, 0, cpuTime()
		times := *runs
		if c.once {
			times = 1
		}
		for run := range times {
			var request rehearse.Request
			for n := range c.failed {
				request.Hosts = append(request.Hosts, snapshottest.Host(40*run+n))
			}
			began := time.Now()
			result, err := rehearse.Run(context.Background(), cloud, setup, request)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			took, moved, down = append(took, time.Since(began).Round(time.Millisecond)), moved+len(result.Moves), down+len(result.Down)
		}
		slices.Sort(took)
		spent = ((cpuTime() - spent) / time.Duration(times)).Round(time.Millisecond)
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%d\t%d\n", c.name, took[len(took)/2], took[len(took)-1], spent, moved/times, down/times)
	}
	if *only != "" {
		return nil
	}
	line, err := measureFile()
	fmt.Fprintln(out, "\n"+line)
	return err
}

// cpuTime is what this process has used. Other programs disturb it less than they do the clock.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measureFile() (string, error) {
	dir, err := os.MkdirTemp("", "lifeboat-bench-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	path, cloud := filepath.Join(dir, "cloud.json"), snapshottest.Generate(snapshottest.Shape{Seed: 1, Hosts: *hosts, Servers: *servers})
	began := time.Now()
	if err := cloud.File().Write(path); err != nil {
		return "", err
	}
	written := time.Now()
	if _, err := snapshot.Read(path); err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("A snapshot of %d MiB is saved in %s and read in %s.", info.Size()>>20,
		written.Sub(began).Round(time.Millisecond), time.Since(written).Round(time.Millisecond)), nil
}
