// Package guests decides what to do for a guest that went down on a living host. It does no I/O.
package guests

import (
	"time"

	"lifeboat/internal/reason"
)

// Crash is the stored record of a guest that has crashed lately.
type Crash struct {
	ServerID string `json:"server_id"`
	Name     string `json:"name"`
	Host     string `json:"host"`
	// At is when its latest crash was noticed.
	At       time.Time     `json:"at"`
	Restarts int           `json:"restarts"`
	GaveUp   bool          `json:"gave_up,omitempty"`
	Why      reason.Reason `json:"why"`
}
