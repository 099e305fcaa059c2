//go:build linux && e2e

package disk

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/api"
)

// A disk of this size has no room for the store's reserve, so a write fails as soon as it needs a new page.
const tiny = "2m"

func TestFullAtStartAndBeforeAFailure(t *testing.T) {
	s := newStage(t, tiny, 100*time.Millisecond)
	free := s.fill()
	s.must(s.Daemon.Start())
	s.await(s.Daemon.Log, "cannot start until the disk has room", "no space left on device; free space on that disk")
	free()
	s.must(s.AwaitWitnesses(t.Context(), patience))

	free = s.fill()
	s.await(s.status, "is full", "free space on it")
	s.must(s.World.Crash(s.Hosts[0]))
	s.await(s.readiness, "503 ", "no space left on device; free space on that disk")

	// A store that exists opens without a write.
	s.must(s.Daemon.Terminate())
	s.must(s.Daemon.Start())
	s.await(s.status, "is full")
	free()
	s.must(s.AwaitGuests(t.Context(), patience))
	s.await(s.readiness, "200 ")
	if n := s.evacuations(); n != 12 {
		t.Errorf("%d requests for 12 servers", n)
	}
}

func TestFullInTheMiddleOfARecovery(t *testing.T) {
	s := newStage(t, tiny, 2*time.Second)
	s.startWatching()
	s.must(s.World.Crash(s.Hosts[0]))
	s.awaitEvacuations(1)
	free := s.fill()
	// Pages that the first record has freed might do for it alone.
	s.must(s.World.Crash(s.Hosts[8]))
	s.await(s.status, "cannot write the store", "no space left on device")
	s.await(s.Daemon.Log, "fencing is held", "free space on that disk")
	free()
	s.must(s.AwaitGuests(t.Context(), patience))
	s.await(s.readiness, "200 ")
	if n := s.evacuations(); n != 24 {
		t.Errorf("%d requests for 24 servers", n)
	}
}

func TestReserveCarriesARecoveryAndTheAuditLogWhenTheLogFillsTheDisk(t *testing.T) {
	s := newStage(t, "12m", 100*time.Millisecond)
	s.must(os.Symlink(filepath.Join(s.disk, "log"), filepath.Join(s.dir, "log")))
	s.startWatching()
	free := s.fill()
	s.must(s.World.Crash(s.Hosts[0]))
	s.must(s.AwaitGuests(t.Context(), patience))
	s.command("pause", s.Hosts[1], "--yes")
	s.await(s.status, "is full", "line of the log was lost", "free space on its disk")
	s.must(s.Daemon.Terminate())
	free()
	s.start()
	s.await(func() string { return s.command("audit") }, "pause", "done")
	if got := s.status(); strings.Contains(got, "is full") || strings.Contains(got, "was lost") {
		t.Errorf("with room again, status says: %s", got)
	}
}

func TestAuditEntriesWaitForRoom(t *testing.T) {
	s := newStage(t, tiny, time.Second)
	s.start()
	const requests = 40 // more than the free pages hold
	ask := func() {
		for range requests {
			_, _ = api.NewClient(filepath.Join(s.dir, "socket")).Lock(t.Context(), api.LockRequest{Host: "no-such-host", Note: strings.Repeat("n", 900)}) // it is refused
		}
	}
	free := s.fill()
	ask()
	s.must(s.Daemon.Terminate())
	s.await(s.Daemon.Log, "the audit log's last entries are only in this log", "free space on that disk")
	s.start()
	before := strings.Count(s.command("audit", "--json", "--all"), `"refused"`)
	ask()
	free()
	s.must(s.Daemon.Terminate())
	s.start()
	if got := strings.Count(s.command("audit", "--json", "--all"), `"refused"`); before == requests || got != before+requests {
		t.Errorf("%d entries were stored on a full disk, and %d more once it had room, of %d each time", before, got-before, requests)
	}
}

func TestReadOnly(t *testing.T) {
	s := newStage(t, tiny, time.Second)
	s.start()
	s.must(os.Chmod(s.file, 0o400))
	s.follow(s.await(s.status, "was made read-only", "chmod"), "chmod")
	s.await(s.Daemon.Log, `"warning cleared" code=store-read-only`)
	s.must(s.Daemon.Terminate())

	s.must(syscall.Mount("", s.disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	s.refusedStart("read-only file system; mount that disk for writing")
	s.must(syscall.Mount("", s.disk, "", syscall.MS_REMOUNT, ""))
	s.start()
}
