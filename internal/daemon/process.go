package daemon

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"lifeboat/internal/config"
)

// Process is a daemon that owns its process: it answers signals and writes the log.
type Process struct {
	// Load gives the configuration, at the start and at each SIGHUP.
	Load    func() (config.Config, error)
	DryRun  bool
	Version string
	Stderr  io.Writer
	// JSON overrides log.format.
	JSON bool
}

// Run returns nil after SIGTERM or SIGINT, or when ctx ends.
func (p Process) Run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	// The death of whatever reads the log must not end a recovery.
	signal.Ignore(syscall.SIGPIPE)

	c, err := p.Load()
	if err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(c.Log.Level)
	d, err := Start(ctx, Options{Config: c, DryRun: p.DryRun, Version: p.Version, Log: newLog(p.Stderr, p.JSON || c.Log.JSON, &level)})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				if c, err := d.Reload(ctx, p.Load); err == nil {
					level.Set(c.Log.Level)
				}
			}
		}
	}()
	return d.Wait()
}

func newLog(w io.Writer, json bool, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindTime {
			a.Value = slog.TimeValue(a.Value.Time().UTC()) // as in incidents
		}
		return a
	}}
	if json {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
