//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

type target struct {
	name           string
	measured, most float64
	unit           string
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func spread(values []float64) string {
	return fmt.Sprintf("%.2f s (%.2f to %.2f)", median(values), slices.Min(values), slices.Max(values))
}

func printSeries(w io.Writer, all ...*series) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEDIAN (RANGE)\tFAULT TO FIRST REQUEST\tFIRST REQUEST TO LAST GUEST")
	for _, s := range all {
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.name, spread(s.noticed), spread(s.moved))
	}
	table.Flush()
}

// printTargets reports whether all were met.
func printTargets(w io.Writer, targets ...target) bool {
	all := true
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tMEASURED\tAT MOST\tRESULT")
	for _, t := range targets {
		result := "MISSED"
		if t.measured <= t.most {
			result = "met"
		} else {
			all = false
		}
		fmt.Fprintf(table, "%s\t%.2f%s\t%g%[3]s\t%[5]s\n", t.name, t.measured, t.unit, t.most, result)
	}
	table.Flush()
	return all
}
