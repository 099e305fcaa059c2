package agent

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	maxOutput = 64 << 10
	// pipeTimeout ends the wait for a child that keeps the agent's output open.
	pipeTimeout = time.Second
)

// environment passes on none of ours, which can hold the cloud's password and a proxy.
var environment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C.UTF-8"}

type result struct {
	exit           int    // -1 after a signal
	ending         string // for people
	stdout, stderr string
}

// run returns an error only if the agent did not start, or did not end by itself.
func (d *Device) run(parent context.Context, action string, timeout time.Duration) (result, error) {
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	var stdout, stderr head
	cmd := exec.CommandContext(ctx, d.program)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(d.input+"action="+action+"\n"), &stdout, &stderr
	cmd.Env, cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = environment, "/", ownGroup(), pipeTimeout
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	// The kernel takes the end of the starting thread for the death of the parent.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	if cmd.Process != nil {
		_ = cmd.Cancel() // a child left behind could still switch the power
	}
	switch {
	case parent.Err() != nil:
		return result{}, fmt.Errorf("%s: %w", d, parent.Err())
	case ctx.Err() != nil:
		return result{}, fmt.Errorf("%s: %s took over %s, so the agent was stopped; check the device's power and the network to it", d, action, timeout)
	case cmd.ProcessState == nil:
		return result{}, fmt.Errorf("%s: cannot run the agent: %w; check that it and its interpreter are installed", d, err)
	}
	return result{cmd.ProcessState.ExitCode(), cmd.ProcessState.String(), stdout.String(), stderr.String()}, nil
}

// head keeps the start of an output.
type head struct{ kept []byte }

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), maxOutput-len(h.kept))]...)
	return len(p), nil
}

// String drops a line that was cut short, as half a secret would escape redaction.
func (h *head) String() string {
	if len(h.kept) == maxOutput {
		return string(h.kept[:bytes.LastIndexByte(h.kept, '\n')+1])
	}
	return string(h.kept)
}
