package keepalived

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/router/routertest"
)

func open(t *testing.T) (*FIFO, *routertest.Sink) {
	sink := routertest.NewSink(t)
	f, err := Open(filepath.Join(t.TempDir(), "fifo"), false, sink)
	if err != nil {
		t.Fatal(err)
	}
	return f, sink
}

// writer opens the FIFO as keepalived does.
func writer(t *testing.T, f *FIFO) (write func(string), stop func() error) {
	pipe, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pipe.Close() })
	return func(text string) {
		if _, err := pipe.WriteString(text); err != nil {
			t.Fatal(err)
		}
	}, pipe.Close
}

func TestLines(t *testing.T) {
	f, sink := open(t)
	routertest.Run(t, f.Run)
	write, _ := writer(t, f)
	for _, tt := range [][2]string{
		{"INSTANCE \"a\" BACKUP 100\nINSTANCE \"a b\" MAS", "a backup"},
		{"TER 100\r\n", "a b master"},
		{"GROUP \"g\" MASTER 0\n\nRS [::1]:tcp:80 [::2]:tcp:80 UP\nINSTANCE \"a\" FAULT 100\n", "a backup"},
		{"INSTANCE \"a\" MASTER_RX_LOWER_PRI 100\n", "a master contested"},
		{"INSTANCE \"a\" MASTER_PRIORITY 90\n", "a master"},
		{"INSTANCE \"a\" STOP 0\n", "a backup"},
		{"garbage\nINSTANCE \"a\" DELETED 0\n" + strings.Repeat("x", 2*maxLine), "a unknown"},
		{"\nINSTANCE \"a\" BACKUP_PRIORITY 80\n", "a backup"},
	} {
		write(tt[0])
		sink.Want(tt[1])
	}
	if skipped := sink.Noted(router.Skipped); len(skipped) != 1 {
		t.Errorf("skipped %v", skipped)
	}
}

func TestOfABacklogOnlyTheLastStateCounts(t *testing.T) {
	f, sink := open(t)
	write, _ := writer(t, f)
	write("INSTANCE \"a\" MASTER 1\nINSTANCE \"b\" BACKUP 1\nINSTANCE \"a\" BACKUP 1\nINSTANCE \"b\" MASTER 1\n")
	routertest.Run(t, f.Run)
	sink.Want("a backup", "b master contested")
}

func TestAFullPipeIsNotBelieved(t *testing.T) {
	f, sink := open(t)
	write, _ := writer(t, f)
	const line = "INSTANCE \"a\" MASTER 1\n"
	write(strings.Repeat(line, pipeSize/len(line)))
	routertest.Run(t, f.Run)
	sink.Want("lost")
	write("INSTANCE \"a\" BACKUP 1\n")
	sink.Want("a backup")
}

func TestKeepalivedDiesAndComesBackWithANewFIFO(t *testing.T) {
	f, sink := open(t)
	routertest.Run(t, f.Run)
	for range 2 {
		write, die := writer(t, f)
		write("INSTANCE \"a\" MASTER 1\n")
		sink.Want("a master")
		for _, err := range []error{die(), os.Remove(f.path), syscall.Mkfifo(f.path, 0o600)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		sink.Want("lost")
	}
}

func TestAMasterOutlastsAReloadOfKeepalived(t *testing.T) {
	f, sink := open(t)
	routertest.Run(t, f.Run)
	write, reload := writer(t, f)
	write("INSTANCE \"a\" MASTER 1\n")
	sink.Want("a master")
	if err := reload(); err != nil {
		t.Fatal(err)
	}
	sink.Want("lost")
	writer(t, f)
	sink.Want("a master")
}

func TestWhatARestartOfLifeboatRemembers(t *testing.T) {
	for name, tt := range map[string]struct {
		meanwhile string
		age       time.Duration
		want      []string
	}{
		"nothing changed":  {want: []string{"a master"}},
		"it became backup": {meanwhile: "INSTANCE \"a\" BACKUP 1\n", want: []string{"a backup", "a backup"}},
		"a long stop":      {meanwhile: "INSTANCE \"b\" BACKUP 1\n", age: time.Hour, want: []string{"b backup", "b backup"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, sink := open(t)
			write, _ := writer(t, f)
			t.Run("before", func(t *testing.T) {
				routertest.Run(t, f.Run)
				write("INSTANCE \"a\" MASTER 1\n")
				sink.Want("a master")
			})
			write(tt.meanwhile)
			if err := os.Chtimes(f.statesFile(), time.Time{}, time.Now().Add(-tt.age)); err != nil {
				t.Fatal(err)
			}
			routertest.Run(t, f.Run)
			sink.Want(tt.want...)
			write("INSTANCE \"end\" BACKUP 1\n")
			sink.Want("end backup")
			if _, err := os.Stat(f.statesFile()); err == nil {
				t.Error("a crash would leave the old states to be believed")
			}
		})
	}
}

func TestOpenRefusesWhatIsNotAFIFO(t *testing.T) {
	for path, want := range map[string]string{t.TempDir(): "is not a FIFO", filepath.Join(t.TempDir(), "no/fifo"): "create its folder"} {
		if _, err := Open(path, false, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", path, err, want)
		}
	}
}

func TestAStopJustAfterTheStartForgetsNothing(t *testing.T) {
	f, sink := open(t)
	writer(t, f)
	f.leave(states{{Instance: "a"}: router.Master})
	t.Run("briefly", func(t *testing.T) { routertest.Run(t, f.Run) })
	routertest.Run(t, f.Run)
	sink.Want("a master")
}

func TestAfterACrashTheLogAndStatusSayWhatToDo(t *testing.T) {
	engine, warnings := router.New(true), make(chan router.Event, 10)
	defer engine.Stop()
	engine.Configure(router.Setup{CheckEvery: time.Hour, Clouds: map[string]router.Cloud{"": idle{}}, Groups: []router.Group{
		{Session: router.SessionID{Instance: "a"}, Actions: []router.Action{idle{}}},
	}})
	go engine.Tell(func(e router.Event) {
		if e.Level() == slog.LevelWarn {
			warnings <- e
		}
	})
	f, err := Open(filepath.Join(t.TempDir(), "fifo"), false, engine)
	if err != nil {
		t.Fatal(err)
	}
	write, _ := writer(t, f)
	routertest.Run(t, f.Run)
	routertest.Await(t, "a warning", func() bool { return len(warnings) > 0 })
	const line = `INSTANCE "a" MASTER`
	if logged, shown := <-warnings, engine.Status().Sessions[0].Trouble; !strings.Contains(logged.String(), line) || !strings.Contains(shown.Remedy, line+"` to "+f.path) {
		t.Errorf("the log says %q, and status %q", logged, shown)
	}
	write(line + "\n")
	routertest.Await(t, "the remedy to work", func() bool {
		s := engine.Status().Sessions[0]
		return s.State == router.Master && s.Trouble.IsZero()
	})
}

// idle is an action, and a cloud that is never written to.
type idle struct{ router.Cloud }

func (idle) String() string           { return "idle" }
func (idle) Traits() router.Traits    { return router.Traits{} }
func (idle) KeepWarm(context.Context) {}
func (idle) Patience() time.Duration  { return time.Second }

func (idle) Read(context.Context, []router.Action) []router.Sighting { return []router.Sighting{{}} }

// stalling is a Lifeboat that is held up just after its first read.
type stalling struct {
	*routertest.Sink
	meanwhile func()
}

func (s stalling) Note(e router.Event) {
	if e.Kind == router.Connected {
		s.meanwhile()
		time.Sleep(settle + settle/10)
	}
}

func TestASavedMasterIsNotBelievedWhileALineWaits(t *testing.T) {
	f, sink := open(t)
	write, _ := writer(t, f)
	f.leave(states{{Instance: "a"}: router.Master})
	f.sink = stalling{sink, func() { write("INSTANCE \"a\" BACKUP 1\n") }}
	write("\n")
	routertest.Run(t, f.Run)
	sink.Want("a backup")
}

func TestASecondReaderIsRefusedUntilTheFirstHasGone(t *testing.T) {
	f, _ := open(t)
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(f.path, link); err != nil {
		t.Fatal(err)
	}
	for path, dryRun := range map[string]bool{f.path: true, link: false} {
		if _, err := Open(path, dryRun, nil); err == nil || !strings.Contains(err.Error(), "another Lifeboat reads") {
			t.Errorf("%s: %v", path, err)
		}
	}
	if _, err := os.Stat(f.dryRunFile()); err == nil {
		t.Error("a dry run that was refused costs the real one its states")
	}
	f.Close()
	if _, err := Open(f.path, false, nil); err != nil {
		t.Error(err)
	}
}

func TestADryRunLeavesTheSavedStatesAloneAndMakesThemStale(t *testing.T) {
	f, sink := open(t)
	f.leave(states{{Instance: "a"}: router.Master})
	f.Close()
	dry, err := Open(f.path, true, sink)
	if err != nil {
		t.Fatal(err)
	}
	recalled := dry.recall()
	dry.leave(states{{Instance: "a"}: router.Backup})
	if saved, _ := os.ReadFile(f.statesFile()); len(recalled) > 0 || !strings.Contains(string(saved), "MASTER") {
		t.Errorf("the dry run recalled %v and left %q", recalled, saved)
	}
	if stale := f.recall(); len(stale) > 0 {
		t.Errorf("after a dry run took the transitions, the real one believes %v", stale)
	}
	if f.leave(states{{Instance: "a"}: router.Master}); len(f.recall()) != 1 {
		t.Error("the restart after that forgets too")
	}
}
