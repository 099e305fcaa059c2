//go:build linux

package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
)

// Build compiles the lifeboat binary into dir and returns its path.
func (l *Lab) Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "lifeboat")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/lifeboat")
	cmd.Dir, cmd.Env = l.root, append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(cmd)
	return binary, err
}

// Config is how a lifeboat.yaml differs from one with defaults, shared storage
// everywhere and a fence device for each host.
type Config struct {
	LocalDisks bool     // no host shares its instance disks
	Recover    string   // the inside of compute.recover, such as "parallel: 2"
	Unfenced   []string // hosts with no fence device
}

// Daemon is `lifeboat run` with its files, which outlast a restart.
type Daemon struct {
	lab         *Lab
	binary, dir string
	metrics     string

	cmd    *exec.Cmd
	exited chan struct{}
}

// NewDaemon writes a configuration into dir, which must have a short path. It starts nothing.
func (l *Lab) NewDaemon(binary, dir string, config Config) (*Daemon, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	d := &Daemon{lab: l, binary: binary, dir: dir, metrics: listener.Addr().String()}
	return d, errors.Join(listener.Close(), d.Configure(config))
}

// ConfigFile is the path of lifeboat.yaml.
func (d *Daemon) ConfigFile() string { return filepath.Join(d.dir, "lifeboat.yaml") }

// StoreDir is the folder of the embedded store.
func (d *Daemon) StoreDir() string { return filepath.Join(d.dir, "store") }

// Configure writes lifeboat.yaml.
func (d *Daemon) Configure(config Config) error {
	password := filepath.Join(d.dir, "bmc-password")
	var b strings.Builder
	fmt.Fprintf(&b, "store: file://%s\nsocket: %s/socket\nmetrics: %s\nfencing:\n", d.StoreDir(), d.dir, d.metrics)
	for i, host := range d.lab.Hosts {
		if !slices.Contains(config.Unfenced, host) {
			fmt.Fprintf(&b, "  %s: {agent: ipmi, address: \"127.0.0.1:%d\", username: admin, password_file: %s}\n",
				host, d.lab.portBase+101+i, password)
		}
	}
	b.WriteString("compute:\n  cloud: overcloud\n")
	if !config.LocalDisks {
		b.WriteString("  shared_storage: [all]\n")
	}
	if config.Recover != "" {
		fmt.Fprintf(&b, "  recover: {%s}\n", config.Recover)
	}
	return errors.Join(
		os.WriteFile(password, []byte(d.lab.Password+"\n"), 0o600),
		os.WriteFile(d.ConfigFile(), []byte(b.String()), 0o600))
}

func (d *Daemon) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.binary, append(args, "-c", d.ConfigFile())...)
	cmd.Dir = d.dir
	// The caller's own cloud must not leak in.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OS_") }),
		"OS_CLIENT_CONFIG_FILE="+filepath.Join(d.lab.Dir, "clouds.yaml"),
		"OS_CLIENT_SECURE_FILE="+filepath.Join(d.lab.Dir, "secure.yaml"))
	return cmd
}

// Start starts the daemon, which dies with the calling process.
func (d *Daemon) Start() error {
	log, err := os.OpenFile(filepath.Join(d.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := d.command(context.Background(), "run")
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the result is in cmd.ProcessState
		close(exited)
	}()
	return nil
}

// Running reports whether the daemon was started and has not exited.
func (d *Daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.cmd != nil
	}
}

// PID is the process of the last Start.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Signal signals the daemon.
func (d *Daemon) Signal(signal syscall.Signal) error { return d.cmd.Process.Signal(signal) }

// Kill ends the daemon with SIGKILL, if it runs.
func (d *Daemon) Kill() {
	if d.Running() {
		_ = d.Signal(syscall.SIGKILL) // fails only if it has just exited
		<-d.exited
	}
}

// Terminate sends SIGTERM, and fails unless the daemon exits with 0 in the time that service managers allow.
func (d *Daemon) Terminate() error {
	const grace = 30 * time.Second
	defer d.Kill()
	if err := d.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-d.exited:
	case <-time.After(grace):
		return fmt.Errorf("lifeboat still ran %s after SIGTERM", grace)
	}
	if !d.cmd.ProcessState.Success() {
		return fmt.Errorf("after SIGTERM lifeboat ended with %s", d.cmd.ProcessState)
	}
	return nil
}

// Log returns what the daemon has written, over all its starts.
func (d *Daemon) Log() string {
	data, err := os.ReadFile(filepath.Join(d.dir, "log"))
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Command runs another lifeboat command against the daemon and returns its output.
func (d *Daemon) Command(ctx context.Context, args ...string) (string, error) {
	return output(d.command(ctx, args...))
}

// AwaitWitnesses waits until every witness has been seen working for the hosts,
// which a failure needs in order to be noticed quickly.
func (d *Daemon) AwaitWitnesses(ctx context.Context, hosts ...string) error {
	want := compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}
	return Await(ctx, 90*time.Second, func() error {
		out, err := d.Command(ctx, "status", "--json")
		if err != nil {
			return err
		}
		var status struct{ Compute compute.Status }
		if err := json.Unmarshal([]byte(out), &status); err != nil {
			return err
		}
		for _, host := range hosts {
			ready := func(h compute.HostStatus) bool { return h.Name == host && h.Witnesses == want }
			if !slices.ContainsFunc(status.Compute.Hosts, ready) {
				return fmt.Errorf("%s lacks a witness: %s", host, out)
			}
		}
		return nil
	})
}
