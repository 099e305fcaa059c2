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
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"lifeboat/e2e/harness"
)

type options struct {
	faults, servers int
	idle            time.Duration
}

func main() {
	var o options
	flag.IntVar(&o.faults, "faults", 5, "faults of each kind")
	flag.IntVar(&o.servers, "servers", 10, "servers on the host that fails")
	flag.DurationVar(&o.idle, "idle", time.Minute, "how long to watch idle memory")
	flag.Parse()
	if o.faults < 1 || o.servers < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "-faults and -servers must be at least 1, and there are no other arguments")
		os.Exit(2)
	}
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		log.Fatal(err)
	}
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

	b := bench{lab, o}
	ours := &lifeboat{lab: lab, binary: binary, dir: dir}
	powerLoss := &series{name: "lifeboat, power loss", by: ours, fault: "crash"}
	script := &series{name: "script, power loss", by: bareScript{lab}, fault: "crash"}
	hang := &series{name: "lifeboat, hang", by: ours, fault: "hang"}
	if err := b.measure(ctx, powerLoss, script, hang); err != nil {
		return err
	}
	rss, err := b.idleRSS(ctx, ours)
	if err != nil {
		return err
	}

	fmt.Printf("%d faults of each kind, %d servers, %d hosts\n\n", o.faults, o.servers, len(lab.Hosts))
	printSeries(os.Stdout, powerLoss, script, hang)
	fmt.Println()
	met := printTargets(os.Stdout,
		target{"power loss to first request, worst", slices.Max(powerLoss.noticed), 3, " s"},
		target{"hang to first request, worst", slices.Max(hang.noticed), 22, " s"},
		target{"first request to last guest, median over the script's", median(powerLoss.moved) / median(script.moved), 1.2, "x"},
		target{"idle memory (RSS), highest", rss, 37, " MiB"},
	)
	if !met {
		return errors.New("a target was missed")
	}
	return nil
}
