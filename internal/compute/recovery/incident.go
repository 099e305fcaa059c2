// Package recovery decides a failed host's next step. It does no I/O.
package recovery

import (
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// Phase is how far a recovery has come.
type Phase string

// The phases, in their usual order. Healthy ends the incident.
const (
	Suspect   Phase = "suspect"
	Fencing   Phase = "fencing"
	Fenced    Phase = "fenced"
	Moving    Phase = "moving"
	Moved     Phase = "moved"
	Rejoining Phase = "rejoining"
	Healthy   Phase = "healthy"
)

// Incident is the stored record of one failure of one host.
type Incident struct {
	ID     string    `json:"id"`
	Host   string    `json:"host"`
	Phase  Phase     `json:"phase"`
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed,omitzero"`
	DryRun bool      `json:"dry_run,omitempty"`
	Steps  []Step    `json:"steps"`
	// StepsDropped counts steps cut from the middle to bound the record.
	StepsDropped int         `json:"steps_dropped,omitempty"`
	Servers      []move.Move `json:"servers"`
}

// Step is one line of an incident's timeline.
type Step struct {
	At    time.Time `json:"at"`
	Phase Phase     `json:"phase"`
	reason.Reason
}
