package router

import "fmt"

// SessionID names a VRRP session: an interface, VRID and family on IOS XR, or an instance of keepalived.
type SessionID struct {
	Interface string
	VRID      int
	IPv6      bool
	Instance  string
}

func (id SessionID) String() string {
	switch {
	case id.Instance != "":
		return id.Instance
	case id.IPv6:
		return fmt.Sprintf("%s:%d/ipv6", id.Interface, id.VRID)
	}
	return fmt.Sprintf("%s:%d", id.Interface, id.VRID)
}

// State is what the router last said of a session.
type State string

// Only Master makes Lifeboat write.
const (
	Unknown State = "unknown" // never reported, deleted, or its source is lost
	Backup  State = "backup"  // also starting, stopped or at fault
	Master  State = "master"
)

// Report is a source's word on one session.
type Report struct {
	Session SessionID
	State   State
	// Contested says that a rival was master too, and may have moved things.
	Contested bool
}

// Source is one stream of reports. Its address is its identity.
type Source struct {
	Name string
	// Path is the FIFO, for keepalived.
	Path string
}

// Sink takes what sources hear. No method waits for I/O.
type Sink interface {
	// Report applies reports in order. Once it returns, no write starts for a session that is not master.
	Report(from *Source, reports []Report)
	// Lost makes unknown the sessions whose state rests on from alone.
	Lost(from *Source)
	// Settled says that keepalived runs, and will not name its other instances until they change.
	Settled(keepalived *Source)
	Note(Event)
}

// Group is a session and what follows it.
type Group struct {
	Session SessionID
	Actions []Action
}

// ActionsIn returns the groups' actions in one cloud.
func ActionsIn(groups []Group, cloud string) (actions []Action) {
	for _, g := range groups {
		for _, a := range g.Actions {
			if a.Traits().Cloud == cloud {
				actions = append(actions, a)
			}
		}
	}
	return actions
}
