package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
	"lifeboat/internal/reason"
	"lifeboat/internal/rehearse"
	"lifeboat/internal/snapshot"
)

func (a *app) rehearseCommands() commands {
	return commands{root: []*cobra.Command{a.snapshotCommand(), a.rehearseCommand()}}
}

type snapshotReport struct {
	File    string    `json:"file"`
	Taken   time.Time `json:"taken"`
	Hosts   int       `json:"hosts"`
	Servers int       `json:"servers"`
}

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save the cloud's inventory, without secrets, for rehearsals",
		Long: "Save the hosts, their free room, the servers and their groups in FILE, or print them. Of metadata, properties and\n" +
			"tags, only those that Lifeboat reads are kept. A running daemon is asked, and adds its pauses and locks.",
		Example: "  lifeboat snapshot cloud.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := a.takeSnapshot(cmd.Context())
			if err != nil {
				return err
			}
			path := optional(args)
			if path == "" || path == "-" {
				return writeJSON(a.stdout, f)
			}
			if err := f.Write(path); err != nil {
				return err
			}
			return result(a, snapshotReport{path, f.Taken, len(f.Services), len(f.Servers)}, func(w io.Writer) {
				printLine(w, "Saved %s and %s in %s.", reason.Count(len(f.Services), "host"), reason.Count(len(f.Servers), "server"), path)
			})
		},
	}
}

// noDaemon reports that a command is to do the work itself.
func (a *app) noDaemon(err error) bool { return a.remote == nil && errors.Is(err, api.ErrNoDaemon) }

func (a *app) takeSnapshot(ctx context.Context) (snapshot.File, error) {
	client, err := a.client()
	if err != nil {
		return snapshot.File{}, err
	}
	if f, err := client.Snapshot(ctx); !a.noDaemon(err) {
		return f, err
	}
	c, err := a.computeConfig()
	if err != nil {
		return snapshot.File{}, err
	}
	s, err := daemon.SnapshotAlone(ctx, c)
	if err != nil {
		return snapshot.File{}, err
	}
	return s.File(), nil
}

// computeConfig does not look at the login to the cloud, which a saved snapshot does not need.
func (a *app) computeConfig() (config.Config, error) {
	if a.file() == "" {
		return config.Config{}, errNoConfig
	}
	c, err := config.Load(a.file())
	if err == nil && c.Compute == nil {
		err = usagef("%s has no compute section; name the compute role's file with -c", a.file())
	}
	return c, err
}

func (a *app) rehearseCommand() *cobra.Command {
	var domain, saved string
	var all bool
	cmd := &cobra.Command{
		Use:   "rehearse HOST... | --domain NAME",
		Short: "Fail hosts in a simulator, and see who goes where; exit 3 if a server stays down",
		Long: "Load the inventory into a simulator, cut the power of some hosts for good, and run the real controller on that.\n" +
			"The cloud is only read, and no fence device is contacted. It exits 3 if a running server would stay down.",
		Example:           "  lifeboat rehearse compute-01 compute-02\n  lifeboat rehearse --domain az1 --snapshot cloud.json -c new.yaml",
		ValidArgsFunction: a.complete(hostNames),
		RunE: func(cmd *cobra.Command, hosts []string) error {
			switch {
			case (len(hosts) == 0) == (strings.TrimSpace(domain) == ""):
				return usagef("name the hosts that fail, or a --domain, but not both")
			case cmd.Flags().Changed("snapshot") && saved == "":
				return usagef("--snapshot is empty; name a file that `lifeboat snapshot` wrote")
			case saved != "" && a.remote != nil:
				return usagef("--snapshot asks no daemon; leave --api out")
			}
			r, err := a.rehearse(cmd.Context(), rehearse.Request{Hosts: hosts, Domain: strings.TrimSpace(domain)}, saved)
			if err == nil {
				err = result(a, r, func(w io.Writer) { printRehearsal(w, r, all) })
			}
			if err == nil && len(r.Down) > 0 {
				return exitWith(exitTrouble, nil)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&domain, "domain", "", "fail every host of the fault domain, zone or aggregate with this `NAME`")
	cmd.Flags().StringVar(&saved, "snapshot", "", "use the inventory in this `FILE`, and contact nothing")
	cmd.Flags().BoolVar(&all, "all", false, "list every host and server, however many")
	return cmd
}

func (a *app) rehearse(ctx context.Context, request rehearse.Request, saved string) (none rehearse.Result, _ error) {
	client, err := a.client()
	if err != nil {
		return none, err
	}
	// Without a file, as beside a drop-in, only a daemon knows the settings.
	if saved == "" && (a.remote != nil || a.file() == "") {
		return client.Rehearse(ctx, request)
	}
	c, err := a.computeConfig()
	if err != nil {
		return none, err
	}
	var s *snapshot.Snapshot
	if saved != "" {
		if s, err = snapshot.Read(saved); err != nil {
			return none, usageError{err}
		}
		return daemon.RehearseAlone(ctx, c, s, request)
	}
	switch last, err := client.LastCheck(ctx); {
	case a.noDaemon(err):
		if s, err = daemon.SnapshotAlone(ctx, c); err != nil {
			return none, err
		}
		return daemon.RehearseAlone(ctx, c, s, request)
	case err != nil:
		return none, err
	case last.Config == config.Digest(c):
		return client.Rehearse(ctx, request)
	}
	return rehearseBeside(ctx, client, c, request)
}

// rehearseBeside tries a file's settings on the inventory of a daemon that runs with others.
func rehearseBeside(ctx context.Context, client *api.Client, c config.Config, request rehearse.Request) (none rehearse.Result, _ error) {
	f, err := client.Snapshot(ctx)
	if err != nil {
		return none, err
	}
	s, err := f.Snapshot()
	if err != nil {
		return none, fmt.Errorf("the daemon's snapshot %w", err)
	}
	r, err := daemon.RehearseAlone(ctx, c, s, request)
	r.Warnings = append(r.Warnings, reason.New("other-settings", "a daemon is running with other settings than this file's, which are the ones rehearsed").
		Fix("to put them into effect, install the file and send the daemon SIGHUP"))
	return r, err
}
