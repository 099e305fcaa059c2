// Package recovery decides a failed host's next step. It does no I/O.
package recovery

import (
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/fence"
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

	// Proof is set only while the host is known to be stopped.
	Proof *Proof `json:"proof,omitempty"`
	// FencedAt is when the host was first proven stopped.
	FencedAt time.Time `json:"fenced_at,omitzero"`
	// SilentAt is when the host was last found failed or stopped. A heartbeat after it is a return.
	SilentAt time.Time `json:"silent_at,omitzero"`
	// LastBeat is set, on Nova's clock, for an incident that was opened before its servers had been read.
	LastBeat time.Time `json:"last_beat,omitzero"`
	// Relapses counts the times that the host came back and failed again before the incident closed.
	Relapses int `json:"relapses,omitempty"`
	// Order asks for a fence whatever the witnesses say.
	Order *Order `json:"order,omitempty"`
	// PowerOwed means that we switched Level off and have not seen the host on since.
	PowerOwed bool `json:"power_owed,omitempty"`
	Level     int  `json:"level,omitempty"`
	// OffSent means that a device may still hold a request of ours to keep the host off.
	OffSent bool `json:"off_sent,omitempty"`
	// KeepOff means that someone else switched the host off, and so decides when it comes on.
	KeepOff bool `json:"keep_off,omitempty"`
	// ReleasedAt is when an operator last powered it on.
	ReleasedAt time.Time `json:"released_at,omitzero"`
	// Back means that nova-compute has reported since SilentAt.
	Back bool `json:"back,omitempty"`
	// Unread lists the servers for which an old request to rebuild waits in the host's queue.
	Unread []string `json:"unread,omitempty"`
	// ForcedDown means that Nova's forced-down flag is ours to clear.
	ForcedDown bool `json:"forced_down,omitempty"`
	// Kdump means that the host's latest stop was a kernel crash, whose dump was let finish.
	Kdump bool   `json:"kdump,omitempty"`
	Spare *Spare `json:"spare,omitempty"`
	// Adopted is set when the incident was rebuilt from Nova's markers, to when
	// the last request of the forgotten one can have arrived.
	Adopted time.Time `json:"adopted_until,omitzero"`
}

// Proof is the evidence that a host has stopped.
type Proof struct {
	At time.Time `json:"at"`
	// Device read off, or By is the operator who said so. With neither, it is a kdump packet.
	Device string `json:"device,omitempty"`
	Level  int    `json:"level,omitempty"`
	By     string `json:"by,omitempty"`
	// Assumed means that Device cannot see the power, so only the host's silence bears it out.
	Assumed bool `json:"assumed,omitempty"`
}

// ByDevice reports that a fence device read off.
func (p Proof) ByDevice() bool { return p.Device != "" && !p.Assumed }

func (p Proof) byKdump() bool { return p.Device == "" && p.By == "" }

// Order is a request for a fence that lapses, so that it cannot hit a host that has long recovered.
type Order struct {
	At    time.Time `json:"at"`
	Until time.Time `json:"until"`
	// By is the operator. Without one, the host came on by itself during its recovery.
	By string `json:"by,omitempty"`
	// Force means that the operator wants the host off even if it lives.
	Force bool `json:"force,omitempty"`
}

// Step is one line of an incident's timeline.
type Step struct {
	At    time.Time `json:"at"`
	Phase Phase     `json:"phase"`
	reason.Reason
}

// maxSteps bounds a timeline. Its start and its end are kept.
const maxSteps = 100

// Note returns the incident in a phase, with a step unless the last one says the same.
func (inc Incident) Note(now time.Time, phase Phase, why reason.Reason) Incident {
	inc.Phase = phase
	for _, step := range slices.Backward(inc.Steps) {
		if step.Phase == phase && step.Code == why.Code {
			return inc
		}
		// News of the spare comes between the host's own steps.
		if !strings.HasPrefix(step.Code, "spare-") {
			break
		}
	}
	// Incidents are values: earlier copies must not see the new step.
	inc.Steps = append(slices.Clip(inc.Steps), Step{At: now, Phase: phase, Reason: why})
	if len(inc.Steps) > maxSteps {
		inc.Steps = slices.Delete(inc.Steps, maxSteps/2, maxSteps/2+1)
		inc.StepsDropped++
	}
	return inc
}

// Open begins an incident for a host that has been silent since opened.
func Open(now, opened time.Time, host string, why reason.Reason) Incident {
	inc := Incident{ID: now.UTC().Format("20060102-150405-") + host, Host: host, Opened: opened, SilentAt: now, Servers: []move.Move{}}
	return inc.Note(opened, Suspect, why)
}

// Adopt begins an incident for a recovery that only Nova's marker tells of.
// Requests of that recovery can arrive until lateUntil.
func Adopt(now, lateUntil time.Time, host string, m marks.Marker, forcedDown bool) Incident {
	inc := Open(now, now, host, reason.New("adopted", "Nova shows a recovery that the store does not; picking it up"))
	inc.ForcedDown, inc.Adopted, inc.Kdump = forcedDown, lateUntil, m.Kdump
	if m.Stage != marks.Recovering {
		// It has been powered on already. If it is off now, someone meant that.
		inc = inc.Note(now, Rejoining, reason.New("awaiting-return", "its servers were dealt with; waiting for the host"))
	}
	return inc
}

// Proved returns the incident after a fence level has read off.
func (inc Incident) Proved(now time.Time, p fence.Proof) Incident {
	inc.PowerOwed, inc.Level = !inc.KeepOff, max(inc.Level, p.Level)
	why := reason.New("fenced", "%s reads off", p.Device)
	if p.Assumed {
		why.Text = p.Device + " switches nothing; the host is assumed to be off"
	}
	return inc.stopped(Proof{At: now, Device: p.Device, Level: p.Level, Assumed: p.Assumed}, why)
}

// Confirmed returns the incident after an operator has said that the host is off.
// Switching it on again is then the operator's business too.
func (inc Incident) Confirmed(now time.Time, by string) Incident {
	inc.PowerOwed, inc.KeepOff = false, true
	return inc.stopped(Proof{At: now, By: by}, reason.New("confirmed-off", "%s confirmed that the host is off", by))
}

func (inc Incident) stopped(p Proof, why reason.Reason) Incident {
	if inc.FencedAt.IsZero() {
		inc.FencedAt = p.At
	}
	inc.Proof, inc.SilentAt, inc.Order, inc.Kdump, inc.Back = &p, p.At, nil, p.byKdump(), false
	inc.Servers = move.Reopen(p.At, inc.Servers)
	return inc.Note(p.At, Fenced, why)
}

const codeOrdered = "ordered"

// orderLasts outlasts the slowest fence.
const orderLasts = 10 * time.Minute

// Ordered returns the incident after an operator has asked for recovery.
func (inc Incident) Ordered(now time.Time, by string, force bool) Incident {
	inc.Servers = move.Retry(now, inc.Servers)
	why := reason.New(codeOrdered, "%s asked for recovery", by)
	if inc.Proof != nil {
		return inc.Note(now, Moving, why)
	}
	inc.Order, inc.KeepOff = &Order{At: now, Until: now.Add(orderLasts), By: by, Force: force}, false
	return inc.Note(now, Fencing, why)
}

// Released returns the incident with its proof given up, because an operator is switching the host on.
func (inc Incident) Released(now time.Time, by string) Incident {
	inc.Proof, inc.Order, inc.PowerOwed, inc.KeepOff, inc.ReleasedAt = nil, nil, false, false, now
	return inc.Note(now, Rejoining, reason.New("released", "%s is powering the host on", by))
}

// Close returns the incident ended.
func (inc Incident) Close(now time.Time, why reason.Reason) Incident {
	inc.Closed = now
	return inc.Note(now, Healthy, why)
}

// Outcome counts the servers by status, such as "9 moved, 1 restarted".
func (inc Incident) Outcome() string { return move.Outcome(inc.Servers) }
