// Package provision holds the provisioning address on one node at a time, and
// runs the services that belong to it.
package provision

import (
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// State is what one node is doing.
type State string

// The states.
const (
	// Standby waits for the lease.
	Standby State = "standby"
	// Claiming has the lease, and is making sure that nobody else has the address.
	Claiming State = "claiming"
	Holding  State = "holding"
	// Stopping is ending its services, and may still have the address.
	Stopping State = "stopping"
	// Watching is a dry run.
	Watching State = "watching"
)

// Status is one node's view of the provisioning address.
type Status struct {
	At time.Time `json:"at"`
	// Address is the provisioning address with its prefix.
	Address string `json:"address"`
	// Holder is the node that holds the lease, or empty if none is known to.
	Holder string `json:"holder,omitempty"`
	Term   uint64 `json:"term"`
	// Renewed is when this node last saw the holder renew the lease.
	Renewed time.Time `json:"renewed,omitzero"`

	Node      string    `json:"node"`
	Interface string    `json:"interface"`
	State     State     `json:"state"`
	Since     time.Time `json:"since"`
	// Gate is false where nftables is missing, and only the address's lifetime ends it.
	Gate bool `json:"gate"`
	// Problems keep this node from holding the address, or from serving on it.
	Problems []reason.Reason `json:"problems,omitempty"`
	Warnings []reason.Reason `json:"warnings,omitempty"`
	Services []Service       `json:"services,omitempty"`
	// Handovers are the latest few, newest first.
	Handovers []role.Incident `json:"handovers,omitempty"`
}

// Service is something that the holder runs or fetches.
type Service struct {
	// Kind is http, dhcp, command or image.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Up means running or, for an image, that a version is in place.
	Up       bool   `json:"up"`
	Detail   string `json:"detail"`
	Restarts int    `json:"restarts"`
	// Problem is why it is not up, or what is amiss although it is.
	Problem reason.Reason `json:"problem,omitzero"`
}
