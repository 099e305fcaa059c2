package instanceha

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
	"lifeboat/internal/openstack"
)

// Process runs in InstanceHA's place: it answers signals, writes the log and serves port 8080.
type Process struct {
	Source  Source
	DryRun  bool
	Version string
	Stderr  io.Writer
	JSON    bool
}

// load returns a valid configuration for the daemon, and its login.
func load(src Source) (*translation, openstack.Login, error) {
	s, err := translate(src, "")
	if err != nil {
		return nil, openstack.Login{}, err
	}
	login, err := s.login(src)
	if err != nil {
		return nil, login, err
	}
	s.Config = keptIn(stateDir(src, login.Region()), s.Config)
	return s, login, validate(s.Config)
}

// Run returns nil after SIGTERM or SIGINT, or when ctx ends.
func (p Process) Run(ctx context.Context) error {
	ctx, hangups, stop := daemon.Signals(ctx)
	defer stop()

	setup, login, err := load(p.Source)
	if err != nil {
		return err
	}
	var level slog.LevelVar
	// No LOGLEVEL may hide that a host or a server has lost its protection in the swap.
	level.Set(min(setup.Config.Log.Level, slog.LevelWarn))
	log := daemon.NewLog(p.Stderr, p.JSON, &level)
	if err := prepareState(setup.Config.StoreDir()); err != nil {
		return err
	}
	listener, err := p.listen(setup.http, log)
	if err != nil {
		return err
	}
	defer listener.Close()
	s, err := start(ctx, &setup.keys, newCluster(p.Source, log), daemon.Options{
		Config: setup.Config, Login: &login, Warnings: setup.Warnings, DryRun: p.DryRun, Version: p.Version, Log: log,
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	level.Set(setup.Config.Log.Level)
	log.Info("standing in for InstanceHA", "http", listener.Addr().String(), "login", login.String(), "region", login.Region(),
		"commands", "lifeboat -c "+filepath.Join(setup.Config.StoreDir(), pointerName))

	server := &http.Server{Handler: s, ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug)}
	defer server.Close()
	ended := make(chan error, 2)
	go func() {
		ended <- fmt.Errorf("the HTTP listener failed: %w; start Lifeboat again", server.Serve(listener))
	}()
	go func() { ended <- s.daemon.Wait() }()
	for {
		select {
		case err := <-ended:
			stop()
			_ = s.daemon.Wait() // err is the first cause
			s.workers.Wait()
			return err
		case <-hangups:
			if next := p.reload(ctx, s.daemon, setup, &login); next != nil {
				setup = next
				level.Set(setup.Config.Log.Level)
				s.daemon.SetWarnings(setup.Warnings)
			}
		}
	}
}

// reload returns nil if the old setup stays. The daemon logs why.
func (p Process) reload(ctx context.Context, d *daemon.Daemon, old *translation, login *openstack.Login) (next *translation) {
	_, err := d.Reload(ctx, func() (_ config.Config, err error) {
		if next, *login, err = load(p.Source); err != nil {
			return config.Config{}, err
		}
		// The defaults would undo DISABLED, and every limit.
		if next.noConfig && !old.noConfig {
			err = fmt.Errorf("%s has gone; put it back, or restart to take the defaults", p.Source.Config)
		}
		// At a start a bad entry costs one host. Here the old one still works.
		for host := range old.Config.Fencing {
			if next.Config.Fencing[host] == nil && (len(next.listed) == 0 || slices.Contains(next.listed, host)) {
				err = errors.Join(err, fmt.Errorf("the entry of %s in %s no longer works; `lifeboat import instanceha` says why", host, p.Source.Fencing))
			}
		}
		return next.Config, err
	})
	if err != nil {
		return nil
	}
	return next
}

func (p Process) listen(address string, log *slog.Logger) (net.Listener, error) {
	secure, err := serverTLS(p.Source, log)
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve health and metrics: %w; give each process its own address in LIFEBOAT_BIND", err)
	}
	if secure != nil {
		l = tls.NewListener(l, secure)
	}
	return l, nil
}
