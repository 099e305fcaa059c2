package file

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"lifeboat/internal/store"
	"lifeboat/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Open {
		dir := t.TempDir()
		return func() store.Backend { return open(t, dir) }
	})
}

func TestOnlyItsUserCanRead(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	for path, want := range map[string]os.FileMode{open(t, dir).path: 0o600, dir: 0o700} {
		info, err := os.Stat(path)
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", path, got, want)
		}
	}
}

func TestSecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Fatalf("second Open: %v", err)
	}
}

// filled returns the bytes of a store of several pages, and its records.
func filled(t *testing.T) ([]byte, []store.Record) {
	s := open(t, t.TempDir())
	var all []store.Record
	for i := range 60 {
		all = append(all, store.Record{Kind: "k", Key: fmt.Sprintf("%03d", i), Value: bytes.Repeat([]byte("proof"), 60)})
	}
	must(t, s.Write(t.Context(), all))
	data, err := os.ReadFile(s.path)
	must(t, err)
	return data, all
}

// openBytes opens a store whose file holds data, and checks that a refusal leaves it so.
func openBytes(t *testing.T, data []byte) (*Store, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), fileName)
	must(t, os.WriteFile(path, data, 0o600))
	s, err := Open(filepath.Dir(path))
	if err == nil {
		t.Cleanup(func() { s.Close() })
	} else if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
		t.Errorf("the refused file was changed: %v", err)
	}
	return s, err
}

func boltFile(t *testing.T, bucket []byte, version string) []byte {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucket(bucket)
		must(t, err)
		return b.Put(formatKey, []byte(version))
	}))
	must(t, db.Close())
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestUnusableFileIsRefusedAndKept(t *testing.T) {
	good, _ := filled(t)
	metas := 2 * os.Getpagesize()
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"text":          {[]byte("hello\n"), "is damaged"},
		"zeros":         {make([]byte, len(good)), "is damaged"},
		"cut short":     {good[:2*metas], "is damaged"},
		"zeroed pages":  {append(bytes.Clone(good[:metas]), make([]byte, len(good)-metas)...), "is damaged"},
		"changed value": {bytes.Replace(good, []byte("proof"), []byte("spoof"), 1), "fails its checksum"},
		"foreign":       {boltFile(t, []byte("other"), "1"), "another program's file"},
		"newer":         {boltFile(t, metaBucket, "2"), "it has format 2, and this version reads format 1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := openBytes(t, c.data)
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "aside") {
				t.Errorf("Open: %v; want %q and a remedy", err, c.want)
			}
		})
	}
}

func TestEmptyFileIsANewStore(t *testing.T) {
	s, err := openBytes(t, nil)
	must(t, err)
	must(t, s.Write(t.Context(), []store.Record{{Kind: "k", Key: "a", Value: []byte("1")}}))
}

func TestOverwrittenSectorIsRefusedOrHarmless(t *testing.T) {
	good, want := filled(t)
	noise := rand.NewChaCha8([32]byte{})
	for at := 2 * os.Getpagesize(); at < len(good); at += 1024 {
		data := bytes.Clone(good)
		_, _ = noise.Read(data[at : at+512])
		s, err := openBytes(t, data)
		if err != nil {
			continue
		}
		if got, err := s.List(t.Context(), "k"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("damage at byte %d went unnoticed: %d records, %v", at, len(got), err)
		}
	}
}
