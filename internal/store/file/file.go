// Package file is the embedded store: one bbolt file that one process holds.
package file

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"lifeboat/internal/store"
)

const (
	fileName = "lifeboat.db"
	// format is the layout: a meta bucket, one bucket per kind, and a checksum before each value.
	format     = 1
	kindPrefix = "kind/"
	// lockWait covers a predecessor that is just exiting.
	lockWait = time.Second
)

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")

	errDamaged = errors.New("is damaged")
	errNewer   = errors.New("was written by a newer Lifeboat")
)

// Store implements store.Store and store.Backend.
type Store struct {
	path   string
	db     *bolt.DB
	leases leases
}

// Open opens the store in dir, creating both if need be. It writes to an
// existing file only after reading all of it without fault.
func Open(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, fileName)}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, s.explain(err)
	}
	if err := s.guard(s.verify); err != nil {
		return nil, err
	}
	if err := s.guard(s.open); err != nil {
		return nil, err
	}
	if err := s.loadLeases(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Stat describes the store in dir, and makes none.
func Stat(dir string) (fs.FileInfo, error) { return os.Stat(filepath.Join(dir, fileName)) }

func (s *Store) String() string { return "file://" + filepath.Dir(s.path) }

func (s *Store) open() (err error) {
	if s.db, err = bolt.Open(s.path, 0o600, &bolt.Options{Timeout: lockWait}); err != nil {
		return err
	}
	err = s.db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(formatKey, []byte(strconv.Itoa(format)))
	})
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

func (s *Store) verify() error {
	info, err := os.Stat(s.path)
	// A crash during the first start leaves an empty file.
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	db, err := bolt.Open(s.path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockWait})
	if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w (%w)", errDamaged, err)
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("%w (cut short at %d of %d bytes)", errDamaged, info.Size(), tx.Size())
		}
		return verifyContents(tx)
	})
}

func verifyContents(tx *bolt.Tx) error {
	if first, _ := tx.Cursor().First(); first != nil {
		if err := verifyFormat(tx.Bucket(metaBucket)); err != nil {
			return err
		}
	}
	err := tx.ForEach(func(name []byte, b *bolt.Bucket) error {
		if bytes.Equal(name, metaBucket) {
			return nil
		}
		kind, ok := strings.CutPrefix(string(name), kindPrefix)
		if !ok {
			return fmt.Errorf("%w (unknown bucket)", errDamaged)
		}
		_, err := records(kind, b)
		return err
	})
	if err != nil {
		return err
	}
	for fault := range tx.Check() { // must be drained
		err = fmt.Errorf("%w (%w)", errDamaged, fault)
	}
	return err
}

func verifyFormat(meta *bolt.Bucket) error {
	found := 0
	if meta != nil {
		found, _ = strconv.Atoi(string(meta.Get(formatKey)))
	}
	switch {
	case found > format:
		return fmt.Errorf("%w: it has format %d, and this version reads format %d", errNewer, found, format)
	case found != format:
		return fmt.Errorf("%w (no format version, so it may be another program's file)", errDamaged)
	}
	return nil
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

// List implements store.Store.
func (s *Store) List(ctx context.Context, kind string) ([]store.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var list []store.Record
	err := s.guard(func() error {
		return s.db.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
				found, ok := strings.CutPrefix(string(name), kindPrefix)
				if !ok || kind != "" && kind != found {
					return nil
				}
				more, err := records(found, b)
				list = append(list, more...)
				return err
			})
		})
	})
	return list, err
}

// Write implements store.Store.
func (s *Store) Write(ctx context.Context, changes []store.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.guard(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			for _, r := range changes {
				if err := apply(tx, r); err != nil {
					return fmt.Errorf("write %s %q: %w", r.Kind, r.Key, err)
				}
			}
			return nil
		})
	})
}

func apply(tx *bolt.Tx, r store.Record) error {
	b, err := tx.CreateBucketIfNotExists([]byte(kindPrefix + r.Kind))
	if err != nil {
		return err
	}
	if r.Value == nil {
		return b.Delete([]byte(r.Key))
	}
	return b.Put([]byte(r.Key), append(checksum(r), r.Value...))
}

func records(kind string, b *bolt.Bucket) ([]store.Record, error) {
	var list []store.Record
	err := b.ForEach(func(key, stored []byte) error {
		n := min(len(stored), crc32.Size)
		r := store.Record{Kind: kind, Key: string(key), Value: bytes.Clone(stored[n:])}
		if !bytes.Equal(stored[:n], checksum(r)) {
			return fmt.Errorf("%w (a record fails its checksum)", errDamaged)
		}
		list = append(list, r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}

// checksum is needed because bbolt checks only its own meta pages, and a
// record may be the proof that a host is off.
func checksum(r store.Record) []byte {
	sum := crc32.ChecksumIEEE([]byte(r.Kind + "\x00" + r.Key + "\x00"))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(sum, crc32.IEEETable, r.Value))
}

// guard turns the panics and memory faults with which bbolt meets a damaged file into errors.
func (s *Store) guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w (%v)", errDamaged, r)
		}
		err = s.explain(err)
	}()
	return f()
}

func (s *Store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("store %s is in use by another process; stop the other Lifeboat, or give this one its own store", s.path)
	case errors.Is(err, errNewer):
		return fmt.Errorf("store %s %w; run the newer version, or move the file aside to start without its records", s.path, err)
	case errors.Is(err, errDamaged):
		return fmt.Errorf("store %s %w; it was left as it is; move it aside and start again: "+
			"history and pauses are lost, and unfinished recoveries are picked up from Nova", s.path, err)
	}
	return fmt.Errorf("store %s: %w; check that this user can write there and that the disk has room", s.path, err)
}
