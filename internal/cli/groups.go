package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
)

// perHostRule is Nova's only rule.
const perHostRule = "max_server_per_host"

var groupPolicies = []string{
	string(inventory.Affinity), string(inventory.AntiAffinity), string(inventory.SoftAffinity), string(inventory.SoftAntiAffinity),
}

func (a *app) serverGroupCommand() *cobra.Command {
	list := &cobra.Command{
		Use:               "list",
		Short:             "List every project's server groups, and whether their policies are met",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			all, err := c.Groups(cmd.Context())
			if err != nil {
				return err
			}
			return result(a, all, func(w io.Writer) { printGroups(w, all) })
		}),
	}
	show := a.onGroup("show", "Show a server group's members, and who overrode or changed its policy", func(cmd *cobra.Command, c *api.Client, name string) error {
		g, err := c.Group(cmd.Context(), name)
		if err != nil {
			return err
		}
		return result(a, g, func(w io.Writer) { printGroup(w, g) })
	})
	job := &jobFlags{Request: maintenance.Request{Kind: maintenance.Heal}}
	heal := a.addYes(a.onGroup("heal", "Migrate a server group's members until its policy is met", a.runJob(job)))
	job.add(heal)
	cmd := &cobra.Command{Use: "server-group", Short: "Check, change and heal server groups"}
	cmd.AddCommand(list, show, a.updateGroupCommand(), heal)
	return cmd
}

func (a *app) onGroup(use, short string, run subjectRun) *cobra.Command {
	return &cobra.Command{Use: use + " GROUP", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeFirst(groupNames), RunE: a.onSubject(run)}
}

type updateFlags struct {
	name, policy  string
	rules         []string
	noRule, force bool
}

func (a *app) updateGroupCommand() *cobra.Command {
	var f updateFlags
	cmd := a.onGroup("update", "Change a server group's name, policy or rule", func(cmd *cobra.Command, c *api.Client, name string) error {
		u, changes, err := f.update(cmd.Flags().Changed)
		if err != nil {
			return err
		}
		g, err := c.Group(cmd.Context(), name)
		if err != nil {
			return err
		}
		if err := a.confirm("Server group %s (%s) of project %s is %s. This %s. No server moves.",
			g.Name, g.ID, g.ProjectID, policyText(g.GroupSpec), strings.Join(changes, ", and ")); err != nil {
			return err
		}
		// By ID, so that it is the group that was asked about.
		u.Group = g.ID
		if g, err = c.UpdateGroup(cmd.Context(), u); err != nil {
			return err
		}
		return result(a, g, func(w io.Writer) { printGroup(w, g) })
	})
	cmd.Flags().StringVar(&f.name, "name", "", "the new `NAME`")
	cmd.Flags().StringVar(&f.policy, "policy", "", "the new `POLICY`: "+strings.Join(groupPolicies, ", "))
	cmd.Flags().StringArrayVar(&f.rules, "rule", nil, "`"+perHostRule+"=N`, for anti-affinity")
	cmd.Flags().BoolVar(&f.noRule, "no-rule", false, "remove the rule")
	cmd.Flags().BoolVar(&f.force, "force", false, "accept a hard policy that the members' present hosts break")
	_ = cmd.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(groupPolicies, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	return a.addYes(cmd)
}

// update also says each change in words.
func (f updateFlags) update(given func(flag string) bool) (u groups.Update, changes []string, err error) {
	u.Force = f.force
	if given("name") {
		if u.Name = new(strings.TrimSpace(f.name)); *u.Name == "" {
			return u, nil, usagef("--name is empty; give a name, or leave it out to keep the present one")
		}
		changes = append(changes, "renames it "+*u.Name)
	}
	if given("policy") {
		policy := strings.ToLower(strings.TrimSpace(f.policy))
		if !slices.Contains(groupPolicies, policy) {
			return u, nil, usagef("unknown policy %q; use one of %s", f.policy, strings.Join(groupPolicies, ", "))
		}
		u.Policy, changes = new(inventory.GroupPolicy(policy)), append(changes, "makes it "+policy)
	}
	switch {
	case len(f.rules) > 1 || len(f.rules) == 1 && f.noRule:
		return u, nil, usagef("a group has at most one rule; give --rule once, or --no-rule")
	case f.noRule:
		u.MaxPerHost, changes = new(0), append(changes, "removes its rule")
	case len(f.rules) == 1:
		key, value, _ := strings.Cut(f.rules[0], "=")
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
		if !strings.EqualFold(strings.TrimSpace(key), perHostRule) || err != nil || n < 1 {
			return u, nil, usagef("%q is not a rule; write %s=N, with a whole number from 1, or --no-rule", f.rules[0], perHostRule)
		}
		u.MaxPerHost, changes = new(int(n)), append(changes, fmt.Sprintf("sets %s=%d", perHostRule, n))
	}
	if len(changes) == 0 {
		return u, nil, usagef("nothing to change; give --name, --policy, --rule or --no-rule")
	}
	return u, changes, nil
}

func policyText(s inventory.GroupSpec) string {
	if s.MaxPerHost > 0 {
		return fmt.Sprintf("%s with %s=%d", s.Policy, perHostRule, s.MaxPerHost)
	}
	return string(s.Policy)
}

func overrideText(o groups.Override) string {
	text := fmt.Sprintf("by %s at %s", o.By, stamp(o.At))
	if o.For != "" {
		text += " for " + o.For
	}
	if o.Restored.IsZero() {
		return text + ", not yet restored"
	}
	return text + ", restored after " + span(o.Restored.Sub(o.At))
}

func printGroups(w io.Writer, all []groups.Report) {
	if len(all) == 0 {
		printLine(w, "No server groups.")
		return
	}
	var unmet causes
	t := newTable(w, "GROUP", "ID", "POLICY", "MEMBERS", "MET", "OVERRIDDEN", "CHANGED")
	for _, g := range all {
		met, overridden, changed := "yes", "", ""
		if !g.Met {
			met = "NO"
			unmet.add(g.Why, g.Name)
		}
		if g.Override != nil {
			overridden = overrideText(*g.Override)
		}
		if g.Change != nil {
			changed = fmt.Sprintf("by %s at %s", g.Change.By, stamp(g.Change.At))
		}
		t.row(g.Name, g.ID, policyText(g.GroupSpec), strconv.Itoa(len(g.Members)), met, overridden, changed)
	}
	t.Flush()
	unmet.printSection(w, "Not met: ", "group", unlimited)
}

func printGroup(w io.Writer, g groups.Report) {
	printLine(w, "Server group %s (%s) of project %s: %s", g.Name, g.ID, g.ProjectID, policyText(g.GroupSpec))
	if g.Met {
		printLine(w, "The policy is met.")
	} else {
		printReason(w, "The policy is NOT met: ", g.Why)
	}
	if o := g.Override; o != nil {
		printLine(w, "Overridden %s", overrideText(*o))
		if !o.Trouble.IsZero() {
			printReason(w, "  ", o.Trouble)
		}
	}
	if c := g.Change; c != nil {
		printLine(w, "Changed by %s at %s; before, it was %s: %s", c.By, stamp(c.At), c.From.Name, policyText(c.From))
	}
	fmt.Fprintln(w)
	if len(g.Members) == 0 {
		printLine(w, "No members.")
		return
	}
	t := newTable(w, "SERVER", "ID", "HOST")
	for _, m := range g.Members {
		t.row(m.Name, m.ID, m.Host)
	}
	t.Flush()
}
