//go:build linux

// Command scale measures the daemon on simulated clouds of several sizes, through its real adapters.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/e2e/simsite"
)

const allParts = "idle,host,rack,commands"

var (
	sizes   = flag.String("hosts", "50,500,5000", "the sizes of the clouds, which run side by side")
	parts   = flag.String("parts", allParts, "what to measure")
	idleFor = flag.Duration("idle", 4*time.Minute, "how long to idle; the default takes in a background check, and a read of every BMC")
	binary  = flag.String("binary", "", "measure this lifeboat `program`, and build none")
	oneSite = flag.Int("site", 0, "measure one cloud of this size, and print its figures as JSON; needs -binary")
)

func wants(part string) bool { return slices.Contains(strings.Split(*parts, ","), part) }

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	run := compare
	if *oneSite > 0 {
		if err := simsite.Confine(); err != nil {
			log.Fatal(err)
		}
		run = measureSite
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func parseSizes() (hosts []int, _ error) {
	for word := range strings.SplitSeq(*sizes, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || n < 10 {
			return nil, fmt.Errorf("-hosts has %q; give numbers from 10, with commas between", word)
		}
		hosts = append(hosts, n)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts))), nil
}

// compare gives each cloud a process, and so a network, of its own.
func compare(ctx context.Context) error {
	hosts, err := parseSizes()
	if err != nil {
		return err
	}
	for part := range strings.SplitSeq(*parts, ",") {
		if !slices.Contains(strings.Split(allParts, ","), part) {
			return fmt.Errorf("-parts has %q; choose among %s", part, allParts)
		}
	}
	if *binary == "" {
		dir, err := os.MkdirTemp("", "scale")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if *binary, err = simsite.Build(ctx, dir); err != nil {
			return err
		}
	}
	clouds := make([]cloud, len(hosts))
	var sites errgroup.Group
	for i, n := range hosts {
		clouds[i].hosts = n
		sites.Go(func() error {
			cmd := exec.Command("/proc/self/exe", append(slices.Clone(os.Args[1:]), "-binary", *binary, "-site", strconv.Itoa(n))...)
			cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			out, err := cmd.Output()
			if err = errors.Join(err, json.Unmarshal(out, &clouds[i].figures)); err != nil {
				return fmt.Errorf("%d hosts: %w", n, err)
			}
			return nil
		})
	}
	err = sites.Wait()
	if missed := report(os.Stdout, clouds); missed > 0 {
		err = errors.Join(err, fmt.Errorf("targets missed: %d", missed))
	}
	return err
}
