//go:build linux

// Ambient starts Lifeboat in the provisioning image with the capabilities that
// its container was granted.
//
// A user other than root loses them at exec, unless the file names them too.
// This file does, and makes them ambient, so that Lifeboat and dnsmasq inherit
// them. On Lifeboat's own file they would make Go hide every panic's trace.
package main

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const program = "/usr/libexec/lifeboat"

func main() {
	runtime.LockOSThread() // capabilities are a thread's
	err := passOn()
	if err == nil {
		// The first argument stays, since Lifeboat answers to the name it is called by.
		err = unix.Exec(program, os.Args, os.Environ())
	}
	fmt.Fprintf(os.Stderr, "lifeboat: start %s: %v\n", program, err)
	os.Exit(1)
}

func passOn() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	// Those of the file are all in the first word.
	sets[0].Inheritable = sets[0].Permitted
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return fmt.Errorf("make capabilities inheritable: %w", err)
	}
	for c := range uintptr(32) {
		if sets[0].Permitted&(1<<c) == 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, c, 0, 0); err != nil {
			return fmt.Errorf("make capability %d ambient: %w", c, err)
		}
	}
	return nil
}
