//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat/e2e/harness"
)

type bench struct {
	lab         *harness.Lab
	binary, dir string
	options
}

// results is what a part has found.
type results struct {
	series  []*series
	notes   []string
	targets []target
}

var parts = map[string]func(bench, context.Context) (results, error){
	"moves": bench.moves, "hang": bench.hang, "two-networks": bench.twoNetworks, "peer": bench.againstPeer, "memory": bench.memory, "drain": bench.drain,
}

func (b bench) moves(ctx context.Context) (results, error) {
	ours := &series{name: "lifeboat, power loss", by: b.native(harness.Config{}), fault: "crash"}
	script := &series{name: "script, power loss", by: &bareScript{lab: b.lab}, fault: "crash"}
	if err := b.measure(ctx, fullHost{b.lab, b.servers}, b.faults, ours, script); err != nil {
		return results{}, err
	}
	return results{series: []*series{ours, script}, targets: []target{
		{"power loss to first request, worst", slices.Max(ours.noticed), atMost, 3, " s"},
		{"first request to last guest, median over the script's", median(ours.moved) / median(script.moved), atMost, 1.2, "x"},
	}}, nil
}

func (b bench) hang(ctx context.Context) (results, error) {
	return b.hangs(ctx, fullHost{b.lab, b.servers}, "hang", harness.Config{}, 22)
}

func (b bench) twoNetworks(ctx context.Context) (results, error) {
	return b.hangs(ctx, &chase{lab: b.lab}, "hang with two networks", harness.Config{TwoNetworks: true, Detect: "silent_for: 3s"}, 5)
}

func (b bench) hangs(ctx context.Context, st stage, name string, config harness.Config, limit float64) (results, error) {
	s := &series{name: "lifeboat, " + name, by: b.native(config), fault: "hang"}
	if err := b.measure(ctx, st, b.faults, s); err != nil {
		return results{}, err
	}
	return results{series: []*series{s}, targets: []target{{name + " to first request, worst", slices.Max(s.noticed), atMost, limit, " s"}}}, nil
}

func (b bench) againstPeer(ctx context.Context) (results, error) {
	ours := &series{name: "drop-in, power loss", by: b.dropIn(), fault: "crash"}
	defaults := &series{name: "peer, power loss", by: b.peerWith(nil), fault: "crash", poll: 45 * time.Second}
	// POLL goes no lower, and with less DELTA a host that reports each 10 s can look stale.
	fastest := &series{name: "peer with POLL=15 DELTA=12, power loss", by: b.peerWith(harness.Keys{"POLL": "15", "DELTA": "12"}), fault: "crash", poll: 15 * time.Second}
	if err := b.measure(ctx, &chase{lab: b.lab}, b.faults, ours, defaults, fastest); err != nil {
		return results{}, err
	}
	return results{series: []*series{ours, defaults, fastest}, targets: []target{
		{"power loss to first request, the peer's mean over the drop-in's", mean(defaults.noticed) / mean(ours.noticed), atLeast, 10, "x"},
		{"the same, with the peer at POLL=15 DELTA=12", mean(fastest.noticed) / mean(ours.noticed), atLeast, 5, "x"},
	}}, nil
}

// memory runs the programs side by side, which is safe while no host fails.
func (b bench) memory(ctx context.Context) (r results, err error) {
	host, _, err := fullHost{b.lab, b.servers}.set(ctx)
	if err != nil {
		return r, err
	}
	names, programs := []string{"lifeboat", "drop-in"}, []*program{b.native(harness.Config{}), b.dropIn()}
	if b.peer != "" {
		names, programs = append(names, "peer"), append(programs, b.peerWith(nil))
	}
	for _, p := range programs {
		defer func() { err = errors.Join(err, p.stop()) }()
		if err := p.watch(ctx, host); err != nil {
			return r, err
		}
	}
	if err := harness.Sleep(ctx, b.idle); err != nil {
		return r, err
	}
	for i, p := range programs {
		rss, err := p.PeakRSS()
		if err != nil {
			return r, err
		}
		if name := names[i] + ", idle memory (RSS), highest"; names[i] == "peer" {
			r.notes = append(r.notes, fmt.Sprintf("%s: %.2f MiB", name, rss))
		} else {
			r.targets = append(r.targets, target{name, rss, atMost, 37, " MiB"})
		}
	}
	return r, nil
}
