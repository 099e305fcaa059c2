//go:build linux

// Package simsite runs the lifeboat binary against a simulated cloud of any size, in real time.
//
// The daemon is a process of its own and uses its real adapters: HTTP to Keystone, Nova and
// Placement, Redfish over TLS to each BMC, and ICMP to each host. The calling process plays
// all of those, so none of their work is charged to the daemon. It must call [Confine] first.
package simsite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"lifeboat/e2e/harness"
	"lifeboat/internal/sim"
)

// Token has full rights on [Site.API].
const Token = "lb_simulated-site-operator-token"

const (
	maxHosts = 60_000 // their addresses fit a /16
	zones    = 3
	// groupSize hosts in a row each give their first server to one anti-affinity group.
	groupSize = 5
)

// Options describe a site. Only Hosts is required.
type Options struct {
	Hosts   int
	Servers int // on each host; 20 if zero
	Room    int // the servers that a host can hold; 32 if zero
	Cloud   sim.Options
	// Compute and Top are lines of YAML to add under compute, and at the top of lifeboat.yaml.
	Compute, Top []string
	Store        string   // the store's URL; by default a file in Daemon.StoreDir
	Env          []string // more variables for the daemon and its commands
}

// Site is a cloud with a daemon. Fail and restore hosts through World.
type Site struct {
	World  *sim.World
	Daemon *harness.Daemon
	Hosts  []string // in the order of their names
	API    string   // the URL of the daemon's TCP listener

	requests counts
	closers  []func() error
}

// Build compiles the lifeboat binary into dir and returns its path.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "lifeboat")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "lifeboat/cmd/lifeboat")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build lifeboat: %w\n%s", err, out)
	}
	return binary, nil
}

// New serves the cloud and writes the daemon's files into dir, which must have a short path.
// It does not start the daemon. A process can have one site at a time.
func New(binary, dir string, o Options) (*Site, error) {
	if !confined {
		return nil, errors.New("a site needs a network of its own; call simsite.Confine first")
	}
	if o.Hosts < 1 || o.Hosts > maxHosts {
		return nil, fmt.Errorf("a site has 1 to %d hosts, not %d", maxHosts, o.Hosts)
	}
	s := &Site{World: sim.New(o.Cloud)}
	if err := s.open(binary, dir, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Site) open(binary, dir string, o Options) (err error) {
	if err := s.populate(o); err != nil {
		return err
	}
	if err := errors.Join(s.serveCloud(), s.serveBMCs(), s.answerEchoes()); err != nil {
		return err
	}
	clouds := filepath.Join(dir, "clouds.yaml")
	if s.Daemon, err = harness.NewDaemon(binary, dir, append([]string{"OS_CLIENT_CONFIG_FILE=" + clouds}, o.Env...)...); err != nil {
		return err
	}
	api, err := harness.FreeAddress()
	s.API = "http://" + api
	login := fmt.Sprintf("clouds:\n  sim:\n    auth: {auth_url: %q, username: %s, password: %s, project_name: %s, user_domain_name: Default, project_domain_name: Default}\n",
		"http://"+cloudAddress+sim.AuthPath, sim.Username, sim.Password, sim.Project)
	return errors.Join(err,
		os.WriteFile(clouds, []byte(login), 0o600),
		os.WriteFile(filepath.Join(dir, "bmc-password"), []byte(sim.Password+"\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "tokens"), []byte("operator full "+Token+"\n"), 0o600),
		os.WriteFile(s.Daemon.ConfigFile(), s.config(dir, api, o), 0o600))
}

// populate puts hosts that follow each other in the same zone, as a rack's are.
func (s *Site) populate(o Options) error {
	for n := range o.Hosts {
		host, group := fmt.Sprintf("compute-%05d", n+1), fmt.Sprintf("group-%05d", n/groupSize+1)
		s.Hosts = append(s.Hosts, host)
		err := s.World.AddHost(sim.HostSpec{Name: host, Zone: fmt.Sprint("zone-", 1+n*zones/o.Hosts), Address: address(simulatedNet, n),
			VCPUs: int64(o.Room), RAMMiB: 2048 * int64(o.Room)})
		if n%groupSize == 0 {
			err = errors.Join(err, s.World.AddGroup(sim.GroupSpec{Name: group, Policy: sim.AntiAffinity}))
		}
		for i := range cmp.Or(o.Servers, 20) {
			err = errors.Join(err, s.World.AddServer(sim.ServerSpec{Name: fmt.Sprintf("vm-%05d-%02d", n+1, i+1), Host: host, Group: group}))
			group = ""
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) config(dir, api string, o Options) []byte {
	lines := []string{
		"store: " + cmp.Or(o.Store, "file://"+s.Daemon.StoreDir()),
		"socket: " + filepath.Join(dir, "socket"),
		"metrics: " + s.Daemon.HTTP,
		"api: {listen: " + api + ", token_file: tokens}",
	}
	lines = append(append(lines, o.Top...), "compute:", "  cloud: sim")
	for _, line := range o.Compute {
		lines = append(lines, "  "+line)
	}
	lines = append(lines, "fence_defaults: {agent: redfish, username: "+sim.Username+", password_file: bmc-password, insecure: true}", "fencing:")
	for n, host := range s.Hosts {
		lines = append(lines, fmt.Sprintf("  %s: %s:%d", host, address(bmcNet, n), bmcPort))
	}
	return []byte(strings.Join(lines, "\n") + "\n")
}

// Broken returns the promises broken so far. Once all has come to rest, also ask World.Stranded.
func (s *Site) Broken() []string { return slices.Concat(s.World.Violations(), s.World.Settled()) }

// Close kills the daemon and ends the cloud, whose events and violations stay readable.
func (s *Site) Close() (err error) {
	if s.Daemon != nil {
		s.Daemon.Kill()
	}
	s.World.Close()
	for _, closer := range s.closers {
		err = errors.Join(err, closer())
	}
	s.closers = nil
	return err
}
