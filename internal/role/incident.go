package role

import (
	"time"

	"lifeboat/internal/reason"
)

// Name is a role's key in the config file.
type Name string

// The roles.
const (
	Compute   Name = "compute"
	Router    Name = "router"
	Provision Name = "provision"
)

// Incident is the record of one failover or handover.
type Incident struct {
	ID   string `json:"id"`
	Role Name   `json:"role"`
	// Subject is what moved, such as a VRRP group or an address.
	Subject string    `json:"subject"`
	Opened  time.Time `json:"opened"`
	Closed  time.Time `json:"closed,omitzero"`
	// Outcome says in a few words how it ended, or how it stands.
	Outcome string `json:"outcome"`
	DryRun  bool   `json:"dry_run,omitempty"`
	Steps   []Step `json:"steps"`
}

// Step is one line of a timeline.
type Step struct {
	At time.Time `json:"at"`
	reason.Reason
}
