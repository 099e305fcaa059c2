package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/role"
)

func (a *app) incidentsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "incidents [ID|SUBJECT]",
		Short:             "List incidents, or show one's timeline and servers",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(incidentIDs),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			all, err := c.Incidents(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return result(a, all, func(w io.Writer) { printIncidents(w, summaries(all)) })
			}
			return a.showIncident(all, args[0])
		}),
	}
}

// summaries returns the incidents of all roles, newest first.
func summaries(all api.Incidents) []role.Incident {
	var list []role.Incident
	for _, i := range all.Compute {
		list = append(list, computeSummary(i))
	}
	list = slices.Concat(list, all.Router, all.Provision)
	slices.SortStableFunc(list, func(a, b role.Incident) int { return b.Opened.Compare(a.Opened) })
	return list
}

// showIncident takes an ID, or a subject for its latest incident. A host's name may be short.
func (a *app) showIncident(all api.Incidents, name string) error {
	for _, found := range summaries(all) {
		short, _, _ := strings.Cut(found.Subject, ".")
		isHost := found.Role == role.Compute
		if !strings.EqualFold(name, found.ID) && !strings.EqualFold(name, found.Subject) && (!isHost || !strings.EqualFold(name, short)) {
			continue
		}
		if !isHost {
			return result(a, found, func(w io.Writer) { printTimeline(w, found) })
		}
		full := all.Compute[slices.IndexFunc(all.Compute, func(i recovery.Incident) bool { return i.ID == found.ID })]
		return result(a, full, func(w io.Writer) { printIncident(w, full) })
	}
	return fmt.Errorf("no incident has the ID or subject %q; `lifeboat incidents` lists them", name)
}

func printIncidents(w io.Writer, all []role.Incident) {
	if len(all) == 0 {
		printLine(w, "No incidents.")
		return
	}
	t := newTable(w, "ID", "ROLE", "SUBJECT", "OPENED", "TOOK", "OUTCOME")
	for _, i := range all {
		t.row(i.ID, string(i.Role), i.Subject, stamp(i.Opened), took(i), outcomeOf(i))
	}
	t.Flush()
}

// took keeps the milliseconds of a failover.
func took(i role.Incident) string {
	switch d := i.Closed.Sub(i.Opened); {
	case i.Closed.IsZero():
		return "open"
	case d < 10*time.Second:
		return d.Round(time.Millisecond).String()
	default:
		return span(d)
	}
}

func outcomeOf(i role.Incident) string {
	if i.DryRun {
		return i.Outcome + " (dry run)"
	}
	return i.Outcome
}

// printTimeline prints a failover or a handover.
func printTimeline(w io.Writer, i role.Incident) {
	end := "still open"
	if !i.Closed.IsZero() {
		end = "closed after " + took(i)
	}
	printLine(w, "Incident %s: %s %s, %s", i.ID, i.Role, i.Subject, outcomeOf(i))
	printLine(w, "Opened %s, %s", stamp(i.Opened), end)
	fmt.Fprintln(w)
	for _, s := range i.Steps {
		printLine(w, "%s  %+8.3fs  %s", s.At.UTC().Format(time.TimeOnly), s.At.Sub(i.Opened).Seconds(), s.Text)
	}
	if i.Closed.IsZero() && len(i.Steps) > 0 {
		printRemedy(w, "", i.Steps[len(i.Steps)-1].Remedy)
	}
}
