// Package maintenance decides planned work on living hosts: locks, drains and other jobs of migrations. It does no I/O.
package maintenance

import (
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// Kind is what a job is for.
type Kind string

// The kinds, with what their subject names.
const (
	Drain   Kind = "drain"   // a host
	Release Kind = "release" // a host
	Move    Kind = "move"    // a server
	Heal    Kind = "heal"    // a server group
	Return  Kind = "return"  // nothing: only the daemon starts it
)

// Options are an operator's choices for one job. Zero values mean the defaults.
type Options struct {
	// Parallel bounds the moves in flight.
	Parallel int `json:"parallel,omitempty"`
	// Timeout is when one live migration is aborted.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// Force stops the running servers that a drain cannot move.
	Force bool `json:"force,omitempty"`
	// IgnoreGroupPolicy relaxes a hard group's policy for a server that could not move otherwise.
	IgnoreGroupPolicy bool `json:"ignore_group_policy,omitempty"`
}

// The defaults and limits of Options.
const (
	DefaultParallel = 8
	MaxParallel     = 64
	DefaultTimeout  = 30 * time.Minute
)

// Request asks for a job.
type Request struct {
	Kind Kind `json:"kind"`
	// Subject is a name or an ID.
	Subject string `json:"subject"`
	// To is the destination of a Move.
	To string `json:"to,omitempty"`
	// BringBack makes a Release return the servers that the host's drains moved.
	BringBack bool `json:"bring_back,omitempty"`
	Options
	// Digest, if set, refuses the request unless its plan still has this digest.
	Digest string `json:"digest,omitempty"`
}

// Plan is what a request would do now.
type Plan struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"` // the full name
	// Locks and Unlocks say what happens to the host first.
	Locks   bool   `json:"locks,omitempty"`
	Unlocks bool   `json:"unlocks,omitempty"`
	Steps   []Step `json:"steps"`
	// Blockers refuse the job. One about a server has its name as Subject.
	Blockers []reason.Reason `json:"blockers"`
	// Digest changes when a server would be dealt with in another way, but not with a mere estimate.
	Digest string `json:"digest"`
}

// Step is what a plan does with one server.
type Step struct {
	ServerID string `json:"server_id"`
	Name     string `json:"name"`
	Action   Action `json:"action"`
	From     string `json:"from"`
	// To is an estimate, unless a rule or the operator names the host.
	To string `json:"to,omitempty"`
	// Why explains a stop or a stay, or warns of a move's side effect.
	Why reason.Reason `json:"why,omitzero"`
}

// Action is the verb of a step.
type Action string

// The actions.
const (
	LiveMigrate        = Action(move.LiveMigrate)
	ColdMigrate        = Action(move.ColdMigrate)
	Stop               = Action(move.Stop)
	Start              = Action(move.Start)
	Stay        Action = "stay"
	Blocked     Action = "blocked"
)

// Job is the stored record of one piece of planned work.
type Job struct {
	ID      string `json:"id"`
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject,omitempty"`
	// Group is the ID of the one that a Heal is for.
	Group  string    `json:"group,omitempty"`
	By     string    `json:"by"`
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed,omitzero"`
	Options
	CancelledBy string `json:"cancelled_by,omitempty"`
	// Why says what an open job waits for, if anything, and how a closed one ended.
	Why reason.Reason `json:"why,omitzero"`
	// Done means that a closed job did all that it was asked.
	Done    bool        `json:"done"`
	Servers []move.Move `json:"servers"`
}
