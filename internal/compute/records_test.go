package compute

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

func openStore(t *testing.T) store.Store {
	s, err := file.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestHistoryIsBounded(t *testing.T) {
	for _, c := range []struct{ incidents, text, kept int }{{maxHistory + 5, 1, maxHistory}, {20, 1 << 20, 7}} {
		var history []pastRecord
		stored := map[string]bool{}
		for i := range c.incidents {
			at := time.Unix(int64(i), 0)
			inc := recovery.Open(at, at, "c1", reason.New("x", "%s", strings.Repeat("x", c.text)))
			var writes []store.Record
			writes, history = archive(history, kindIncident, encode(kindHistory, inc.ID, inc))
			for _, w := range writes {
				if delete(stored, w.Key); w.Value != nil {
					stored[w.Key] = true
				}
			}
			if !stored[inc.ID] {
				t.Fatalf("incident %d was dropped at once", i)
			}
		}
		if len(stored) != c.kept || len(history) != c.kept {
			t.Errorf("kept %d records and indexed %d, want %d", len(stored), len(history), c.kept)
		}
	}
}

func TestAListingDecodesOnlyWhatIsAskedFor(t *testing.T) {
	s := openStore(t)
	err := s.Write(t.Context(), []store.Record{{Kind: kindHistory, Key: "0", Value: []byte("undecodable")}, encode(kindIncident, "1", "open"),
		encode(kindHistory, "2", "old"), encode(kindHistory, "3", "new"), encode(kindIncident, "4", "closing"), encode(kindHistory, "4", "closed")})
	if err != nil {
		t.Fatal(err)
	}
	for past, want := range map[int]string{0: "closing open", 1: "closed open", 3: "closed new old open", AllPast: ""} {
		got, err := newestFirst[string](t.Context(), s, kindIncident, kindHistory, past)
		if strings.Join(got, " ") != want || (err == nil) == (want == "") {
			t.Errorf("the latest %d are %q (%v), want %q", past, got, err, want)
		}
	}
}

func TestTimelineIsBounded(t *testing.T) {
	now := time.Now()
	first := recovery.Open(now, now, "c1", reason.New("first", ""))
	inc := first
	for i := range 500 {
		inc = inc.Note(now, recovery.Rejoining, reason.New(fmt.Sprint(i), ""))
	}
	if n := len(inc.Steps); n != 100 || n+inc.StepsDropped != 501 || inc.Steps[0].Code != "first" || inc.Steps[n-1].Code != "499" || len(first.Steps) != 1 {
		t.Errorf("got %d steps from %s to %s, and %d dropped", n, inc.Steps[0].Code, inc.Steps[n-1].Code, inc.StepsDropped)
	}
}

func TestUnreadableRecordsStopTheStart(t *testing.T) {
	for value, want := range map[string]string{
		`{"version":2,"data":{"phase":7}}`: "run the newer Lifeboat",
		`{"version":1,"data":{"phase":7}}`: "damaged",
		`{"version":1,"data":{}}`:          "damaged",
		`{"vers`:                           "damaged",
	} {
		s := openStore(t)
		if err := s.Write(t.Context(), []store.Record{{Kind: kindIncident, Key: "i", Value: []byte(value)}}); err != nil {
			t.Fatal(err)
		}
		if _, err := New(t.Context(), Options{Store: s}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

// A renamed or dropped field would lose what a released Lifeboat stored.
func TestVersion1RecordsOpenWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/records-v1.json")
	var stored map[string]json.RawMessage
	if err = errors.Join(err, json.Unmarshal(data, &stored)); err != nil {
		t.Fatal(err)
	}
	s := openStore(t)
	for kind, value := range stored {
		if err := s.Write(t.Context(), []store.Record{{Kind: kind, Key: "compute-02", Value: value}}); err != nil {
			t.Fatal(err)
		}
	}
	c, err := New(t.Context(), Options{Store: s})
	if err != nil {
		t.Fatal(err)
	}
	h := c.hosts["compute-02"]
	c.ctx = t.Context()
	pins, err := c.loadPins(c.ctx)
	if err = errors.Join(err, c.loadFenceTest()); err != nil {
		t.Fatal(err)
	}
	for _, r := range []store.Record{encode(kindIncident, "", h.incident), encode(kindHost, "", h.memo), encode(kindPause, "", c.pauses[h.Name]),
		encode(kindLock, "", h.lock), encode(kindJob, "", c.jobs[0].Job), encode(kindDisplaced, "", c.displaced[h.Name]),
		encode(kindGroup, "", c.overrides.groups[h.Name].groupNote), encode(kindCrash, "", c.watch.crashes[h.Name]), encode(kindCursor, "", c.watch.since),
		encode(kindPin, "", pins[h.Name]), encode(kindFenceTest, "", c.tester.stored)} {
		var got, want any
		if err := errors.Join(json.Unmarshal(r.Value, &got), json.Unmarshal(stored[r.Kind], &want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s came back as %s (%v)", r.Kind, r.Value, err)
		}
	}
}
