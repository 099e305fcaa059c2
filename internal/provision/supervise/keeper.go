package supervise

import (
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper is this binary, run again under keeperName as the leader of the
// program's process group. It reads deadlines from a pipe, and kills the group
// when the pipe closes or the latest deadline passes.
const keeperName = "lifeboat-keeper"

// init makes any binary that supervises able to be a keeper, tests included.
func init() {
	if os.Args[0] == keeperName && syscall.Getpgrp() == os.Getpid() {
		keep()
	}
}

func keep() {
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	kill := func() { _ = syscall.Kill(0, syscall.SIGKILL) }
	timer := time.AfterFunc(time.Minute, kill)
	var deadline time.Duration
	for binary.Read(os.Stdin, binary.NativeEndian, &deadline) == nil {
		// Deadlines may have queued up while this process started, so leave time to read the next.
		timer.Reset(max(deadline-uptime(), 5*time.Millisecond))
	}
	kill()
}

// uptime reads the monotonic clock as all processes of the machine see it.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

type keeper struct {
	cmd   *exec.Cmd
	group int
	// gone closes when the keeper has exited. It is reaped only by end, so that its ID is not reused.
	gone chan struct{}
}

func startKeeper(lease Lease) (*keeper, error) {
	self := "/proc/self/exe" // still there after an upgrade has replaced the file
	if runtime.GOOS != "linux" {
		self, _ = os.Executable()
	}
	cmd := &exec.Cmd{Path: self, Args: []string{keeperName}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	deadlines, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	silence, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	k := &keeper{cmd: cmd, group: cmd.Process.Pid, gone: make(chan struct{})}
	go func() {
		defer close(k.gone)
		_, _ = io.Copy(io.Discard, silence)
	}()
	go k.feed(deadlines, lease)
	return k, nil
}

func (k *keeper) feed(deadlines io.Writer, lease Lease) {
	for {
		// In this order, a pause between the two readings can only shorten the deadline.
		now := uptime()
		left := time.Until(lease.Deadline())
		if binary.Write(deadlines, binary.NativeEndian, now+left) != nil {
			return
		}
		select {
		case <-k.gone:
			return
		case <-time.After(max(left/4, 10*time.Millisecond)):
		}
	}
}

func (k *keeper) signal(s syscall.Signal) { _ = syscall.Kill(-k.group, s) }

// end kills whatever is left of the group.
func (k *keeper) end() {
	k.signal(syscall.SIGKILL)
	go func() { _ = k.cmd.Wait() }()
}
