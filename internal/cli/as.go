package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/dropin/instanceha"
)

// Args returns the arguments that a command line means, given the name that the binary was called by.
func Args(argv []string) []string {
	name, args := filepath.Base(argv[0]), argv[1:]
	for _, dropIn := range []func(string, []string) []string{routerArgs, metal3Args} {
		if meant := dropIn(name, args); meant != nil {
			return meant
		}
	}
	// InstanceHA's operator runs `python3 -u .../instanceha.py`, whatever the image holds.
	script := slices.IndexFunc(args, func(arg string) bool { return arg != "-u" })
	switch {
	case name == "instanceha" || name == "instanceha.py":
	case strings.HasPrefix(name, "python") && script >= 0 && filepath.Base(args[script]) == "instanceha.py":
		args = args[script+1:]
	default:
		return args
	}
	return append([]string{"as", "instanceha"}, args...)
}

func (a *app) asInstanceHACommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "instanceha",
		Short: "Run on InstanceHA's files and variables, with its ports, markers, metrics and events",
		Long: "Run on InstanceHA's files and variables, with its ports, markers, metrics and events.\n" +
			"LIFEBOAT_BIND names the address to listen on, as IP or IP:PORT. LIFEBOAT_STATE_DIR names the folder for the store and the socket.\n" +
			"SIGHUP reloads the files. SIGTERM stops, and the next start resumes unfinished work.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := instanceha.Process{Source: a.instanceHA(), DryRun: dryRun, Version: build().Version, Stderr: a.stderr, JSON: a.json}.Run(cmd.Context())
			if err != nil {
				return exitWith(exitFailure, err) // InstanceHA has 1 for everything
			}
			return nil
		},
	}
	addDryRun(cmd, &dryRun)
	return a.addYes(cmd)
}

// instanceHA takes -c for InstanceHA's config.yaml.
func (a *app) instanceHA() instanceha.Source {
	src := instanceha.SourceFrom(os.Getenv)
	if a.configFile != "" {
		src.Config = a.configFile
	}
	return src
}

// daemonFile is file, or else that of a running drop-in, which has no lifeboat.yaml to be found by.
func (a *app) daemonFile() (string, error) {
	if file := a.file(); file != "" {
		return file, nil
	}
	if _, err := os.Stat(config.Default().Socket); err == nil && os.Getenv(instanceha.StateVariable) == "" {
		return "", nil
	}
	files := instanceha.Running(os.Getenv)
	if len(files) > 1 {
		return "", usagef("several Lifeboats run here; choose one with -c %s", strings.Join(files, " or -c "))
	}
	return optional(files), nil
}
