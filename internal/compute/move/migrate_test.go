package move

import (
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

func TestOnlyOurOwnColdMigrationIsConfirmed(t *testing.T) {
	now := time.Now()
	e := Env{Now: now, Policy: DefaultPolicy(), Job: &Job{}, Host: func(string) HostState { return HostState{Reports: true} }}
	sent := Move{ServerID: "s", From: "c1", Method: ColdMigrate, Status: Moving, Tracking: Tracking{Accepted: true, SentAt: now.Add(-time.Minute)}}
	for _, c := range []struct {
		record   inventory.Migration
		code     string
		confirms bool
	}{
		{inventory.Migration{Status: "finished"}, "migrating", true},
		{inventory.Migration{Status: "post-migrating"}, "migrating", false},
		{inventory.Migration{Status: "finished", Foreign: true}, MovedByOthers, false},
		// The owner has resized it since, and such records are not listed.
		{inventory.Migration{Status: "error"}, MovedByOthers, false},
		{inventory.Migration{Status: "confirmed"}, "moved", false},
	} {
		c.record.ID = 5
		sv := &Survey{Began: now, Servers: map[string]inventory.Server{"s": {ID: "s", Host: "c3", State: inventory.Resized}},
			Records: map[string][]inventory.Migration{"s": {c.record}}}
		moves, commands := Settle(e, Track(e, []Move{sent}, sv, time.Time{}), sv, false)
		if moves[0].Reason.Code != c.code || (len(commands) == 1 && commands[0].Verb == Confirm) != c.confirms {
			t.Errorf("%+v: got %s and %v", c.record, moves[0].Reason.Code, commands)
		}
	}
}
