//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

const (
	mib = 1 << 20
	// leastSamples make a window.
	leastSamples = 10
)

// gauges must each stay flat. An hour has hundreds of host failures between the windows, so
// anything kept of each, be it one goroutine or descriptor, or a few KiB, is far over these.
var gauges = [...]struct {
	name, metric    string
	unit, tolerance float64
}{
	{"RSS, MiB", "process_resident_memory_bytes", mib, 6},
	// The collector's goal is twice what its last cycle found alive, and so leaves out garbage.
	{"live heap, MiB", "go_memstats_next_gc_bytes", 2 * mib, 1},
	// A few connections to Nova and the BMCs stay open at rest, each with two goroutines.
	{"goroutines", "go_goroutines", 1, 24},
	{"descriptors", "process_open_fds", 1, 12},
	{"store, MiB", "lifeboat_store_bytes", mib, 2},
}

type sample [len(gauges)]float64

func (s sample) String() string {
	parts := make([]string, len(s))
	for i, g := range gauges {
		parts[i] = fmt.Sprintf("%s: %.4g", g.name, s[i])
	}
	return strings.Join(parts, "; ")
}

func scrape(ctx context.Context, address string) (s sample, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return s, err
	}
	req.Header.Set("Accept-Encoding", "identity") // a compressor would be the largest thing on the heap
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		for i, g := range gauges {
			if name == g.metric {
				value, _ := strconv.ParseFloat(text, 64) // zero is refused below
				s[i] = value / g.unit
			}
		}
	}
	if slices.Contains(s[:], 0) {
		return s, fmt.Errorf("a metric is missing: %s", s)
	}
	return s, nil
}

// floor returns what a gauge comes back to. Work under way raises it for a while, and a leak for good.
func floor(window []sample, gauge int) float64 {
	values := make([]float64, len(window))
	for i, s := range window {
		values[i] = s[gauge]
	}
	slices.Sort(values)
	return values[len(values)/10]
}

// judge compares the rest after warming up with the rest at the end.
func judge(out io.Writer, first, last, all []sample) (err error) {
	if n := min(len(first), len(last)); n < leastSamples {
		return fmt.Errorf("a window has only %d samples; run on a quieter machine", n)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\tEARLY\tLATE\tMAY GROW\tPEAK\t")
	for i, g := range gauges {
		early, late, verdict, peak := floor(first, i), floor(last, i), "flat", 0.0
		for _, s := range all {
			peak = max(peak, s[i])
		}
		if late > early+g.tolerance {
			verdict, err = "GROWS", errors.Join(err, fmt.Errorf("%s grew from %.1f to %.1f", g.name, early, late))
		}
		fmt.Fprintf(table, "%s\t%.4g\t%.4g\t%g\t%.1f\t%s\n", g.name, early, late, g.tolerance, peak, verdict)
	}
	return err
}

func writeSamples(path string, samples []sample) error {
	var b strings.Builder
	for _, g := range gauges {
		fmt.Fprintf(&b, "%q,", g.name)
	}
	b.WriteString("sample\n")
	for n, s := range samples {
		for _, value := range s {
			fmt.Fprintf(&b, "%.2f,", value)
		}
		fmt.Fprintln(&b, n)
	}
	return os.WriteFile(path, []byte(b.String()), 0o600)
}
