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
	var web bool
	var port uint16
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Fail a host in a simulated cloud and watch it recover",
		Long: "Run the real controller against a simulated cloud on loopback, cut one host's power, and show each step.\n" +
			"It reads no configuration and touches nothing else. With --json it prints only the finished incident.\n" +
			"With --web it serves the web page on loopback instead, and you break things.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if web {
				return demo.Serve(ctx, port, build().Version, a.printVisit)
			} else if cmd.Flags().Changed("port") {
				return usagef("--port needs --web")
			}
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
	cmd.Flags().BoolVar(&web, "web", false, "serve the web page until interrupted")
	cmd.Flags().Uint16Var(&port, "port", 0, "the page's `PORT` on 127.0.0.1 (default any that is free)")
	return cmd
}

func (a *app) printVisit(v demo.Visit) error {
	return result(a, v, func(w io.Writer) {
		fmt.Fprintf(w, "The real controller is watching a simulated cloud. Open this link, and break something:\n\n  %s\n\n"+
			"Commands work too:\n\n  export %s=%s\n  lifeboat --api %s status\n\nCtrl-C ends it, and nothing is left behind.\n",
			v.Link, tokenVariable, v.Token, v.API)
	})
}
