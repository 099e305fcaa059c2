package cli

import (
	"cmp"
	"io"
	"os"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/starter"
)

func (a *app) initCommands() commands {
	var o starter.Options
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a starting config for the hosts of a cloud",
		Long: "Write a commented lifeboat.yaml, or the file that -c names, for the compute hosts that Nova lists.\n" +
			"It logs in as the openstack client does. Passwords go into the folder secrets beside the file. Nothing is overwritten.",
		Example:           "  lifeboat init --cloud overcloud --csv bmcs.csv -c /etc/lifeboat/lifeboat.yaml",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Fencing != "" && o.CSV != "" {
				return usagef("give --fencing or --csv, not both")
			}
			o.Path, o.CloudName = cmp.Or(a.configFile, config.DefaultFiles[0]), cmp.Or(o.CloudName, os.Getenv("OS_CLOUD"))
			login, err := openstack.LoadLoginIn(o.CloudName, "", os.Getenv)
			if err != nil {
				return usagef("%v (for init, --cloud names the cloud)", err)
			}
			cloud, err := openstack.New(login, nil)
			if err != nil {
				return usageError{err}
			}
			r, err := starter.Write(cmd.Context(), cloud, o)
			if err != nil {
				return err
			}
			return result(a, r, func(w io.Writer) { printStarter(w, r) })
		},
	}
	cmd.Flags().StringVar(&o.CloudName, "cloud", "", "the cloud's `NAME` in clouds.yaml (default $OS_CLOUD)")
	cmd.Flags().StringVar(&o.Fencing, "fencing", "", "take the BMCs from an InstanceHA fencing.yaml `FILE`")
	cmd.Flags().StringVar(&o.CSV, "csv", "", "take the BMCs from a CSV `FILE` with the columns host, address, username and password")
	return commands{root: []*cobra.Command{a.addYes(cmd)}}
}

func printStarter(w io.Writer, r starter.Result) {
	const shown = 20
	printLine(w, "Wrote %s: %s, %d with a BMC.", r.Config, reason.Count(len(r.Fenced)+len(r.Unfenced), "host"), len(r.Fenced))
	if len(r.SecretFiles) > 0 {
		printLine(w, "Passwords are in %s.", some(r.SecretFiles, 3))
	}
	if len(r.Unfenced) > 0 {
		printLine(w, "No BMC, so never recovered: %s", some(r.Unfenced, shown))
		printRemedy(w, "", "fill in their lines under fencing")
	}
	for _, warning := range r.Warnings {
		printReason(w, "Attention: ", warning)
	}
	printLine(w, "Decide compute.shared_storage: while it is empty, only servers on volumes are moved.")
	printLine(w, "Then run `lifeboat check -c %s`.", r.Config)
}
