package xrd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/daemon"
)

// Version is the release of xrd-ha-app whose contract is kept.
const Version = "v1.0.0"

// xrd-ha-app's exit codes. A signal gives 128 plus its number, as a shell reports it.
const (
	exitUnexpected = 1
	exitStart      = 2
	exitSignal     = 128
)

// Process runs in xrd-ha-app's place.
type Process struct {
	File string
	// Socket serves `lifeboat status`, if it can be made.
	Socket  string
	DryRun  bool
	Version string
	Stderr  io.Writer
}

// Run logs what goes wrong, and returns the exit code.
func (p Process) Run(ctx context.Context) int {
	log := newLogger(p.Stderr)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals, signalled := make(chan os.Signal, 1), make(chan syscall.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	signal.Ignore(syscall.SIGPIPE) // the death of whatever reads the log must not end failovers
	go func() {
		select {
		case s := <-signals:
			signalled <- s.(syscall.Signal)
			cancel()
		case <-ctx.Done():
		}
	}()

	code, what := exitStart, "Initialisation error"
	d, err := p.start(ctx, log)
	if err == nil {
		code, what, err = exitUnexpected, "Exiting on unexpected error", d.Wait()
	}
	select {
	case s := <-signalled:
		if s == syscall.SIGINT {
			log.line(slog.LevelInfo, fromMain, "Exiting on Ctrl+C")
		}
		return exitSignal + int(s)
	default:
	}
	if err == nil {
		return 0
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		log.line(slog.LevelError, fromMain, "%s: %s", what, line)
	}
	return code
}

func (p Process) start(ctx context.Context, log logger) (*daemon.Daemon, error) {
	r, err := Load(p.File)
	if err != nil {
		return nil, err
	}
	r.NeedsCloudToStart, r.AWS.AlwaysAskMetadata = true, true
	if err := applyVariables(r, os.Getenv); err != nil {
		return nil, err
	}
	if r.AWS.Endpoint != "" {
		log.line(slog.LevelInfo, fromMain, "Using private EC2 endpoint URL: %s", r.AWS.Endpoint)
	}
	log.register(r.Groups)
	// xrd-ha-app writes no file, so a read-only container must still start.
	c := config.Config{Router: r, Socket: p.Socket, Metrics: os.Getenv("LIFEBOAT_METRICS")}
	if !usable(c.Socket) {
		log.line(slog.LevelInfo, "lifeboat", "`lifeboat status` will not work: the socket %q is taken or cannot be made; set XDG_STATE_HOME to a writable folder", c.Socket)
		c.Socket = ""
	}
	d, err := daemon.Start(ctx, daemon.Options{Config: c, DryRun: p.DryRun, Version: p.Version, Log: slog.New(log)})
	if err == nil {
		log.line(slog.LevelInfo, fromMain, "Starting consistency checks every %d seconds", r.CheckEvery/time.Second)
	}
	return d, err
}

func usable(socket string) bool {
	if socket == "" {
		return false
	}
	l, err := api.Listen(socket)
	return err == nil && l.Close() == nil
}

func applyVariables(r *config.Router, getenv func(string) string) error {
	if text := strings.TrimSpace(getenv("AWS_METADATA_SERVICE_TIMEOUT")); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 16)
		if err != nil || seconds == 0 {
			return errors.New("AWS_METADATA_SERVICE_TIMEOUT is not a whole number of seconds; set it to one from 1, or unset it")
		}
		r.AWS.MetadataTimeout = time.Duration(seconds) * time.Second
	}
	bind := strings.TrimSpace(getenv("LIFEBOAT_BIND"))
	if _, err := netip.ParseAddrPort(bind); err == nil {
		r.Telemetry.Listen = bind
	} else if _, err := netip.ParseAddr(bind); err == nil {
		r.Telemetry.Listen = net.JoinHostPort(bind, strings.TrimPrefix(r.Telemetry.Listen, ":"))
	} else if bind != "" {
		return fmt.Errorf("LIFEBOAT_BIND is %q; write IP or IP:PORT", bind)
	}
	return nil
}
