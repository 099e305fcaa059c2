package file

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"

	"lifeboat/internal/store"
)

const (
	// format is the layout: a meta bucket, one bucket per kind, and a checksum before each value.
	// Format 2 added the tally.
	format     = 2
	kindPrefix = "kind/"
)

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
	tallyKey   = []byte("tally")

	errTally = damage("records are missing, or are not those last written")
)

// contents is what a sound file holds.
type contents struct {
	format int
	txID   uint64
	used   int64 // bytes up to the last page ever used
	// tallies add up each kind's checksums, and so show a record that is missing or has come back.
	tallies map[string]uint64
}

func (c contents) tally() []byte {
	var total uint64
	for _, t := range c.tallies {
		total += t
	}
	return binary.BigEndian.AppendUint64(nil, total)
}

// weigh is a stored value's part of its tally.
func weigh(stored []byte) uint64 {
	if len(stored) < crc32.Size {
		return 0
	}
	return 1<<32 | uint64(binary.BigEndian.Uint32(stored))
}

// checksum is needed because bbolt checks only its own meta pages, and a
// record may be the proof that a host is off.
func checksum(r store.Record) []byte {
	sum := crc32.ChecksumIEEE([]byte(r.Kind + "\x00" + r.Key + "\x00"))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(sum, crc32.IEEETable, r.Value))
}

// unpack returns a record whose value is part of stored.
func unpack(kind string, key, stored []byte) (store.Record, error) {
	n := min(len(stored), crc32.Size)
	r := store.Record{Kind: kind, Key: string(key), Value: stored[n:]}
	if !bytes.Equal(stored[:n], checksum(r)) {
		return store.Record{}, damage("a record fails its checksum")
	}
	return r, nil
}

// survey reads and checks the whole file, without bbolt.
func survey(f *os.File) (contents, error) {
	c := contents{tallies: map[string]uint64{}}
	info, err := f.Stat()
	if err != nil {
		return c, err
	}
	var tally []byte
	var wrong error // waits for the format, since a newer one may lay records out otherwise
	empty := true
	m, err := walk(f, info.Size(), func(bucket, key, value []byte) {
		empty = false
		switch kind, isKind := strings.CutPrefix(string(bucket), kindPrefix); {
		case isKind:
			if _, err := unpack(kind, key, value); err != nil {
				wrong = err
			}
			c.tallies[kind] += weigh(value)
		case bytes.Equal(bucket, metaBucket) && bytes.Equal(key, formatKey):
			c.format, _ = strconv.Atoi(string(value))
		case bytes.Equal(bucket, metaBucket) && bytes.Equal(key, tallyKey):
			tally = value
		default:
			wrong = damage("unknown bucket or key")
		}
	})
	c.txID, c.used = m.txID, int64(m.pages)*m.pageSize
	switch {
	case err != nil:
		return c, err
	case empty && m.txID == 1: // as bbolt makes it
	case c.format > format:
		return c, fmt.Errorf("%w: it has format %d, and this version reads format %d", errNewer, c.format, format)
	case c.format < 1:
		return c, damage("no format version, so it may be another program's file")
	case wrong != nil:
		return c, wrong
	case (c.format > 1 || tally != nil) && !bytes.Equal(tally, c.tally()):
		return c, errTally
	}
	return c, nil
}

// apply makes the changes, and keeps the tallies in step.
func (c contents) apply(tx *bolt.Tx, changes []store.Record) error {
	for _, r := range changes {
		if err := c.applyOne(tx, r); err != nil {
			return fmt.Errorf("write %s %q: %w", r.Kind, r.Key, err)
		}
	}
	b, err := tx.CreateBucketIfNotExists(metaBucket)
	if err == nil {
		err = b.Put(formatKey, []byte(strconv.Itoa(format)))
	}
	if err == nil {
		err = b.Put(tallyKey, c.tally())
	}
	return err
}

func (c contents) applyOne(tx *bolt.Tx, r store.Record) error {
	b, err := tx.CreateBucketIfNotExists([]byte(kindPrefix + r.Kind))
	if err != nil {
		return err
	}
	key := []byte(r.Key)
	c.tallies[r.Kind] -= weigh(b.Get(key))
	if r.Value == nil {
		return b.Delete(key)
	}
	stored := append(checksum(r), r.Value...)
	c.tallies[r.Kind] += weigh(stored)
	return b.Put(key, stored)
}

// list returns a kind's records.
func (c contents) list(tx *bolt.Tx, kind string) (list []store.Record, err error) {
	var tally uint64
	if b := tx.Bucket([]byte(kindPrefix + kind)); b != nil {
		err = b.ForEach(func(key, stored []byte) error {
			r, err := unpack(kind, key, stored)
			r.Value, tally = bytes.Clone(r.Value), tally+weigh(stored)
			list = append(list, r)
			return err
		})
	}
	if err == nil && tally != c.tallies[kind] {
		err = errTally
	}
	return list, err
}
