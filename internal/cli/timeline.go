package cli

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

// printIncident prints an incident's timeline, and then each server's outcome.
func printIncident(w io.Writer, i recovery.Incident) {
	end := "still open"
	if !i.Closed.IsZero() {
		end = "closed after " + span(i.Closed.Sub(i.Opened))
	}
	printLine(w, "Incident %s: host %s, %s", i.ID, i.Host, phaseOf(i))
	printLine(w, "Opened %s, %s", stamp(i.Opened), end)
	fmt.Fprintln(w)
	for _, step := range i.Steps {
		printStep(w, i.Opened, step)
	}
	if i.StepsDropped > 0 {
		printLine(w, "(%s from the middle not kept)", reason.Count(i.StepsDropped, "step"))
	}
	// Earlier remedies are history, and following one could do harm.
	if i.Closed.IsZero() && len(i.Steps) > 0 {
		printRemedy(w, "", i.Steps[len(i.Steps)-1].Remedy)
	}
	if len(i.Servers) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "SERVER", "ID", "STATUS", "AT", "TO", "TRIES", "WHY")
	var remedies causes
	for _, m := range i.Servers {
		t.row(m.Name, m.ServerID, string(m.Status), offset(i.Opened, m.Since), m.Dest, strconv.Itoa(m.Attempts), m.Reason.Text)
		if m.Reason.Remedy != "" {
			remedies.add(coded(m.Reason), m.Name)
		}
	}
	t.Flush()
	remedies.printSection(w, "", "server", limits{names: 5, wordings: len(i.Servers)})
}

// printStep prints one line of a timeline. Its columns have fixed widths, so steps can be printed as they happen.
func printStep(w io.Writer, opened time.Time, s recovery.Step) {
	printLine(w, "%s  %8s  %-9s  %s", s.At.UTC().Format(time.TimeOnly), offset(opened, s.At), s.Phase, s.Text)
}

func offset(opened, at time.Time) string {
	switch d := at.Sub(opened); {
	case at.IsZero():
		return ""
	case d < time.Minute:
		return fmt.Sprintf("%+.1fs", max(d, 0).Seconds())
	default:
		return "+" + span(d)
	}
}

func phaseOf(i recovery.Incident) string {
	if i.DryRun {
		return string(i.Phase) + " (dry run)"
	}
	return string(i.Phase)
}
