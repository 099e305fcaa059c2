package recovery

import (
	"strings"

	"lifeboat/internal/compute/inventory"
)

// Lifeboat's disable reasons. They let a controller with no records carry on.
const (
	recoveringMarker = "lifeboat: recovering"
	keptOutMarker    = "lifeboat: kept out"
	// autoPrefix starts the reason with which nova-compute disables itself, and which only it clears.
	autoPrefix = "AUTO:"
)

// Marked reports that a service is disabled for a recovery that has not ended.
func Marked(f inventory.Flags) bool {
	return f.Disabled && strings.HasPrefix(f.DisabledReason, recoveringMarker)
}

// Parked reports that an admin, not a program, has taken a service out.
func Parked(f inventory.Flags) bool {
	switch {
	case Marked(f):
		return false
	case f.ForcedDown:
		return true
	}
	return f.Disabled && !strings.HasPrefix(f.DisabledReason, keptOutMarker) && !strings.HasPrefix(f.DisabledReason, autoPrefix)
}

// mark forces a fenced host down and disables it, in one request: a disable
// alone blocks on the dead host. Someone else's reason is left as it is.
func mark(inc Incident, f inventory.Flags) *inventory.ServiceChange {
	if f.ForcedDown && f.Disabled {
		return nil
	}
	change := &inventory.ServiceChange{ForcedDown: new(true)}
	if !f.Disabled {
		change.Disabled, change.Reason = new(true), recoveringMarker+" since "+inc.Opened.UTC().Format("2006-01-02T15:04:05Z")
	}
	return change
}
