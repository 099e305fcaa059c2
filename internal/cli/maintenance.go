package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
)

// onHost is a command that takes one host and changes something.
func (a *app) onHost(use, short string, hosts source, run subjectRun) *cobra.Command {
	return a.addYes(&cobra.Command{Use: use + " HOST", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeFirst(hosts), RunE: a.onSubject(run)})
}

func (a *app) lockCommand() *cobra.Command {
	var note string
	cmd := a.onHost("lock", "Stop Nova from sending a host new servers", hostNames, func(cmd *cobra.Command, c *api.Client, host string) error {
		lock, err := c.Lock(cmd.Context(), api.LockRequest{Host: host, Note: strings.TrimSpace(note)})
		if err != nil {
			return err
		}
		return result(a, lock, func(w io.Writer) {
			printLine(w, "%s is %s. It takes no new servers until `lifeboat host unlock %[1]s`.", lock.Host, lockText(lock))
		})
	})
	cmd.Flags().StringVar(&note, "reason", "", "say why, for whoever finds the lock")
	return cmd
}

func lockText(l maintenance.Lock) string {
	text := "locked"
	if l.Maintenance {
		text = "in maintenance, locked"
	}
	text += fmt.Sprintf(" by %s at %s", l.By, stamp(l.At))
	if l.Note != "" {
		text += " (" + l.Note + ")"
	}
	return text
}

func (a *app) unlockCommand() *cobra.Command {
	return a.onHost("unlock", "Let a locked host take servers again", lockedHosts, func(cmd *cobra.Command, c *api.Client, host string) error {
		h, err := c.Unlock(cmd.Context(), api.HostRequest{Host: host})
		if err != nil {
			return err
		}
		return result(a, h, func(w io.Writer) {
			printLine(w, "%s is unlocked, and %s.", h.Name, h.State)
			if h.State != compute.Healthy && !h.Why.IsZero() {
				printReason(w, "  ", h.Why)
			}
		})
	})
}

func (a *app) maintainCommand() *cobra.Command {
	return a.onHost("maintain", "Put a drained host into maintenance, so that it is never fenced", lockedHosts,
		func(cmd *cobra.Command, c *api.Client, host string) error {
			lock, err := c.Maintain(cmd.Context(), api.HostRequest{Host: host})
			if err != nil {
				return err
			}
			return result(a, lock, func(w io.Writer) {
				printLine(w, "%s is in maintenance. It is never fenced and takes no servers until `lifeboat host release %[1]s`.", lock.Host)
			})
		})
}

func (a *app) drainCommand() *cobra.Command {
	job, cancel := &jobFlags{Request: maintenance.Request{Kind: maintenance.Drain}}, false
	cmd := a.onHost("drain", "Lock a host and migrate its servers away", hostNames, func(cmd *cobra.Command, c *api.Client, host string) error {
		if !cancel {
			return a.runJob(job)(cmd, c, host)
		}
		if job.dryRun || job.Options != (maintenance.Options{}) {
			return usagef("--cancel ends a drain, so it cannot go with --dry-run or a drain's options")
		}
		latest, err := c.Job(cmd.Context(), host)
		if err != nil {
			return fmt.Errorf("found no drain of %s: %w", host, err)
		}
		if latest.Kind != maintenance.Drain {
			return fmt.Errorf("the latest job on %s is a %s, not a drain, so nothing was cancelled; `lifeboat jobs` lists them", host, latest.Kind)
		}
		return a.cancelJob(cmd.Context(), c, latest.ID, job.noWait)
	})
	job.add(cmd)
	job.addParallel(cmd)
	job.addIgnoreGroupPolicy(cmd)
	cmd.Flags().BoolVar(&job.Force, "force", false, "stop the running servers that cannot move; a release starts them again")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "cancel the host's drain; the host stays locked")
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	job := &jobFlags{Request: maintenance.Request{Kind: maintenance.Release}}
	cmd := a.onHost("release", "End a host's maintenance and lock, and start what a forced drain stopped", lockedHosts, a.runJob(job))
	job.add(cmd)
	job.addParallel(cmd)
	cmd.Flags().BoolVar(&job.BringBack, "bring-back", false, "migrate back the servers that its drains moved")
	return cmd
}

func (a *app) serverCommand() *cobra.Command {
	job := &jobFlags{Request: maintenance.Request{Kind: maintenance.Move}}
	move := a.addYes(&cobra.Command{
		Use:               "move SERVER",
		Short:             "Migrate a server, named by its ID or name, to another host",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.onSubject(a.runJob(job)),
	})
	job.add(move)
	job.addIgnoreGroupPolicy(move)
	move.Flags().StringVar(&job.To, "to", "", "the only `HOST` that it may go to")
	_ = move.RegisterFlagCompletionFunc("to", a.complete(hostNames)) // fails only for an unknown flag
	cmd := &cobra.Command{Use: "server", Short: "Act on a server"}
	cmd.AddCommand(move)
	return cmd
}
