package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/dropin/instanceha"
	"lifeboat/internal/reason"
)

func (a *app) importInstanceHACommand() *cobra.Command {
	var given instanceha.Source
	var secretsDir string
	cmd := &cobra.Command{
		Use:   "instanceha",
		Short: "Print the lifeboat.yaml that equals InstanceHA's files and variables",
		Long: "Print the lifeboat.yaml that equals InstanceHA's files and variables, with what will behave differently as comments.\n" +
			"-c names InstanceHA's config.yaml. No secret is printed.",
		Example:           "  lifeboat import instanceha -c config.yaml --fencing fencing.yaml --secrets-dir /etc/lifeboat/secrets > lifeboat.yaml",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			// A variable may name a file that InstanceHA did without. A flag is a slip.
			for _, path := range []string{a.configFile, given.Clouds, given.Secure, given.Fencing} {
				if _, err := os.Stat(path); path != "" && err != nil {
					return usagef("%v; correct the path", err)
				}
			}
			src := a.instanceHA()
			src.Clouds, src.Secure = cmp.Or(given.Clouds, src.Clouds), cmp.Or(given.Secure, src.Secure)
			src.Fencing, src.Cloud = cmp.Or(given.Fencing, src.Fencing), cmp.Or(given.Cloud, src.Cloud)
			imported, err := instanceha.Import(src, secretsDir)
			if err != nil {
				return err
			}
			return printImport(a, imported, "InstanceHA", imported.Config, imported.Warnings, imported.Differences)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&given.Fencing, "fencing", "", "fencing.yaml `FILE` (default $FENCING_CONFIG_PATH)")
	flags.StringVar(&given.Clouds, "clouds", "", "clouds.yaml `FILE` (default $CLOUDS_CONFIG_PATH)")
	flags.StringVar(&given.Secure, "secure", "", "secure.yaml `FILE` (default $SECURE_CONFIG_PATH)")
	flags.StringVar(&given.Cloud, "cloud", "", "the cloud's `NAME` (default $OS_CLOUD, else overcloud)")
	flags.StringVar(&secretsDir, "secrets-dir", "", "write the BMCs' passwords and tokens into `DIR`, overwriting nothing")
	return a.addYes(cmd)
}

// printImport prints the config that equals a tool's, under its comments, or with --json all that was imported.
func printImport[T any](a *app, imported T, tool, config string, warnings, differences []reason.Reason) error {
	if n := len(warnings); n > 0 && !a.json {
		printLine(a.stderr, "lifeboat: read the %s at the top of the result", reason.Count(n, "warning"))
	}
	return result(a, imported, func(w io.Writer) {
		printComments(w, "Needs attention:", warnings)
		printComments(w, "What differs from "+tool+":", differences)
		fmt.Fprint(w, config)
	})
}

const commentWidth = 100

// printComments prints a list as YAML comments, which no text in it can end.
func printComments(w io.Writer, title string, list []reason.Reason) {
	if len(list) == 0 {
		return
	}
	printLine(w, "# %s", title)
	for _, r := range list {
		line := "# -"
		for word := range strings.FieldsSeq(r.String()) {
			if len(line)+len(word) >= commentWidth && len(line) > len("# -") {
				printLine(w, "%s", line)
				line = "#  "
			}
			line += " " + word
		}
		printLine(w, "%s", line)
	}
	fmt.Fprintln(w)
}
