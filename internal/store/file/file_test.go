package file

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

func TestFormat1OpensWholeAndIsUpgraded(t *testing.T) {
	packed, err := os.ReadFile("testdata/format-1.db.gz")
	must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	data, err := io.ReadAll(r)
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	for range 2 {
		s := open(t, dir)
		list, err := s.Records("compute", 0).List(t.Context(), "k")
		must(t, err)
		if len(list) != 60 || list[59].Key != "059" || string(list[59].Value) != strings.Repeat("proof", 60) {
			t.Errorf("got %d records: %.20q", len(list), list)
		}
		if l, _ := s.ReadLease(t.Context(), "compute"); l.Term != 3 || l.Node != "ctl-1" {
			t.Errorf("the lease is %+v", l)
		}
		if c, err := survey(s.file); err != nil || c.format != format {
			t.Errorf("it has format %d (%v)", c.format, err)
		}
		must(t, s.Close())
	}
}
