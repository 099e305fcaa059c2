package supervise_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/provision/supervise"
)

// frozen is the lease of a process that never notices its deadline.
type frozen time.Time

func (frozen) Context() context.Context { return context.Background() }
func (f frozen) Deadline() time.Time    { return time.Time(f) }
func (frozen) Check() error             { return nil }

// run supervises a script, and returns the causes of its exits.
func run(t *testing.T, lease time.Duration, script string, args ...string) (exits <-chan error, stop func()) {
	causes, done := make(chan error, 100), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	p := supervise.Program{Command: append([]string{"sh", "-c", script}, args...), Grace: 100 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
		Report: func(err error) {
			if err != nil {
				causes <- err
			}
		}}
	go func() { defer close(done); p.Run(ctx, frozen(time.Now().Add(lease))) }()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return causes, stop
}

func TestRestartsAndQuotesTheLastLine(t *testing.T) {
	exits, _ := run(t, time.Hour, "echo first; printf 'bad option' >&2; exit 3")
	for range 2 {
		if err := <-exits; err.Error() != `exit status 3, after "bad option"` {
			t.Errorf("got %v", err)
		}
	}
}

func TestKeeperKillsAtTheDeadline(t *testing.T) {
	exits, _ := run(t, 200*time.Millisecond, "exec sleep 1000")
	if err := <-exits; !strings.Contains(err.Error(), "killed") {
		t.Errorf("got %v", err)
	}
}

func TestStopEndsChildrenThatIgnoreSIGTERM(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	exits, stop := run(t, time.Hour, `trap '' TERM; sleep 1000 >"$0" & wait`, fifo)
	child, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	stop()
	// The read ends only when the child has.
	if _, err := io.ReadAll(child); err != nil || len(exits) > 0 {
		t.Errorf("%v, with %d exits reported", err, len(exits))
	}
}
