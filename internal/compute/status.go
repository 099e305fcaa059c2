package compute

import (
	"time"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// Status is the controller's view at one moment. Times are in UTC.
type Status struct {
	At     time.Time `json:"at"`
	Leader string    `json:"leader"`
	DryRun bool      `json:"dry_run"`
	// Armed is false during a dry run, a pause of all hosts, or any hold.
	Armed bool `json:"armed"`
	// Observed is when Nova last answered; zero if it never has.
	Observed time.Time `json:"observed,omitzero"`
	// Holds stop all new fencing.
	Holds []reason.Reason `json:"holds"`
	// Warnings are troubles that belong to no single host.
	Warnings []reason.Reason `json:"warnings"`
	Pauses   []Pause         `json:"pauses"`
	// Hosts lists trouble first, then by name.
	Hosts []HostStatus `json:"hosts"`
	// Jobs are the open ones, oldest first.
	Jobs []maintenance.Job `json:"jobs"`
	// Displaced servers are outside their home fault domain.
	Displaced []maintenance.Displaced `json:"displaced"`
	// Crashed guests are being restarted, or have been given up.
	Crashed []guests.Crash `json:"crashed"`
	// Relaxed groups have their policy set aside just now.
	Relaxed []groups.Override `json:"relaxed"`
}

// Pause is an operator's request to leave a host, or all hosts, alone.
type Pause struct {
	Host  string    `json:"host,omitempty"` // empty for all hosts
	By    string    `json:"by"`
	At    time.Time `json:"at"`
	Until time.Time `json:"until,omitzero"` // zero until resumed
}

// HostState is an open incident's recovery.Phase, or one of the states below.
type HostState string

// The states of a host with no open incident.
const (
	Healthy  HostState = "healthy"
	Unknown  HostState = "unknown"
	Suspect  HostState = "suspect"
	Degraded HostState = "degraded"
	Held     HostState = "held"
	Down     HostState = "down"     // failed, with nothing to recover
	Disabled HostState = "disabled" // alive, and disabled or forced down in Nova
)

// HostStates lists every state that a host can show.
var HostStates = []HostState{
	Healthy, Unknown, Suspect, Degraded, Held, Down, Disabled,
	HostState(recovery.Fencing), HostState(recovery.Fenced), HostState(recovery.Moving),
	HostState(recovery.Moved), HostState(recovery.Rejoining),
}

// Condition says why a host takes no servers, when that is Lifeboat's doing.
type Condition string

// The first four follow a recovery, and the rest planned work.
const (
	Failed        Condition = "failed"
	Evacuating    Condition = "evacuating"
	Evacuated     Condition = "evacuated"
	CleaningUp    Condition = "cleaning-up"
	Locked        Condition = "locked"
	Draining      Condition = "draining"
	InMaintenance Condition = "maintenance"
)

// Conditions lists every condition.
var Conditions = []Condition{Failed, Evacuating, Evacuated, CleaningUp, Locked, Draining, InMaintenance}

// HostStatus is one host's row.
type HostStatus struct {
	Name string `json:"name"`
	Zone string `json:"zone"`
	// Domain is its fault domain, if it has one.
	Domain    string    `json:"domain,omitempty"`
	State     HostState `json:"state"`
	Condition Condition `json:"condition,omitempty"`
	// Lock is set while the host is locked or in maintenance.
	Lock  *maintenance.Lock `json:"lock,omitempty"`
	Since time.Time         `json:"since"`
	// Next names the step that comes next, such as "fence"; empty if none.
	Next string        `json:"next,omitempty"`
	Why  reason.Reason `json:"why,omitzero"`
	// Warnings say what would hinder a recovery, such as a BMC that does not answer.
	Warnings []reason.Reason `json:"warnings,omitempty"`
	// Protected is true when the host has a fence device that answers.
	Protected bool      `json:"protected"`
	Witnesses Witnesses `json:"witnesses"`
	Incident  string    `json:"incident,omitempty"`
	// Servers is set while an incident is open, and for a host that is down.
	Servers []move.Move `json:"servers,omitempty"`
}

// Witnesses is what each witness last said of a host.
type Witnesses struct {
	Heartbeat Sign        `json:"heartbeat"`
	Probe     Sign        `json:"probe"`
	Power     fence.Power `json:"power"`
}

// Sign is what one witness says.
type Sign string

// A witness that has never been seen working says NoSign.
const (
	Alive  Sign = "alive"
	Silent Sign = "silent"
	NoSign Sign = "unknown"
)

// Event tells of one recorded change to an incident: a new step, or a server's new status.
type Event struct {
	Incident string        `json:"incident"`
	Host     string        `json:"host"`
	Opened   time.Time     `json:"opened"` // when the host fell silent
	Step     recovery.Step `json:"step"`
	// Entered is true when the step began its phase, or the server its status.
	Entered bool `json:"entered,omitempty"`
	// Server is set when the event is about one server. Step then holds its reason.
	Server *move.Move `json:"server,omitempty"`
	// Servers are all of the incident's, as recorded with the event. They must not be changed.
	Servers []move.Move `json:"-"`
}

// PowerRequest is what an operator asks of a host's supply.
type PowerRequest string

// The requests of Controller.Power.
const (
	PowerStatus PowerRequest = "status"
	PowerOn     PowerRequest = "on"
	PowerOff    PowerRequest = "off"
	// PowerTrust reads, after forgetting that the device was caught lying.
	PowerTrust PowerRequest = "trust"
)
