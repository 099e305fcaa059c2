//go:build linux

package harness

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// NewDaemon prepares `lifeboat run` in dir, which must have a short path, for another cloud
// than the lab. The caller writes ConfigFile, with metrics at HTTP. It starts nothing.
func NewDaemon(binary, dir string, env ...string) (*Daemon, error) {
	address, err := FreeAddress()
	d := &Daemon{binary: binary, dir: dir, HTTP: address}
	d.flags = []string{"-c", d.ConfigFile()}
	d.Process = &Process{dir: dir, argv: append([]string{binary, "run"}, d.flags...), env: env}
	return d, err
}

// Pid is the ID of the program's latest process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// CPU returns the processor time, the kernel's included, that the running program has used.
func (p *Process) CPU() (time.Duration, error) {
	if !p.Running() {
		return 0, errors.New(p.argv[0] + " does not run")
	}
	// The ID that clock_getcpuclockid(3) makes. Unlike /proc, this clock counts nanoseconds.
	var used unix.Timespec
	err := unix.ClockGettime(int32(^p.Pid()<<3|2), &used)
	return time.Duration(used.Nano()), err
}
