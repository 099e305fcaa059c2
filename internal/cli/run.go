package cli

import (
	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
)

func (a *app) runCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Watch the cloud and recover failed hosts",
		Long: "Watch the cloud and recover failed hosts, logging to standard error.\n" +
			"SIGHUP reloads the configuration. SIGTERM stops, and the next start resumes unfinished work.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file := a.file()
			if file == "" {
				return errNoConfig
			}
			return daemon.Process{
				Load:   func() (config.Config, error) { return daemon.Load(file) },
				DryRun: dryRun, Version: build().Version, Stderr: a.stderr, JSON: a.json,
			}.Run(cmd.Context())
		},
	}
	addDryRun(cmd, &dryRun)
	return a.addYes(cmd)
}

func addDryRun(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "decide and record, but change nothing in the cloud or on a BMC")
}
