// Package keepalived hears VRRP states from keepalived's vrrp_notify_fifo.
package keepalived

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"lifeboat/internal/router"
)

const (
	name = "keepalived"
	// A reload closes the FIFO and opens it again, and then repeats every state but master.
	// A new keepalived starts as backup and says so. Both do it well within settle.
	longestReload = 5 * time.Second
	settle        = time.Second
	// reopenEvery is the pace while nothing has the FIFO open. A blocking open would
	// miss it when keepalived removes the FIFO and makes another.
	reopenEvery = 100 * time.Millisecond
	// pipeSize is Linux's default. keepalived drops lines once a pipe is full, and a
	// full one has a little room left in each page.
	pipeSize = 64 << 10
	fullAt   = pipeSize - 4<<10
	maxLine  = 1 << 10
)

// FIFO is a source of reports.
type FIFO struct {
	path   string
	sink   router.Sink
	dryRun bool
	lock   *os.File
}

// Open makes the FIFO if it is missing, and checks that it can be read. Until Close, no other Lifeboat can open it.
func Open(path string, dryRun bool, sink router.Sink) (*FIFO, error) {
	f := &FIFO{path: path, sink: sink, dryRun: dryRun}
	if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the FIFO %s: %w; create its folder, and let Lifeboat's user write there", path, err)
	}
	pipe, err := f.open()
	if err != nil {
		return nil, err
	}
	pipe.Close()
	if f.lock, err = lock(path); err != nil {
		return nil, err
	}
	if dryRun {
		if err := f.markDryRun(); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// Close lets another Lifeboat read the FIFO. Call it after Run.
func (f *FIFO) Close() error { return f.lock.Close() }

func (f *FIFO) open() (*os.File, error) {
	if info, err := os.Stat(f.path); err == nil && info.Mode().Type() != fs.ModeNamedPipe {
		return nil, fmt.Errorf("%s is not a FIFO; remove it, or name the path of keepalived's vrrp_notify_fifo", f.path)
	}
	pipe, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("%w; give Lifeboat's user after the path in keepalived's vrrp_notify_fifo", err)
	}
	return pipe, nil
}

// Run reads until ctx ends. It outlasts keepalived's reloads and restarts.
func (f *FIFO) Run(ctx context.Context) error {
	f.sink.Note(router.Event{Kind: router.Listening, Text: f.path})
	buffer := make([]byte, maxLine+pipeSize)
	known, closedAt := f.recall(), time.Now()
	for complained := false; ; {
		if time.Since(closedAt) > longestReload {
			clear(known)
		}
		pipe, err := f.open()
		switch {
		case err == nil && f.drain(ctx, pipe, buffer, known):
			closedAt = time.Now()
		case err != nil && !complained && !errors.Is(err, fs.ErrNotExist):
			f.sink.Note(router.Event{Kind: router.Disconnected, Text: name, Err: err})
		}
		complained = err != nil && !errors.Is(err, fs.ErrNotExist)
		select {
		case <-ctx.Done():
			f.leave(known)
			return nil
		case <-time.After(reopenEvery):
		}
	}
}

// drain keeps known current until no process has the pipe open for writing, and reports
// whether one had. What was known before holds if keepalived has not corrected it by settle.
func (f *FIFO) drain(ctx context.Context, pipe *os.File, buffer []byte, known states) (connected bool) {
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { pipe.Close() })()
	source := &router.Source{Name: name, Path: f.path}
	skip := func(err error) { f.sink.Note(router.Event{Kind: router.Skipped, Text: name, Err: err}) }
	_ = pipe.SetReadDeadline(time.Now().Add(settle)) // a FIFO takes deadlines
	for kept := 0; ; connected = true {
		n, err := read(pipe, buffer[kept:])
		settled := errors.Is(err, os.ErrDeadlineExceeded)
		if err != nil && !settled {
			if connected && ctx.Err() == nil {
				f.sink.Lost(source)
				f.sink.Note(router.Event{Kind: router.Disconnected, Text: name})
			}
			return connected
		}
		if !connected {
			f.sink.Note(router.Event{Kind: router.Connected, Text: name})
		}
		switch {
		case settled:
			_ = pipe.SetReadDeadline(time.Time{})
			f.report(source, known.reports())
			f.sink.Settled(source)
		case n >= fullAt:
			clear(known)
			f.sink.Lost(source)
			skip(errors.New("the FIFO was full, so the latest states are missing"))
			f.sink.Settled(source)
			kept = 0
		default:
			data := buffer[:kept+n]
			whole := bytes.LastIndexByte(data, '\n') + 1
			reports, err := parse(data[:whole])
			f.report(source, reports)
			known.learn(reports)
			if kept = copy(buffer, data[whole:]); kept > maxLine {
				kept, err = 0, fmt.Errorf("a line is longer than %d bytes", maxLine)
			}
			if err != nil {
				skip(err)
			}
		}
	}
}

// read reports a deadline only if the pipe is empty. Package os does not look once it has passed.
func read(pipe *os.File, to []byte) (int, error) {
	n, err := pipe.Read(to)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, failure := pipe.SyscallConn()
	if failure == nil {
		failure = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), to) }) // -1 if it would block
	}
	switch {
	case failure != nil:
		return 0, failure
	case n < 0:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (f *FIFO) report(from *router.Source, reports []router.Report) {
	if len(reports) > 0 {
		f.sink.Report(from, reports)
	}
}
