package file

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"lifeboat/internal/store"
)

var sweep = flag.Int("sweep", 400, "how many seeded kinds of damage to try, at rest and in use")

// churn writes and deletes at random, which leaves branches, inline buckets, long values and free pages with old records.
func churn(t *testing.T, s *Store, rng *rand.Rand, writes int) {
	for range writes {
		var changes []store.Record
		for range 1 + rng.IntN(12) {
			r := store.Record{Kind: "k", Key: fmt.Sprintf("%03d", rng.IntN(80))}
			if rng.IntN(4) > 0 {
				r.Value = bytes.Repeat([]byte("proof"), 1+rng.IntN(60)+1000*(rng.IntN(40)/39))
			}
			changes = append(changes, r)
		}
		must(t, s.Write(t.Context(), append(changes, store.Record{Kind: "small", Key: fmt.Sprint(rng.IntN(3)), Value: fmt.Append(nil, rng.Int())})))
	}
}

// filled returns the bytes of a store of several pages, and its records.
func filled(t *testing.T) ([]byte, []store.Record) {
	s := open(t, t.TempDir())
	churn(t, s, rand.New(rand.NewPCG(1, 1)), 20)
	all, err := s.List(t.Context(), "")
	must(t, err)
	data, err := os.ReadFile(s.path)
	must(t, err)
	return data[:s.contents.used], all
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

func wantKept(t *testing.T, path string, data []byte, refusal error) {
	t.Helper()
	if refusal == nil || !strings.Contains(refusal.Error(), "aside") {
		t.Fatalf("got %v, want a refusal with a remedy", refusal)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
		t.Fatalf("the refused file was changed: %v", refusal)
	}
}

func flip(data []byte, at int, bit uint) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1 << bit
	return data
}

func TestUnusableFileIsRefusedAndKept(t *testing.T) {
	good, _ := filled(t)
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":         {nil, "cut short at 0 bytes"},
		"text":          {bytes.Repeat([]byte("hello\n"), 99), "another program's file"},
		"zeros":         {make([]byte, len(good)), "is damaged"},
		"cut short":     {good[:4*page], "cut short"},
		"zeroed pages":  {append(bytes.Clone(good[:2*page]), make([]byte, len(good)-2*page)...), "overwritten"},
		"changed value": {bytes.ReplaceAll(good, []byte("proof"), []byte("spoof")), "fails its checksum"},
		"first header":  {flip(good, 64, 0), "a header fails its checksum"},
		"second header": {flip(good, page+64, 0), "a header fails its checksum"},
		"foreign":       {boltFile(t, []byte("other"), "1"), "another program's file"},
		"no tally":      {boltFile(t, metaBucket, "2"), "records are missing"},
		"newer":         {boltFile(t, metaBucket, "3"), "it has format 3, and this version reads format 2"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), fileName)
			must(t, os.WriteFile(path, c.data, 0o600))
			_, err := Open(filepath.Dir(path))
			if wantKept(t, path, c.data, err); !strings.Contains(err.Error(), c.want) {
				t.Errorf("Open: %v; want %q", err, c.want)
			}
		})
	}
}

// harm returns the file with a bit flipped, a part zeroed, overwritten or misplaced, or its end cut off.
func harm(good []byte, seed int) []byte {
	rng, page := rand.New(rand.NewPCG(uint64(seed), 2)), os.Getpagesize()
	data, at := bytes.Clone(good), rng.IntN(len(good))
	sector := data[at/512*512:][:512]
	switch rng.IntN(10) {
	case 0:
		return data[:at]
	case 1:
		clear(sector)
	case 2:
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(sector)
	case 3:
		copy(data[at/page*page:][8:page], good[rng.IntN(len(good))/page*page+8:])
	case 4, 5:
		return flip(good, at, rng.UintN(8))
	default: // headers and element tables, where a bit changes most
		return flip(good, at/page*page+rng.IntN(16<<rng.IntN(4)), rng.UintN(8))
	}
	return data
}

// overwrite changes a file in place, as another program would.
func overwrite(t *testing.T, path string, data []byte) {
	must(t, os.WriteFile(path, data, 0o600))
	// The kernel's clock for files is coarse.
	must(t, os.Chtimes(path, time.Time{}, time.Unix(rand.Int64N(1e9), 0)))
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	good, want := filled(t)
	for _, inUse := range []bool{false, true} {
		dir, refused := t.TempDir(), 0
		path := filepath.Join(dir, fileName)
		for seed := range *sweep {
			data := harm(good, seed)
			overwrite(t, path, map[bool][]byte{false: data, true: good}[inUse])
			s, err := Open(dir)
			if inUse {
				must(t, err)
				overwrite(t, path, data)
			}
			if err == nil {
				s.db.NoSync = true
				err = s.Write(t.Context(), want[:1])
			}
			if err != nil {
				wantKept(t, path, data, err)
				refused++
			} else if got, err := s.List(t.Context(), ""); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d went unnoticed: %d of %d records, %v", seed, len(got), len(want), err)
			} else if _, err := survey(s.file); err != nil {
				t.Fatalf("seed %d spread: %v", seed, err)
			}
			if s != nil {
				must(t, s.Close())
			}
		}
		if t.Logf("in use %v: %d of %d refused", inUse, refused, *sweep); refused < *sweep/4 {
			t.Error("the damage hardly ever hit a page in use")
		}
	}
}

// bbolt would take such a key for a new page's, and list the old page twice.
func TestBranchKeyBelowItsPageIsRefused(t *testing.T) {
	data, _ := filled(t)
	for at := 0; at < len(data); at += os.Getpagesize() {
		if p := data[at:]; u16(p[8:]) == branchPage {
			p[pageHeader+u32(p[pageHeader:])] = 0
		}
	}
	path := filepath.Join(t.TempDir(), fileName)
	overwrite(t, path, data)
	_, err := Open(filepath.Dir(path))
	wantKept(t, path, data, err)
}

// The survey knows bbolt's layout, and must accept all that bbolt writes.
func TestSoundFilePassesTheSurvey(t *testing.T) {
	s, rng := open(t, t.TempDir()), rand.New(rand.NewPCG(3, 3))
	s.db.NoSync = true
	for round := range *sweep {
		churn(t, s, rng, 2)
		var many []store.Record // three levels, which grow and collapse
		for i, from := 0, rng.IntN(400); i < 150; i++ {
			many = append(many, store.Record{Kind: "deep", Key: fmt.Sprintf("%0300d", from+i)})
			if round%7 < 3 {
				many[i].Value = []byte("v")
			}
		}
		must(t, s.Write(t.Context(), many))
		if c, err := survey(s.file); err != nil || c.txID != s.contents.txID {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

func TestFaultInUseIsKnownBeforeAWriteAndClears(t *testing.T) {
	s := open(t, t.TempDir())
	read := func() []byte {
		churn(t, s, rand.New(rand.NewPCG(1, 1)), 1)
		data, err := os.ReadFile(s.path)
		must(t, err)
		return data
	}
	older, latest, aside := read(), read(), s.path+".aside"
	for _, step := range []struct {
		do   func()
		want error
	}{
		{func() { overwrite(t, s.path, older) }, errRewound},
		{func() { overwrite(t, s.path, nil) }, errDamaged},
		{func() { overwrite(t, s.path, latest) }, nil},
		{func() { must(t, os.Rename(s.path, aside)) }, errGone},
		{func() { overwrite(t, s.path, latest) }, errGone},
		{func() { must(t, os.Rename(aside, s.path)) }, nil},
	} {
		step.do()
		s.Inspect(t.Context())
		if _, err := s.List(t.Context(), "none"); !errors.Is(s.Fault(), step.want) || !errors.Is(err, step.want) {
			t.Fatalf("the fault is %v, and List gives %v; want %v", s.Fault(), err, step.want)
		}
	}
	read()
}

// A disk that loses bits changes no time on the file.
func TestSilentDamageInUseGivesNoWrongRecord(t *testing.T) {
	good, _ := filled(t)
	headers := 2 * os.Getpagesize()
	for name, data := range map[string][]byte{
		"changed":     bytes.ReplaceAll(good, []byte("proof"), []byte("spoof")),
		"zeroed":      append(bytes.Clone(good[:headers]), make([]byte, len(good)-headers)...),
		"overwritten": bytes.Repeat([]byte("x"), len(good)),
	} {
		path := filepath.Join(t.TempDir(), fileName)
		overwrite(t, path, good)
		s := open(t, filepath.Dir(path))
		overwrite(t, path, data)
		must(t, os.Chtimes(path, time.Time{}, s.left.ModTime()))
		if list, err := s.List(t.Context(), ""); list != nil || !errors.Is(err, errDamaged) {
			t.Errorf("%s: got %d records, %v", name, len(list), err)
		}
		wantKept(t, path, data, s.Write(t.Context(), nil))
		must(t, s.Close())
	}
}

func TestDeletedFileIsToldFromAFirstStart(t *testing.T) {
	dir := t.TempDir()
	for i, want := range []bool{false, false, true, false} {
		s := open(t, dir)
		if got := !s.Lost().IsZero(); got != want {
			t.Errorf("start %d: lost is %v", i, got)
		}
		if must(t, s.Close()); i == 1 {
			must(t, os.Remove(s.path))
		}
	}
}

func TestDamageDuringATransactionEndsIt(t *testing.T) {
	s := open(t, t.TempDir())
	err := s.use(t.Context(), func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			must(t, s.contents.apply(tx, nil))
			// Each page now claims four billion more, which the commit would free one by one.
			for at := 2 * int64(os.Getpagesize()); at < tx.Size(); at += int64(os.Getpagesize()) {
				_, err := s.file.WriteAt([]byte{0xF0, 0xFF, 0xFF, 0xF0}, at+12)
				must(t, err)
			}
			return nil
		})
	})
	// Only a survey words it so.
	if !strings.Contains(fmt.Sprint(err), "is named twice, or is outside the file") || !errors.Is(s.Write(t.Context(), nil), errDamaged) {
		t.Errorf("got %v", err)
	}
}
