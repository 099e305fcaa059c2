//go:build linux

package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Process is a program that can be started more than once. Of the caller's
// variables it gets only PATH, so that no other cloud or proxy leaks in.
type Process struct {
	dir       string // its working folder, which holds its log
	argv, env []string
	user      *syscall.Credential // nil for the caller's

	cmd    *exec.Cmd
	exited chan struct{}
}

func (p *Process) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = p.dir, append([]string{"PATH=" + os.Getenv("PATH")}, p.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true, Credential: p.user}
	return cmd
}

// Start starts the program, which dies with the calling process.
func (p *Process) Start() error {
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(context.Background(), p.argv)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the result is in cmd.ProcessState
		close(exited)
	}()
	return nil
}

// Running reports whether the program was started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Signal signals the program.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the program and its children with SIGKILL, if it runs.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just exited
		<-p.exited
	}
}

// Terminate sends SIGTERM, and fails unless the program exits with 0 in the time that service managers allow.
func (p *Process) Terminate() error {
	const grace = 30 * time.Second
	defer p.Kill()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(grace):
		return fmt.Errorf("%s still ran %s after SIGTERM", p.argv[0], grace)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("after SIGTERM %s ended with %s", p.argv[0], p.cmd.ProcessState)
	}
	return nil
}

// Log returns what the program has written, over all its starts.
func (p *Process) Log() string {
	data, err := os.ReadFile(filepath.Join(p.dir, "log"))
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// PeakRSS returns the most memory, in MiB, that the running program has held.
func (p *Process) PeakRSS() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return 0, fmt.Errorf("read VmHWM: %w", err)
	}
	return kib / 1024, nil
}
