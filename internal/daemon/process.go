package daemon

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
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
	ctx, hangups, stop := Signals(ctx)
	defer stop()

	c, err := p.Load()
	if err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(c.Log.Level)
	out := &logWriter{to: p.Stderr}
	d, err := Start(ctx, Options{Config: c, DryRun: p.DryRun, Version: p.Version, Log: NewLog(out, p.JSON || c.Log.JSON, &level), logTrouble: out.trouble})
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

// Signals returns a context that SIGTERM or SIGINT ends, and a channel of SIGHUPs. stop ends both.
func Signals(parent context.Context) (ctx context.Context, hangups <-chan os.Signal, stop func()) {
	ctx, cancel := signal.NotifyContext(parent, syscall.SIGTERM, os.Interrupt)
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGHUP)
	// The death of whatever reads the log must not end a recovery.
	signal.Ignore(syscall.SIGPIPE)
	return ctx, received, func() {
		cancel()
		signal.Stop(received)
	}
}

// logWriter remembers a failed write, of which the log itself cannot tell.
type logWriter struct {
	to      io.Writer
	failure atomic.Pointer[error]
}

func (w *logWriter) Write(line []byte) (int, error) {
	n, err := w.to.Write(line)
	w.failure.Store(&err)
	return n, err
}

func (w *logWriter) trouble() reason.Reason {
	if err := w.failure.Load(); err != nil && *err != nil {
		return reason.New("log-failing", "the latest line of the log was lost: %v", *err).Fix("free space on its disk, or mend what reads it")
	}
	return reason.Reason{}
}

// NewLog returns a daemon's log.
func NewLog(w io.Writer, json bool, level slog.Leveler) *slog.Logger {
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
