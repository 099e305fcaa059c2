package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lifeboat/internal/api"
	"lifeboat/internal/when"
)

const watchEvery = time.Second

func (a *app) statusCommand() *cobra.Command {
	var watch, all bool
	cmd := &cobra.Command{
		Use:               "status",
		Short:             "Show each role's state, what comes next and why",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			s, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			if watch {
				return a.watch(cmd.Context(), c, s, all)
			}
			return result(a, s, func(w io.Writer) { printRoles(w, s, all) })
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "refresh every second until interrupted")
	cmd.Flags().BoolVar(&all, "all", false, "list every host and server, however many")
	return cmd
}

// printRoles puts a blank line between roles.
func printRoles(w io.Writer, s api.Status, all bool) {
	switch r := s.Replica; {
	case r == nil:
	case r.Leads:
		printLine(w, "Replica %s leads, in term %d", r.Node, r.Term)
	case r.Leader != "":
		printLine(w, "Replica %s follows %s, in term %d", r.Node, r.Leader, r.Term)
	default:
		printLine(w, "Replica %s knows of NO leader", r.Node)
	}
	for _, r := range s.Warnings {
		printReason(w, "Warning: ", coded(r))
	}
	gap := ""
	next := func() io.Writer {
		fmt.Fprint(w, gap)
		gap = "\n"
		return w
	}
	if s.Compute != nil {
		printStatus(next(), *s.Compute, all)
	}
	if s.Router != nil {
		printRouterStatus(next(), *s.Router, all)
	}
	if s.Provision != nil {
		printProvisionStatus(next(), *s.Provision, all)
	}
}

// watch outlasts a restart of the daemon.
func (a *app) watch(ctx context.Context, c *api.Client, s api.Status, all bool) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	fd, screen := terminal(a.stdout)
	screen = screen && !a.json
	for unanswered := error(nil); ctx.Err() == nil; s, unanswered = c.Status(ctx) {
		if screen {
			// An old view must not stay up as if it were current.
			fmt.Fprint(a.stdout, "\x1b[H\x1b[2J")
		}
		if unanswered != nil {
			a.printError(unanswered)
		} else if err := result(a, s, func(w io.Writer) {
			var frame bytes.Buffer
			printRoles(&frame, s, all)
			if width, height, err := term.GetSize(fd); screen && err == nil && width > 0 {
				fmt.Fprint(w, crop(frame.String(), width, height))
			} else {
				fmt.Fprintln(w, &frame)
			}
		}); err != nil {
			return err
		}
		when.Sleep(ctx, watchEvery)
	}
	return nil
}

// crop keeps the header on the screen.
func crop(frame string, width, height int) string {
	var kept strings.Builder
	room := height - 2
	for line := range strings.Lines(frame) {
		if room -= 1 + max(len([]rune(line))-2, 0)/width; room < 0 {
			return kept.String() + "(more without --watch)\n"
		}
		kept.WriteString(line)
	}
	return frame
}
