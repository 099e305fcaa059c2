//go:build linux

// Recovery times Lifeboat on the lab and compares it with its targets. It needs
// root and a quiet machine, and exits 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"lifeboat/e2e/harness"
)

type options struct {
	parts                   []string
	faults, servers, drains int
	seed                    uint64
	idle, peerStart         time.Duration
	peer                    string
}

func main() {
	var o options
	known := strings.Join(slices.Sorted(maps.Keys(parts)), ",")
	chosen := flag.String("parts", "", "some of "+known+" (default all; peer only with -peer)")
	flag.StringVar(&o.peer, "peer", "", "an InstanceHA-compatible `command`, with absolute paths, for sh to exec")
	flag.DurationVar(&o.peerStart, "peer-start", 3*time.Second, "how long the peer may take to its first poll")
	flag.IntVar(&o.faults, "faults", 10, "faults for each contender in each part")
	flag.IntVar(&o.servers, "servers", 10, "servers on the host in the parts moves, hang and memory")
	flag.IntVar(&o.drains, "drains", 2, "drains for each contender in the part drain")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the faults' phases")
	flag.DurationVar(&o.idle, "idle", time.Minute, "how long to watch idle memory")
	flag.Parse()
	o.parts = strings.Split(*chosen, ",")
	if *chosen == "" {
		o.parts = slices.DeleteFunc(strings.Split(known, ","), func(name string) bool { return name == "peer" && o.peer == "" })
	}
	switch {
	case o.faults < 1 || o.servers < 1 || o.drains < 1 || flag.NArg() > 0:
		misused("-faults, -servers and -drains must be at least 1, and there are no other arguments")
	case slices.ContainsFunc(o.parts, func(name string) bool { return parts[name] == nil }):
		misused("-parts takes some of " + known)
	case slices.Contains(o.parts, "peer") && o.peer == "":
		misused("the part peer needs -peer COMMAND")
	}
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func misused(message string) {
	fmt.Fprintln(os.Stderr, message)
	os.Exit(2)
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "lifeboat-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	lab, err := harness.OpenLab(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	binary, err := lab.Build(ctx, dir)
	if err != nil {
		return err
	}

	b := bench{lab, binary, dir, o}
	var all results
	for _, name := range o.parts {
		log.Printf("part %s", name)
		r, partErr := parts[name](b, ctx)
		if partErr != nil {
			// What the earlier parts found is still printed.
			err = fmt.Errorf("part %s: %w", name, partErr)
			break
		}
		all = results{append(all.series, r.series...), append(all.notes, r.notes...), append(all.targets, r.targets...)}
	}

	fmt.Printf("%d hosts, seed %d\n\n", len(lab.Hosts), o.seed)
	if len(all.series) > 0 {
		printSeries(os.Stdout, all.series...)
	}
	for _, note := range all.notes {
		fmt.Println(note)
	}
	fmt.Println()
	if !printTargets(os.Stdout, all.targets...) {
		err = errors.Join(err, errors.New("a target was missed"))
	}
	return err
}
