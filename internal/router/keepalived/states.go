package keepalived

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/userfile"
)

const (
	maxInstances = 4096
	// longestRestart is how long saved states are believed.
	longestRestart = 10 * time.Minute
)

// states is each instance's last state. keepalived says "master" only once, so
// that has to be carried across its reloads and Lifeboat's restarts.
type states map[router.SessionID]router.State

func (s states) learn(reports []router.Report) {
	for _, r := range reports {
		if r.State == router.Unknown {
			delete(s, r.Session)
		} else if s[r.Session] != "" || len(s) < maxInstances {
			s[r.Session] = r.State
		}
	}
}

func (s states) reports() (all []router.Report) {
	for id, state := range s {
		all = append(all, router.Report{Session: id, State: state})
	}
	return all
}

func (f *FIFO) statesFile() string { return f.path + ".states" }

func (f *FIFO) dryRunFile() string { return f.path + ".dry-run" }

// markDryRun tells the next real run that lines have been read since it saved its states.
func (f *FIFO) markDryRun() error {
	mark, err := os.OpenFile(f.dryRunFile(), os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case err == nil:
		return mark.Close()
	case errors.Is(err, fs.ErrExist):
		return nil
	}
	return fmt.Errorf("%w; let this user write in the FIFO's folder", err)
}

// leave saves the states for the next start, and the pipe keeps what changes meanwhile. Only a clean
// stop saves them: a file that was kept current could miss the last line read before a crash.
func (f *FIFO) leave(s states) {
	if f.dryRun {
		return
	}
	var lines strings.Builder
	for id, state := range s {
		fmt.Fprintf(&lines, "INSTANCE \"%s\" %s\n", id.Instance, strings.ToUpper(string(state)))
	}
	_ = os.WriteFile(f.statesFile(), []byte(lines.String()), 0o600) // without it, status says that they are unknown
}

// recall uses the file once, and not at all if it cannot be removed or a dry run came between.
func (f *FIFO) recall() states {
	s := states{}
	if f.dryRun {
		return s
	}
	if _, err := os.Lstat(f.dryRunFile()); err == nil {
		if err := os.Remove(f.statesFile()); err == nil || errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(f.dryRunFile()) // else the next start forgets too
		}
		return s
	}
	info, err := os.Stat(f.statesFile())
	if err != nil {
		return s
	}
	lines, err := userfile.ReadRegular(f.statesFile(), 1<<20)
	if os.Remove(f.statesFile()) == nil && err == nil && time.Since(info.ModTime()) < longestRestart {
		reports, _ := parse(lines) // a line that was cut short is left out
		s.learn(reports)
	}
	return s
}
