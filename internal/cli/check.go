package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/check"
	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
	"lifeboat/internal/reason"
)

func (a *app) checkCommands() commands {
	var all, fileOnly, alone bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say what would not recover, and why; exit 3 if anything would not",
		Long: "Check the config file, the fence devices, the witnesses, every server, and the room for the loss of any host\n" +
			"or fault domain. No host or server is changed. A daemon that runs with these settings is asked; otherwise this command\n" +
			"does the work itself. It exits 0 if there are only notes, 2 if the file is invalid, and 3 on trouble.",
		Example:           "  lifeboat check\n  lifeboat check -c new.yaml --file-only",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (fileOnly || alone) && a.remote != nil {
				return usagef("--file-only and --no-daemon ask no daemon; leave --api out")
			}
			if fileOnly {
				return a.checkFile()
			}
			report, err := a.check(cmd.Context(), alone)
			if err == nil {
				err = result(a, report, func(w io.Writer) { printCheck(w, report, all) })
			}
			if err == nil && report.Troubled() {
				return exitWith(exitTrouble, nil)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every host and server, however many")
	cmd.Flags().BoolVar(&fileOnly, "file-only", false, "only validate the config file and the files that it names; contact nothing")
	cmd.Flags().BoolVar(&alone, "no-daemon", false, "do the work here even if a daemon runs, with the secrets as they are on disk now")
	return commands{root: []*cobra.Command{cmd}}
}

func (a *app) loadToCheck() (config.Config, error) {
	if a.file() == "" {
		return config.Config{}, errNoConfig
	}
	return daemon.Load(a.file())
}

type fileReport struct {
	File   string `json:"file"`
	Config string `json:"config"`
}

func (a *app) checkFile() error {
	c, err := a.loadToCheck()
	if err != nil {
		return err
	}
	return result(a, fileReport{a.file(), config.Digest(c)}, func(w io.Writer) { printLine(w, "%s is valid. Nothing else was checked.", a.file()) })
}

var otherSettings = reason.New("other-settings", "a daemon is running with other settings than this file's, which are the ones checked").
	Fix("to put them into effect, install the file and send the daemon SIGHUP")

func (a *app) check(ctx context.Context, alone bool) (check.Report, error) {
	var digest string
	if a.remote == nil && a.file() != "" {
		// The login to the cloud may be in the daemon's environment alone, so it is read only if it is needed.
		c, err := config.Load(a.file())
		if err != nil {
			_, err = a.loadToCheck() // with the faults of the login too
			return check.Report{}, err
		}
		digest = config.Digest(c)
	}
	client, err := a.client()
	if err != nil {
		return check.Report{}, err
	}
	last, err := client.LastCheck(ctx)
	running := !errors.Is(err, api.ErrNoDaemon)
	same := err == nil && (digest == "" || last.Config == digest)
	switch {
	case alone:
	case same:
		return client.Check(ctx)
	case err != nil && (running || a.remote != nil):
		return check.Report{}, err
	}
	c, err := a.loadToCheck()
	if err != nil {
		return check.Report{}, err
	}
	report, err := daemon.CheckAlone(ctx, c, running)
	if last.Config != "" && !same {
		var found check.Findings
		found.Add(check.Note, otherSettings)
		report.Findings = append(report.Findings, found.Report(report.At).Findings...)
	}
	return report, err
}
