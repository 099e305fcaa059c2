package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"lifeboat/internal/store"
)

// maxSegment is far above what Lifeboat writes. It keeps a damaged object from exhausting memory.
const maxSegment = 256 << 20

type head struct {
	Format int `json:"format"`
	// Term and Writer tell apart two processes with one term number, as after the lease was deleted.
	Term   uint64 `json:"term"`
	Writer string `json:"writer"`
	// Nonce makes each write a change. Kubernetes gives an equal object no new revision.
	Nonce    string    `json:"nonce"`
	Segments []segment `json:"segments"` // oldest first
	Tail     []byte    `json:"tail"`
}

// segment is packed changes, stored in parts.
type segment struct {
	ID   string `json:"id"`
	Size int    `json:"size"`
	data []byte
}

func parseHead(data []byte) (h head, err error) {
	err = json.Unmarshal(data, &h)
	if err == nil && (h.Format < 1 || slices.ContainsFunc(h.Segments, func(s segment) bool { return s.Size < 1 || s.Size > maxSegment })) {
		err = errors.New("the head is not Lifeboat's")
	}
	return h, err
}

func (s segment) parts(book string) (names []string) {
	for i := 0; i*maxPart < s.Size; i++ {
		names = append(names, fmt.Sprintf("%s.%s-%d", book, s.ID, i))
	}
	return names
}

func (h head) parts(book string) (names []string) {
	for _, s := range h.Segments {
		names = append(names, s.parts(book)...)
	}
	return names
}

// records returns those of one kind, or all.
func (h head) records(kind string) ([]store.Record, error) {
	all, err := h.replay(kind)
	return all.sorted(false), err
}

func (h head) replay(kind string) (changeSet, error) {
	all := changeSet{}
	for _, s := range h.Segments {
		if err := all.unpack(s.data, kind); err != nil {
			return nil, err
		}
	}
	return all, all.unpack(h.Tail, kind)
}

// with returns the head after the changes, and the segment that must be stored first, if there is one.
// With rewrite, or when there are too many segments, that one replaces the others.
func (h head) with(changes []store.Record, rewrite bool) (head, *segment, error) {
	tail := changeSet{}
	if err := tail.unpack(h.Tail, ""); err != nil {
		return head{}, nil, err
	}
	for _, c := range changes {
		tail[recordID{c.Kind, c.Key}] = c.Value
	}
	h.Tail = pack(tail.sorted(true))
	if len(h.Tail) <= maxTail && !rewrite {
		return h, nil, nil
	}
	if rewrite || len(h.Segments) >= maxSegments {
		all, err := h.records("")
		if err != nil {
			return head{}, nil, err
		}
		h = head{Tail: pack(all)}
	}
	fresh := segment{ID: strings.ToLower(rand.Text()[:13]), Size: len(h.Tail), data: h.Tail}
	return head{Segments: append(slices.Clip(h.Segments), fresh)}, &fresh, nil
}

type recordID struct{ kind, key string }

// changeSet holds the latest value of each record, which is nil for one that was deleted.
type changeSet map[recordID][]byte

func (set changeSet) sorted(withDeleted bool) []store.Record {
	var list []store.Record
	for id, value := range set {
		if value != nil || withDeleted {
			list = append(list, store.Record{Kind: id.kind, Key: id.key, Value: value})
		}
	}
	slices.SortFunc(list, func(a, b store.Record) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key)) })
	return list
}

// pack gzips the kind, key and value of each record, each after its length. That of a deleted value is -1.
func pack(list []store.Record) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out) // cannot fail, since it writes to memory
	for _, r := range list {
		for i, field := range [][]byte{[]byte(r.Kind), []byte(r.Key), r.Value} {
			size := int64(len(field))
			if i == 2 && field == nil {
				size = -1
			}
			_, _ = w.Write(binary.AppendVarint(nil, size))
			_, _ = w.Write(field)
		}
	}
	_ = w.Close()
	return out.Bytes()
}

// unpack applies the packed changes of one kind, or of all. Gzip's checksum covers them.
func (set changeSet) unpack(packed []byte, kind string) error {
	if len(packed) == 0 {
		return nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	r := bufio.NewReader(unzipped)
	for {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var fields [3][]byte
		for i := range fields {
			if fields[i], err = readField(r); err != nil {
				return err
			}
		}
		if id := (recordID{string(fields[0]), string(fields[1])}); kind == "" || id.kind == kind {
			set[id] = fields[2]
		}
	}
}

func readField(r *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadVarint(r)
	if err != nil || size < 0 {
		return nil, err
	}
	if size > maxSegment {
		return nil, errors.New("a record has an impossible length")
	}
	field := make([]byte, size)
	_, err = io.ReadFull(r, field)
	return field, err
}
