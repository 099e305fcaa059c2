//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// bound says on which side of its limit a target must be.
type bound string

const (
	atMost  bound = "at most"
	atLeast bound = "at least"
)

type target struct {
	name     string
	measured float64
	bound    bound
	limit    float64
	unit     string
}

func (t target) met() bool {
	if t.bound == atLeast {
		return t.measured >= t.limit
	}
	return t.measured <= t.limit
}

func mean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func spread(values []float64) string {
	return fmt.Sprintf("%.2f, %.2f (%.2f to %.2f)", mean(values), median(values), slices.Min(values), slices.Max(values))
}

func printSeries(w io.Writer, all ...*series) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SECONDS: MEAN, MEDIAN (RANGE)\tFAULTS\tSERVERS\tFAULT TO FIRST REQUEST\tFIRST REQUEST TO LAST GUEST")
	for _, s := range all {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\n", s.name, len(s.noticed), s.servers, spread(s.noticed), spread(s.moved))
	}
	table.Flush()
}

// printTargets reports whether all were met.
func printTargets(w io.Writer, targets ...target) bool {
	all := true
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tMEASURED\tTARGET\tRESULT")
	for _, t := range targets {
		result := "MISSED"
		if t.met() {
			result = "met"
		} else {
			all = false
		}
		fmt.Fprintf(table, "%s\t%.2f%s\t%s %g%s\t%s\n", t.name, t.measured, t.unit, t.bound, t.limit, t.unit, result)
	}
	table.Flush()
	return all
}
