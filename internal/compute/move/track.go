package move

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

// Track returns the moves as a survey shows them, with one for each server that
// had none, most important first. New ones are not sent before notBefore.
func Track(e Env, moves []Move, sv *Survey, notBefore time.Time) []Move {
	moves = slices.Clone(moves)
	known := make(map[string]bool, len(moves))
	for _, m := range moves {
		known[m.ServerID] = true
	}
	for id, s := range sv.Servers {
		if !known[id] && s.Host == sv.Host && sv.Host != "" {
			moves = append(moves, e.newMove(s, sv, notBefore))
		}
	}
	for i := range moves {
		switch m := &moves[i]; {
		case m.Gone():
		case sv.Deleted[m.ServerID]:
			m.set(e.Now, Deleted, reason.New("deleted", "its owner deleted it"))
		case e.Job != nil:
			e.trackMigration(m, sv)
		default:
			e.track(m, sv)
		}
	}
	// A restart group goes at the priority of its most important member.
	highest := map[string]int{}
	for _, m := range moves {
		if e.Policy.Ordered && m.RestartGroup != "" {
			highest[m.RestartGroup] = max(highest[m.RestartGroup], m.Priority)
		}
	}
	slices.SortFunc(moves, func(a, b Move) int {
		ga, gb := highest[a.RestartGroup], highest[b.RestartGroup]
		if order := cmp.Compare(cmp.Or(gb, b.Priority), cmp.Or(ga, a.Priority)); order != 0 || ga+gb > 0 && a.RestartGroup != b.RestartGroup {
			return cmp.Or(order, cmp.Compare(a.RestartGroup, b.RestartGroup))
		}
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ServerID, b.ServerID))
	})
	return moves
}

func (e Env) newMove(s inventory.Server, sv *Survey, notBefore time.Time) Move {
	m := Move{ServerID: s.ID, Status: Left, Since: e.Now}
	e.describe(&m, s)
	if e.Job != nil {
		m.From = s.Host
		return m
	}
	// A failed evacuation leaves ERROR, and may have cleared the power state.
	records := sv.Records[s.ID]
	// So does a stale request that an earlier destination finds in its queue, though the guest runs on here.
	tried := (len(records) > 0 && !records[0].Landed() || rebuilding(s)) && s.Power != inventory.GuestShutdown
	m.WasRunning = s.State == inventory.Active || s.State == inventory.Error && (s.Power == inventory.GuestRunning || tried)
	// It has left this host before, and come back. A record that a dead destination left open then stays so for ever.
	if i := slices.IndexFunc(records, inventory.Migration.Landed); i >= 0 && !rebuilding(s) {
		m.Tracking.Base = records[i].ID
	}
	if notBefore.After(e.Now) {
		m.Tracking.NotBefore = notBefore
	}
	return m
}

func (e Env) track(m *Move, sv *Survey) {
	s, read := sv.Servers[m.ServerID]
	switch {
	case !read, m.Tracking.Settled && s.Host == m.Dest:
	case s.Host != sv.Host:
		e.arrive(m, s, sv)
	case m.Status == Moving:
		e.follow(m, s, sv)
	case m.Movable() && m.Tracking.Abandoned > 0 && !e.dark(m.Tracking.Undelivered):
		e.expectDelivery(m)
	case sv.live(*m) > 0:
		e.adopt(m, sv)
	case m.atRest() && !m.Tracking.Settled:
		e.classify(m, s, sv)
	}
	// Base moves only while nothing is open, and only when it saves reading old records.
	if t := &m.Tracking; m.atRest() && t.Base == 0 && t.Abandoned == 0 && sv.live(*m) == 0 {
		t.Base = sv.Newest
	}
}

// adopt follows an evacuation that someone else began, or that we have forgotten.
func (e Env) adopt(m *Move, sv *Survey) {
	t := &m.Tracking
	for _, r := range sv.records(*m) {
		if r.Open() {
			t.Base = r.ID - 1
		}
	}
	t.Seen, t.Accepted, t.SentAt, t.TakenAt, t.Settled, m.Dest = 0, true, e.Now, time.Time{}, false, ""
	m.Attempts = max(m.Attempts, 1)
	m.set(e.Now, Moving, reason.New("found-moving", "an evacuation was already under way"))
}

// recordLag is how long a server may show its new host before its record says done.
const recordLag = 10 * time.Second

// arrive ends the move of a server that has a new host.
func (e Env) arrive(m *Move, s inventory.Server, sv *Survey) {
	t := &m.Tracking
	if m.Status == Moving && (rebuilding(s) || sv.live(*m) > 0 && e.Now.Sub(t.SentAt) < recordLag) {
		return
	}
	m.Dest, t.ClaimedAt = s.Host, cmp.Or(t.ClaimedAt, sv.At)
	ours := (m.Status == Moving || m.Status == Stopping) && !t.ReadAt.IsZero()
	if actions := sv.Actions[m.ServerID]; startedSince(actions, t.ReadAt) && !OwnerStopped(actions) {
		// Its owner has had the last word.
		ours = false
	}
	switch {
	case s.Host == "":
		m.set(e.Now, Moved, reason.New("shelved", "it is %s and has no host", s.State))
	case s.State == inventory.Error:
		m.set(e.Now, Moved, reason.New("moved-in-error", "it is on %s, but in ERROR", s.Host).
			Fix("read its fault with `openstack server show SERVER`, then hard reboot it"))
	case ours && s.State == inventory.Active && (!m.WasRunning || overtook(sv.Actions[m.ServerID], t.ReadAt)):
		m.set(e.Now, Stopping, reason.New("stop-wins", "it is on %s, and is stopped there as its owner asked", s.Host))
	case len(t.Undelivered) > 0:
		m.set(e.Now, Moved, reason.New("moved", "%s on %s", stateWord(s.State), s.Host).
			Fix("when %s boots it may find the old request, fail it and mark the server ERROR, which leaves the guest alone; if it ran, then run `openstack server set --state active SERVER`", strings.Join(t.Undelivered, " or ")))
	default:
		m.set(e.Now, Moved, reason.New("moved", "%s on %s", stateWord(s.State), s.Host))
	}
}

func stateWord(s inventory.State) string {
	if s == inventory.Active {
		return "running"
	}
	return string(s)
}

// follow judges a move in flight whose server is still on the source.
func (e Env) follow(m *Move, s inventory.Server, sv *Survey) {
	t := &m.Tracking
	records := sv.records(*m)
	arrived := len(records) > t.Seen
	late := e.Now.Sub(t.SentAt) > e.Policy.Timeout
	switch {
	case !arrived && !t.Accepted:
		if sv.Began.Sub(t.SentAt) > e.Policy.LateRequests {
			e.fail(m, "the request never reached Nova")
		}
		return
	case arrived && sv.live(*m) > 0 && e.followDest(m, sv):
		return
	case sv.Failed(*m), sv.Ended(*m) && s.Task == "" && s.State == inventory.Error:
		e.fail(m, cmp.Or(sv.Causes[m.ServerID], "Nova gives no cause"))
		return
	case late && s.Task == "" && s.State == inventory.Error:
		t.Abandoned += max(sv.live(*m), 0)
		e.fail(m, "it was put into ERROR while its evacuation was stuck")
		return
	}
	switch {
	case late:
		m.Reason = reason.New("stuck", "its evacuation to %s has not ended after %s, and is not repeated while it could still finish",
			cmp.Or(m.Dest, "a host not yet chosen"), e.Policy.Timeout).
			Fix("check nova-conductor and the destination, where its guest may run already; once no rebuild and no guest of it runs there (`virsh list`), run `openstack server set --state error SERVER` and it is retried")
	case m.Dest != "":
		m.Reason = reason.New("rebuilding", "being rebuilt on %s", m.Dest)
	}
}

// followDest learns where a move is going, and gives it up if that host has stopped.
// The records must be newer than the stop, or the rebuild may have finished in between.
func (e Env) followDest(m *Move, sv *Survey) (abandoned bool) {
	t := &m.Tracking
	dests := sv.claimants(*m)
	if len(dests) > 0 {
		m.Dest, t.Suspects, t.ClaimedAt, t.TakenAt = dests[0], nil, cmp.Or(t.ClaimedAt, sv.At), cmp.Or(t.TakenAt, sv.At)
		offAt := e.Host(m.Dest).OffAt
		abandoned = len(dests) == 1 && (e.fenced(dests, sv.Began) || offAt.After(t.TakenAt) && offAt.Before(sv.Began))
	} else if holders, dispatched := sv.Holders[m.ServerID]; dispatched {
		// The request is in the queue of a host that Placement counts the server on. But
		// Placement also counts it on hosts of earlier failures, so all must have stopped.
		dests = slices.DeleteFunc(slices.Clone(holders), func(host string) bool {
			out := e.Host(host).OutSince
			return host == sv.Host || !out.IsZero() && out.Before(t.SentAt) || slices.Contains(t.Lost, host) || m.Dest != "" && host != m.Dest
		})
		t.Suspects, t.ClaimedAt = nil, cmp.Or(t.ClaimedAt, sv.At)
		if e.dark(dests) && len(dests) > 0 {
			t.Suspects = dests
		}
		if abandoned = len(dests) > 0 && e.fenced(dests, sv.Began); abandoned {
			t.Undelivered = slices.Concat(t.Undelivered, dests)
		}
	}
	if abandoned {
		t.Abandoned, t.Lost, t.Suspects = t.Abandoned+1, slices.Concat(t.Lost, dests), nil
		e.fail(m, "its destination "+strings.Join(dests, " or ")+" failed")
	}
	return abandoned
}

// expectDelivery follows an abandoned request again, because the host that has it in its queue is back.
func (e Env) expectDelivery(m *Move) {
	t := &m.Tracking
	t.Lost = slices.DeleteFunc(slices.Clone(t.Lost), func(host string) bool { return slices.Contains(t.Undelivered, host) })
	t.Abandoned, t.Undelivered, t.ClaimedAt, t.TakenAt, t.SentAt, m.Dest = t.Abandoned-1, nil, time.Time{}, time.Time{}, e.Now, ""
	m.set(e.Now, Moving, reason.New("redelivered", "its destination is back, and finds the request still in its queue"))
}

// schedulerSync outlasts scheduler_instance_sync_interval, within which Nova's filters still see a server on the host that it migrated from.
const schedulerSync = 130 * time.Second

// fail ends an attempt.
func (e Env) fail(m *Move, cause string) {
	t := &m.Tracking
	unplaced := strings.Contains(cause, "No valid host") || strings.Contains(cause, "NoValidHost")
	if unplaced && e.Now.Before(t.PatientUntil) {
		m.Attempts, t.NotBefore = 1, e.Now.Add(schedulerSync/10)
		m.set(e.Now, Queued, reason.New("scheduler-lags", "Nova found no valid host, but for up to 2 minutes it counts a member of a group on the host that it has left; trying again"))
		return
	}
	if m.Dest != "" && !slices.Contains(t.Tried, m.Dest) {
		t.Tried = append(slices.Clip(t.Tried), m.Dest)
	}
	kept := false
	if unplaced {
		t.Unplaced++
		// Before 2.96 the pin cannot be read, and shows only in this way.
		if kept = t.Away && e.Policy.Domains.From == DomainZones; kept {
			t.Kept++
			cause = fmt.Sprintf("Nova found no valid host outside zone %s, so it is probably pinned there, and that zone has no room for it", m.Home)
		}
		if to := e.Places[m.To].Zone; m.To != "" && to != e.Places[m.From].Zone {
			cause = fmt.Sprintf("Nova does not let it go to %s, probably because it is pinned to a zone other than %s", m.To, to)
		}
	}
	if m.Attempts >= e.Policy.Attempts || kept && t.Kept > 1 || m.To != "" && t.Unplaced > 0 {
		e.giveUp(m, cause)
		return
	}
	t.NotBefore = e.Now.Add(when.Doubled(time.Second, m.Attempts, time.Minute))
	m.set(e.Now, Queued, reason.New("retry", "attempt %d of %d failed: %s", m.Attempts, e.Policy.Attempts, cause))
}

func (e Env) giveUp(m *Move, cause string) {
	why := reason.New("gave-up", "%s failed, the last with: %s", reason.Count(m.Attempts, "attempt"), cause)
	if t := m.Tracking; e.Job != nil && (t.Kept > 0 || m.To != "" && t.Unplaced > 0) {
		e.settle(m, Failed, why.Fix("make room in its zone, or choose a host there; a drain with --force stops it"))
		return
	} else if e.Job != nil {
		e.settle(m, Failed, why.Fix("read the logs of nova-conductor and of nova-compute on %s, and run the command again; a drain with --force stops it", m.From))
		return
	}
	m.set(e.Now, Failed, why.Fix("it is restarted in place if its host returns, and tried again if more hosts have room; or mend the cause and run `lifeboat host recover HOST`"))
}

// notSentWait paces requests that Nova never saw, which cost no attempt.
const notSentWait = 5 * time.Second

// lost reports that a request may yet reach Nova, or have reached it.
func lost(err error) bool {
	return err != nil && !slices.ContainsFunc([]error{inventory.ErrNotSent, inventory.ErrDenied, inventory.ErrRefused, inventory.ErrNotFound},
		func(kind error) bool { return errors.Is(err, kind) })
}

// Answered returns the moves after Nova's answer to a command.
func Answered(e Env, moves []Move, c Command, err error) []Move {
	i := slices.IndexFunc(moves, func(m Move) bool { return m.ServerID == c.ServerID && m.Tracking.SentAt.Equal(c.Sent) })
	if i < 0 || c.Verb == Unlock || c.Verb == Abort || c.Verb == Confirm {
		return moves
	}
	moves = slices.Clone(moves)
	m := &moves[i]
	switch {
	case c.Verb == Stop && e.Job != nil && m.Status == Stopping && m.Tracking.Nudges == 1 && errors.Is(err, inventory.ErrRefused):
		// Its owner may have stopped it first, and then it is not ours to start again.
		m.Tracking.ReadAt = time.Time{}
	case !c.Verb.Moves():
		if c.Verb == HardReboot && !lost(err) {
			m.Tracking.NotBefore = c.Sent.Add(nudgeWait)
		}
		if err != nil && (m.Status == Restarting || m.Status == Stopping) {
			m.Reason = reason.New("request-failed", "%s failed: %v", c.Verb, err)
		}
	case m.Status != Moving:
	case err == nil:
		m.Tracking.Accepted = true
		if e.Job != nil {
			m.Tracking.AnsweredAt = e.Now
		}
	case e.Job != nil && errors.Is(err, inventory.ErrDenied):
		e.giveUp(m, err.Error())
	case errors.Is(err, inventory.ErrNotSent), errors.Is(err, inventory.ErrDenied):
		m.Attempts--
		m.Tracking.NotBefore = e.Now.Add(notSentWait)
		m.set(e.Now, Queued, reason.New("not-sent", "%v", err))
	case errors.Is(err, inventory.ErrRefused) && m.Attempts > 1:
		// One refusal can be a race with a change of state; two are Nova's answer.
		e.giveUp(m, err.Error())
	case errors.Is(err, inventory.ErrRefused), errors.Is(err, inventory.ErrNotFound):
		e.fail(m, err.Error())
	default:
		m.Reason = reason.New("no-reply", "Nova's answer was lost (%v); it is sent again only if no move appears within %s", err, e.Policy.LateRequests)
	}
	return moves
}

// Reopen returns the moves for a host that has failed again before its incident closed.
func Reopen(now time.Time, moves []Move) []Move {
	moves = slices.Clone(moves)
	for i := range moves {
		if m := &moves[i]; m.Tracking.Settled || m.Status == Restarting || m.Status == Restarted {
			m.Tracking.Settled, m.Tracking.ReadAt, m.Tracking.Awaited, m.Attempts = false, time.Time{}, time.Time{}, 0
			m.set(now, Left, reason.New("failed-again", "its host fell silent again"))
		}
	}
	return moves
}

// Recheck returns the moves with each guest that was found running, or started, to be asked about again.
func Recheck(moves []Move) []Move {
	moves = slices.Clone(moves)
	for i := range moves {
		if m := &moves[i]; m.WasRunning && (m.Status == Restarted || m.Reason.Code == codeStillRunning) {
			m.Tracking.Settled = false
		}
	}
	return moves
}

// Retry returns the moves with fresh attempts for those that had used theirs.
func Retry(now time.Time, moves []Move) []Move {
	moves = slices.Clone(moves)
	for i := range moves {
		if m := &moves[i]; m.Status == Failed {
			m.Attempts, m.Tracking.Settled = 0, false
			m.set(now, Queued, reason.New("queued", "an operator asked for new attempts"))
		}
	}
	return moves
}
