// Package supervise keeps a program running for as long as a lease does.
package supervise

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"lifeboat/internal/when"
)

const (
	firstPause = 250 * time.Millisecond
	// maxPause is also how long a run must last for the pauses to start afresh.
	maxPause = 10 * time.Second
	maxLine  = 2000
)

// Lease is the right to run. A *lease.Term is one.
type Lease interface {
	Context() context.Context
	Deadline() time.Time
	Check() error
}

// Program is something to keep running, with all that it starts in its process group.
type Program struct {
	// Command is the program and its arguments.
	Command []string
	// Env is added to this process's environment.
	Env []string
	// Grace is the time from SIGTERM to SIGKILL. It ends with the lease.
	Grace time.Duration
	// Log gets each line of output.
	Log *slog.Logger
	// Report is called with nil at each start, and with the cause at each exit that was not asked for.
	Report func(error)
}

// Run starts the program, and again whenever it exits, until ctx or the lease
// ends. The program is killed at the lease's deadline even if this process has
// been killed or frozen. Run returns once the program has gone.
func (p Program) Run(ctx context.Context, lease Lease) {
	for failures := 0; ctx.Err() == nil && lease.Check() == nil; failures++ {
		began := time.Now()
		err := p.once(ctx, lease)
		if ctx.Err() != nil || lease.Check() != nil {
			return
		}
		p.Report(err)
		if time.Since(began) > maxPause {
			failures = 0
		}
		select {
		case <-ctx.Done():
		case <-lease.Context().Done():
		case <-time.After(when.Doubled(firstPause, failures, maxPause)):
		}
	}
}

func (p Program) once(ctx context.Context, lease Lease) error {
	k, err := startKeeper(lease)
	if err != nil {
		return fmt.Errorf("start its keeper: %w", err)
	}
	defer k.end()
	out := &lines{log: p.Log}
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append(os.Environ(), p.Env...), "/", out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: k.group}
	cmd.WaitDelay = 100 * time.Millisecond // for a child that is left holding the output
	if err := cmd.Start(); err != nil {
		return err
	}
	p.Report(nil)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	stop := ctx.Done()
	var graceOver <-chan time.Time
	for {
		select {
		case err := <-exited:
			return out.explain(cmd, err)
		case <-stop:
			k.signal(syscall.SIGTERM)
			stop, graceOver = nil, time.After(p.Grace)
			continue
		case <-graceOver:
		case <-lease.Context().Done():
		case <-k.gone:
		}
		k.signal(syscall.SIGKILL)
		_ = cmd.Process.Kill() // it may have left the group
		return out.explain(cmd, <-exited)
	}
}

// lines logs a program's output, and remembers its last words.
type lines struct {
	log     *slog.Logger
	partial []byte
	last    string
}

func (l *lines) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		l.partial = append(l.partial, part[:min(len(part), maxLine-len(l.partial))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lines) flush() {
	if line := strings.TrimSpace(string(l.partial)); line != "" {
		l.last = line
		l.log.Info("output", "line", line)
	}
	l.partial = l.partial[:0]
}

func (l *lines) explain(cmd *exec.Cmd, err error) error {
	if cmd.ProcessState != nil {
		err = errors.New(cmd.ProcessState.String())
	}
	if l.flush(); l.last != "" {
		return fmt.Errorf("%w, after %q", err, l.last)
	}
	return err
}
