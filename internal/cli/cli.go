// Package cli is the lifeboat command.
package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
	exitTrouble = 3 // a requested check found some
)

// app is one invocation: its streams, and the flags that all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	configFile  string
	json        bool
	yes         bool
	remoteFlags remoteFlags
	// remote is nil without --api.
	remote *api.Client
}

// Main runs a command and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	// Cobra's own errors come before this hook, and are all bad usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not turn "this host" into "all hosts".
		blank := func(s string) bool { return strings.TrimSpace(s) == "" }
		if cmd.Name() != cobra.ShellCompRequestCmd && (slices.ContainsFunc(args, blank) || cmd.Flags().Changed("config") && blank(a.configFile)) {
			return errors.New("an argument is empty")
		}
		started = true
		var err error
		a.remote, err = a.remoteFlags.client(cmd)
		return err
	}
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return exitOK
	}
	if !started {
		a.json = a.json || slices.Contains(args, "--json") // parsing may have stopped before it
		err = usagef("%s; see `%s --help`", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
	}
	if chosen, ok := errors.AsType[exitError](err); ok {
		if chosen.err != nil {
			a.printError(chosen.err)
		}
		return chosen.code
	}
	a.printError(err)
	_, usage := errors.AsType[usageError](err)
	if _, invalid := errors.AsType[config.Problems](err); usage || invalid {
		return exitUsage
	}
	return exitFailure
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "lifeboat",
		Short:         "Lifeboat keeps OpenStack servers, router addresses and provisioning running when a machine fails",
		Version:       build().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVarP(&a.configFile, "config", "c", "",
		"config `FILE` (default "+strings.Join(config.DefaultFiles, ", then ")+")")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results and errors as JSON")
	a.remoteFlags.addTo(root)
	demo := a.demoCommand()
	as := &cobra.Command{Use: "as", Short: "Stand in for another tool"}
	imports := &cobra.Command{Use: "import", Short: "Translate another tool's settings into a lifeboat.yaml"}
	root.AddCommand(demo, a.runCommand(), a.statusCommand(), a.incidentsCommand(), a.recordsCommand(), a.auditCommand(), as, imports, a.versionCommand())
	for _, own := range []commands{
		a.computeCommands(), a.routerCommands(), a.metal3Commands(),
		a.checkCommands(), a.rehearseCommands(), a.initCommands(), a.fenceTestCommands(),
	} {
		root.AddCommand(own.root...)
		host, _, _ := root.Find([]string{"host"})
		host.AddCommand(own.hosts...)
		as.AddCommand(own.as...)
		imports.AddCommand(own.imports...)
		demo.AddCommand(own.demos...)
	}
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.HasSubCommands() && !cmd.Runnable() {
			needSubcommand(cmd)
		}
	}
	return root
}

// commands are what one role adds to the root, and under host, as, import and demo.
type commands struct{ root, hosts, as, imports, demos []*cobra.Command }

// needSubcommand makes a mistyped subcommand an error. Cobra would print help and exit 0.
func needSubcommand(group *cobra.Command) {
	group.Args = cobra.NoArgs
	group.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, cmd := range group.Commands() {
			names = append(names, cmd.Name())
		}
		return usagef("`%s` needs one of: %s", group.CommandPath(), strings.Join(names, ", "))
	}
}

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitError chooses the exit code: exitTrouble, or that of the tool that a drop-in replaces.
type exitError struct {
	code int
	err  error
}

// exitWith prints err, unless it is nil, and exits with code.
func exitWith(code int, err error) error { return exitError{code, err} }

func (e exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.err) }

var errNoConfig = usagef("found no config file; write %s, or name one with -c", strings.Join(config.DefaultFiles, " or "))

// file returns the config file to use, or "" if there is none.
func (a *app) file() string {
	if a.configFile != "" {
		return a.configFile
	}
	return config.Find()
}

func (a *app) client() (*api.Client, error) {
	if a.remote != nil {
		return a.remote, nil
	}
	file, err := a.daemonFile()
	if err != nil {
		return nil, err
	}
	socket, err := config.Socket(file)
	if err != nil {
		return nil, err
	}
	return api.NewClient(socket), nil
}

// withClient adapts a command that talks to the daemon.
func (a *app) withClient(run func(cmd *cobra.Command, c *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

// result prints v as JSON, or else what text writes.
func result[T any](a *app, v T, text func(w io.Writer)) error {
	w := bufio.NewWriter(a.stdout)
	if !a.json {
		text(w)
	} else if err := writeJSON(w, v); err != nil {
		return err
	}
	return w.Flush()
}

// writeJSON writes one line, so that a stream of results can be read line by line.
func writeJSON[T any](w io.Writer, v T) error {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

type errorReport struct {
	Error    string           `json:"error"`
	Blockers []reason.Reason  `json:"blockers"`
	Problems []config.Problem `json:"problems"`
}

func (a *app) printError(err error) {
	report := errorReport{Error: err.Error(), Blockers: []reason.Reason{}, Problems: []config.Problem{}}
	if refusal, ok := errors.AsType[*reason.Refusal](err); ok {
		report.Blockers = refusal.Blockers
	}
	if problems, ok := errors.AsType[config.Problems](err); ok {
		report.Problems = problems
	}
	switch {
	case a.json:
		_ = writeJSON(a.stderr, report) // there is nowhere left to report to
	case len(report.Blockers) > 0:
		printLine(a.stderr, "lifeboat: refused, and nothing was changed:")
		for _, b := range report.Blockers {
			printReason(a.stderr, "  ", b)
		}
	case len(report.Problems) > 0:
		for _, p := range report.Problems {
			printLine(a.stderr, "%s", p)
		}
	default:
		printLine(a.stderr, "lifeboat: %s", err)
	}
}

// addYes gives --yes to a command that changes something.
func (a *app) addYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask; every safety check still applies")
	return cmd
}

// confirm names a consequence and asks, unless --yes has answered.
func (a *app) confirm(format string, args ...any) error {
	if a.yes {
		return nil
	}
	consequence := fmt.Sprintf(format, args...)
	if _, ok := terminal(a.stdin); !ok {
		return usagef("%s There is no terminal to ask on, so nothing was done; add --yes to go ahead", consequence)
	}
	fmt.Fprintf(a.stderr, "%s\nGo ahead? [y/N] ", escape(consequence))
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was done")
	}
	return nil
}

// terminal returns a stream's descriptor if it is a terminal.
func terminal(stream any) (fd int, ok bool) {
	f, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// optional returns the only argument, or "".
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
