// Package backup moves a store's records to a file, and from there into an empty store of any kind.
package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"lifeboat/internal/audit"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/store"
)

const (
	format = 1
	// MaxSize is the most bytes that a file may have.
	MaxSize = 256 << 20
	// importLease is how long an import keeps replicas waiting if it dies.
	importLease = time.Minute
)

// roles are those that keep records. The audit log is kept as a role's are.
var roles = []role.Name{role.Compute, role.Provision, audit.Name}

// File is an export. It holds no secret, and no lease.
type File struct {
	Format   int       `json:"lifeboat_records"`
	Exported time.Time `json:"exported"`
	// Store is where the records were read.
	Store string `json:"store,omitempty"`
	// Terms are the roles' latest, from which the new store counts on.
	Terms   map[role.Name]uint64 `json:"terms,omitempty"`
	Records []Record             `json:"records"`
	// SHA256 covers the records and terms, however the file is laid out.
	SHA256 string `json:"sha256"`
}

// Record is a stored value, and whose it is.
type Record struct {
	Role  role.Name `json:"role"`
	Kind  string    `json:"kind"`
	Key   string    `json:"key"`
	Value []byte    `json:"value"`
}

func (f File) checksum() string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(f.Records) // text and bytes always encode
	if len(f.Terms) > 0 {
		_ = json.NewEncoder(sum).Encode(f.Terms)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Unused reports that the store had no records, and had never had a leader.
func (f File) Unused() bool { return len(f.Records) == 0 && len(f.Terms) == 0 }

// Name returns a store's URL, or "" if it has none.
func Name(s store.Backend) string {
	if named, ok := s.(fmt.Stringer); ok {
		return named.String()
	}
	return ""
}

func (f File) of(name role.Name) (list []store.Record) {
	for _, r := range f.Records {
		if r.Role == name {
			list = append(list, store.Record{Kind: r.Kind, Key: r.Key, Value: r.Value})
		}
	}
	return list
}

// Export reads each role's records as of one moment. A leader may be running.
func Export(ctx context.Context, from store.Backend) (File, error) {
	f := File{Format: format, Exported: time.Now().UTC().Truncate(time.Second), Store: Name(from), Terms: map[role.Name]uint64{}, Records: []Record{}}
	for _, name := range roles {
		list, err := from.Records(string(name), 0).List(ctx, "")
		if err != nil {
			return File{}, err
		}
		for _, r := range list {
			f.Records = append(f.Records, Record{name, r.Kind, r.Key, r.Value})
		}
		l, err := from.ReadLease(ctx, string(name))
		if err != nil {
			return File{}, err
		}
		if l.Term > 0 {
			f.Terms[name] = l.Term
		}
	}
	f.SHA256 = f.checksum()
	return f, nil
}

// Parse accepts only a whole export in a format that this version knows.
func Parse(data []byte) (File, error) {
	var f File
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &f)
	unknown := func(r Record) bool { return !slices.Contains(roles, r.Role) }
	switch {
	case f.Format > format:
		return File{}, fmt.Errorf("it has format %d, and this version reads format %d; import it with the newer Lifeboat that wrote it", f.Format, format)
	case err != nil:
		return File{}, fmt.Errorf("it is damaged, or not UTF-8 JSON (%w); copy it again, or use another export", err)
	case f.Format < 1:
		return File{}, errors.New("it is not an export of Lifeboat's records; make one with `lifeboat records export`")
	case f.SHA256 != f.checksum():
		return File{}, errors.New("its records do not match their checksum, so it is damaged or was edited; copy it again, or use another export")
	case slices.ContainsFunc(f.Records, unknown):
		return File{}, errors.New("it has records of a role that this version lacks; import it with the newer Lifeboat that wrote it")
	}
	return f, nil
}

// Import holds the leases while it writes, so no replica can start on half of the records.
// It refuses a store that has a leader or other records. One that was cut short can be run again.
func Import(ctx context.Context, into store.Backend, f File, node string) error {
	var writes []func() error
	for _, name := range roles {
		wanted := f.of(name)
		if len(wanted) == 0 && f.Terms[name] == 0 {
			continue
		}
		term, giveBack, err := borrow(ctx, into, string(name), node, f.Terms[name])
		if err != nil {
			return err
		}
		defer giveBack()
		records := into.Records(string(name), term)
		switch present, err := records.List(ctx, ""); {
		case err != nil:
			return err
		case len(present) == 0 && len(wanted) == 0:
		case len(present) == 0:
			writes = append(writes, func() error { return records.Write(ctx, wanted) })
		case !reflect.DeepEqual(present, wanted):
			return reason.Refuse(reason.New("store-not-empty", "the store already has %s of %s", reason.Count(len(present), "record"), name).
				Fix("name a store that has never been used, or stop Lifeboat and move its lifeboat.db aside; import before any replica starts on it"))
		}
	}
	for _, write := range writes {
		if err := write(); err != nil {
			return fmt.Errorf("%w; run the import again", err)
		}
	}
	return nil
}

// borrow takes a lease that is free or has run out, in a term no earlier than least.
func borrow(ctx context.Context, leases store.Leases, name, node string, least uint64) (term uint64, giveBack func(), err error) {
	old, err := leases.ReadLease(ctx, name)
	if err != nil {
		return 0, nil, err
	}
	if old.Holder != "" {
		// Any sign of the holder changes the revision, and so fails the swap.
		waiting, cancel := context.WithTimeout(ctx, old.Duration+old.Duration/10)
		_, err := leases.AwaitLease(waiting, name, old.Revision)
		ranOut := waiting.Err() != nil
		cancel()
		if err != nil && !ranOut {
			return 0, nil, err
		}
	}
	ours, err := leases.SwapLease(ctx, name, store.Lease{
		Holder: "import", Node: node, Term: max(old.Term+1, least), Duration: importLease, Revision: old.Revision,
		Idle: true, Follows: old.Unreleased(), // so that nobody fences this machine if the import dies
	})
	if errors.Is(err, store.ErrConflict) {
		err = reason.Refuse(reason.New("leader-running", "%s is running on this store, led by %s", name, cmp.Or(old.Node, "a replica that just started")).
			Fix("stop every replica first"))
	}
	return ours.Term, func() {
		old.Term, old.Revision = ours.Term, ours.Revision
		_, _ = leases.SwapLease(ctx, name, old) // else it runs out
	}, err
}
