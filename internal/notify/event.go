package notify

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// Kind is what an event is about.
type Kind string

// An Incident is a compute host's, a Failover the router role's, and a Handover the provision role's.
const (
	Incident Kind = "incident"
	Job      Kind = "job"
	Failover Kind = "failover"
	Handover Kind = "handover"
)

// Kinds lists every kind.
var Kinds = []Kind{Incident, Job, Failover, Handover}

// Event is the body of a notification.
type Event struct {
	// ID is the same at each try, and from each replica.
	ID   string    `json:"id"`
	Kind Kind      `json:"kind"`
	At   time.Time `json:"at"`
	Node string    `json:"node"`
	// Record is the ID of the incident or job, and Subject the host, server, group, session or address.
	Record  string `json:"record"`
	Subject string `json:"subject"`
	// State is an incident's phase, or one of the states below.
	State  string        `json:"state"`
	Reason reason.Reason `json:"reason"`
	DryRun bool          `json:"dry_run"`
	// Down is set while an incident leaves servers down that ran.
	Down *Down `json:"down,omitempty"`
	// Text says it all in a line for chat, with &, < and > escaped.
	Text string `json:"text"`
}

// The states of all but incidents. A job closes as done or failed.
const (
	opened = "opened"
	closed = "closed"
	done   = "done"
	failed = "failed"
)

// chat keeps a tenant's name for a server from becoming a link, a line of its own or a call to a whole channel.
var chat = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "\n", " ", "\r", " ")

func (e Event) line() string {
	line := fmt.Sprintf("Lifeboat: %s %s, %s: %s", e.Kind, e.Subject, e.State, e.Reason)
	if e.Down != nil {
		line += ". " + e.Down.String()
	}
	if e.DryRun {
		line += " (dry run)"
	}
	return chat.Replace(line)
}

// Step sends an incident's new phase, and any step that an operator can do something about. It does not block.
func (n *Notifier) Step(e compute.Event) {
	if s := e.Step; e.Server == nil && (e.Entered || s.Remedy != "") {
		n.send(Event{ID: fmt.Sprintf("%s/%s/%s/%d", e.Incident, s.Phase, s.Code, s.At.UnixMilli()),
			Kind: Incident, At: s.At, Record: e.Incident, Subject: e.Host, State: string(s.Phase), Reason: s.Reason, Down: downOf(e.Servers)})
	}
}

func change(kind Kind, record, subject, state string, at time.Time, why reason.Reason) Event {
	return Event{ID: record + "/" + state, Kind: kind, At: at, Record: record, Subject: subject, State: state, Reason: why}
}

// Job sends a job's start if that is new, and its end if it has one. It does not block.
func (n *Notifier) Job(j maintenance.Job, isNew bool) {
	subject := strings.TrimSpace(string(j.Kind) + " " + j.Subject)
	if isNew {
		n.send(change(Job, j.ID, subject, opened, j.Opened, reason.New("started", "started by %s", j.By)))
	}
	if state := failed; !j.Closed.IsZero() {
		if j.Done {
			state = done
		}
		n.send(change(Job, j.ID, subject, state, j.Closed, j.Why))
	}
}

// OfRole returns the end of each failover or handover, or its start while it is open.
func OfRole(kind Kind, incidents []role.Incident) (events []Event) {
	for _, i := range incidents {
		state := closed
		if i.Closed.IsZero() {
			state = opened
		}
		events = append(events, change(kind, i.ID, i.Subject, state, cmp.Or(i.Closed, i.Opened), reason.New(state, "%s", i.Outcome)))
	}
	return events
}
