package cli

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"lifeboat/internal/compute"
	"lifeboat/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Fail a host in a simulated cloud and watch it recover",
		Long: "Run the real controller against a simulated cloud on loopback, cut one host's power, and show each step.\n" +
			"It reads no configuration and touches nothing else. With --json it prints only the finished incident.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			live := a.stdout
			if a.json {
				live = io.Discard
			}
			fmt.Fprint(live, "A simulated cloud of four hosts, which report each second and boot in two.\n"+
				"The controller, its store and its OpenStack and Redfish clients are the real ones.\n\n")
			incident, err := demo.Run(ctx, demo.Audience{
				Ready: func(s compute.Status) {
					printStatus(live, s, true)
					fmt.Fprintf(live, "\nCutting the power of %s.\n\n", demo.Victim)
				},
				Event: func(e compute.Event) {
					if e.Server != nil {
						e.Step.Phase, e.Step.Text = "", e.Server.Name+": "+e.Step.Text
					}
					printStep(live, e.Opened, e.Step)
				},
			})
			if err != nil {
				return err
			}
			return result(a, incident, func(w io.Writer) {
				fmt.Fprint(w, "\nThe simulator saw no promise broken. This is the record, as `lifeboat incidents ID` shows it.\n\n")
				printIncident(w, incident)
			})
		},
	}
}
