package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/reason"
)

func (a *app) hostCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "host", Short: "Act on a compute host"}
	cmd.AddCommand(a.recoverCommand(), a.confirmOffCommand(), a.powerCommand(),
		a.lockCommand(), a.unlockCommand(), a.drainCommand(), a.maintainCommand(), a.releaseCommand())
	return cmd
}

func (a *app) recoverCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "recover HOST",
		Short: "Treat a host as failed: fence it and move its servers",
		Long: "Treat a host as failed, whatever the holds: fence it and move its servers.\n" +
			"On an open incident, give the servers that failed to move new attempts.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeFirst(hostNames),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			even := ""
			if force {
				even = ", even if it shows life,"
			}
			if err := a.confirm("This powers off %s%s and rebuilds its servers on other hosts. Guests still running on it will crash.", args[0], even); err != nil {
				return err
			}
			i, err := c.Recover(cmd.Context(), api.RecoverRequest{Host: args[0], Force: force})
			if err != nil {
				return err
			}
			return result(a, i, func(w io.Writer) {
				printLine(w, "Recovering %s: %s. Follow it with `lifeboat incidents %s`.", i.Host, phaseOf(i), i.ID)
			})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "recover a host that shows life")
	return a.addYes(cmd)
}

func (a *app) confirmOffCommand() *cobra.Command {
	var domain string
	cmd := &cobra.Command{
		Use:               "confirm-off HOST | --domain DOMAIN",
		Short:             "Vouch that a host is powered off, when no BMC can",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(hostNames),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			target := optional(args)
			if (target == "") == (domain == "") {
				return usagef("name either a host or a --domain")
			}
			if domain != "" {
				target = "every host in " + domain
			}
			if err := a.confirm("This takes your word that %s is powered off, and rebuilds its servers on other hosts. "+
				"If it still runs, two copies of a server will write to one disk and corrupt it.", target); err != nil {
				return err
			}
			r, err := c.ConfirmOff(cmd.Context(), api.ConfirmOffRequest{Host: optional(args), Domain: domain})
			if err != nil {
				return err
			}
			return result(a, r, func(w io.Writer) {
				printLine(w, "Confirmed off, %s: %s", reason.Count(len(r.Hosts), "host"), strings.Join(r.Hosts, ", "))
			})
		}),
	}
	cmd.Flags().StringVar(&domain, "domain", "", "every host of this zone or aggregate")
	_ = cmd.RegisterFlagCompletionFunc("domain", a.complete(zones)) // fails only for an unknown flag
	return a.addYes(cmd)
}

var powerActions = []string{string(compute.PowerStatus), string(compute.PowerOn), string(compute.PowerOff), string(compute.PowerTrust)}

func (a *app) powerCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "power HOST [status|on|off|trust]",
		Short: "Read or switch a host's power",
		Args:  cobra.RangeArgs(1, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return powerActions, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeFirst(hostNames)(cmd, args, prefix)
		},
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			request := api.PowerRequest{Host: args[0], Action: compute.PowerStatus, Force: force}
			if len(args) == 2 {
				request.Action = compute.PowerRequest(strings.ToLower(args[1]))
			}
			if !slices.Contains(powerActions, string(request.Action)) {
				return usagef("unknown action %q; use status, on, off or trust", args[1])
			}
			if consequence, changes := powerConsequences[request.Action]; changes {
				if err := a.confirm(consequence, request.Host); err != nil {
					return err
				}
			}
			r, err := c.Power(cmd.Context(), request)
			if err != nil {
				return err
			}
			if (request.Action == compute.PowerOn || request.Action == compute.PowerOff) && string(r.Power) != string(request.Action) {
				return fmt.Errorf("%s reads %s after the %s command; check its BMC, and `lifeboat status`", r.Host, r.Power, request.Action)
			}
			return result(a, r, func(w io.Writer) { printLine(w, "%s is %s", r.Host, r.Power) })
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "power off a host that has running servers")
	return a.addYes(cmd)
}

var powerConsequences = map[compute.PowerRequest]string{
	compute.PowerOn:    "This powers on %s. It will boot, and may start the guests that are still defined on it.",
	compute.PowerOff:   "This powers off %s. There is no shutdown: guests still running on it will crash. Unless it is paused, Lifeboat then recovers them and powers it on again.",
	compute.PowerTrust: "This trusts the fence device of %s again, though it seemed to be another machine's. If it is, that one will be powered off.",
}
