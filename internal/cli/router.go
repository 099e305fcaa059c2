package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/dropin/xrd"
	"lifeboat/internal/reason"
	"lifeboat/internal/router"
	"lifeboat/internal/router/demo"
)

const xrdName = "xrd-ha-app"

func (a *app) routerCommands() commands {
	return commands{as: []*cobra.Command{a.asXRdCommand()}, imports: []*cobra.Command{a.importXRdCommand()}, demos: []*cobra.Command{a.demoRouterCommand()}}
}

// routerArgs returns the arguments meant by a binary with the name of the router's drop-in, or else nil.
func routerArgs(name string, args []string) []string {
	// Its image runs `python3 -m ha_app`.
	if strings.HasPrefix(name, "python") && len(args) >= 2 && args[0] == "-m" && args[1] == "ha_app" {
		name, args = xrdName, args[2:]
	}
	if name != xrdName {
		return nil
	}
	return append([]string{"as", name}, args...)
}

func (a *app) asXRdCommand() *cobra.Command {
	var dryRun, version bool
	cmd := &cobra.Command{
		Use:   xrdName,
		Short: "Run on xrd-ha-app's config file, with its port, exit codes and log",
		Long: "Run on xrd-ha-app's config file, with its port, exit codes and log. -c names the file (default " + xrd.DefaultFile + ").\n" +
			"LIFEBOAT_BIND names the address to listen on, as IP or IP:PORT. LIFEBOAT_METRICS, as IP:PORT, turns on health and metrics.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				printLine(a.stdout, "%s", xrd.Version)
				printLine(a.stderr, "lifeboat %s, standing in for that release of %s", build().Version, xrdName)
				return nil
			}
			p := xrd.Process{File: cmp.Or(a.configFile, xrd.DefaultFile), Socket: config.Default().Socket, DryRun: dryRun, Version: build().Version, Stderr: a.stderr}
			return exitWith(p.Run(cmd.Context()), nil)
		},
	}
	cmd.Flags().BoolVarP(&version, "version", "v", false, "print the release that is stood in for")
	addDryRun(cmd, &dryRun)
	return a.addYes(cmd)
}

func (a *app) importXRdCommand() *cobra.Command {
	return &cobra.Command{
		Use:               xrdName,
		Short:             "Print the lifeboat.yaml that equals xrd-ha-app's config file",
		Example:           "  lifeboat import xrd-ha-app -c config.yaml > lifeboat.yaml",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			imported, err := xrd.Import(cmp.Or(a.configFile, xrd.DefaultFile))
			if err != nil {
				return err
			}
			return printImport(a, imported, "xrd-ha-app", imported.Config, imported.Warnings, imported.Differences)
		},
	}
}

func (a *app) demoRouterCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "router",
		Short:             "Fail a simulated router and watch its addresses and route move",
		Long:              "Run the real router role twice against a simulated EC2 on loopback, and fail the master.\nIt reads no configuration and no AWS credentials.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			incident, after, err := demo.Run(cmd.Context(), func(before router.Status) {
				if !a.json {
					fmt.Fprintf(a.stdout, "Two simulated IOS XR routers, and a simulated EC2 that answers in %s.\n"+
						"The telemetry listener, engine and EC2 client beside each are the real ones.\n"+
						"Router A is master. This is `lifeboat status` beside router B.\n\n", demo.Latency)
					printRouterStatus(a.stdout, before, true)
					fmt.Fprint(a.stdout, "\nRouter A dies and B becomes master. EC2 will fail one call.\n\n")
				}
			})
			if err != nil {
				return err
			}
			return result(a, incident, func(w io.Writer) {
				printTimeline(w, incident)
				fmt.Fprintln(w)
				printRouterStatus(w, after, true)
			})
		},
	}
}

// routerRows is how many rows status shows without --all.
const routerRows = 24

func printRouterStatus(w io.Writer, s router.Status, all bool) {
	states, mode := map[router.State]int{}, ""
	var troubles []reason.Reason
	subjects := map[reason.Reason][]string{}
	type row struct {
		cells    []string
		troubled bool
	}
	var rows []row
	for _, session := range s.Sessions {
		states[session.State]++
		for _, action := range session.Actions {
			trouble := cmp.Or(action.Trouble, session.Trouble)
			if !trouble.IsZero() && subjects[trouble] == nil {
				troubles = append(troubles, trouble)
			}
			if !slices.Contains(subjects[trouble], session.Name) {
				subjects[trouble] = append(subjects[trouble], session.Name)
			}
			cells := []string{session.Name, string(session.State), span(s.At.Sub(session.Since)), action.Action, string(action.Phase), cloudShows(s, action)}
			rows = append(rows, row{cells, !trouble.IsZero()})
		}
	}
	if s.DryRun {
		mode = ", DRY RUN: nothing is moved"
	}
	printLine(w, "Router: %d master, %d backup, %d unknown%s", states[router.Master], states[router.Backup], states[router.Unknown], mode)
	for _, trouble := range troubles {
		trouble.Text = some(subjects[trouble], 3) + ": " + trouble.Text
		printReason(w, "Warning: ", trouble)
	}
	if len(s.Unlisted) > 0 {
		printLine(w, "Reported, but in no group: %s", some(s.Unlisted, 8))
	}
	if len(rows) == 0 {
		return
	}
	fmt.Fprintln(w)
	t, shown := newTable(w, "SESSION", "STATE", "FOR", "MOVES", "PHASE", "CLOUD SHOWS IT"), 0
	for _, troubled := range []bool{true, false} {
		for _, r := range rows {
			if r.troubled == troubled && (all || shown < routerRows) {
				t.row(r.cells...)
				shown++
			}
		}
	}
	t.Flush()
	if shown < len(rows) {
		printLine(w, "(%d more with --all)", len(rows)-shown)
	}
}

func cloudShows(s router.Status, a router.ActionStatus) string {
	place := "not here"
	switch {
	case a.Checked.IsZero():
		return "unknown"
	case a.Here:
		place = "here"
	case a.Holder != "":
		place = "at " + a.Holder
	}
	return fmt.Sprintf("%s, %s ago", place, span(s.At.Sub(a.Checked)))
}
