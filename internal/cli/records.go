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
	"lifeboat/internal/userfile"
)

func (a *app) recordsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "records", Short: "Back up the store's records, or move them to another store"}
	cmd.AddCommand(&cobra.Command{
		Use:               "export",
		Short:             "Print the records as JSON, with or without a running daemon",
		Example:           "  lifeboat records export > records.json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			exported, err := a.export(cmd.Context())
			if err != nil {
				return err
			}
			return writeJSON(a.stdout, exported)
		},
	}, a.addYes(&cobra.Command{
		Use:   "import FILE",
		Short: "Write exported records into an empty store that no daemon is using",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.importRecords(cmd.Context(), args[0]) },
	}))
	return cmd
}

func (a *app) export(ctx context.Context) (backup.File, error) {
	// A running daemon has the file store's lock, and knows which store it uses whatever its file says now.
	if c, err := a.client(); err == nil {
		if exported, err := c.Records(ctx); !errors.Is(err, api.ErrNoDaemon) {
			return exported, err
		}
	}
	c, err := a.storeConfig()
	if err != nil {
		return backup.File{}, err
	}
	if !c.SharedStore() {
		if _, err := os.Stat(c.StoreDir()); err != nil {
			return backup.File{}, fmt.Errorf("there is no store to export: %w; give the daemon's config file with -c", err)
		}
	}
	from, err := c.OpenStore()
	if err != nil {
		return backup.File{}, err
	}
	defer from.Close()
	return backup.Export(ctx, from)
}

func (a *app) storeConfig() (config.Config, error) {
	path := a.file()
	if path == "" {
		return config.Config{}, usagef("found no config file to say which store; name one with -c")
	}
	return config.Load(path)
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
