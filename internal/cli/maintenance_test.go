package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

const hostileName = "web\x1b[2J\n%s"

// drainAt is one job, with a status for each of its two servers.
func drainAt(first, second move.Status) maintenance.Job {
	j := maintenance.Job{ID: "j-1", Kind: maintenance.Drain, Subject: "c1", By: "ann", Opened: ago(70), Servers: []move.Move{
		{ServerID: "id-1", Name: "db", Method: move.LiveMigrate, Status: first},
		{ServerID: "id-2", Name: hostileName, Method: move.ColdMigrate, Status: second},
	}}
	for i := range j.Servers {
		m := &j.Servers[i]
		switch m.From = "c1"; m.Status {
		case move.Moved:
			m.Dest, m.Attempts, m.Since, m.Reason = "c2", 1, ago(30), reason.New("moved", "runs on c2")
		case move.Failed:
			m.Attempts, m.Since, m.Reason = 3, ago(5), reason.New("failed", "it failed 3 times").Fix("read Nova's log")
		}
	}
	return j
}

// draining is a cloud with one of every kind of planned work. Its drain of c1 succeeds.
func draining() *apitest.Compute {
	done := drainAt(move.Moved, move.Moved)
	done.Closed, done.Done, done.Why = now, true, reason.New("done", "c1 is empty")
	inGroup := func(server, group string) reason.Reason {
		r := reason.New("group-policy", "it is in the anti-affinity group %s, which has a member on every host", group).Fix("add --ignore-group-policy")
		r.Subject = server
		return r
	}
	suspended := reason.Reason{Code: "suspended", Text: "it is suspended", Remedy: "resume SERVER", Subject: hostileName}
	blockers := []reason.Reason{inGroup("a-1", "a"), suspended, inGroup("b-1", "b"), inGroup("a-2", "a"),
		{Code: "budget", Text: "aggregate rack has too many hosts out", Remedy: "release one"}}
	apart := inventory.GroupSpec{Name: "apart", Policy: inventory.AntiAffinity, MaxPerHost: 1}
	open := groups.Override{GroupID: "g-1", Original: apart, By: "ann", For: "j-1", At: ago(20), Trouble: reason.New("db", "the database does not answer").Fix("check it")}
	noRoom := reason.New("no-room", "its home has no room").Fix("add capacity")
	return &apitest.Compute{
		View: compute.Status{
			At: now, Leader: "ctl-1", Observed: now, Armed: true,
			Hosts: []compute.HostStatus{
				{Name: "c1", Domain: "az1", State: compute.Disabled, Condition: compute.Draining, Protected: true, Lock: &maintenance.Lock{By: "ann", At: ago(70), Note: "new fan"}},
				{Name: "c2", Domain: "az2", State: compute.Healthy, Protected: true},
				{Name: "c3", State: compute.Disabled, Protected: true, Why: reason.New("disabled", "an admin disabled it")},
			},
			Jobs:      []maintenance.Job{drainAt(move.Moved, move.Moving)},
			Displaced: []maintenance.Displaced{{ServerID: "id-3", Name: "x", Home: "az1", Host: "c2", Why: noRoom}, {ServerID: "id-4", Name: "y", Home: "az1", Host: "c2", Why: noRoom}},
			Crashed:   []guests.Crash{{ServerID: "id-5", Name: "flaky", Host: "c2", GaveUp: true, Why: reason.New("gave-up", "it crashed again after 5 restarts").Fix("start SERVER")}},
			Relaxed:   []groups.Override{open},
		},
		Plans: map[string]maintenance.Plan{
			"c1": {Kind: maintenance.Drain, Subject: "c1", Locks: true, Digest: "d1", Steps: []maintenance.Step{
				{ServerID: "id-1", Name: "db", Action: maintenance.LiveMigrate, From: "c1", To: "c2"},
				{ServerID: "id-2", Name: hostileName, Action: maintenance.ColdMigrate, From: "c1", To: "c2"},
			}},
			"c2":    {Kind: maintenance.Drain, Subject: "c2", Locks: true, Blockers: blockers},
			"c3":    {Kind: maintenance.Release, Subject: "c3", Unlocks: true, Digest: "d3"},
			"db":    {Kind: maintenance.Move, Subject: "db", Digest: "d4", Steps: []maintenance.Step{{Name: "db", Action: maintenance.LiveMigrate}}},
			"apart": {Kind: maintenance.Heal, Subject: "apart", Digest: "d5"},
		},
		Refuse: map[string][]reason.Reason{"c2": blockers, "g-2": {reason.New("would-break", "its members are on 2 hosts").Fix("add --force")}},
		Course: []maintenance.Job{drainAt(move.Queued, move.Queued), drainAt(move.Moving, move.Queued), drainAt(move.Moving, move.Queued), done},
		ServerGroups: []groups.Report{
			{ID: "g-1", GroupSpec: apart, ProjectID: "p", Why: reason.New("crowded", "c2 has 2 members").Fix("run `lifeboat server-group heal GROUP`"), Override: &open,
				Members: []groups.Member{{ID: "id-1", Name: "db", Host: "c2"}, {ID: "id-2", Name: hostileName, Host: "c2"}}},
			{ID: "g-2", GroupSpec: inventory.GroupSpec{Name: "../a&b=c #?", Policy: inventory.SoftAffinity}, ProjectID: "p", Met: true,
				Override: &groups.Override{By: "bo", At: ago(900), Restored: ago(890)}, Change: &groups.Change{By: "cy", At: ago(600), From: apart}},
		},
	}
}

func failing() *apitest.Compute {
	c, end := draining(), drainAt(move.Moved, move.Failed)
	end.Closed, end.Why = now, reason.New("incomplete", "1 server is still on c1")
	c.Course = []maintenance.Job{c.Course[0], end}
	return c
}

func stalled() *apitest.Compute {
	c := draining()
	c.Course = c.Course[1:2]
	return c
}

func TestRedrawReplacesExactlyItsOwnLines(t *testing.T) {
	var screen strings.Builder
	view := &redrawn{w: &screen, fd: -1}
	crowded := drainAt(move.Moving, move.Moving)
	crowded.Servers = slices.Repeat(crowded.Servers, 50)
	view.show(crowded)
	if lines := strings.Count(screen.String(), "\n"); lines != 23 || strings.Contains(screen.String(), "\x1b[2J") {
		t.Fatalf("%d lines for a screen of 24:\n%q", lines, &screen)
	}
	screen.Reset()
	view.show(drainAt(move.Moved, move.Queued))
	view.clear()
	view.clear()
	if want := "\r\x1b[23A\x1b[J\x1b[?7lJob j-1 (drain c1), running: 1 moved, 1 queued\n\x1b[?7h\r\x1b[1A\x1b[J"; screen.String() != want {
		t.Errorf("got  %q\nwant %q", &screen, want)
	}
}

func TestLengthFlag(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1d": 24 * time.Hour, "1D 12H": 36 * time.Hour, "1.5d": 36 * time.Hour, "0d30m": 30 * time.Minute,
		"": 0, "2": 0, "0s": 0, "-1h": 0, "-1d": 0, "1d-2h": 0, "1d2": 0, "1day": 0, "1w": 0, "999999d": 0,
	} {
		var got time.Duration
		if err := (length{&got}).Set(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
}
