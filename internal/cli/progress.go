package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	followEvery = 250 * time.Millisecond
	// followSilence is how long a daemon may be away before a script that waits for it is let go.
	followSilence = 10 * time.Minute
)

// progress shows a job while it is open.
type progress interface {
	show(j maintenance.Job)
	// clear takes away what would pass for current, before something else is printed.
	clear()
}

// follow shows a job until it closes, and then prints it as the result. It outlasts a restart of the daemon.
func (a *app) follow(ctx context.Context, c *api.Client, job maintenance.Job) (maintenance.Job, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var view progress = &changeLog{w: io.Discard}
	summary := printOutcome
	if fd, ok := terminal(a.stdout); ok && !a.json {
		view, summary = &redrawn{w: a.stdout, fd: fd}, printJob
	} else if !a.json {
		view = &changeLog{w: a.stdout}
	}
	job, err := a.awaitClose(ctx, c, job, view)
	view.clear()
	if err != nil {
		return job, err
	}
	return job, result(a, job, func(w io.Writer) { summary(w, job) })
}

func (a *app) awaitClose(ctx context.Context, c *api.Client, job maintenance.Job, view progress) (maintenance.Job, error) {
	var silentSince time.Time
	for view.show(job); job.Closed.IsZero(); {
		if !when.Sleep(ctx, followEvery) {
			return job, fmt.Errorf("job %s goes on in the daemon; follow it with `lifeboat jobs %[1]s --watch`, or end it with `lifeboat jobs cancel %[1]s`", job.ID)
		}
		next, err := c.Job(ctx, job.ID)
		switch {
		case err == nil:
			job, silentSince = next, time.Time{}
			view.show(job)
		case ctx.Err() != nil:
		case forgotten(ctx, c, job.ID):
			return job, fmt.Errorf("the daemon no longer knows job %s, so its store was lost or replaced; check `lifeboat status`, and run the command again", job.ID)
		case silentSince.IsZero():
			silentSince = time.Now()
			view.clear()
			a.printError(fmt.Errorf("still waiting for job %s, which goes on when the daemon is back: %v", job.ID, err)) //nolint:errorlint // it must not print as a refusal
		case time.Since(silentSince) > followSilence:
			return job, fmt.Errorf("no word of job %s for %s; it goes on when the daemon is back, and `lifeboat jobs %[1]s --watch` follows it", job.ID, span(followSilence))
		}
	}
	return job, nil
}

// forgotten tells a job that is gone from a daemon that is not ready to answer.
func forgotten(ctx context.Context, c *api.Client, id string) bool {
	all, err := c.Jobs(ctx)
	return err == nil && !slices.ContainsFunc(all, func(j maintenance.Job) bool { return j.ID == id })
}

// changeLog prints one line for each change.
type changeLog struct {
	w io.Writer
	// said holds the last words on each server, and on the job under "". Texts are left
	// out, since they may count seconds.
	said map[string]string
}

func (l *changeLog) show(j maintenance.Job) {
	if l.said == nil {
		l.said = map[string]string{"": ""}
		printLine(l.w, "%s", jobLine(j))
	}
	say := func(key, state, subject string, why reason.Reason) {
		if l.said[key] != state+why.Code {
			l.said[key] = state + why.Code
			printLine(l.w, "%s  %s", time.Now().UTC().Format(time.TimeOnly), strings.TrimSuffix(subject+": "+why.Text, ": "))
		}
	}
	for _, m := range j.Servers {
		if m.Status != move.Queued || l.said[m.ServerID] != "" {
			say(m.ServerID, fmt.Sprint(m.Status, m.Attempts), fmt.Sprintf("%s (%s) %s", m.Name, m.ServerID, m.Status), m.Reason)
		}
	}
	if j.Closed.IsZero() && !j.Why.IsZero() {
		say("", "", "job "+j.ID, reason.Reason{Code: j.Why.Code, Text: j.Why.String()})
	}
}

func (*changeLog) clear() {}

// redrawn keeps one frame at the foot of a terminal.
type redrawn struct {
	w     io.Writer
	fd    int
	lines int
}

func (r *redrawn) show(j maintenance.Job) {
	_, height, err := term.GetSize(r.fd)
	if err != nil || height == 0 {
		height = 24
	}
	frame := jobFrame(j, time.Now(), height-1)
	// With wrapping off, each line is one row, however wide its characters.
	fmt.Fprint(r.w, r.erase(), "\x1b[?7l", frame, "\x1b[?7h")
	r.lines = strings.Count(frame, "\n")
}

func (r *redrawn) clear() {
	fmt.Fprint(r.w, r.erase())
	r.lines = 0
}

func (r *redrawn) erase() string {
	if r.lines == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", r.lines)
}

// jobFrame lists the servers that are under way or in trouble, in at most height lines.
func jobFrame(j maintenance.Job, now time.Time, height int) string {
	var frame bytes.Buffer
	printLine(&frame, "%s", jobLine(j))
	if !j.Why.IsZero() {
		printReason(&frame, "  ", j.Why)
	}
	busy := slices.DeleteFunc(slices.Clone(j.Servers), func(m move.Move) bool {
		return m.Gone() || m.Status == move.Queued || m.Status == move.Left || m.Status == move.Restarted
	})
	if len(busy) > 0 {
		t := newTable(&frame, "SERVER", "STATUS", "FOR", "TO", "WHY")
		for _, m := range busy {
			t.row(m.Name, string(m.Status), span(now.Sub(m.Since)), cmp.Or(m.Dest, m.To), m.Reason.Text)
		}
		t.Flush()
	}
	lines := slices.Collect(strings.Lines(frame.String()))
	return strings.Join(lines[:min(len(lines), max(height, 1))], "")
}
