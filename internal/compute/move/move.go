// Package move is the mover: it decides which servers leave a host and when,
// and follows each to its end. It does no I/O.
package move

import (
	"time"

	"lifeboat/internal/reason"
)

// Status is where one server's recovery stands.
type Status string

const (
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
	// Deleted servers were deleted by their owner.
	Deleted Status = "deleted"
)

// Move is the stored record of one server in one incident.
type Move struct {
	ServerID string `json:"server_id"`
	Name     string `json:"name"`
	Priority int    `json:"priority"`
	// WasRunning is saved first, because Nova forgets it once a move fails.
	WasRunning bool          `json:"was_running"`
	Status     Status        `json:"status"`
	Reason     reason.Reason `json:"reason"`
	Since      time.Time     `json:"since"` // when Status last changed
	Dest       string        `json:"dest,omitempty"`
	Attempts   int           `json:"attempts"`
	Tracking   Tracking      `json:"tracking,omitzero"`
}

// Tracking is what the mover needs to pick a move up after a restart.
type Tracking struct {
	SentAt time.Time `json:"sent_at,omitzero"`
}
