package move

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
)

// Job is the terms of moves whose source lives. Nova itself keeps two of those from running at once,
// so they are followed by the server's task, and records only add the destination.
type Job struct {
	// Force stops what cannot move, except for the server Spared, which runs Lifeboat.
	Force        bool
	Spared       string
	IgnoreGroups bool
	// Homeward moves running servers only, and only to their home domain.
	Homeward bool
	// Group is the one being healed.
	Group     string
	Cancelled bool
}

// Migration returns a job's move of a server, to a host or, if to is empty, to any.
func (e Env) Migration(s inventory.Server, to string) Move {
	m := e.newMove(s, nil, time.Time{})
	m.To = to
	return m
}

func migrating(method Verb, dest string) reason.Reason {
	how := map[Verb]string{LiveMigrate: "live", ColdMigrate: "cold"}[method]
	return reason.New("migrating", "%s-migrating to %s", how, cmp.Or(dest, "a host of Nova's choice"))
}

// Busy is the code of a server that waits for a task, or for its host.
const Busy = "busy"

// busy reports that a job's server is expected to become movable by itself.
func (m Move) busy() bool { return m.From != "" && m.Status == Waiting && m.Reason.Code == Busy }

// Runs reports that a server has a guest which the loss of its host would end.
func Runs(s inventory.Server) bool {
	switch s.State {
	case inventory.Active, inventory.Paused, inventory.Rescued, inventory.Building:
		return true
	case inventory.Stopped:
		return s.Task != ""
	}
	return s.Power == inventory.GuestRunning || s.Power == inventory.GuestPaused
}

func (e Env) trackMigration(m *Move, sv *Survey) {
	s, read := sv.Servers[m.ServerID]
	if records := sv.records(*m); m.Status == Moving && len(records) > 0 && !records[0].Foreign {
		t, r := &m.Tracking, records[0]
		if t.Record, t.Accepted = r.ID, true; r.Dest != "" {
			m.Dest, t.ClaimedAt = r.Dest, cmp.Or(t.ClaimedAt, sv.At)
		}
		// The timeout is for copying, not for the wait behind the others. A queue that never moves still ends.
		if limit := e.Policy.Timeout; r.Status == "queued" && !t.Aborted && !t.AnsweredAt.IsZero() &&
			e.Now.Sub(t.SentAt) > limit/10 && e.Now.Sub(m.Since) < time.Duration(e.Policy.Parallel)*limit {
			t.SentAt = e.Now
		}
	}
	switch source := e.Host(m.From); {
	case source.Recovering && !source.Reports && m.Active(e.Now) && m.Method != Start && m.Status != Stopping && (s.Host == m.From || !read && m.Status != Moving):
		e.settle(m, Left, reason.New("host-failed", "its host has failed, and the recovery takes over"))
	case !read || m.Tracking.Settled || m.Status == Restarting || m.Status == Stopping:
	case m.Status == Moving:
		e.followMigration(m, s, sv)
	case s.Host != m.From && m.Attempts > 0:
		// A request that seemed to have failed went through after all.
		m.set(e.Now, Moving, migrating(m.Method, s.Host))
		e.followMigration(m, s, sv)
	case s.Host != m.From:
		e.movedByOthers(m, s)
	default:
		e.classifyMigration(m, s)
	}
}

// MovedByOthers is the code of a job's server that left without its help.
const MovedByOthers = "moved-by-others"

func (e Env) movedByOthers(m *Move, s inventory.Server) {
	why := reason.New(MovedByOthers, "someone else has moved it to %s", cmp.Or(s.Host, "the shelf"))
	if s.State == inventory.Resized {
		why = why.Fix("that is not confirmed yet; whoever moved it runs `openstack server resize confirm SERVER`, or `revert`")
	}
	m.Dest = s.Host
	m.set(e.Now, Moved, why)
}

// immobile names what Nova cannot migrate while the guest runs.
func immobile(s inventory.Server) string {
	specs := s.Flavor.Specs
	switch {
	case specs["hw:tpm_version"] != "" && specs["hw:tpm_secret_security"] != "host":
		return "a vTPM"
	case strings.EqualFold(specs["hw:mem_encryption"], "true"):
		return "encrypted memory"
	case specs["accel:device_profile"] != "":
		return "an accelerator"
	}
	return ""
}

// noticeWait lets a guest that has just gone down be found crashed, before it is moved as a stopped one.
const noticeWait = 15 * time.Second

func (e Env) classifyMigration(m *Move, s inventory.Server) {
	e.describe(m, s)
	if m.WasRunning && !Runs(s) {
		m.Tracking.NotBefore = e.Now.Add(noticeWait)
	}
	m.Method, m.WasRunning = ColdMigrate, Runs(s)
	if m.WasRunning {
		m.Method = LiveMigrate
	}
	t, source := &m.Tracking, e.Host(m.From)
	leave := func(why reason.Reason) { m.set(e.Now, Left, why) }
	waits := cmp.Or(s.Task, map[inventory.State]string{inventory.Building: "building"}[s.State])
	if !source.Reports || source.Unsettled {
		waits = "on a host that may have failed"
	} else if !m.WasRunning && e.Tended(s.ID) {
		waits = "down, perhaps from a crash"
	}
	if waits == "" {
		t.BusySince = time.Time{}
	}
	switch {
	case waits != "":
		if t.BusySince = cmp.Or(t.BusySince, e.Now); e.Now.Sub(t.BusySince) > e.Policy.Timeout {
			leave(reason.New("still-busy", "it is still %s after %s", waits, e.Policy.Timeout).Fix("run the command again when that has ended"))
		} else {
			m.set(e.Now, Waiting, reason.New(Busy, "it is %s, and moves when that has ended", waits))
		}
	case s.State == inventory.Resized:
		leave(reason.New("unconfirmed", "it has a resize or migration that nobody has confirmed").Fix("run `openstack server resize confirm SERVER`, or `revert`"))
	case s.State == inventory.Rescued:
		leave(reason.New("rescued", "it is in rescue mode, in which Nova can neither move nor stop it").Fix("run `openstack server unrescue SERVER`"))
	case s.State == inventory.Error:
		leave(reason.New("in-error", "it is in ERROR, in which Nova cannot migrate it").Fix("read its fault with `openstack server show SERVER`, then hard reboot it"))
	case s.State != inventory.Active && s.State != inventory.Paused && s.State != inventory.Stopped:
		leave(reason.New("state", "it is %s, and Nova cannot migrate it", s.State).Fix("resume, restore or offload it to make it movable"))
	case m.WasRunning && immobile(s) != "":
		leave(reason.New("not-live", "it has %s, so Nova cannot move it while it runs", immobile(s)).Fix("stop it, and it is migrated cold"))
	case !m.WasRunning && e.Job.Homeward:
		leave(reason.New("stopped", "it is stopped, and returns once it runs"))
	case m.Status != Queued && !m.Movable():
		m.set(e.Now, Queued, inLine)
	}
}

// unconfirmed reports that our own cold migration of a server waits for its confirmation.
func (sv *Survey) unconfirmed(m Move, s inventory.Server) bool {
	records := sv.records(m)
	return m.resized(s) && len(records) > 0 && !records[0].Foreign && records[0].Status == "finished"
}

// resized reports that a server which we cold-migrate waits for a confirmation, though it may be of somebody's later resize.
func (m Move) resized(s inventory.Server) bool {
	return m.Method == ColdMigrate && m.Tracking.Accepted && s.State == inventory.Resized
}

// abortWait is how long Nova gets to end a migration after its timeout.
const abortWait = 5 * time.Minute

func (e Env) followMigration(m *Move, s inventory.Server, sv *Survey) {
	t := &m.Tracking
	records := sv.records(*m)
	unconfirmed := sv.unconfirmed(*m, s)
	foreign := len(records) > 0 && records[0].Foreign
	recordLags := m.resized(s) && !foreign && (len(records) == 0 || records[0].Open() || records[0].Status == "confirming")
	switch under := unconfirmed || recordLags || hasPrefix(s.Task, "migrating", "resize"); {
	case under && e.Now.Sub(t.SentAt) > e.Policy.Timeout+abortWait && (!unconfirmed || t.Nudges >= maxNudges):
		e.settle(m, Failed, reason.New("stuck", "Nova has not ended its migration after %s", e.Policy.Timeout+abortWait).
			Fix("see `openstack server migration list --server SERVER`, and nova-compute's log on both hosts"))
	case under && !t.Aborted:
		m.Reason = migrating(m.Method, m.Dest)
	case under:
	case s.Host != m.From && (foreign || s.State == inventory.Resized && len(records) > 0 && records[0].Failed()):
		e.movedByOthers(m, s)
	case s.Host != m.From:
		t.ReadAt = time.Time{}
		e.arrive(m, s, sv)
	case !t.Accepted:
		if sv.Began.Sub(t.SentAt) > e.Policy.LateRequests {
			e.fail(m, "the request never reached Nova")
		}
	case len(records) == 0 && !sv.Began.After(t.AnsweredAt):
		// The server was read before the request arrived.
	case (len(records) == 0 || records[0].Open()) && e.Now.Sub(cmp.Or(t.BusySince, e.Now)) < recordLag:
		// Nova clears the task before it records the failure and its cause.
		t.BusySince = cmp.Or(t.BusySince, e.Now)
	case s.State == inventory.Error:
		e.settle(m, Failed, reason.New("in-error", "its migration failed and left it in ERROR: %s", cmp.Or(sv.Causes[m.ServerID], "Nova gives no cause")).
			Fix("if its guest still runs, run `openstack server set --state active SERVER`; else hard reboot it"))
	case t.Aborted && e.Job.Cancelled:
		e.settle(m, Left, cancelled)
	case t.Aborted:
		e.settle(m, Failed, reason.New("timed-out", "its migration was aborted after %s", e.Policy.Timeout).Fix("run the command again with a longer --timeout, or when the guest is less busy"))
	default:
		t.BusySince = time.Time{}
		e.fail(m, cmp.Or(sv.Causes[m.ServerID], "Nova gives no cause"))
	}
}

var cancelled = reason.New("cancelled", "the job was cancelled")

// Cancel returns a job's moves with none left to send.
func Cancel(e Env, moves []Move) []Move {
	moves = slices.Clone(moves)
	for i := range moves {
		if m := &moves[i]; m.Status == Queued || m.Status == Waiting {
			e.settle(m, Left, cancelled)
		}
	}
	return moves
}

// Due returns, from a survey's records alone, the moves of a job that may have ended or need a request,
// and if sending, those that could take the turns which are then free.
func (e Env) Due(moves []Move, sv *Survey, sending bool) (due []Move) {
	free := e.Policy.Parallel
	for _, m := range moves {
		t, records := m.Tracking, sv.records(m)
		switch nudge := !e.Now.Before(t.NotBefore); {
		case m.Status == Stopping, m.Status == Restarting:
			due = append(due, m)
		case m.Status != Moving:
		case len(records) > 0 && !records[0].Open(), len(records) == 0 && e.Now.Sub(t.SentAt) > claimWait,
			e.Host(m.From).Recovering, nudge && (e.Job.Cancelled || e.Now.Sub(t.SentAt) > e.Policy.Timeout):
			due = append(due, m)
		default:
			free--
		}
	}
	for _, m := range moves {
		if sending && free > 0 && m.Status == Queued && !e.Now.Before(m.Tracking.NotBefore) {
			// One that waits for its group may not use the turn.
			if due = append(due, m); m.Reason.Code != codeGroupTurn {
				free--
			}
		}
	}
	return due
}

// Changing reports that a server is being given a host, or another one.
func Changing(s inventory.Server) bool {
	return s.State == inventory.Building || s.State == inventory.Resized || hasPrefix(s.Task, "migrating", "resize", "rebuild", "unshelving", "spawning")
}
