package recovery

import (
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// View is everything that a decision on one host may use, beside its incident.
type View struct {
	Now     time.Time
	Policy  Policy
	Dialect marks.Dialect
	// Started is since when this process has listened without a break.
	Started time.Time
	Host    *detect.Host
	Spare   SpareView
	// RecentFences counts those begun within the policy's window.
	RecentFences int
	// HasDevice is false for a host with no fence entry.
	HasDevice bool
	// Power is the reading of the level that proved the fence, or else of the first.
	Power detect.Power
	// ProofHeld is the latest StoppedAt that this process has seen.
	ProofHeld time.Time
	// ForcedAt is since when Nova is known to have the host forced down.
	ForcedAt time.Time
	// Surveyed and SurveyEnded are when the latest survey of the host's servers began and ended.
	Surveyed, SurveyEnded time.Time
	// SurveyedBack means that it came after the host's latest return.
	SurveyedBack bool
	// Estimated means that the latest survey has been checked for room.
	Estimated bool
	// Inbound counts other hosts' servers that this one could still rebuild.
	Inbound int
	// Failures counts the host's fences in the last day, this one included.
	Failures int
	// Lock is the disable reason that the host must keep when it rejoins, if it is locked.
	Lock string
	// Blocked says why Nova cannot take a move now.
	Blocked reason.Reason
	// Frozen says why nothing may be changed: a pause or a dry run.
	Frozen reason.Reason
	DryRun bool
	// The errors of the latest attempt at each kind of act, while it keeps failing.
	FenceErr, ServiceErr, PowerOnErr, WithdrawErr, SurveyErr error
}

// Work is what the mover may do for a host.
type Work int

// Each but Rest keeps the moves up to date.
const (
	Rest     Work = iota
	List          // the host is not fenced yet
	Estimate      // find which servers have room
	Send          // and evacuate them
	Restart       // the host is back: start in place what did not move
)

// Decision is a host's next step. Its acts are wanted for as long as decisions
// keep asking for them, and only once the incident has been recorded.
type Decision struct {
	Incident Incident
	// Next names the step for people, and Why explains it.
	Next string
	Why  reason.Reason

	Fence   bool
	PowerOn bool
	// Withdraw takes back what a fence left in place on a host that runs again.
	Withdraw bool
	Service  *inventory.ServiceChange
	// Spare is a change to the service of the incident's spare.
	Spare *inventory.ServiceChange
	Work  Work
	// WantsRow asks for the service list soon.
	WantsRow bool
	// ProofHolds means that the host is known, just now, to be stopped.
	ProofHolds bool
	// StoppedAt is when the evidence for that was given, which a proof outlives by some seconds.
	StoppedAt time.Time
}

// surveyFreshFor is how old a list of servers may be when it justifies a power-off.
const surveyFreshFor = 10 * time.Second

// Decide returns an open incident's next step.
func Decide(inc Incident, v View) Decision {
	d := decide(inc, v)
	if d.Incident.Closed.IsZero() {
		v.tendSpare(&d)
	}
	if d.Service == nil {
		d.Service = v.remark(d.Incident)
	}
	if v.Policy.RejoinOnly && d.Incident.Phase != Rejoining && v.Frozen.IsZero() {
		v.Frozen = RejoinOnly()
	}
	acts := d.Fence || d.PowerOn || d.Service != nil || d.Spare != nil || d.Work == Send || d.Work == Restart
	// A pause does not let a source boot under moves in flight.
	guard := d.Fence && !v.DryRun && d.Incident.Order != nil && d.Incident.Order.By == "" && inFlight(inc) > 0
	if acts && !v.Frozen.IsZero() && !guard {
		// The incident stays as it was: what it would have recorded has not happened.
		d = Decision{Incident: inc, Next: d.Next, Why: v.Frozen, Work: Estimate, ProofHolds: inc.Proof != nil && d.ProofHolds, StoppedAt: d.StoppedAt}
		if v.DryRun {
			d.Why.Text = "dry run: would " + d.Next + " now (servers: " + inc.Outcome() + ")"
		}
	}
	// Not even a pause leaves a power-off lying in wait for a living host.
	d.Withdraw = d.Incident.OffSent && v.HasDevice && !v.DryRun && !d.Fence && !d.PowerOn && d.Incident.Proof == nil && d.Incident.Order == nil &&
		(v.Host.Answering() || v.back(d.Incident))
	d.Incident.OffSent = d.Incident.OffSent || d.Fence
	if d.Withdraw && v.WithdrawErr != nil {
		d.Why = reason.New("withdraw-failed", "the host runs, but a power-off that was asked earlier could still hit it: %v", v.WithdrawErr)
	}
	if d.Incident.Closed.IsZero() {
		d.Incident = d.Incident.Note(v.Now, d.Incident.Phase, d.Why)
	}
	return d
}

// RejoinOnly is the reason for every host while Policy.RejoinOnly is set.
func RejoinOnly() reason.Reason {
	return reason.New("rejoin-only", "fencing and evacuation are switched off in the configuration")
}

func decide(inc Incident, v View) Decision {
	switch inc.Phase {
	case Suspect, Fencing:
		return decideUnfenced(inc, v)
	case Rejoining:
		return decideRejoining(inc, v)
	}
	if inc.Proof == nil {
		return decidePowerOn(inc, v)
	}
	return decideFenced(inc, v)
}

// enter changes phase and decides again.
func enter(inc Incident, v View, phase Phase, why reason.Reason) Decision {
	return decide(inc.Note(v.Now, phase, why), v)
}

// last repeats the latest step's reason.
func last(inc Incident) reason.Reason { return inc.Steps[len(inc.Steps)-1].Reason }

func inFlight(inc Incident) int { return move.Count(inc.Servers, move.Move.InFlight) }

func queued(inc Incident) int { return move.Count(inc.Servers, move.Is(move.Queued)) }

// back reports that nova-compute has reported since the failure, and still does.
// Nova's cleanup runs before that first heartbeat.
func (v View) back(inc Incident) bool {
	return v.Host.Heartbeat.Known && v.Host.Heartbeat.Last().After(inc.SilentAt) && !v.Host.Overdue() && !v.Host.Dark() &&
		v.Host.Verdict.State != detect.Failed
}

func (v View) surveyFresh() bool { return v.Now.Sub(v.SurveyEnded) <= surveyFreshFor }

func (v View) surveyFailed() reason.Reason {
	return reason.New("survey-failed", "cannot read the host's servers: %v", v.SurveyErr)
}

// Matters reports that a failed host's servers, or those bound for it, call for an incident.
func Matters(moves []move.Move, inbound int) bool {
	return inbound > 0 || move.Count(moves, func(m move.Move) bool {
		return m.Unfinished() && m.Reason.Code != move.NotSelected
	}) > 0
}
