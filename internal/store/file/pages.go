package file

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
)

// bbolt trusts its pages. On damaged ones it can loop, exhaust memory, fault where nothing can recover,
// or fall back to the transaction before the last. So they are walked here first, in its layout version 2.
const (
	pageHeader   = 16 // ID, type, count of elements, count of further pages
	elementSize  = 16
	bucketHeader = 16 // root page, or 0 if the page follows inline; a sequence
	metaSize     = 64
	metaMagic    = 0xED0CDAED

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01
	// longFreelist as a count means that the real count is the list's first item.
	longFreelist = 0xFFFF
)

var (
	u16 = binary.NativeEndian.Uint16
	u32 = binary.NativeEndian.Uint32
	u64 = binary.NativeEndian.Uint64
)

func damage(format string, args ...any) error {
	return fmt.Errorf("%w (%s)", errDamaged, fmt.Sprintf(format, args...))
}

// meta is one of the two pages that begin the file, and that transactions write in turn.
type meta struct {
	pageSize                    int64
	root, freelist, pages, txID uint64
}

func readMeta(f io.ReaderAt, at, size int64) (meta, error) {
	if at+pageHeader+metaSize > size {
		return meta{}, damage("cut short at %d bytes", size)
	}
	b := make([]byte, metaSize)
	if _, err := f.ReadAt(b, at+pageHeader); err != nil {
		return meta{}, err
	}
	sum := fnv.New64a()
	_, _ = sum.Write(b[:56])
	switch {
	case u32(b) != metaMagic:
		return meta{}, damage("a header is missing, so it was overwritten or is another program's file")
	case u64(b[56:]) != sum.Sum64() || u32(b[8:]) < pageHeader+metaSize:
		return meta{}, damage("a header fails its checksum")
	}
	return meta{int64(u32(b[8:])), u64(b[16:]), u64(b[32:]), u64(b[40:]), u64(b[48:])}, nil
}

// latestMeta fails unless both are sound, since a damaged one may have been the later.
func latestMeta(f io.ReaderAt, size int64) (meta, error) {
	m, err := readMeta(f, 0, size)
	if err != nil {
		return m, err
	}
	second, err := readMeta(f, m.pageSize, size)
	if err != nil {
		return m, err
	}
	if second.txID > m.txID {
		m, second = second, m
	}
	if m.txID != second.txID+1 {
		return m, damage("its headers are of different files")
	}
	if m.pages > uint64(size/m.pageSize) {
		return m, damage("cut short at %d of %d bytes", size, m.pages*uint64(m.pageSize))
	}
	return m, nil
}

// walker reads each page at most once, and so ends whatever the pages point to.
type walker struct {
	meta
	file io.ReaderAt
	seen []bool
}

// walk calls visit with each value, in order, and returns the file's latest transaction.
// It fails unless every page is either free or in one place in a sound tree.
func walk(f io.ReaderAt, size int64, visit func(bucket, key, value []byte)) (meta, error) {
	m, err := latestMeta(f, size)
	if err != nil {
		return m, err
	}
	w := walker{m, f, make([]bool, m.pages)}
	if err := w.claimFree(); err != nil {
		return m, err
	}
	if err := w.subtree(m.root, &order{}, w.bucket(visit)); err != nil {
		return m, err
	}
	for id := 2; id < len(w.seen); id++ {
		if !w.seen[id] {
			return m, damage("page %d is lost", id)
		}
	}
	return m, nil
}

func (w walker) claim(id uint64) error {
	if id < 2 || id >= w.pages || w.seen[id] {
		return damage("page %d is named twice, or is outside the file", id)
	}
	w.seen[id] = true
	return nil
}

// page claims and reads a page, with those that continue it.
func (w walker) page(id uint64) ([]byte, error) {
	if err := w.claim(id); err != nil {
		return nil, err
	}
	p, at := make([]byte, w.pageSize), int64(id)*w.pageSize
	if _, err := w.file.ReadAt(p, at); err != nil {
		return nil, err
	}
	if u64(p) != id {
		return nil, damage("page %d was overwritten", id)
	}
	more := uint64(u32(p[12:]))
	for i := range more {
		if err := w.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	p = append(p, make([]byte, int64(more)*w.pageSize)...)
	_, err := w.file.ReadAt(p[w.pageSize:], at+w.pageSize)
	return p, err
}

func (w walker) claimFree() error {
	p, err := w.page(w.freelist)
	if err != nil {
		return err
	}
	count, ids := uint64(u16(p[10:])), p[pageHeader:]
	if count == longFreelist {
		count, ids = u64(ids), ids[8:]
	}
	if u16(p[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return damage("the list of free pages was overwritten")
	}
	for i := range count {
		if err := w.claim(u64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// order holds a tree's keys to rising.
// A branch's key must equal the key after it, as bbolt finds a page's place by its first key.
type order struct {
	last     []byte
	inBranch bool
}

func (o *order) admits(key []byte, branch bool) bool {
	c := bytes.Compare(o.last, key)
	ok := c < 0 && !o.inBranch || c == 0 && o.inBranch
	o.last, o.inBranch = key, branch
	return ok
}

type leafFunc func(flags uint32, key, value []byte) error

func (w walker) tree(p []byte, keys *order, leaf leafFunc) error {
	if len(p) < pageHeader {
		return damage("a bucket is cut short")
	}
	kind, count := u16(p[8:]), int(u16(p[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeader+count*elementSize > len(p) {
		return damage("page %d was overwritten", u64(p))
	}
	for i := range count {
		e := p[pageHeader+i*elementSize:]
		at, keySize, valueSize := uint64(u32(e)), uint64(u32(e[4:])), uint64(0)
		if kind == leafPage {
			at, keySize, valueSize = uint64(u32(e[4:])), uint64(u32(e[8:])), uint64(u32(e[12:]))
		}
		if at+keySize+valueSize > uint64(len(e)) || !keys.admits(e[at:][:keySize], kind == branchPage) {
			return damage("a key on page %d is out of place", u64(p))
		}
		var err error
		if kind == leafPage {
			err = leaf(u32(e), keys.last, e[at+keySize:][:valueSize])
		} else {
			err = w.subtree(u64(e[8:]), keys, leaf)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w walker) subtree(id uint64, keys *order, leaf leafFunc) error {
	p, err := w.page(id)
	if err != nil {
		return err
	}
	return w.tree(p, keys, leaf)
}

// bucket returns what walks one entry of the root.
func (w walker) bucket(visit func(bucket, key, value []byte)) leafFunc {
	return func(flags uint32, name, header []byte) error {
		if flags != bucketFlag || len(header) < bucketHeader {
			return damage("a bucket was overwritten")
		}
		each := func(flags uint32, key, value []byte) error {
			if flags != 0 {
				return damage("a record was overwritten")
			}
			visit(name, key, value)
			return nil
		}
		if root := u64(header); root != 0 {
			return w.subtree(root, &order{}, each)
		}
		return w.tree(header[bucketHeader:], &order{}, each)
	}
}
