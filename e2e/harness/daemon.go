//go:build linux

package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
)

// Build compiles the lifeboat binary into dir, where any user can run it, and returns its path.
func (l *Lab) Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "lifeboat")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/lifeboat")
	cmd.Dir, cmd.Env = l.root, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(cmd); err != nil {
		return "", err
	}
	return binary, errors.Join(os.Chmod(dir, 0o711), os.Chmod(binary, 0o755))
}

// Config is how a lifeboat.yaml differs from one with defaults, shared storage
// everywhere and a fence device for each host.
type Config struct {
	LocalDisks  bool          // no host shares its instance disks
	TwoNetworks bool          // each host's second address is probed too
	KdumpWait   time.Duration // if set, kdump packets are heard on the second network
	Detect      string        // the inside of compute.detect, such as "silent_for: 3s"
	Recover     string        // the inside of compute.recover, such as "parallel: 2"
	Domains     string        // the inside of compute.fault_domains, such as "strict: true"
	Unfenced    []string      // hosts with no fence device
	ByAgent     []string      // hosts that fence_ipmilan fences
}

// Daemon is Lifeboat with its files, which outlast a restart.
type Daemon struct {
	*Process
	// HTTP is the address of its health paths and metrics.
	HTTP string

	lab         *Lab
	binary, dir string
	flags       []string // of every command
}

func (l *Lab) newDaemon(binary, dir string) (*Daemon, error) {
	address, err := FreeAddress()
	return &Daemon{lab: l, binary: binary, dir: dir, HTTP: address}, err
}

// NewDaemon prepares `lifeboat run` in dir, which must have a short path. It starts nothing.
func (l *Lab) NewDaemon(binary, dir string, config Config) (*Daemon, error) {
	d, err := l.newDaemon(binary, dir)
	if err != nil {
		return nil, err
	}
	d.flags = []string{"-c", d.ConfigFile()}
	d.Process = &Process{dir: dir, argv: append([]string{binary, "run"}, d.flags...), env: []string{
		"OS_CLIENT_CONFIG_FILE=" + filepath.Join(l.Dir, "clouds.yaml"),
		"OS_CLIENT_SECURE_FILE=" + filepath.Join(l.Dir, "secure.yaml"),
	}}
	return d, d.Configure(config)
}

// ConfigFile is the path of lifeboat.yaml.
func (d *Daemon) ConfigFile() string { return filepath.Join(d.dir, "lifeboat.yaml") }

// StoreDir is the folder of the embedded store.
func (d *Daemon) StoreDir() string { return filepath.Join(d.dir, "store") }

// Configure writes lifeboat.yaml.
func (d *Daemon) Configure(config Config) error {
	password := filepath.Join(d.dir, "bmc-password")
	var b strings.Builder
	var second []string
	fmt.Fprintf(&b, "store: file://%s\nsocket: %s/socket\nmetrics: %s\nfencing:\n", d.StoreDir(), d.dir, d.HTTP)
	for i, host := range d.lab.Hosts {
		second = append(second, fmt.Sprintf("%s: [%s]", host, d.lab.secondNetwork(101+i)))
		agent := "ipmi"
		if slices.Contains(config.ByAgent, host) {
			agent = `fence_ipmilan, options: {lanplus: "1"}`
		}
		if !slices.Contains(config.Unfenced, host) {
			fmt.Fprintf(&b, "  %s: {agent: %s, address: \"127.0.0.1:%d\", username: admin, password_file: %s}\n",
				host, agent, d.lab.portBase+101+i, password)
		}
	}
	addresses := "addresses: {" + strings.Join(second, ", ") + "}"
	fmt.Fprintf(&b, "compute:\n  cloud: overcloud\n  detect: {%s}\n  recover: {%s}\n  fault_domains: {%s}\n", config.Detect, config.Recover, config.Domains)
	if !config.LocalDisks {
		b.WriteString("  shared_storage: [all]\n")
	}
	if config.TwoNetworks {
		fmt.Fprintf(&b, "  probe: {%s}\n", addresses)
	}
	if config.KdumpWait > 0 {
		fmt.Fprintf(&b, "  kdump: {listen: \"%s:7410\", wait: %s, %s}\n", d.lab.secondNetwork(1), config.KdumpWait, addresses)
	}
	return errors.Join(
		os.WriteFile(password, []byte(d.lab.Password+"\n"), 0o600),
		os.WriteFile(d.ConfigFile(), []byte(b.String()), 0o600))
}

// Command runs another lifeboat command against the daemon and returns its output.
func (d *Daemon) Command(ctx context.Context, args ...string) (string, error) {
	return output(d.command(ctx, slices.Concat([]string{d.binary}, args, d.flags)))
}

// Status returns what `lifeboat status` says.
func (d *Daemon) Status(ctx context.Context) (compute.Status, error) {
	var status struct{ Compute compute.Status }
	out, err := d.Command(ctx, "status", "--json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &status)
	}
	return status.Compute, err
}

// AwaitWitnesses waits until every witness has been seen working for the hosts,
// which a failure needs in order to be noticed quickly.
func (d *Daemon) AwaitWitnesses(ctx context.Context, hosts ...string) error {
	want := compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}
	return Await(ctx, 90*time.Second, func() error {
		status, err := d.Status(ctx)
		if err != nil {
			return err
		}
		for _, host := range hosts {
			ready := func(h compute.HostStatus) bool { return h.Name == host && h.Witnesses == want }
			if !slices.ContainsFunc(status.Hosts, ready) {
				return fmt.Errorf("%s lacks a witness: %+v", host, status)
			}
		}
		return nil
	})
}
