package cli

import (
	"cmp"
	"io"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
)

func (a *app) pauseCommand() *cobra.Command {
	var lasts time.Duration
	cmd := &cobra.Command{
		Use:               "pause [HOST]",
		Short:             "Leave one host, or all hosts, alone",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(hostNames),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			p, err := c.Pause(cmd.Context(), api.PauseRequest{Host: optional(args), For: lasts})
			if err != nil {
				return err
			}
			return result(a, p, func(w io.Writer) { printLine(w, "Paused %s", pauseReason(p, p.At)) })
		}),
	}
	cmd.Flags().Var(length{&lasts}, "for", "end the pause after this long, such as 30m, 2h or 1d (default: until resumed)")
	return a.addYes(cmd)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.addYes(&cobra.Command{
		Use:               "resume [HOST]",
		Short:             "End the pause of one host, or the pause of all hosts",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(pausedHosts),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			r, err := c.Resume(cmd.Context(), api.ResumeRequest{Host: optional(args)})
			if err != nil {
				return err
			}
			return result(a, r, func(w io.Writer) {
				printLine(w, "No pause of %s remains.", cmp.Or(r.Host, "all hosts"))
				// Another pause may still cover the host.
				if s, err := c.ComputeStatus(cmd.Context()); err == nil {
					for _, p := range s.Pauses {
						printReason(w, "Still paused: ", pauseReason(p, s.At))
					}
				}
			})
		}),
	})
}
