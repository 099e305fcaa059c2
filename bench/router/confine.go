//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/vishvananda/netlink"

	"lifeboat/internal/dropin/xrd"
)

// runConfined runs this program again with a network and mounts of its own.
func runConfined(ctx context.Context, args []string) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make namespaces: %w; run as root", err)
	}
	return cmd.Wait()
}

// confine leaves loopback as the only network, so that no contender can reach AWS.
// xrd-ha-app reads a fixed path, which an overlay keeps off this machine's /etc.
func confine() error {
	if links, err := netlink.LinkList(); err != nil || len(links) == 0 || links[0].Attrs().Flags&net.FlagUp != 0 {
		return errors.New("this is not a new network namespace; leave out -inside")
	} else if err := netlink.LinkSetUp(links[0]); err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return err
	}
	for _, folder := range []string{"/run/upper", "/run/work"} {
		if err := os.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	if err := syscall.Mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir=/run/upper,workdir=/run/work"); err != nil {
		return fmt.Errorf("cannot put an overlay on /etc: %w", err)
	}
	return os.MkdirAll(filepath.Dir(xrd.DefaultFile), 0o755)
}
