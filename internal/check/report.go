// Package check says, before anything fails, what would not recover and why.
// It changes nothing, and takes its rules from the roles themselves.
package check

import (
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// Report is the result of one check. No list in it is nil.
type Report struct {
	// At is when the check began, in UTC. It is zero while a daemon has not finished its first.
	At   time.Time     `json:"at,omitzero"`
	Took time.Duration `json:"took_ns"`
	// Daemon names the daemon that made the check. It is empty if the command did.
	Daemon string `json:"daemon,omitempty"`
	// Config is a digest of the settings that were checked, less their secrets.
	Config string `json:"config,omitempty"`
	// Findings lists trouble first.
	Findings []Finding `json:"findings"`
	// Compute is nil without that role, or if the cloud could not be read.
	Compute *Cloud `json:"compute,omitempty"`
}

// Severity says whether a finding fails the check.
type Severity string

// A Note is something that someone chose, or that nobody can change.
const (
	Trouble Severity = "trouble"
	Note    Severity = "note"
)

// Kind is what the subjects of a finding are.
type Kind string

// A finding about the Setup as a whole has no subjects.
const (
	Setup   Kind = "setup"
	Hosts   Kind = "host"
	Servers Kind = "server"
	Domains Kind = "domain"
	Groups  Kind = "group" // of a router
	Actions Kind = "action"
)

// Finding is one cause, with all that it affects.
type Finding struct {
	// Role is empty for the daemon as a whole.
	Role     role.Name `json:"role,omitempty"`
	Severity Severity  `json:"severity"`
	Code     string    `json:"code"`
	Text     string    `json:"text"`
	Remedy   string    `json:"remedy,omitempty"`
	Kind     Kind      `json:"kind"`
	// Count counts the subjects. The report that a daemon keeps lists only the first of them.
	Count    int       `json:"count"`
	Subjects []Subject `json:"subjects"`
}

// Subject is one thing that a finding affects.
type Subject struct {
	Name string `json:"name"`
	// ID and Host are set for a server.
	ID   string `json:"id,omitempty"`
	Host string `json:"host,omitempty"`
	// Detail is what holds for this subject alone, such as its BMC's answer.
	Detail string `json:"detail,omitempty"`
}

// Cloud is what was found of the compute role.
type Cloud struct {
	// Hosts and Domains are sorted by name.
	Hosts   []Host   `json:"hosts"`
	Domains []Domain `json:"domains"`
	// Servers is sorted by host and name. It is empty in the report that a daemon keeps.
	Servers []Server `json:"servers"`
	// Tally counts all servers.
	Tally Tally `json:"tally"`
	// Advice holds notes on what nothing speaks against, but nobody has proved. A new cloud starts with them.
	Advice []Finding `json:"advice,omitempty"`
}

// Protection is what would become of a server if its host failed now.
type Protection string

// An Excluded server stays down by someone's choice, and an Unprotected one against it.
const (
	Protected   Protection = "protected"
	Excluded    Protection = "excluded"
	Unprotected Protection = "unprotected"
)

// Tally counts servers by protection.
type Tally struct {
	Protected   int `json:"protected"`
	Excluded    int `json:"excluded"`
	Unprotected int `json:"unprotected"`
}

// Server is one server's prospects.
type Server struct {
	ID         string     `json:"id"`
	Name       string     `json:"name"`
	Host       string     `json:"host"`
	Protection Protection `json:"protection"`
	// Why is zero for a protected server, unless its recovery has a price.
	Why reason.Reason `json:"why,omitzero"`
}

// Host is one compute host's prospects.
type Host struct {
	Name   string `json:"name"`
	Zone   string `json:"zone"`
	Domain string `json:"domain,omitempty"`
	// Device names its fence devices. It is empty without an entry.
	Device string `json:"device,omitempty"`
	// Proved says that a power-off test has shown its first level to be its own.
	Proved    bool        `json:"proved"`
	Power     fence.Power `json:"power"`
	Witnesses Witnesses   `json:"witnesses"`
	// Protected is true if a failure of it would be noticed, fenced and recovered.
	Protected bool   `json:"protected"`
	Detect    Detect `json:"detect"`
	// Free is its free room by resource class. It is empty if it takes no servers, or Placement may not be read.
	Free inventory.Resources `json:"free,omitempty"`
	// Tally counts its servers, and Stranded those that would find no room if it failed.
	Tally    Tally `json:"tally"`
	Stranded int   `json:"stranded"`
}

// Witnesses says which of a host's work.
type Witnesses struct {
	Heartbeat bool `json:"heartbeat"`
	// Probes counts its addresses that have answered one. It is zero while none answers.
	Probes  int  `json:"probes"`
	BMC     bool `json:"bmc"`
	Packets bool `json:"packets"`
}

// Detect is about how long it takes to find a host failed. Zero means never.
type Detect struct {
	PowerLoss time.Duration `json:"power_loss_ns"`
	Hang      time.Duration `json:"hang_ns"`
}

// Domain is what the loss of a whole fault domain would come to.
type Domain struct {
	Name  string `json:"name"`
	Hosts int    `json:"hosts"`
	// Servers counts those that run or would be moved, and Stranded those of them that would find no room.
	Servers  int `json:"servers"`
	Stranded int `json:"stranded"`
	// Down counts the running servers that would stay down, whatever the cause. Unsure counts
	// those that Lifeboat would try to recover, though a finding stands against them or their host.
	Down   int `json:"down"`
	Unsure int `json:"unsure"`
	// Held says why Lifeboat would wait for an operator.
	Held reason.Reason `json:"held,omitzero"`
}

// Troubled reports that the check has failed.
func (r Report) Troubled() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Trouble })
}
