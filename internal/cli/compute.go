package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/role"
)

func (a *app) computeCommands() commands {
	return commands{
		root: []*cobra.Command{
			a.pauseCommand(),
			a.resumeCommand(),
			a.hostCommand(),
			a.serverCommand(),
			a.serverGroupCommand(),
			a.jobsCommand(),
		},
		as:      []*cobra.Command{a.asInstanceHACommand()},
		imports: []*cobra.Command{a.importInstanceHACommand()},
	}
}

// computeSummary is a host's line in the list of incidents.
func computeSummary(i recovery.Incident) role.Incident {
	outcome := string(i.Phase)
	if len(i.Servers) > 0 {
		outcome += ": " + i.Outcome()
	}
	return role.Incident{ID: i.ID, Role: role.Compute, Subject: i.Host, Opened: i.Opened, Closed: i.Closed, Outcome: outcome, DryRun: i.DryRun}
}

func hostNames(ctx context.Context, c *api.Client) (names []string) {
	s, _ := c.ComputeStatus(ctx)
	for _, h := range s.Hosts {
		names = append(names, h.Name)
	}
	return names
}

func pausedHosts(ctx context.Context, c *api.Client) (names []string) {
	s, _ := c.ComputeStatus(ctx)
	for _, p := range s.Pauses {
		names = append(names, p.Host)
	}
	return names
}

func zones(ctx context.Context, c *api.Client) (names []string) {
	s, _ := c.ComputeStatus(ctx)
	for _, h := range s.Hosts {
		names = append(names, h.Zone)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func lockedHosts(ctx context.Context, c *api.Client) (names []string) {
	s, _ := c.ComputeStatus(ctx)
	for _, h := range s.Hosts {
		if h.Lock != nil {
			names = append(names, h.Name)
		}
	}
	return names
}

func jobIDs(ctx context.Context, c *api.Client) (ids []string) {
	all, _ := c.Jobs(ctx)
	for _, j := range all {
		ids = append(ids, j.ID)
	}
	return ids
}

func groupNames(ctx context.Context, c *api.Client) (names []string) {
	all, _ := c.Groups(ctx)
	for _, g := range all {
		names = append(names, g.Name)
	}
	return names
}
