//go:build linux && e2e

package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/simsite"
	"lifeboat/internal/sim"
)

const patience = time.Minute

var binary string

func TestMain(m *testing.M) {
	if err := simsite.Confine(); err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "disk")
	if err == nil {
		defer os.RemoveAll(dir)
		binary, err = simsite.Build(context.Background(), dir)
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// stage is a site whose store is on a small disk of its own.
type stage struct {
	*testing.T
	*simsite.Site
	dir, disk, file string
	requests        int
}

func newStage(t *testing.T, size string, spawn time.Duration) *stage {
	dir, err := os.MkdirTemp("", "disk") // short enough for a socket
	s := &stage{T: t, dir: dir, disk: filepath.Join(dir, "disk"), file: filepath.Join(dir, "disk", "lifeboat.db")}
	s.must(err)
	s.must(os.Mkdir(s.disk, 0o700))
	s.must(syscall.Mount("tmpfs", s.disk, "tmpfs", 0, "size="+size))
	s.Site, err = simsite.New(binary, dir, simsite.Options{Hosts: 9, Servers: 12, Store: "file://" + s.disk,
		Cloud: sim.Options{ReportInterval: time.Second, StepTime: 10 * time.Millisecond, SpawnTime: spawn}})
	s.must(err)
	t.Cleanup(func() {
		text := s.Daemon.Log()
		if broken := s.Broken(); len(broken) > 0 || strings.Contains(text, "goroutine ") {
			t.Errorf("a promise broke, or the daemon crashed: %q", broken)
		}
		if t.Failed() {
			t.Log(text)
		}
		s.must(errors.Join(s.Close(), syscall.Unmount(s.disk, 0), os.RemoveAll(dir)))
	})
	return s
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) start() {
	s.Helper()
	s.must(s.Daemon.Start())
	s.await(s.readiness, "200 ")
}

func (s *stage) startWatching() {
	s.Helper()
	s.start()
	s.must(s.AwaitWitnesses(s.Context(), patience))
}

// await waits until what read returns has every one of the parts.
func (s *stage) await(read func() string, parts ...string) string {
	s.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		got, missing := read(), ""
		for _, part := range parts {
			if !strings.Contains(got, part) {
				missing = part
			}
		}
		if missing == "" {
			return got
		}
		if time.Since(began) > patience {
			s.Fatalf("never saw %q in:\n%s", missing, got)
		}
	}
}

func (s *stage) readiness() string {
	resp, err := http.Get("http://" + s.Daemon.HTTP + "/readyz")
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

func (s *stage) command(args ...string) string {
	out, err := s.Daemon.Command(s.Context(), args...)
	return strings.Join(strings.Fields(fmt.Sprint(out, err)), " ") // as if no line were wrapped
}

func (s *stage) status() string { return s.command("status") }

// newLog returns a reader of what is logged from now on.
func (s *stage) newLog() func() string {
	old, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the first start
	return func() string { return s.Daemon.Log()[len(old):] }
}

// evacuations counts the requests so far.
func (s *stage) evacuations() int {
	s.requests += s.TakeRequests().Of("compute POST /v2.1/servers/{id}/action")
	return s.requests
}

func (s *stage) awaitEvacuations(n int) {
	s.Helper()
	s.await(func() string { return fmt.Sprint(s.evacuations() >= n) }, "true")
}

// fill leaves no room on the disk, and returns what frees it.
func (s *stage) fill() (free func()) {
	s.Helper()
	path := filepath.Join(s.disk, "filler")
	if err := os.WriteFile(path, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.Fatalf("the disk did not fill: %v", err)
	}
	return func() { s.must(os.Remove(path)) }
}
