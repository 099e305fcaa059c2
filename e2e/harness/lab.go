//go:build linux

// Package harness runs the lifeboat binary against the lab, for the end-to-end
// tests and the benchmarks. It sees the cloud only through the lab's own log
// and Nova, so that Lifeboat is never the judge of its own work.
package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Lab is a running lab.
type Lab struct {
	Dir      string
	Password string
	Hosts    []string // Nova's names; Hosts[0] is compute-01
	*Cloud

	root     string // of the repository
	portBase int
	owned    bool
}

// OpenLab attaches to the lab in LAB_DIR. Without that variable it brings one
// up, which Close takes down.
func OpenLab(ctx context.Context) (*Lab, error) {
	gomod, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return nil, err
	}
	l := &Lab{
		Dir:  cmp.Or(os.Getenv("LAB_DIR"), "/tmp/openstack-lab"),
		root: filepath.Dir(strings.TrimSpace(gomod)),
	}
	return l.open(ctx, os.Getenv("LAB_DIR") == "")
}

// portsApart is the least distance between two labs' port bases.
const portsApart = 300

// Sibling returns the nth lab after this one, in LAB_DIR-n. Unless that is up
// already it brings it up, and Close takes it down.
func (l *Lab) Sibling(ctx context.Context, n int) (*Lab, error) {
	other := &Lab{Dir: fmt.Sprintf("%s-%d", filepath.Clean(l.Dir), n), root: l.root, portBase: l.portBase + n*portsApart}
	return other.open(ctx, other.Run(ctx, "status") != nil)
}

func (l *Lab) open(ctx context.Context, up bool) (*Lab, error) {
	if up {
		// Cancelling would kill the script before it could clean up.
		if err := l.Run(context.WithoutCancel(ctx), "up"); err != nil {
			return nil, fmt.Errorf("%w\nto use a lab that is already up, set LAB_DIR", err)
		}
		l.owned = true
	}
	if err := l.attach(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("attach to the lab in %s: %w", l.Dir, err), l.Close())
	}
	return l, nil
}

func (l *Lab) attach(ctx context.Context) error {
	data, err := os.ReadFile(filepath.Join(l.Dir, "settings"))
	if err != nil {
		return err
	}
	hosts := 0
	for line := range strings.Lines(string(data)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "LAB_PASSWORD":
			l.Password = value
		case "LAB_PORT_BASE":
			l.portBase, err = strconv.Atoi(value)
		case "LAB_HOSTS":
			hosts, err = strconv.Atoi(value)
		}
		if err != nil {
			return err
		}
	}
	for n := 1; n <= hosts; n++ {
		l.Hosts = append(l.Hosts, fmt.Sprintf("compute-%02d.example.test", n))
	}
	l.Cloud, err = l.Login(ctx)
	return err
}

// Login returns a view of the lab with a token that no service has seen.
func (l *Lab) Login(ctx context.Context) (*Cloud, error) {
	return connect(ctx, l.AuthURL(), l.Password)
}

// Close takes down a lab that was brought up here. Stop every Daemon first: the
// addresses that it probes follow the default route once the lab is gone.
func (l *Lab) Close() error {
	if !l.owned {
		return nil
	}
	return l.Run(context.Background(), "down")
}

// AuthURL is Keystone's address.
func (l *Lab) AuthURL() string { return fmt.Sprintf("http://127.0.0.1:%d/v3", l.portBase) }

// Run runs one command of lab/openstack-lab.
func (l *Lab) Run(ctx context.Context, args ...string) error {
	_, err := l.run(ctx, args...)
	return err
}

func (l *Lab) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, l.script(), args...)
	cmd.Env = append(os.Environ(), "LAB_DIR="+l.Dir)
	if l.portBase != 0 {
		cmd.Env = append(cmd.Env, fmt.Sprint("LAB_PORT_BASE=", l.portBase))
	}
	return output(cmd)
}

func (l *Lab) script() string { return filepath.Join(l.root, "lab", "openstack-lab") }

// secondNetwork returns an address on it: 1 is this machine's, and 100+N is host N's.
func (l *Lab) secondNetwork(last int) string {
	return fmt.Sprintf("198.19.%d.%d", l.portBase/100%256, last)
}

// KdumpSender prepares the real fence_kdump_send, as a host's crash kernel
// would run it, to send from the host's second address.
func (l *Lab) KdumpSender(dir, host string) *Process {
	return &Process{dir: dir, env: []string{"LAB_DIR=" + l.Dir},
		argv: []string{l.script(), "exec", host, "/usr/libexec/fence-agents/fence_kdump_send", l.secondNetwork(1)}}
}

// Boot starts servers on a host and returns their IDs. Options are those of the lab's boot command.
func (l *Lab) Boot(ctx context.Context, count int, host string, options ...string) ([]string, error) {
	out, err := l.run(ctx, append([]string{"boot", strconv.Itoa(count), host}, options...)...)
	if err != nil {
		return nil, err
	}
	var ids []string
	for line := range strings.Lines(out) {
		id, _, _ := strings.Cut(line, " ")
		ids = append(ids, id)
	}
	return ids, nil
}

// Reset undoes every fault, deletes every server and puts every host in
// service. No Daemon may be running.
func (l *Lab) Reset(ctx context.Context) error {
	if err := l.Run(ctx, "resume", "rabbitmq"); err != nil {
		return err
	}
	for _, host := range l.Hosts {
		if err := l.Run(ctx, "restore", host); err != nil {
			return err
		}
	}
	// Nova waits a minute for a host that looks up but has not finished starting.
	if err := Await(ctx, time.Minute, l.agentsStarted); err != nil {
		return err
	}
	if err := Await(ctx, 2*time.Minute, func() error { return l.deleteServers(ctx) }); err != nil {
		return err
	}
	return Await(ctx, 2*time.Minute, func() error { return l.EnableHosts(ctx, l.Hosts...) })
}

func (l *Lab) agentsStarted() error {
	for _, host := range l.Hosts {
		short, _, _ := strings.Cut(host, ".")
		if _, err := os.Stat(filepath.Join(l.Dir, "hosts", short, "lost-power")); err == nil {
			return fmt.Errorf("nova-compute has not started on %s", host)
		}
	}
	return nil
}

// Await calls check until it returns nil. When time runs out it returns check's last error.
func Await(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", limit, err)
		}
		if err := Sleep(ctx, time.Second/2); err != nil {
			return err
		}
	}
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}
