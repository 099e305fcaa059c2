package maintenance

import (
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// Lock is the stored record of a host that takes no new servers.
type Lock struct {
	Host string    `json:"host"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	Note string    `json:"note,omitempty"`
	// Maintenance means that the host is never fenced.
	Maintenance bool `json:"maintenance,omitempty"`
	// Ending means that the lock goes as soon as Nova shows the host enabled.
	Ending bool `json:"ending,omitempty"`
	// Moved are the servers that its drains took away, and Stopped those that they stopped.
	Moved   []string `json:"moved,omitempty"`
	Stopped []Halt   `json:"stopped,omitempty"`
	// Rescue is set once the host has been found cut off from a vital network.
	Rescue Rescue `json:"rescue,omitempty"`
}

// Halt is one server that a drain stopped, having read it at a time on Nova's clock.
type Halt struct {
	ServerID string    `json:"server_id"`
	ReadAt   time.Time `json:"read_at"`
}

// Rescue is how far the emptying of a cut-off host has come.
type Rescue string

// A host is fenced once for one loss of a network: another power cycle would not mend it.
const (
	Migrating Rescue = "migrating"
	Doomed    Rescue = "fence"
	Over      Rescue = "over"
)

// Daemon is who asked for what Lifeboat does by itself.
const Daemon = "Lifeboat"

// The disable reasons let a controller with no records carry on.
const (
	lockedMarker      = "lifeboat: locked by "
	maintenanceMarker = "lifeboat: in maintenance, locked by "
)

// Marker returns the disable reason that stands for the lock.
func (l Lock) Marker() string {
	by := []rune(l.By)
	if by = by[:min(len(by), 100)]; l.Maintenance {
		return maintenanceMarker + string(by)
	}
	return lockedMarker + string(by)
}

// Marked returns the lock that a service's disable reason tells of.
func Marked(f inventory.Flags) (Lock, bool) {
	if by, ok := strings.CutPrefix(f.DisabledReason, maintenanceMarker); ok {
		return Lock{By: by, Maintenance: true}, f.Disabled
	}
	by, ok := strings.CutPrefix(f.DisabledReason, lockedMarker)
	return Lock{By: by}, ok && f.Disabled
}

// Service returns the change that makes Nova agree with the lock, or nil. Someone else's disable is left as it is.
func (l Lock) Service(f inventory.Flags) *inventory.ServiceChange {
	switch _, ours := Marked(f); {
	case l.Ending && ours:
		return &inventory.ServiceChange{Disabled: new(false)}
	case !l.Ending && (!f.Disabled || ours && f.DisabledReason != l.Marker()):
		return &inventory.ServiceChange{Disabled: new(true), Reason: l.Marker()}
	}
	return nil
}

// Why describes the lock.
func (l Lock) Why() reason.Reason {
	why := reason.New("locked", "locked by %s", l.By)
	if l.Maintenance {
		why = reason.New("maintenance", "in maintenance, and never fenced; locked by %s", l.By)
	}
	if l.Note != "" {
		why.Text += ": " + l.Note
	}
	return why
}

// After returns the lock with what a closed drain of its host did.
func (l Lock) After(drain Job) Lock {
	l.Moved, l.Stopped = slices.Clone(l.Moved), slices.Clone(l.Stopped)
	for _, m := range drain.Servers {
		switch {
		case m.Status == move.Moved && m.Reason.Code != move.MovedByOthers && !slices.Contains(l.Moved, m.ServerID):
			l.Moved = append(l.Moved, m.ServerID)
		case m.Halted():
			l.Stopped = slices.DeleteFunc(l.Stopped, func(h Halt) bool { return h.ServerID == m.ServerID })
			l.Stopped = append(l.Stopped, Halt{m.ServerID, m.Tracking.ReadAt})
		}
	}
	if l.Rescue == Migrating {
		// An operator who cancels the drain does not want the harsher step either.
		if l.Rescue = Doomed; drain.Done || drain.CancelledBy != "" {
			l.Rescue = Over
		}
	}
	return l
}
