package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/store/backup"
	"lifeboat/internal/store/file"
	"lifeboat/internal/userfile"
)

func (a *app) recordsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "records", Short: "Back up the store's records, or move them to another store"}
	cmd.AddCommand(&cobra.Command{
		Use:               "export",
		Short:             "Print the records as JSON, with or without a running daemon",
		Example:           "  lifeboat records export > records-$(date +%FT%T).json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			exported, err := a.export(cmd.Context())
			if err != nil {
				return err
			}
			if err = writeJSON(a.stdout, exported); err == nil && !a.json {
				printLine(a.stderr, "lifeboat: exported %s from %s", reason.Count(len(exported.Records), "record"), exported.Store)
			}
			return err
		},
	}, a.addYes(&cobra.Command{
		Use:   "import FILE",
		Short: "Write exported records into an empty store that no daemon is using",
		Long: `Write exported records into an empty store that no daemon is using.
Stop Lifeboat first. To replace a file store that is damaged or has records, then move its lifeboat.db aside.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.importRecords(cmd.Context(), args[0]) },
	}))
	return cmd
}

func (a *app) export(ctx context.Context) (backup.File, error) {
	// A running daemon has the file store's lock.
	if c, err := a.client(); err == nil {
		if exported, err := c.Records(ctx); err == nil {
			return exported, a.checkSource(exported.Store)
		} else if a.remote != nil || !errors.Is(err, api.ErrNoDaemon) {
			return exported, err
		}
	}
	const missing = "there is no store to export: %w; give the daemon's config file with -c, and check its store"
	c, err := a.storeConfig()
	if err != nil {
		return backup.File{}, err
	}
	if !c.SharedStore() {
		if _, err := file.Stat(c.StoreDir()); err != nil {
			return backup.File{}, fmt.Errorf(missing, err)
		}
	}
	from, err := c.OpenStore()
	if err != nil {
		return backup.File{}, err
	}
	defer from.Close()
	exported, err := backup.Export(ctx, from)
	if err == nil && c.SharedStore() && exported.Unused() {
		err = fmt.Errorf(missing, fmt.Errorf("%s has no records, and no leader has used it", c.Store))
	}
	return exported, err
}

// checkSource refuses a daemon's records if the config file means another store.
func (a *app) checkSource(source string) error {
	path := a.file()
	if path == "" || a.remote != nil && a.configFile == "" {
		return nil
	}
	c, named, err := config.LoadStore(path)
	if err != nil || !named {
		return err
	}
	if same, err := isStore(c, source); same || err != nil {
		return err
	}
	return fmt.Errorf("nothing was exported: %s names the store %s, but the running daemon uses %s; "+
		"give the daemon's config file with -c or, to export the other store, give this file a socket of its own", path, c.Store, source)
}

// isStore compares with a store's own name for itself, as one can be written in several ways.
func isStore(c config.Config, name string) (bool, error) {
	if !c.SharedStore() {
		ours, _ := file.Stat(c.StoreDir())
		theirs, _ := file.Stat(config.Config{Store: name}.StoreDir())
		return c.Store == name || os.SameFile(ours, theirs), nil
	}
	opened, err := c.OpenStore()
	if err != nil {
		return false, err
	}
	defer opened.Close()
	return backup.Name(opened) == name, nil
}

func (a *app) storeConfig() (config.Config, error) {
	path := a.file()
	if path == "" {
		return config.Config{}, usagef("found no config file to say which store; name one with -c")
	}
	c, named, err := config.LoadStore(path)
	if err == nil && !named {
		err = usagef("%s names no store; set store in it, or name another file with -c", path)
	}
	return c, err
}

type importReport struct {
	Store    string    `json:"store"`
	Records  int       `json:"records"`
	Exported time.Time `json:"exported"`
}

func (a *app) importRecords(ctx context.Context, path string) error {
	c, err := a.storeConfig()
	if err != nil {
		return err
	}
	var f backup.File
	data, err := userfile.Read(path, backup.MaxSize)
	if err == nil {
		f, err = backup.Parse(data)
	}
	if err != nil {
		return fmt.Errorf("nothing was imported from %s: %w", path, err)
	}
	what := reason.Count(len(f.Records), "record") + " of " + stamp(f.Exported)
	if err := a.confirm("This writes %s into %s. The next leader carries on with the pauses and recoveries that were open then.", what, c.Store); err != nil {
		return err
	}
	into, err := c.OpenStore()
	if err != nil {
		return err
	}
	defer into.Close()
	node, _ := os.Hostname() // only shown to replicas that start meanwhile
	if err := backup.Import(ctx, into, f, node); err != nil {
		return err
	}
	return result(a, importReport{c.Store, len(f.Records), f.Exported}, func(w io.Writer) { printLine(w, "Imported %s into %s.", what, c.Store) })
}
