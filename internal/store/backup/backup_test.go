package backup

import (
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/audit"
	"lifeboat/internal/lease"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func empty(t *testing.T) store.Backend {
	s, err := file.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func export(t *testing.T, s store.Backend) File {
	f, err := Export(t.Context(), s)
	must(t, err)
	return f
}

func sample(t *testing.T) File {
	s := empty(t)
	for _, name := range roles {
		must(t, s.Records(string(name), 0).Write(t.Context(), []store.Record{{Kind: "k", Key: "é <a>", Value: []byte(name + "\xff")}, {Kind: "l", Key: "b", Value: []byte{}}}))
	}
	return export(t, s)
}

func TestAnExportSurvivesAnEditorAndARepeatedImport(t *testing.T) {
	original := sample(t)
	text, err := json.MarshalIndent(original, "", "\t")
	must(t, err)
	parsed, err := Parse([]byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")))
	must(t, err)
	into := empty(t)
	for range 2 {
		must(t, Import(t.Context(), into, parsed, "n"))
	}
	if got := export(t, into).Records; len(got) != 6 || !reflect.DeepEqual(got, original.Records) {
		t.Errorf("got %q", got)
	}
	if l, _ := into.ReadLease(t.Context(), "compute"); l.Holder != "" {
		t.Errorf("the import kept the lease: %+v", l)
	}
}

func TestTheAuditLogMovesWithTheRecords(t *testing.T) {
	from, into, quiet := empty(t), empty(t), slog.New(slog.DiscardHandler)
	log := audit.New(from, "ctl-1", quiet)
	log.Begin(audit.Who{Name: "alice"}, "POST /v1/pause", "")(audit.Done, "")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	log.Run(stopped)
	must(t, Import(t.Context(), into, export(t, from), "n"))
	if got, err := audit.New(into, "ctl-2", quiet).List(t.Context()); len(got) != 1 || got[0].By != "alice" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestParseRefuses(t *testing.T) {
	data, err := json.Marshal(sample(t))
	must(t, err)
	good := string(data)
	for text, want := range map[string]string{
		good[:len(good)/2]: "damaged",
		"":                 "damaged",
		`{"compute": []}`:  "not an export",
		strings.Replace(good, `"key":"b"`, `"key":"c"`, 1): "checksum",
		`{"lifeboat_records": 2, "records": {}}`:           "newer Lifeboat",
	} {
		_, err := Parse([]byte(text))
		wantError(t, err, want)
	}
}

func TestOneRolesRecordsStopTheWholeImport(t *testing.T) {
	into := empty(t)
	must(t, into.Records("provision", 0).Write(t.Context(), []store.Record{{Kind: "k", Key: "x", Value: []byte("1")}}))
	wantError(t, Import(t.Context(), into, sample(t), "n"), "already has 1 record of provision")
	if got := export(t, into).Records; len(got) != 1 {
		t.Errorf("the store now has %q", got)
	}
}

func TestImportWaitsOutADeadLeaderAndRefusesALiveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		into := empty(t)
		term, err := lease.New(lease.Config{Leases: into, Name: "compute", Node: "ctl-1", Duration: 5 * time.Second}).Campaign(t.Context())
		must(t, err)
		wantError(t, Import(t.Context(), into, sample(t), "n"), "led by ctl-1")
		must(t, term.Check())
		term.Abandon()
		must(t, Import(t.Context(), into, sample(t), "n"))
	})
}

// dying is a store whose process is stopped once it has borrowed every lease.
type dying struct {
	store.Backend
	kill func()
}

func (d dying) Records(name string, term uint64) store.Store {
	if name == "provision" {
		d.kill()
	}
	return d.Backend.Records(name, term)
}

// The provision role may power off a predecessor that did not release.
func TestAnInterruptedImportIsNobodysPredecessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		into := empty(t)
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, Import(ctx, dying{into, cancel}, sample(t), "ctl-1"), "canceled")
		term, err := lease.New(lease.Config{Leases: into, Name: "provision", Node: "ctl-2", Duration: time.Second}).Campaign(t.Context())
		must(t, err)
		if term.Abandon(); term.Previous.Node != "" {
			t.Errorf("the term follows %+v", term.Previous)
		}
	})
}

func TestAFileStoreCountsOnFromTheExportAndForgetsTheImporter(t *testing.T) {
	from := empty(t)
	if !export(t, from).Unused() {
		t.Error("a new store passes for a used one")
	}
	for _, name := range roles {
		_, err := from.SwapLease(t.Context(), string(name), store.Lease{Node: "a", Term: 7})
		must(t, err)
	}
	f := export(t, from)
	if f.Unused() {
		t.Error("a store that has had a leader passes for a new one")
	}
	for _, dies := range []bool{false, true} {
		dir := t.TempDir()
		into, err := file.Open(dir)
		must(t, err)
		if ctx, cancel := context.WithCancel(t.Context()); dies {
			wantError(t, Import(ctx, dying{into, cancel}, f, "importer"), "canceled")
		} else {
			must(t, Import(ctx, into, f, "importer"))
			cancel()
		}
		must(t, into.Close())
		into, err = file.Open(dir)
		must(t, err)
		if l, _ := into.ReadLease(t.Context(), "provision"); l.Node != "" || l.Term != 7 {
			t.Errorf("an import that dies (%v) leaves %+v", dies, l)
		}
		must(t, into.Close())
	}
}
