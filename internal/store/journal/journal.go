// Package journal keeps records in a store that can change only one small object at a time.
//
// A write of any size takes effect by one conditional change of a head object. The head holds
// the latest changes, and names the segments, which never change, that hold the earlier ones.
// A new leader rewrites the head before it reads, so its predecessor's next write fails.
package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/store"
)

const (
	// format is the layout of the head and the segments.
	format = 1
	// maxTail is the most bytes of changes, compressed, that each write carries along in the head.
	maxTail = 32 << 10
	// maxPart is half of what a ConfigMap can hold, and a third of etcd's limit on a request.
	maxPart = 512 << 10
	// maxSegments bounds the reads of a takeover.
	maxSegments = 16
	// sweepWait bounds the removal of old segments, which the next sweep finishes.
	sweepWait = 2 * time.Second
)

// Objects is a store's named values. Each call ends within a bounded time, and no read is cached.
type Objects interface {
	// Get returns an empty revision if there is no such object.
	Get(ctx context.Context, name string) (data []byte, revision string, err error)
	// Put fails with store.ErrConflict unless the object has the revision given.
	Put(ctx context.Context, name string, data []byte, revision string) (next string, err error)
	Delete(ctx context.Context, name string) error
	Names(ctx context.Context) ([]string, error)
	// String says where the objects are.
	String() string
}

// Journal gives a store the Records method of store.Backend.
type Journal struct {
	objects Objects
	leases  store.Leases
	writer  string

	mu    sync.Mutex
	books map[string]*book
}

// New does no I/O.
func New(objects Objects, leases store.Leases) *Journal {
	return &Journal{objects: objects, leases: leases, writer: rand.Text(), books: map[string]*book{}}
}

// Records implements store.Backend. With term 0 it only reads.
func (j *Journal) Records(name string, term uint64) store.Store {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.books[name] == nil {
		j.books[name] = &book{Journal: j, name: name, turn: make(chan struct{}, 1)}
	}
	return records{j.books[name], term}
}

// book is this process's knowledge of the records under one name.
type book struct {
	*Journal
	name string
	turn chan struct{} // held for each call, and guards the rest

	// term is the one that head was last written in by this process, or 0.
	term uint64
	head head
	// revision is empty after a failed write, which may or may not have landed.
	revision string
}

type records struct {
	book *book
	term uint64
}

// List implements store.Store.
func (r records) List(ctx context.Context, kind string) ([]store.Record, error) {
	var current head
	var err error
	if r.term == 0 {
		current, _, err = r.book.read(ctx)
	} else {
		err = r.book.during(ctx, r.term, func() error {
			current = r.book.head
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	list, err := current.records(kind)
	return list, r.book.damaged(err)
}

// Write implements store.Store. A write that failed is undone by the next that succeeds in its term.
func (r records) Write(ctx context.Context, changes []store.Record) error {
	if i := slices.IndexFunc(changes, func(c store.Record) bool { return c.Key == "" }); i >= 0 {
		return fmt.Errorf("a record of kind %s has no key", changes[i].Kind)
	}
	return r.book.during(ctx, r.term, func() error { return r.book.write(ctx, changes) })
}

// during runs f once the head is the term's own.
func (b *book) during(ctx context.Context, term uint64, f func() error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if term == 0 || term != b.term {
		if err := b.takeOver(ctx, term); err != nil {
			return err
		}
	}
	return f()
}

func (b *book) takeOver(ctx context.Context, term uint64) error {
	for {
		found, revision, err := b.read(ctx)
		if err == nil {
			err = b.holds(ctx, term)
		}
		if err != nil {
			return err
		}
		// A conflict is the predecessor's last write, which counts.
		if err := b.commit(ctx, term, found, revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// holds must be asked after the head's revision is known. A successor that comes later changes that revision.
func (b *book) holds(ctx context.Context, term uint64) error {
	current, err := b.leases.ReadLease(ctx, b.name)
	if err == nil && (term == 0 || current.Term != term) {
		return store.ErrConflict
	}
	return err
}

func (b *book) write(ctx context.Context, changes []store.Record) error {
	revision, lost := b.revision, false
	b.revision = ""
	if revision == "" {
		data, current, err := b.objects.Get(ctx, b.name)
		if err != nil {
			return err
		}
		stored, err := parseHead(data)
		if stored.Term == b.term && stored.Writer != b.writer {
			return store.ErrConflict
		}
		// If the head is not as it was left, nor need its segments be.
		revision, lost = current, err != nil || !slices.Equal(stored.parts(b.name), b.head.parts(b.name))
	}
	if err := b.holds(ctx, b.term); err != nil {
		return err
	}
	next, fresh, err := b.head.with(changes, lost)
	if err != nil {
		return b.damaged(err)
	}
	if fresh == nil {
		return b.commit(ctx, b.term, next, revision)
	}
	// Listed before the commit, so that a successor's segments cannot be among them.
	existing, err := b.objects.Names(ctx)
	if err != nil {
		return err
	}
	for i, name := range fresh.parts(b.name) {
		if _, err := b.objects.Put(ctx, name, fresh.data[i*maxPart:min((i+1)*maxPart, fresh.Size)], ""); err != nil {
			return err
		}
	}
	if err := b.commit(ctx, b.term, next, revision); err != nil {
		return err
	}
	b.sweep(ctx, existing)
	return nil
}

func (b *book) commit(ctx context.Context, term uint64, next head, revision string) error {
	next.Format, next.Term, next.Writer, next.Nonce = format, term, b.writer, rand.Text()
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if revision, err = b.objects.Put(ctx, b.name, data, revision); err != nil {
		return err
	}
	b.term, b.head, b.revision = term, next, revision
	return nil
}

// sweep removes the segments that the head does not name, a dead writer's too.
func (b *book) sweep(ctx context.Context, existing []string) {
	ctx, cancel := context.WithTimeout(ctx, sweepWait)
	defer cancel()
	used := b.head.parts(b.name)
	for _, name := range existing {
		if strings.HasPrefix(name, b.name+".") && !slices.Contains(used, name) && b.objects.Delete(ctx, name) != nil {
			return
		}
	}
}

// read returns the stored head with its segments, and touches nothing that turn guards.
func (b *book) read(ctx context.Context) (head, string, error) {
	for previous := ""; ; {
		data, revision, err := b.objects.Get(ctx, b.name)
		if err != nil || revision == "" {
			return head{}, "", err
		}
		found, err := parseHead(data)
		if found.Format > format {
			return head{}, "", fmt.Errorf("the records of %s in %s have format %d, and this version reads format %d; run the newer Lifeboat that wrote them",
				b.name, b.objects, found.Format, format)
		}
		if err != nil {
			return head{}, "", b.damaged(err)
		}
		switch err := b.fill(ctx, found.Segments); {
		case !errors.Is(err, errMissing):
			return found, revision, err
		case revision == previous:
			return head{}, "", b.damaged(err)
		}
		previous = revision // the leader may have just replaced the segment
	}
}

var errMissing = errors.New("is missing")

func (b *book) fill(ctx context.Context, segments []segment) error {
	for i := range segments {
		for _, name := range segments[i].parts(b.name) {
			part, revision, err := b.objects.Get(ctx, name)
			if err != nil {
				return err
			}
			if revision == "" {
				return fmt.Errorf("%s %w", name, errMissing)
			}
			segments[i].data = append(segments[i].data, part...)
		}
	}
	return nil
}

func (b *book) damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the records of %s in %s are damaged (%w); they were left as they are; name another store and import a backup into it, "+
		"or start without: history and pauses are lost, and unfinished recoveries are picked up from Nova", b.name, b.objects, err)
}
