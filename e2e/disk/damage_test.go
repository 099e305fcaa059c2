//go:build linux && e2e

package disk

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"
)

// follow runs the command that a message quotes as its remedy.
func (s *stage) follow(message, program string) {
	s.Helper()
	found := regexp.MustCompile("`(" + program + " [^`]+)`").FindStringSubmatch(message)
	if found == nil {
		s.Fatalf("no %s command in: %s", program, message)
	}
	s.must(exec.Command("sh", "-c", found[1]).Run())
}

// refusedStart returns what a daemon said before it ended by itself.
func (s *stage) refusedStart(want string) string {
	s.Helper()
	log := s.newLog()
	s.must(s.Daemon.Start())
	s.await(func() string { return fmt.Sprint(s.Daemon.Running()) }, "false")
	return s.await(log, want)
}

func (s *stage) read(path string) []byte {
	s.Helper()
	data, err := os.ReadFile(path)
	s.must(err)
	return data
}

// awaitQuiet waits until the daemon has stored its hosts and writes no more, so that the file can be read whole.
func (s *stage) awaitQuiet() {
	s.Helper()
	last := s.read(s.file)
	s.await(func() string {
		time.Sleep(300 * time.Millisecond)
		before := last
		last = s.read(s.file)
		return fmt.Sprint(bytes.Equal(before, last) && bytes.Contains(last, []byte("compute-00002")))
	}, "true")
}

// Each kind hits a running daemon, and then its next start. The store's own tests try many more.
func TestDamageIsReportedAndKeptAndItsRemedyWorks(t *testing.T) {
	s := newStage(t, "64m", time.Second)
	headers := 2 * os.Getpagesize()
	for name, harm := range map[string]func([]byte) []byte{
		"emptied":       func([]byte) []byte { return nil },
		"cut short":     func(b []byte) []byte { return b[:headers+100] },
		"partly zeroed": func(b []byte) []byte { return append(b[:headers], make([]byte, len(b)-headers)...) },
		"bit in a key":  func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("compute-00002"), []byte("compute-00003")) },
		"bit in a header": func(b []byte) []byte {
			b[64] ^= 1
			return b
		},
		"other bytes": func([]byte) []byte { return bytes.Repeat([]byte("not a store\n"), 9000) },
	} {
		t.Log(name)
		s.start()
		s.awaitQuiet()
		damaged, log := harm(s.read(s.file)), s.newLog()
		s.must(os.WriteFile(s.file, damaged, 0o600))
		s.await(s.readiness, "503 ", "is damaged", "move it aside")
		s.await(s.status, "is damaged", "move it aside")
		s.await(log, "fencing is held", "is damaged")
		s.must(s.Daemon.Terminate())
		s.follow(s.refusedStart("is damaged"), "mv")
		if !bytes.Equal(s.read(s.file+".damaged"), damaged) {
			t.Fatal("the damaged file was changed")
		}
	}
	s.start()
}

func TestDeletedBeforeAFailure(t *testing.T) {
	s := newStage(t, "64m", 100*time.Millisecond)
	s.startWatching()
	s.must(os.Remove(s.file))
	s.await(s.readiness, "503 ", "was deleted or replaced while in use", "restart Lifeboat")
	s.must(s.World.Crash(s.Hosts[0]))
	s.await(s.status, "it has lost power, and is not recovered")
	if n := s.evacuations(); n > 0 {
		t.Errorf("%d requests went unrecorded", n)
	}
	s.await(func() string { return s.command("pause", "--yes") }, "was not recorded", "was deleted")
	s.Daemon.Kill()
	s.start()
	s.await(s.status, "was missing, so an empty one was made", "pause again")
	// With no memory of the host's witnesses, a daemon takes unsure_for to act by itself.
	s.command("host", "recover", s.Hosts[0], "--yes", "--force")
	s.must(s.AwaitGuests(t.Context(), patience))
}

func TestAlteredProofInTheMiddleOfARecovery(t *testing.T) {
	s := newStage(t, "64m", 4*time.Second)
	s.startWatching()
	s.must(s.World.Crash(s.Hosts[0]))
	s.awaitEvacuations(12)
	s.Daemon.Kill()
	s.must(os.WriteFile(s.file, bytes.ReplaceAll(s.read(s.file), []byte(`"proof":{"at":"2`), []byte(`"proof":{"at":"3`)), 0o600))
	s.follow(s.refusedStart("a record fails its checksum"), "mv")
	s.start()
	s.await(s.Daemon.Log, "Nova shows a recovery that the store does not")
	s.must(s.AwaitGuests(t.Context(), patience))
	if n := s.evacuations(); n != 12 {
		t.Errorf("%d requests for 12 servers", n)
	}
}
