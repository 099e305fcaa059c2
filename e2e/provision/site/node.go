//go:build linux

package site

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netns"

	"lifeboat/internal/provision/netlab"
)

// Node is a network namespace that runs one program at a time. The shared
// folder is the same on all, but for html/node/name, which holds the node's name.
type Node struct {
	Name, MAC, Dir string

	site   *Site
	own    netip.Addr // beside the store
	argv   []string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Configure writes lifeboat.yaml, with lines for the end of the provision section.
func (n *Node) Configure(lines string) error {
	return os.WriteFile(filepath.Join(n.Dir, "lifeboat.yaml"), fmt.Appendf(nil,
		"%s\nsocket: socket\nmetrics: ':9750'\nprovision:\n  address: %s\n  shared_dir: %s\n%s\n",
		n.site.Store, n.site.Address, n.site.Shared, lines), 0o600)
}

// Run starts the daemon.
func (n *Node) Run(flags ...string) error {
	return n.Start(slices.Concat([]string{n.site.binary, "run"}, flags)...)
}

// Start starts a program in the namespace, in a process group of its own.
func (n *Node) Start(argv ...string) error {
	log, err := os.OpenFile(filepath.Join(n.Dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("ip", slices.Concat([]string{"netns", "exec", n.Name,
		"sh", "-ec", `mount --bind id "$0/html/node"; exec "$@"`, n.site.Shared}, argv)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = n.Dir, []string{"PATH=" + os.Getenv("PATH"), "NODE_NAME=" + n.Name}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.argv, n.cmd, n.exited = argv, cmd, exited
	go func() {
		_ = cmd.Wait() // see Wait
		close(exited)
	}()
	return nil
}

// Signal signals the program's process group. Lifeboat's services are not in it.
func (n *Node) Signal(s syscall.Signal) error { return syscall.Kill(-n.cmd.Process.Pid, s) }

// Wait returns the program's exit status.
func (n *Node) Wait() (int, error) {
	select {
	case <-n.exited:
		return n.cmd.ProcessState.ExitCode(), nil
	case <-time.After(30 * time.Second):
		return 0, fmt.Errorf("%s still runs", n.Name)
	}
}

// Kill ends the program, if it runs.
func (n *Node) Kill() {
	if n.cmd == nil {
		return
	}
	select {
	case <-n.exited:
	default:
		_ = n.Signal(syscall.SIGKILL) // fails only if it has just exited
		<-n.exited
	}
}

// Log is what the node's programs have written.
func (n *Node) Log() string {
	data, _ := os.ReadFile(filepath.Join(n.Dir, "log"))
	return string(data)
}

// PID is that of the running program.
func (n *Node) PID() int { return n.cmd.Process.Pid }

// Command runs one of Lifeboat's commands against the node's daemon.
func (n *Node) Command(args ...string) (string, error) {
	cmd := exec.Command(n.site.binary, args...)
	cmd.Dir = n.Dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Monitor gets /readyz, /healthz or /metrics.
func (n *Node) Monitor(path string) (string, error) {
	return get(context.Background(), "http://"+netip.AddrPortFrom(n.own, 9750).String()+path)
}

// AwaitReady waits until the daemon says that it holds the address or could.
func (n *Node) AwaitReady() error {
	var last string
	if err := Await(30*time.Second, n.Name+" to be ready", func() bool {
		var err error
		last, err = n.Monitor("/readyz")
		return err == nil
	}); err != nil {
		return fmt.Errorf("%w: %s", err, last)
	}
	return nil
}

// Listen opens a TCP port in the node's namespace, for this process to serve.
func (n *Node) Listen(address string) (l net.Listener, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so the thread ends with this goroutine
		var ns netns.NsHandle
		if ns, err = netns.GetFromName(n.Name); err == nil {
			if err = errors.Join(netns.Set(ns), ns.Close()); err == nil {
				l, err = net.Listen("tcp", address)
			}
		}
	}()
	<-done
	return l, err
}

// Fault is something that befalls a holder.
type Fault string

// The faults. A partition cuts a node from the store, and leaves it on the provisioning network.
const (
	Term      Fault = "SIGTERM"
	Kill      Fault = "kill"
	Freeze    Fault = "freeze"
	Partition Fault = "partition"
)

// Suffer starts a fault.
func (n *Node) Suffer(f Fault) error {
	if f == Partition {
		_, err := netlab.Shell("ip link set %s-store nomaster", n.Name)
		return err
	}
	return n.Signal(map[Fault]syscall.Signal{Term: syscall.SIGTERM, Kill: syscall.SIGKILL, Freeze: syscall.SIGSTOP}[f])
}

// Recover ends a fault, and starts the program again if that ended it.
func (n *Node) Recover(f Fault) error {
	switch f {
	case Partition:
		_, err := netlab.Shell("ip link set %s-store master store", n.Name)
		return err
	case Freeze:
		return n.Signal(syscall.SIGCONT)
	}
	if status, err := n.Wait(); err != nil || f == Term && status != 0 {
		return errors.Join(err, fmt.Errorf("%s exited with %d", n.Name, status))
	}
	return n.Start(n.argv...)
}
