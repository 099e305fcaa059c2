package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
)

const fenceTestPoll = 250 * time.Millisecond

func (a *app) fenceTestCommands() commands {
	var powerOff, dryRun bool
	var level int
	cmd := &cobra.Command{
		Use:   "fence-test HOST",
		Short: "Prove that a host's fence device is its own",
		Long: "Compare what a host's fence devices say of themselves with what the hosts show. Nothing is switched.\n" +
			"With --power-off, switch off a drained host in maintenance, see that it alone falls silent, and switch it on again.\n" +
			"The exit code is 3 unless the devices are shown to be the host's own.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeFirst(hostNames),
		RunE: a.withClient(func(cmd *cobra.Command, c *api.Client, args []string) error {
			switch {
			case cmd.Flags().Changed("level") && level < 1:
				return usagef("--level counts from 1")
			case powerOff:
				return a.powerOffTest(cmd.Context(), c, compute.FenceTestRequest{Host: args[0], Level: cmp.Or(level, 1)}, dryRun)
			}
			return a.compareFence(cmd.Context(), c, args[0], level)
		}),
	}
	cmd.Flags().BoolVar(&powerOff, "power-off", false, "switch the power off and on again")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --power-off, only say whether the test would be allowed")
	cmd.Flags().IntVar(&level, "level", 0, "test fence level `N` only (default: all, or with --power-off the first)")
	return commands{hosts: []*cobra.Command{a.addYes(cmd)}}
}

func (a *app) compareFence(ctx context.Context, c *api.Client, host string, level int) error {
	r, err := c.CompareFence(ctx, api.HostRequest{Host: host})
	switch {
	case err != nil:
		return err
	case level > len(r.Levels):
		return usagef("%s has no fence level %d; give one from 1 to %d", r.Host, level, len(r.Levels))
	case level > 0:
		r.Levels = r.Levels[level-1 : level]
	}
	err = result(a, r, func(w io.Writer) { printFenceReport(w, r) })
	if slices.ContainsFunc(r.Levels, func(l compute.LevelReport) bool { return l.Outcome != compute.Own }) {
		return exitWith(exitTrouble, err)
	}
	return err
}

var outcomeWords = map[compute.Outcome]string{compute.Own: "Passed: ", compute.Foreign: "FAILED: ", compute.Undecided: "NOT PROVED: "}

func printDevice(w io.Writer, host string, l compute.LevelReport) {
	printLine(w, "%s, level %d: %s, power %s", host, l.Level, l.Device, l.Power)
	for _, id := range l.Identities {
		printLine(w, "  It tells: %s", id)
	}
	if !l.Changed.IsZero() {
		printReason(w, "  Changed: ", l.Changed)
	}
}

func printFenceReport(w io.Writer, r compute.FenceReport) {
	for _, l := range r.Levels {
		printDevice(w, r.Host, l)
		if l.Proof != nil {
			printLine(w, "  Power-off test passed %s, by %s", stamp(l.Proof.Ended), l.Proof.By)
		}
		printReason(w, "  "+outcomeWords[l.Outcome], l.Reason)
	}
}

// powerOffConsequence says what will go off, as far as that is known.
func powerOffConsequence(host string, l compute.LevelReport) string {
	text := fmt.Sprintf("This cuts the power through %s, without a shutdown, and restores it.", l.Device)
	switch l.Outcome {
	case compute.Own:
		return fmt.Sprintf("%s %s will restart.", text, host)
	case compute.Foreign:
		return fmt.Sprintf("%s It seems to belong to %s, in maintenance too, which would restart in place of %s.", text, strings.Join(l.Others, " and "), host)
	}
	return fmt.Sprintf("%s WARNING: nothing shows that it belongs to %s. If the entry is wrong, ANOTHER MACHINE loses power, and any servers on it crash.", text, host)
}

func (a *app) powerOffTest(ctx context.Context, c *api.Client, req compute.FenceTestRequest, dryRun bool) error {
	plan, err := c.PlanFenceTest(ctx, req)
	if err != nil {
		return err
	}
	consequence := powerOffConsequence(plan.Host, plan.Levels[0])
	if dryRun {
		return result(a, plan, func(w io.Writer) {
			printFenceReport(w, plan)
			printLine(w, "The test would be allowed. %s", consequence)
		})
	}
	if !a.json {
		printDevice(a.stderr, plan.Host, plan.Levels[0])
	}
	if err := a.confirm("%s", consequence); err != nil {
		return err
	}
	req.Device = plan.Levels[0].Device
	test, err := c.StartFenceTest(ctx, req)
	if err != nil {
		return err
	}
	if test, err = a.followFenceTest(ctx, c, test); err != nil {
		return fmt.Errorf("%w; the daemon restores the power by itself, after a restart too, and logs the result", err)
	}
	err = result(a, test, func(w io.Writer) { printReason(w, outcomeWords[test.Outcome], test.Reason) })
	if test.Outcome != compute.Own {
		return exitWith(exitTrouble, err)
	}
	return err
}

func (a *app) followFenceTest(ctx context.Context, c *api.Client, test compute.FenceTest) (compute.FenceTest, error) {
	for shown := (compute.FenceTest{}); test.Ended.IsZero(); {
		if !a.json {
			for _, host := range test.Silent[min(len(shown.Silent), len(test.Silent)):] {
				printLine(a.stderr, "%s fell silent", host)
			}
			if test.Reason != shown.Reason {
				printReason(a.stderr, "", test.Reason)
			}
		}
		shown = test
		time.Sleep(fenceTestPoll)
		var err error
		if test, err = c.LatestFenceTest(ctx); err != nil {
			return test, err
		} else if !test.Began.Equal(shown.Began) {
			return test, fmt.Errorf("the test has ended, and %s has begun another", test.By)
		}
	}
	return test, nil
}
