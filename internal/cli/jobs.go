package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/reason"
)

// subjectRun runs a command whose one argument, if it has any, is the subject.
type subjectRun = func(cmd *cobra.Command, c *api.Client, subject string) error

// onSubject groups the blockers of a refusal, which may have one for each of a host's servers.
func (a *app) onSubject(run subjectRun) func(*cobra.Command, []string) error {
	return a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
		err := run(cmd, c, optional(args))
		refusal, refused := errors.AsType[*reason.Refusal](err)
		if !refused || a.json {
			return err
		}
		printLine(a.stderr, "lifeboat: refused, and nothing was changed:")
		printBlockers(a.stderr, refusal.Blockers)
		return exitWith(exitFailure, nil)
	})
}

// jobFlags is a request as a command's flags fill it in.
type jobFlags struct {
	maintenance.Request
	dryRun, noWait bool
}

func (f *jobFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan and change nothing; exit 3 if it has blockers")
	cmd.Flags().Var(length{&f.Timeout}, "timeout", "abort a live migration after this long (default "+span(maintenance.DefaultTimeout)+")")
	addNoWait(cmd, &f.noWait)
}

func addNoWait(cmd *cobra.Command, to *bool) {
	cmd.Flags().BoolVar(to, "no-wait", false, "return at once, and leave the job to the daemon")
}

func (f *jobFlags) addParallel(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.Parallel, "parallel", 0, fmt.Sprintf("move at most `N` servers at once (default %d)", maintenance.DefaultParallel))
}

func (f *jobFlags) addIgnoreGroupPolicy(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.IgnoreGroupPolicy, "ignore-group-policy", false, "set a server group's hard policy aside for a server that could not move otherwise")
}

func (f *jobFlags) check(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("parallel") && (f.Parallel < 1 || f.Parallel > maintenance.MaxParallel):
		return usagef("--parallel must be 1 to %d", maintenance.MaxParallel)
	// An unset shell variable must not turn "this host" into "any host".
	case cmd.Flags().Changed("to") && strings.TrimSpace(f.To) == "":
		return usagef("--to is empty; name a host, or leave it out to let Lifeboat choose")
	}
	return nil
}

// runJob shows a plan, asks, starts exactly that plan, and follows the job.
func (a *app) runJob(f *jobFlags) subjectRun {
	return func(cmd *cobra.Command, c *api.Client, subject string) error {
		if err := f.check(cmd); err != nil {
			return err
		}
		ctx, request := cmd.Context(), f.Request
		request.Subject = subject
		plan, err := c.PlanJob(ctx, request)
		switch {
		case err != nil:
			return err
		case f.dryRun:
			return a.showDryRun(plan)
		case len(plan.Blockers) > 0:
			return reason.Refuse(plan.Blockers...)
		}
		if err := a.agreeTo(plan, request); err != nil {
			return err
		}
		request.Digest = plan.Digest
		job, err := c.StartJob(ctx, request)
		if err != nil {
			return err
		}
		if f.noWait {
			return a.leaveJob(job, "started")
		}
		return a.finishJob(ctx, c, job)
	}
}

func (a *app) showDryRun(plan maintenance.Plan) error {
	err := result(a, plan, func(w io.Writer) {
		printPlan(w, plan)
		if len(plan.Blockers) > 0 {
			printLine(w, "It would be refused:")
			printBlockers(w, plan.Blockers)
		}
		printLine(w, "This was a dry run, and nothing was changed.")
	})
	if err == nil && len(plan.Blockers) > 0 {
		return exitWith(exitTrouble, nil)
	}
	return err
}

func (a *app) agreeTo(plan maintenance.Plan, r maintenance.Request) error {
	if !a.json {
		printPlan(a.stdout, plan)
	} else if _, asks := terminal(a.stdin); asks && !a.yes {
		printPlan(a.stderr, plan)
	}
	if text := consequence(plan, r); text != "" {
		return a.confirm("%s", text)
	}
	return nil
}

func (a *app) leaveJob(job maintenance.Job, verb string) error {
	return result(a, job, func(w io.Writer) {
		printLine(w, "%s is %s. Follow it with `lifeboat jobs %s --watch`.", jobTitle(job), verb, job.ID)
	})
}

// finishJob follows a job, and fails unless it does all that it was asked.
func (a *app) finishJob(ctx context.Context, c *api.Client, job maintenance.Job) error {
	job, err := a.follow(ctx, c, job)
	if err == nil && !job.Done {
		return fmt.Errorf("job %s did not do all that it was asked: %s", job.ID, job.Why.Text)
	}
	return err
}

func (a *app) cancelJob(ctx context.Context, c *api.Client, name string, noWait bool) error {
	job, err := c.CancelJob(ctx, api.CancelRequest{Job: name})
	if err != nil {
		return err
	}
	if noWait {
		return a.leaveJob(job, "cancelled, and closes when its moves have ended")
	}
	_, err = a.follow(ctx, c, job)
	return err
}

func (a *app) jobsCommand() *cobra.Command {
	var watch, noWait bool
	cmd := &cobra.Command{
		Use:               "jobs [ID|SUBJECT]",
		Short:             "List drains and other planned work, or show one job's servers",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeFirst(jobIDs),
		RunE: a.onSubject(func(cmd *cobra.Command, c *api.Client, name string) error {
			if name == "" {
				if watch {
					return usagef("--watch follows one job, so name it; `lifeboat status --watch` shows all that are open")
				}
				all, err := c.Jobs(cmd.Context())
				if err != nil {
					return err
				}
				return result(a, all, func(w io.Writer) { printJobs(w, all) })
			}
			job, err := c.Job(cmd.Context(), name)
			if err != nil {
				return err
			}
			if watch {
				return a.finishJob(cmd.Context(), c, job)
			}
			return result(a, job, func(w io.Writer) { printJob(w, job) })
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow the job until it closes; exit 1 unless it is done")
	cancel := a.addYes(&cobra.Command{
		Use:               "cancel ID|SUBJECT",
		Short:             "Send no more of a job's moves, and abort its live migrations",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeFirst(jobIDs),
		RunE: a.onSubject(func(cmd *cobra.Command, c *api.Client, name string) error {
			return a.cancelJob(cmd.Context(), c, name, noWait)
		}),
	})
	addNoWait(cancel, &noWait)
	cmd.AddCommand(cancel)
	return cmd
}
