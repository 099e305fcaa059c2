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
	"regexp"
	"slices"
	"syscall"
	"time"

	"lifeboat/internal/router"
)

const (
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
	path string
	sink router.Sink
}

// Open makes the FIFO if it is missing, and checks that it can be read.
func Open(path string, sink router.Sink) (*FIFO, error) {
	f := &FIFO{path, sink}
	if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the FIFO %s: %w; create its folder, and let Lifeboat's user write there", path, err)
	}
	pipe, err := f.open()
	if err != nil {
		return nil, err
	}
	return f, pipe.Close()
}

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

// Run reads until ctx ends. It outlasts keepalived's restarts.
func (f *FIFO) Run(ctx context.Context) error {
	f.sink.Note(router.Event{Kind: router.Listening, Text: f.path})
	buffer := make([]byte, maxLine+pipeSize)
	for complained := false; ; {
		pipe, err := f.open()
		if err == nil {
			f.drain(ctx, pipe, buffer)
		} else if !complained && !errors.Is(err, fs.ErrNotExist) {
			f.sink.Note(router.Event{Kind: router.Disconnected, Text: "keepalived", Err: err})
		}
		complained = err != nil && !errors.Is(err, fs.ErrNotExist)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(reopenEvery):
		}
	}
}

// drain returns when no process has the pipe open for writing.
func (f *FIFO) drain(ctx context.Context, pipe *os.File, buffer []byte) {
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { pipe.Close() })()
	source := &router.Source{Name: "keepalived"}
	skip := func(err error) { f.sink.Note(router.Event{Kind: router.Skipped, Text: source.Name, Err: err}) }
	for kept, heard := 0, false; ; heard = true {
		n, err := pipe.Read(buffer[kept:])
		if err != nil {
			if heard {
				f.sink.Lost(source)
			}
			if heard && errors.Is(err, io.EOF) {
				f.sink.Note(router.Event{Kind: router.Disconnected, Text: source.Name})
			}
			return
		}
		if !heard {
			f.sink.Note(router.Event{Kind: router.Connected, Text: source.Name})
		}
		if n >= fullAt {
			f.sink.Lost(source)
			skip(errors.New("the FIFO was full, so the latest states are missing; reload keepalived"))
			kept = 0
			continue
		}
		data := buffer[:kept+n]
		whole := bytes.LastIndexByte(data, '\n') + 1
		reports, err := parse(data[:whole])
		if len(reports) > 0 {
			f.sink.Report(source, reports)
		}
		if kept = copy(buffer, data[whole:]); kept > maxLine {
			kept, err = 0, fmt.Errorf("a line is longer than %d bytes", maxLine)
		}
		if err != nil {
			skip(err)
		}
	}
}

var notification = regexp.MustCompile(`^(INSTANCE|GROUP) "(.+)" ([A-Z_]+)(?: \d+)?\s*$`)

// parse returns each instance's last state, since lines pile up while Lifeboat is
// down. The error is about the last line that it could not read.
func parse(lines []byte) (reports []router.Report, err error) {
	for line := range bytes.Lines(lines) {
		parts := notification.FindSubmatch(line)
		switch {
		case len(bytes.TrimSpace(line)) == 0, bytes.HasPrefix(line, []byte("RS ")), bytes.HasPrefix(line, []byte("VS ")):
			continue // a notify_fifo also carries the load balancer's lines
		case parts == nil:
			err = fmt.Errorf("%q is not a VRRP notification", router.Printable(string(bytes.TrimSpace(line))))
			continue
		case string(parts[1]) == "GROUP":
			continue // each of its instances reports too
		}
		report := router.Report{Session: router.SessionID{Instance: router.Printable(string(parts[2]))}}
		switch state := string(parts[3]); state {
		case "MASTER", "MASTER_RX_LOWER_PRI":
			report.State, report.Contested = router.Master, state != "MASTER"
		case "MASTER_PRIORITY":
			report.State = router.Master
		case "DELETED":
			report.State = router.Unknown
		default:
			report.State = router.Backup
		}
		if i := slices.IndexFunc(reports, func(r router.Report) bool { return r.Session == report.Session }); i >= 0 {
			// A master that was something else in between has to claim again.
			report.Contested = report.State == router.Master && (report.Contested || reports[i].Contested || reports[i].State != router.Master)
			reports[i] = report
		} else {
			reports = append(reports, report)
		}
	}
	return reports, err
}
