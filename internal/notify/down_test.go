package notify

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// The notifier has been told of no server before, as after a restart.
func TestOnlyRunningServersThatStayAreDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, e := newReceivers(t, answering("200")), entered(1)
		e.Servers = []move.Move{
			{ServerID: "1", Name: "@db", WasRunning: true, Status: move.Left, Reason: reason.New("local-disk", "its disk is on the host")},
			{ServerID: "2", Name: "stopped", Status: move.Left},
			{ServerID: "3", Name: "late", WasRunning: true, Status: move.Moved},
			{ServerID: "4", Name: "web", WasRunning: true, Status: move.Failed, Reason: reason.New("gave-up", "five tries failed")},
		}
		r.Step(e)
		r.Step(entered(2))
		r.after(0)
		if got := r.got[0].Text; !strings.HasSuffix(got, "STILL DOWN, 2 servers: @\u200bdb (1): its disk is on the host; web (4): five tries failed") {
			t.Error(got)
		}
		if r.got[1].Down != nil {
			t.Error("another incident has its servers")
		}
	})
}

func TestAQueueOfLargeEventsIsBoundedInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceivers(t, answering("never"))
		for i := range 100 {
			e := entered(i)
			e.Step.Text = strings.Repeat("x", maxQueuedBytes/20) // and again in the line for chat
			r.Step(e)
			synctest.Wait()
		}
		r.Use([]Webhook{answering("200")})
		if got := r.after(time.Minute); len(got) != 1+9 || got[9] != "99 fencing" {
			t.Errorf("got %q, want the one that was being tried and the newest that fit", got)
		}
	})
}
