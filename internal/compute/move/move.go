// Package move is the mover: it decides which servers leave a host and when,
// and follows each to its end. It does no I/O.
package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// Status is where one server's recovery stands.
type Status string

const (
	// Queued servers can move, and wait only for their turn.
	Queued Status = "queued"
	// Waiting servers will move when their reason clears.
	Waiting Status = "waiting"
	// Moving servers have a request that was sent, or may have been, and has not ended.
	Moving Status = "moving"
	// Stopping servers landed after their owner asked for a stop.
	Stopping Status = "stopping"
	// Moved servers are on another host.
	Moved Status = "moved"
	// Left servers stay on the host. Those that ran are restarted when it returns.
	Left Status = "left"
	// Failed servers have used up their attempts.
	Failed Status = "failed"
	// Restarting servers are being started on the host, which has returned.
	Restarting Status = "restarting"
	// Restarted servers run on the host again.
	Restarted Status = "restarted"
	// Stopped servers could not leave a host that is being drained by force.
	Stopped Status = "stopped"
	// Deleted servers were deleted by their owner.
	Deleted Status = "deleted"
)

// Move is the stored record of one server in one incident.
type Move struct {
	ServerID string `json:"server_id"`
	Name     string `json:"name"`
	Priority int    `json:"priority"`
	// RestartGroup names the servers that move together when restarts are ordered.
	RestartGroup string `json:"restart_group,omitempty"`
	// WasRunning is saved first, because Nova forgets it once a move fails.
	WasRunning bool          `json:"was_running"`
	Status     Status        `json:"status"`
	Reason     reason.Reason `json:"reason"`
	Since      time.Time     `json:"since"` // when Status last changed
	// Method is empty for an evacuation. From is set for the other moves, whose source lives.
	Method Verb   `json:"method,omitempty"`
	From   string `json:"from,omitempty"`
	// To is the only host that it may go to.
	To string `json:"to,omitempty"`
	// Home is its fault domain.
	Home     string   `json:"home,omitempty"`
	Dest     string   `json:"dest,omitempty"`
	Attempts int      `json:"attempts"`
	Tracking Tracking `json:"tracking,omitzero"`
}

// Tracking is what the mover needs to pick a move up after a restart.
type Tracking struct {
	// Base is a migration ID. Nova's records up to it are history.
	Base int64 `json:"base,omitempty"`
	// Seen counts the server's records above Base just before the latest request.
	// One more shows that the request arrived.
	Seen int `json:"seen,omitempty"`
	// Abandoned counts its records that Nova leaves open though nothing works on them.
	Abandoned int `json:"abandoned,omitempty"`
	// Lost lists the destinations that died under it.
	Lost []string `json:"lost,omitempty"`
	// Tried lists the destinations of failed attempts.
	Tried []string `json:"tried,omitempty"`
	// Suspects are silent hosts, one of which has the request in its queue.
	Suspects []string `json:"suspects,omitempty"`
	// Undelivered are suspects that were fenced. One would still find that request when it boots.
	Undelivered []string `json:"undelivered,omitempty"`

	SentAt   time.Time `json:"sent_at,omitzero"`
	Accepted bool      `json:"accepted,omitempty"`
	// ClaimedAt is when Placement was first known to count it at its destination.
	ClaimedAt time.Time `json:"claimed_at,omitzero"`
	// TakenAt is when its destination was first known to have taken the request from its queue.
	TakenAt time.Time `json:"taken_at,omitzero"`
	// ReadAt is the server's updated time, on Nova's clock, in the read that led to
	// our first request. It is zero if we have sent none.
	ReadAt time.Time `json:"read_at,omitzero"`
	// Fits counts the hosts that had room at the latest request.
	Fits int `json:"fits,omitempty"`

	NotBefore time.Time `json:"not_before,omitzero"`
	// BusySince is when it was first seen with a task that is not ours.
	BusySince time.Time `json:"busy_since,omitzero"`
	// Awaited is since when its restart in place has been held up.
	Awaited time.Time `json:"awaited,omitzero"`
	// Nudges counts the starts, reboots or stops sent since Status last changed.
	Nudges int `json:"nudges,omitempty"`
	// StoppedAfter is set, on Nova's clock, for a server found stopped after its host's
	// outage. It was running if Nova itself stopped it after this.
	StoppedAfter time.Time `json:"stopped_after,omitzero"`
	// StopAsked means that its owner asked for a stop that the dead host cannot carry out.
	StopAsked bool `json:"stop_asked,omitempty"`
	// Unlocks counts the requests to remove another tool's lock.
	Unlocks int `json:"unlocks,omitempty"`
	// Booted is set, on Nova's clock, when all that is known of that outage is the boot that ended it.
	Booted time.Time `json:"booted,omitzero"`
	// Away means that its home domain had no room at the latest request.
	Away bool `json:"away,omitempty"`
	// Unplaced counts the requests for which Nova found no valid host, and Kept those of them that were Away.
	Unplaced int `json:"unplaced,omitempty"`
	Kept     int `json:"kept,omitempty"`
	// Relax is the group whose policy must be set aside for the move, as of RelaxAt.
	Relax   string    `json:"relax,omitempty"`
	RelaxAt time.Time `json:"relax_at,omitzero"`
	// AnsweredAt is when Nova accepted the latest migration, and Record is its record of it.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	Record     int64     `json:"record,omitempty"`
	// PatientUntil is set, for a job's member of an anti-affinity group, to when Nova's scheduler must have caught up.
	PatientUntil time.Time `json:"patient_until,omitzero"`
	// Hopeful means that the only room is on a host that has fallen silent, and may be back in a moment.
	Hopeful bool `json:"hopeful,omitempty"`
	// Aborted means that Nova was asked to give the migration up.
	Aborted bool `json:"aborted,omitempty"`
	// Settled means that the host is back and nothing more will be done for the server.
	Settled bool `json:"settled,omitempty"`
}

func (m *Move) set(now time.Time, status Status, why reason.Reason) {
	if m.Status != status {
		m.Status, m.Since, m.Tracking.Nudges = status, now, 0
	}
	m.Reason = why
}

// Gone reports that the server has left the host for good.
func (m Move) Gone() bool { return m.Status == Moved || m.Status == Deleted }

// atRest reports that the server is on the host, with no request of ours under way.
func (m Move) atRest() bool {
	return m.Status == Queued || m.Status == Waiting || m.Status == Left || m.Status == Failed
}

// Movable reports that the server would leave its host, given room.
func (m Move) Movable() bool {
	return m.Status == Queued || m.Status == Waiting && m.Reason.Code == placement.NoRoom
}

// InFlight reports that Nova has, or may have, an open record for the server.
// Its source must not boot, or Nova's cleanup would destroy the guest.
func (m Move) InFlight() bool {
	return m.Status == Moving || m.Tracking.Abandoned > 0 && m.Movable()
}

// BoundFor returns the known hosts, other than its own, that could still rebuild the server.
func (m Move) BoundFor() []string {
	switch t := m.Tracking; {
	case m.Status == Moving && m.Dest != "":
		return append(slices.Clip(t.Undelivered), m.Dest)
	case m.Status == Moving:
		return slices.Concat(t.Undelivered, t.Suspects)
	case m.Status == Queued:
		return t.Undelivered
	}
	// With no room elsewhere, the best hope is that the old request is carried out after all.
	return nil
}

// Unfinished reports that there is more to do for the server, now or when its host returns.
func (m Move) Unfinished() bool {
	switch {
	case m.Gone() || m.Tracking.Settled:
		return false
	case m.Status == Left:
		return m.WasRunning
	}
	return true
}

// relaxAskLasts lets a request to relax a policy lapse, when its move is held up.
const relaxAskLasts = 30 * time.Second

// Relaxes returns the group whose policy the move needs set aside just now, if any.
// Nova checks the policy again at the destination, so that lasts until the move ends or is stuck.
func (m Move) Relaxes(now time.Time, timeout time.Duration) string {
	if t := m.Tracking; m.Status == Queued && now.Sub(t.RelaxAt) < relaxAskLasts || m.Status == Moving && now.Sub(t.SentAt) <= timeout {
		return t.Relax
	}
	return ""
}

// Outcome counts moves by status, such as "9 moved, 1 restarted".
func Outcome(moves []Move) string {
	var parts []string
	for _, s := range []Status{Moved, Restarted, Moving, Stopping, Restarting, Queued, Waiting, Failed, Stopped, Left, Deleted} {
		if n := Count(moves, Is(s)); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, s))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// Count counts the moves that match.
func Count(moves []Move, match func(Move) bool) int {
	n := 0
	for _, m := range moves {
		if match(m) {
			n++
		}
	}
	return n
}

// Is matches one status.
func Is(s Status) func(Move) bool { return func(m Move) bool { return m.Status == s } }

// Command is one request to Nova about one server.
type Command struct {
	Verb     Verb
	ServerID string
	Dest     string
	// Record is the migration to abort.
	Record int64
	// Sent tells this request from a later one for the same server.
	Sent time.Time
}

// Verb is what a Command asks.
type Verb string

// The verbs. Only Evacuate is unsafe to repeat: Nova refuses a migration while one is under way.
const (
	Evacuate   Verb = "evacuate"
	Start      Verb = "start"
	Stop       Verb = "stop"
	HardReboot Verb = "reboot"
	Unlock     Verb = "unlock"
	// These need a living source.
	LiveMigrate Verb = "live-migrate"
	ColdMigrate Verb = "cold-migrate"
	Confirm     Verb = "confirm"
	Abort       Verb = "abort"
)

// Moves reports that the verb takes a server to another host.
func (v Verb) Moves() bool { return v == Evacuate || v == LiveMigrate || v == ColdMigrate }

// Action returns Nova's name for a move in a server's actions.
func (v Verb) Action() string {
	return cmp.Or(map[Verb]string{LiveMigrate: "live-migration", ColdMigrate: "migrate"}[v], string(Evacuate))
}
