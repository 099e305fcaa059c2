package notify

import (
	"strings"
	"testing"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

func TestOnlyRunningServersThatStayAreDown(t *testing.T) {
	var l leftDown
	for _, m := range []move.Move{
		{ServerID: "1", Name: "@db", WasRunning: true, Status: move.Left, Reason: reason.New("local-disk", "its disk is on the host")},
		{ServerID: "2", Name: "stopped", Status: move.Left},
		{ServerID: "3", Name: "late", WasRunning: true, Status: move.Waiting},
		{ServerID: "3", Name: "late", WasRunning: true, Status: move.Moved},
		{ServerID: "4", Name: "web", WasRunning: true, Status: move.Failed, Reason: reason.New("gave-up", "five tries failed")},
	} {
		l.note("i", "c1", m)
	}
	if got := (Event{Down: l.down("i", "c1")}).line(); !strings.HasSuffix(got, "STILL DOWN, 2 servers: @\u200bdb (1): its disk is on the host; web (4): five tries failed") {
		t.Error(got)
	}
	if l.down("next", "c1") != nil || l.down("i", "c2") != nil {
		t.Error("another incident has its servers")
	}
}
