package provision

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"lifeboat/internal/provision/address"
	"lifeboat/internal/provision/gate"
	"lifeboat/internal/reason"
)

const (
	// probeWait is ample on one Ethernet segment, where the kernel itself answers.
	probeWait = 150 * time.Millisecond
	// maxLifetime is the longest for which address.ExpiryLag holds.
	maxLifetime = 10 * time.Second
)

// node is the real machine.
type node struct {
	settings Settings
	name     string
	dryRun   bool
	log      *slog.Logger
	gate     *gate.Gate // nil without nftables, and in a dry run
	web      *web       // nil if another program serves
	closers  []io.Closer

	mu      sync.Mutex
	address *address.Address
	held    bool // from the first Hold until Clear
}

func openNode(ctx context.Context, o Options) (*node, error) {
	n := &node{settings: o.Settings, name: o.Node, dryRun: o.DryRun, log: o.Log}
	err := n.suits(ctx)
	if err == nil && !o.DryRun {
		err = n.prepare()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// SettingsError means that the settings do not suit this machine. Each line is one fault, and starts with its key.
type SettingsError struct{ error }

func (n *node) suits(ctx context.Context) error {
	err := n.locate()
	switch p, known := errors.AsType[problem](err); {
	case err == nil:
		err = n.Vet(ctx, n.settings)
	case known && p.Code == "interface":
		err = fmt.Errorf("provision.interface: %w", err)
	default:
		return err
	}
	// A folder that hangs or takes no writes may recover, and is left to Fit.
	dir := n.settings.SharedDir
	if fault := writable(ctx, dir, n.settings.Lease); errors.Is(fault, os.ErrNotExist) || errors.Is(fault, syscall.ENOTDIR) {
		err = errors.Join(err, fmt.Errorf("provision.shared_dir: there is no folder %s; create or mount it, or name another", dir))
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return SettingsError{err}
}

func (n *node) Vet(ctx context.Context, s Settings) error {
	var errs []error
	if s.DHCP != nil {
		errs = append(errs, n.dhcpServer(s).Test(ctx))
	}
	for _, c := range s.Commands {
		if _, err := exec.LookPath(c.Run[0]); err != nil {
			errs = append(errs, fmt.Errorf("provision.commands: %s cannot be run: %w; install it, or give its full path", c.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (n *node) prepare() (err error) {
	// An abstract socket belongs to the network namespace, as the address and the gate do, and dies with its process.
	lock, err := net.Listen("unix", "@lifeboat/provision/"+n.settings.Address.Addr().String())
	if err != nil {
		return fmt.Errorf("another Lifeboat on this machine looks after %s (%w); stop it first", n.settings.Address.Addr(), err)
	}
	n.closers = append(n.closers, lock)
	if n.settings.HTTP.Serve {
		if n.web, err = openWeb(n.settings, n.log); err != nil {
			return err
		}
		n.closers = append(n.closers, n.web)
	}
	g, err := gate.New()
	if err != nil {
		return n.withoutGate(err)
	}
	n.closers = append(n.closers, g)
	// Rules that are in place are from a run that was killed, and so is the address behind them.
	if g.Exists(n.subject()) {
		if err := n.address.Remove(); err != nil {
			return err
		}
	}
	if err := g.Open(n.subject(), time.Now().Add(time.Minute)); err != nil {
		return n.withoutGate(err)
	}
	n.gate = g
	return g.Remove(n.subject())
}

func (n *node) withoutGate(cause error) error {
	if errors.Is(cause, os.ErrPermission) {
		return fmt.Errorf("the provision role may not change the network (%w); run it with the capabilities NET_ADMIN and NET_RAW", cause)
	}
	n.log.Warn("nftables does not work here", "error", cause)
	return nil
}

func (n *node) Close() (err error) {
	for _, c := range n.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (n *node) current() *address.Address {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.address
}

func (n *node) subject() gate.Subject {
	a := n.current()
	return gate.Subject{Address: a.Prefix.Addr(), LinkName: a.Link.Name, LinkIndex: a.Link.Index, Boot: n.settings.DHCP != nil}
}

func (n *node) Describe() (link string, gated bool) {
	return n.current().Link.Name, n.gate != nil || n.dryRun
}

// locate finds the interface afresh, as it may have been made anew, unless the address is on it.
func (n *node) locate() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.held {
		return nil
	}
	link, err := address.Find(n.settings.Interface, n.settings.MACs)
	if err != nil {
		return problem{reason.FromError("interface", err)}
	}
	a := address.On(link, n.settings.Address)
	if err := a.CheckNetwork(); err != nil && !n.settings.OtherSubnets {
		return problem{reason.New("interface", "%v", err).Fix("name the interface on the provisioning network, or set provision.other_subnets if this is it")}
	}
	if err := a.CheckLocal(); err != nil {
		return problem{reason.FromError(codeInUse, err)}
	}
	n.address = a
	return nil
}

func (n *node) Carrier() error {
	if err := n.current().Link.Up(); err != nil {
		return problem{reason.FromError("interface", err)}
	}
	return nil
}

func (n *node) Fit() error {
	err := n.locate()
	if err == nil {
		err = n.Carrier()
	}
	if err != nil {
		return err
	}
	if n.dryRun {
		_, err = os.Stat(n.settings.SharedDir)
	} else {
		err = n.touchSharedDir()
	}
	if err != nil {
		return problem{reason.New("shared-dir", "%s takes no writes, so this node cannot hold the address: %v", n.settings.SharedDir, err).
			Fix("mount it, and let this user write to it")}
	}
	return nil
}

// touchSharedDir overwrites in place. That needs no free space and no journal
// commit, so a large download does not cost the lease.
func (n *node) touchSharedDir() error {
	f, err := os.OpenFile(filepath.Join(n.settings.SharedDir, ".lifeboat-"+url.PathEscape(n.name)), os.O_WRONLY|os.O_CREATE|syscall.O_DSYNC|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(time.Now().UTC().Format(time.RFC3339) + "\n")
	return errors.Join(err, f.Close())
}

func (n *node) Probe(ctx context.Context) error { return n.current().Probe(ctx, probeWait) }

func (n *node) Announce(ctx context.Context) error { return n.current().Announce(ctx) }

func (n *node) Hold(deadline time.Time) error {
	n.mu.Lock()
	a, first := n.address, !n.held
	n.held = true
	n.mu.Unlock()
	if n.gate != nil {
		if err := n.gate.Open(n.subject(), deadline); err != nil {
			return err
		}
	}
	if first && n.settings.DHCP != nil && a.Prefix.Addr().Is6() {
		if err := a.Link.RestoreLinkLocal(); err != nil {
			return err
		}
	}
	return a.Add(lifetime(time.Until(deadline)))
}

// lifetime is rounded up, so that the address lasts as long as the lease. linger allows for it.
func lifetime(left time.Duration) time.Duration {
	return min(left+time.Second-1, maxLifetime).Truncate(time.Second)
}

func (n *node) Drop() error {
	if n.gate != nil {
		if err := n.gate.Open(n.subject(), time.Time{}); err != nil {
			n.log.Warn("the gate did not shut early", "error", err)
		}
	}
	return n.current().Remove()
}

func (n *node) Clear() (err error) {
	if n.gate != nil {
		err = n.gate.Remove(n.subject())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = false
	return err
}
