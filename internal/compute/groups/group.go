// Package groups judges server groups against their policies. It does no I/O.
package groups

import (
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
)

// Report is one group, and whether its policy is met.
type Report struct {
	ID string `json:"id"`
	// GroupSpec is the group's own, even while it is relaxed.
	inventory.GroupSpec
	ProjectID string   `json:"project_id"`
	UserID    string   `json:"user_id"`
	Members   []Member `json:"members"`
	Met       bool     `json:"met"`
	// Why is set when the policy is not met.
	Why reason.Reason `json:"why,omitzero"`
	// Override is the latest, and Change the latest update.
	Override *Override `json:"override,omitempty"`
	Change   *Change   `json:"change,omitempty"`
}

// Member is one server of a group.
type Member struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Host string `json:"host"`
}

// Override is one spell during which a hard policy was set aside.
type Override struct {
	GroupID  string              `json:"group_id"`
	Original inventory.GroupSpec `json:"original"`
	By       string              `json:"by"`
	// For is the ID of the job or incident.
	For string    `json:"for,omitempty"`
	At  time.Time `json:"at"`
	// Restored is zero while the override is open.
	Restored time.Time `json:"restored,omitzero"`
	// Trouble says why the database could not be changed.
	Trouble reason.Reason `json:"trouble,omitzero"`
}

// Change is one update of a group.
type Change struct {
	By   string              `json:"by"`
	At   time.Time           `json:"at"`
	From inventory.GroupSpec `json:"from"`
	To   inventory.GroupSpec `json:"to"`
}

// Update asks to change a group. Nil fields stay as they are, but a rule goes when the policy leaves anti-affinity.
type Update struct {
	// Group is an ID or a name.
	Group  string                 `json:"group"`
	Name   *string                `json:"name,omitempty"`
	Policy *inventory.GroupPolicy `json:"policy,omitempty"`
	// MaxPerHost removes the rule when it points to zero.
	MaxPerHost *int `json:"max_server_per_host,omitempty"`
	// Force accepts a hard policy that the members' present hosts break.
	Force bool `json:"force,omitempty"`
}

// The codes of refusals that are not conflicts with the present state.
const (
	NoSuchGroup = "no-such-group"
	BadUpdate   = "bad-update"
	NoDatabase  = "no-database"
)
