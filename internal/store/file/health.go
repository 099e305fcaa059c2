package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"

	"lifeboat/internal/reason"
)

const (
	// reserve is the room that the file holds beyond its last page, so that recoveries go on when others fill the disk.
	reserve     = 8 << 20
	reserveStep = 1 << 20
	// surveyEvery finds what a disk loses by itself, which changes no time on the file.
	surveyEvery = 10 * time.Minute

	withoutRecords = "history and pauses are lost, and unfinished recoveries are picked up from Nova"
)

var (
	errDamaged = errors.New("is damaged")
	errNewer   = errors.New("was written by a newer Lifeboat")
	errGone    = errors.New("was deleted or replaced while in use")
	errRewound = damage("it is not as this process last wrote it")
)

// Full reports that an error is for lack of room on the disk.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// use runs f if the file is still the one that this process has written.
func (s *Store) use(ctx context.Context, f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	err := s.look()
	if err == nil {
		if err = s.guard(f); !errors.Is(err, errDamaged) {
			s.fault.Store(nil)
			return s.explain(err)
		}
		s.found = err
	}
	err = s.explain(err)
	s.fault.Store(&err)
	return err
}

// look surveys the file again if another program has written to it.
func (s *Store) look() error {
	if s.wrecked != nil {
		return s.wrecked
	}
	now, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, s.left):
		return errGone
	case err != nil:
		return err
	case now.Size() == s.left.Size() && now.ModTime().Equal(s.left.ModTime()) && time.Since(s.surveyed) < surveyEvery:
		// The file's time hides what was done to it during a write of ours.
		if m, err := latestMeta(s.file, now.Size()); s.found != nil || err == nil && m.txID == s.contents.txID {
			return s.found
		}
	}
	c, err := survey(s.file)
	if _, system := errors.AsType[syscall.Errno](err); system {
		return err
	}
	if err == nil && (c.txID != s.contents.txID || string(c.tally()) != string(s.contents.tally())) {
		err = errRewound
	}
	s.left, s.found, s.surveyed, s.reserved = now, err, time.Now(), 0
	return err
}

// topUp reports whether the reserve was short, and the file so has been touched. A disk may have no room for it, or no way.
func (s *Store) topUp() bool {
	want := (s.contents.used/reserveStep+1)*reserveStep + reserve
	short := want > s.reserved
	if short && !Full(allocate(s.file, want)) {
		s.reserved = want
	}
	return short
}

// leave notes how this process left the file.
func (s *Store) leave() error {
	left, err := s.file.Stat()
	if err == nil {
		s.left = left
	}
	return err
}

func (s *Store) explain(err error) error {
	remedy := "check the disk and the kernel's log"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("store %s is in use by another process; stop the other Lifeboat, or give this one its own store", s.path)
	case errors.Is(err, errNewer):
		return fmt.Errorf("store %s %w; run the newer version, or move the file aside to start without its records", s.path, err)
	case errors.Is(err, errGone):
		return fmt.Errorf("store %s %w; move the same file back, or restart Lifeboat: without the file, %s", s.path, err, withoutRecords)
	case errors.Is(err, errDamaged):
		return fmt.Errorf("store %[1]s %[2]w; it was left as it is; move it aside with `mv '%[1]s' '%[1]s.damaged'` and restart Lifeboat: %[3]s", s.path, err, withoutRecords)
	case Full(err):
		remedy = "free space on that disk"
	case errors.Is(err, syscall.EROFS):
		remedy = "mount that disk for writing, or set store to another directory"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR):
		remedy = "check that this user can write there"
	}
	return fmt.Errorf("store %s: %w; %s", s.path, err, remedy)
}

// Fault implements store.Faulty.
func (s *Store) Fault() error { return *cmp.Or(s.fault.Load(), new(error)) }

// Lost reports that Open made a new file where there had been one.
func (s *Store) Lost() reason.Reason {
	if !s.lost {
		return reason.Reason{}
	}
	return reason.New("store-lost", "store %s was missing, so an empty one was made: %s", s.path, withoutRecords).
		Fix("pause again whatever must be left alone")
}

// Health is the state of the file and its disk.
type Health struct {
	// Used is the bytes up to the last page that the file has ever used, and Free is what its disk has left.
	Used, Free int64
	// Warnings are what will stop a write, or the next start, unless it is mended.
	Warnings []reason.Reason
}

// Inspect looks at the file and its disk, and brings Fault up to date.
func (s *Store) Inspect(ctx context.Context) (h Health) {
	_ = s.use(ctx, func() error { // Fault has its error
		h.Used = s.contents.used
		if !s.topUp() {
			return nil
		}
		return s.leave()
	})
	dir := filepath.Dir(s.path)
	var disk syscall.Statfs_t
	// Some file systems tell no size.
	if syscall.Statfs(dir, &disk) == nil && disk.Blocks > 0 {
		if h.Free = int64(disk.Bavail) * int64(disk.Bsize); h.Free < reserveStep { //nolint:unconvert // the types differ by platform
			h.Warnings = append(h.Warnings, reason.New("disk-full", "the disk of %s is full, and once the store needs more room nothing is fenced or moved", dir).
				Fix("free space on it"))
		}
	}
	if info, err := os.Stat(s.path); err == nil && info.Mode()&0o600 != 0o600 {
		h.Warnings = append(h.Warnings, reason.New("store-read-only", "store %s was made read-only, so the next start may fail", s.path).
			Fix("run `chmod 600 '%s'`", s.path))
	}
	return h
}
