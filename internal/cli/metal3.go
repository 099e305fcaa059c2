package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/daemon"
	"lifeboat/internal/dropin/metal3"
)

func (a *app) metal3Commands() commands {
	const addressHelp = "PROVISIONING_IP is the address with its prefix length. PROVISIONING_INTERFACE or PROVISIONING_MACS chooses the interface.\n" +
		"It is refused if another machine answers for it, unless LIFEBOAT_PROBE=false."
	return commands{imports: []*cobra.Command{a.importMetal3Command()}, as: []*cobra.Command{
		a.metal3Script("set-static-ip", "Put Metal3's provisioning address on its interface for 300 s", addressHelp,
			func(ctx context.Context, env *metal3.Env, log *slog.Logger) error {
				held, err := metal3.SetStaticIP(ctx, env, log)
				if err != nil {
					return err
				}
				return result(a, held, func(w io.Writer) { printLine(w, "%s is on %s for %d s", held.Address, held.Interface, held.Seconds) })
			}),
		a.metal3Script("refresh-static-ip", "Renew Metal3's provisioning address for 10 s every 5 s, and release it on SIGTERM", addressHelp, metal3.RefreshStaticIP),
		a.metal3Script("get-resource", "Download Ironic's agent into $SHARED_DIR/html/images",
			"IPA_BASEURI, IPA_FILENAME, IPA_FLAVOR, IPA_BRANCH, IPA_ARCH and CACHEURL say what to get. LIFEBOAT_IPA_SHA256 pins its checksum.",
			func(ctx context.Context, env *metal3.Env, log *slog.Logger) error {
				image, err := metal3.GetResource(ctx, env, log)
				if err != nil {
					return err
				}
				return result(a, image, func(w io.Writer) { printLine(w, "%s is %s", image.Name, image.Version) })
			}),
	}}
}

func (a *app) metal3Script(name, short, help string, run func(context.Context, *metal3.Env, *slog.Logger) error) *cobra.Command {
	return a.addYes(&cobra.Command{
		Use:               name,
		Short:             short,
		Long:              short + ".\n" + help + "\n" + metal3FileHelp,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, _, stop := daemon.Signals(cmd.Context())
			defer stop()
			env, err := a.metal3Env()
			if err == nil {
				err = run(ctx, env, daemon.NewLog(a.stderr, a.json, slog.LevelInfo))
			}
			if err != nil {
				return exitWith(exitFailure, err) // the scripts have 1 for bad settings too
			}
			return nil
		},
	})
}

func (a *app) importMetal3Command() *cobra.Command {
	return &cobra.Command{
		Use:   "metal3",
		Short: "Print the lifeboat.yaml that equals the variables of Metal3's provisioning pod",
		Long: "Print the lifeboat.yaml that equals the variables of Metal3's provisioning pod, with what will behave differently as comments.\n" +
			metal3FileHelp + " No secret is printed.",
		Example:           "  lifeboat import metal3 -c ironic_bmo_configmap.env > lifeboat.yaml",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			env, err := a.metal3Env()
			if err != nil {
				return err
			}
			imported, err := metal3.Import(env)
			if err != nil {
				return err
			}
			return printImport(a, imported, "Metal3", imported.Config, imported.Warnings, imported.Differences)
		},
	}
}

const metal3FileHelp = "-c names a file of NAME=VALUE lines to read in place of the environment."

func (a *app) metal3Env() (*metal3.Env, error) {
	if a.configFile != "" {
		return metal3.FromFile(a.configFile)
	}
	return metal3.FromEnviron(os.Environ()), nil
}

// metal3Args returns the arguments meant by a binary with the name of one of Metal3's scripts, or else nil.
func metal3Args(name string, args []string) []string {
	name = strings.TrimSuffix(name, ".sh")
	if !slices.Contains([]string{"set-static-ip", "refresh-static-ip", "get-resource"}, name) {
		return nil
	}
	return append([]string{"as", name}, args...)
}
