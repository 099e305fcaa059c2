//go:build linux

package simsite

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
)

const insideVariable = "SIMSITE_INSIDE"

var confined bool

// Confine runs this program again with a network and mounts of its own, and returns only in
// that copy, whose exit code becomes this one's. Call it first in main or TestMain. It needs root.
func Confine() error {
	if os.Getenv(insideVariable) != "" {
		return raiseLoopback()
	}
	runtime.LockOSThread() // the copy dies with the thread that started it
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make namespaces: %w; run as root", err)
	}
	signal.Ignore(os.Interrupt) // a terminal sends it to the copy too, which may want to clean up
	_ = cmd.Wait()              // the result is in cmd.ProcessState
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func raiseLoopback() error {
	links, err := netlink.LinkList()
	if err != nil || len(links) == 0 || links[0].Attrs().Flags&net.FlagUp != 0 {
		return errors.New("this is not a new network namespace; unset " + insideVariable)
	}
	confined = true
	// With threads to spare it is the kernel that shares out the CPU, and it lets echoes go first.
	runtime.GOMAXPROCS(max(runtime.NumCPU(), 48))
	return netlink.LinkSetUp(links[0])
}
