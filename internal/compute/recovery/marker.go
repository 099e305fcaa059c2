package recovery

import (
	"strings"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
)

const (
	keptOutMarker = "lifeboat: kept out"
	// autoPrefix starts the reason with which nova-compute disables itself, and which only it clears.
	autoPrefix = "AUTO:"
)

// Marked reports that a service is disabled for a recovery that has not ended.
// Markers let a controller with no records carry on.
func (p Policy) Marked(d marks.Dialect, f inventory.Flags) bool {
	stage := d.Read(f).Stage
	return stage != marks.None && (p.Rejoin || stage != marks.Complete)
}

// Parked reports that an admin, not a program, has taken a service out.
func Parked(d marks.Dialect, f inventory.Flags) bool {
	if d.Read(f).Stage != marks.None || f.Disabled && strings.HasPrefix(f.DisabledReason, keptOutMarker) {
		return false
	}
	// A lock only stops new servers. Those that the host has stay protected.
	_, locked := maintenance.Marked(f)
	return f.ForcedDown || f.Disabled && !locked && !strings.HasPrefix(f.DisabledReason, autoPrefix)
}

// mark forces a fenced host down and disables it, in one request: a disable
// alone blocks on the dead host. Someone else's reason is left as it is.
func (v View) mark(inc Incident, f inventory.Flags) *inventory.ServiceChange {
	if f.ForcedDown && f.Disabled {
		return nil
	}
	change := &inventory.ServiceChange{ForcedDown: new(true)}
	if !f.Disabled {
		change.Disabled, change.Reason = new(true), v.Dialect.Write(v.Dialect.For(marks.Recovering, inc.Kdump), inc.Opened)
	}
	return change
}

// remark brings our marker up to date, in a dialect that tells stages apart.
func (v View) remark(inc Incident) *inventory.ServiceChange {
	flags, stage := v.Host.Heartbeat.Row.Flags, marks.Complete
	switch {
	case inc.Phase == Suspect || inc.Phase == Fencing || !inc.Closed.IsZero():
		return nil
	// A later stage says that the host has been powered on, which a controller with no records believes.
	case inc.PowerOwed || inc.Phase == Fenced || inc.Phase == Moving || inFlight(inc) > 0 || move.Count(inc.Servers, move.Move.Movable) > 0:
		stage = marks.Recovering
	case move.Count(inc.Servers, move.Is(move.Failed)) > 0:
		stage = marks.Failed
	}
	if !v.Policy.Rejoin && v.back(inc) {
		// From here on, unmark has the last word.
		return nil
	}
	has, want := v.Dialect.Read(flags), v.Dialect.For(stage, inc.Kdump)
	if !flags.ForcedDown || has.Stage == marks.None || has.Stage == want.Stage || v.Surveyed.IsZero() {
		return nil
	}
	return &inventory.ServiceChange{Disabled: new(true), Reason: v.Dialect.Write(want, v.Now)}
}
