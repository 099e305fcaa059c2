package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/recovery"
)

func (a *app) incidentsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "incidents [ID|HOST]",
		Short:             "List incidents, or show one's timeline and servers",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(incidentIDs),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			all, err := c.Incidents(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return result(a, all, func(w io.Writer) { printIncidents(w, all) })
			}
			i := slices.IndexFunc(all, func(i recovery.Incident) bool {
				short, _, _ := strings.Cut(i.Host, ".")
				return slices.ContainsFunc([]string{i.ID, i.Host, short}, func(name string) bool { return strings.EqualFold(name, args[0]) })
			})
			if i < 0 {
				return fmt.Errorf("no incident has the ID or host %q; `lifeboat incidents` lists them", args[0])
			}
			return result(a, all[i], func(w io.Writer) { printIncident(w, all[i]) })
		}),
	}
}

func printIncidents(w io.Writer, all []recovery.Incident) {
	if len(all) == 0 {
		printLine(w, "No incidents.")
		return
	}
	t := newTable(w, "ID", "HOST", "PHASE", "OPENED", "TOOK", "SERVERS")
	for _, i := range all {
		took := "open"
		if !i.Closed.IsZero() {
			took = span(i.Closed.Sub(i.Opened))
		}
		servers := ""
		if len(i.Servers) > 0 {
			servers = i.Outcome()
		}
		t.row(i.ID, i.Host, phaseOf(i), stamp(i.Opened), took, servers)
	}
	t.Flush()
}
