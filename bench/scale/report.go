//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// figure is one measurement of one cloud.
type figure struct {
	Name  string
	Value float64
	CPU   float64 // the seconds that it took of the daemon and the command, if that was measured
	Target
}

// Target is what a figure must keep to. A zero field asks nothing.
type Target struct {
	AtMost float64
	// Growth bounds the ratio to the same figure of a cloud with a tenth of the hosts.
	Growth float64
}

type cloud struct {
	hosts   int
	figures []figure
}

func (c cloud) find(name string) (figure, bool) {
	if i := slices.IndexFunc(c.figures, func(f figure) bool { return f.Name == name }); i >= 0 {
		return c.figures[i], true
	}
	return figure{}, false
}

// report prints a row for each figure and a column for each cloud, and returns how many targets were missed.
func report(w io.Writer, clouds []cloud) (missed int) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	header := []string{"HOSTS"}
	var rows []figure
	for _, c := range clouds {
		header = append(header, fmt.Sprint(c.hosts))
		if len(c.figures) > len(rows) {
			rows = c.figures
		}
	}
	fmt.Fprintln(table, strings.Join(append(header, "TARGET", "RESULT"), "\t"))
	for _, row := range rows {
		cells := []string{row.Name}
		for _, c := range clouds {
			switch f, ok := c.find(row.Name); {
			case !ok:
				cells = append(cells, "-")
			case f.CPU > 0:
				cells = append(cells, fmt.Sprintf("%.3f (%.3f)", f.Value, f.CPU))
			default:
				cells = append(cells, fmt.Sprintf("%.4g", f.Value))
			}
		}
		targets, met := judge(row, clouds)
		switch cells = append(cells, strings.Join(targets, "; ")); {
		case !met:
			cells, missed = append(cells, "MISSED"), missed+1
		case len(targets) > 0:
			cells = append(cells, "met")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return missed
}

// judge describes the targets of a row that the clouds can be held to.
func judge(row figure, clouds []cloud) (targets []string, met bool) {
	var highest, growth float64
	for _, c := range clouds {
		f, _ := c.find(row.Name)
		highest = max(highest, f.Value)
		for _, smaller := range clouds {
			if base, ok := smaller.find(row.Name); ok && smaller.hosts*10 == c.hosts {
				growth = max(growth, f.Value/base.Value)
			}
		}
	}
	met = true
	if row.AtMost > 0 {
		targets, met = append(targets, fmt.Sprintf("at most %g", row.AtMost)), highest <= row.AtMost
	}
	if row.Growth > 0 && growth > 0 {
		targets, met = append(targets, fmt.Sprintf("grows %.2f times, of %g allowed", growth, row.Growth)), met && growth <= row.Growth
	}
	return targets, met
}
