package role

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"lifeboat/internal/store/file"
)

func TestHistoryKeepsTheLatest(t *testing.T) {
	backend, err := file.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	h := History{Store: backend, Role: Provision}
	for _, n := range append(rand.New(rand.NewPCG(1, 2)).Perm(maxHistory), maxHistory, maxHistory) {
		if err := h.Save(t.Context(), 0, Incident{ID: strconv.Itoa(n), Opened: time.Unix(int64(n), 0)}); err != nil {
			t.Fatal(err)
		}
	}
	all, err := h.List(t.Context())
	if err != nil || len(all) != maxHistory || all[0].ID != strconv.Itoa(maxHistory) || all[maxHistory-1].ID != "1" {
		t.Errorf("%d incidents, from %+v; %v", len(all), all[0], err)
	}
}
