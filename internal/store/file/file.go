// Package file is the embedded store: one bbolt file that one process holds.
package file

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"lifeboat/internal/store"
)

const (
	fileName = "lifeboat.db"
	// lockName outlasts a store that is deleted. It is empty until there has been one.
	lockName = "lifeboat.lock"
	// lockWait covers a predecessor that is just exiting.
	lockWait = time.Second
	growStep = 256 << 10
)

// Store implements store.Store and store.Backend.
type Store struct {
	path   string
	lock   *os.File
	lost   bool
	leases leases
	// fault is why the file cannot be used, as of the latest look.
	fault atomic.Pointer[error]

	mu       sync.Mutex
	file     *os.File // bbolt's
	db       *bolt.DB
	contents contents
	// left is the file as this process last left or surveyed it, and found is what that survey found.
	left     fs.FileInfo
	found    error
	surveyed time.Time
	reserved int64
	// wrecked is set once bbolt has panicked, and so may hold its locks for ever.
	wrecked error
}

// Open opens the store in dir, creating both if need be. It writes to an
// existing file only after reading all of it without fault.
func Open(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, fileName)}
	err := s.explain(s.open())
	if err == nil && s.contents.format < format {
		err = s.Write(context.Background(), nil)
	}
	if err == nil {
		err = s.loadLeases()
	}
	if err != nil {
		_ = s.Close() // it may be half open
		return nil, err
	}
	return s, nil
}

// Stat describes the store in dir, and makes none.
func Stat(dir string) (fs.FileInfo, error) { return os.Stat(filepath.Join(dir, fileName)) }

func (s *Store) String() string { return "file://" + filepath.Dir(s.path) }

func (s *Store) open() (err error) {
	if err := s.takeLock(); err != nil {
		return err
	}
	lock, err := s.lock.Stat()
	if err != nil {
		return err
	}
	if _, err := os.Lstat(s.path); errors.Is(err, fs.ErrNotExist) {
		if s.lost, err = lock.Size() > 0, create(s.path); err != nil {
			return err
		}
	}
	if s.file, err = os.OpenFile(s.path, os.O_RDWR, 0); err != nil {
		return err
	}
	if s.contents, err = survey(s.file); err != nil {
		return err
	}
	s.db, err = bolt.Open(s.path, 0, &bolt.Options{Timeout: lockWait, InitialMmapSize: mapSize, MaxSize: mapSize / 2,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return s.file, nil }})
	if err != nil {
		return err
	}
	s.db.AllocSize, s.surveyed = growStep, time.Now()
	return errors.Join(s.lock.Truncate(1), s.leave())
}

func (s *Store) takeLock() (err error) {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if s.lock, err = os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	// A command that root runs on the daemon's store must not lock the daemon out.
	if info, err := os.Stat(s.path); err == nil && os.Geteuid() == 0 {
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 0 {
			_ = s.lock.Chown(int(owner.Uid), int(owner.Gid)) // root in a container may not
		}
	}
	for began := time.Now(); time.Since(began) < lockWait; time.Sleep(lockWait / 20) {
		if err := syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
	}
	return bolterrors.ErrTimeout
}

// create makes the file whole or not at all, so that one that is empty or cut short is always damage.
func create(path string) error {
	draft := path + ".new"
	defer os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, &bolt.Options{OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
		return os.OpenFile(name, flag|os.O_TRUNC, mode)
	}})
	if err != nil {
		return err
	}
	if err := errors.Join(db.Close(), os.Rename(draft, path)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Close releases the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.lock.Close()
	if s.db == nil || s.wrecked != nil {
		return s.file.Close()
	}
	return s.db.Close()
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, kind string) ([]store.Record, error) {
	return s.list(ctx, func(found string) bool { return kind == "" || kind == found })
}

func (s *Store) list(ctx context.Context, wanted func(kind string) bool) (list []store.Record, err error) {
	err = s.use(ctx, func() error {
		return s.db.View(func(tx *bolt.Tx) error {
			defer forgetPages(tx)
			for _, kind := range slices.Sorted(maps.Keys(s.contents.tallies)) {
				if !wanted(kind) {
					continue
				}
				more, err := s.contents.list(tx, kind)
				if err != nil {
					return err
				}
				list = append(list, more...)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}

// Write implements store.Store.
func (s *Store) Write(ctx context.Context, changes []store.Record) error {
	return s.use(ctx, func() error {
		next := contents{format: format, txID: s.contents.txID + 1, tallies: maps.Clone(s.contents.tallies)}
		err := s.db.Update(func(tx *bolt.Tx) error { return next.apply(tx, changes) })
		// A write whose last sync failed is in the file all the same.
		viewErr := s.db.View(func(tx *bolt.Tx) error {
			if uint64(tx.ID()) == next.txID {
				next.used = tx.Size()
				s.contents = next
			}
			return nil
		})
		return errors.Join(err, viewErr, s.leave())
	})
}
