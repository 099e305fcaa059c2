// Package rehearse fails hosts in the simulator, loaded with a real inventory, and
// runs the real controller on it. It reaches no cloud, fence device or store.
package rehearse

import (
	"time"

	"lifeboat/internal/reason"
)

// Request names the hosts that lose power together and do not come back: Hosts, or all of a Domain.
type Request struct {
	Hosts []string `json:"hosts,omitempty"`
	// Domain is a fault domain, a zone or an aggregate.
	Domain string `json:"domain,omitempty"`
}

// Result is how a rehearsal ended. No list is nil.
type Result struct {
	// Taken is when the inventory was read.
	Taken  time.Time `json:"taken"`
	Domain string    `json:"domain,omitempty"`
	// Holds stop all fencing, as max_down does.
	Holds []reason.Reason `json:"holds"`
	// Hosts are the failed ones, by name.
	Hosts []Host `json:"hosts"`
	// Moves are in the order in which they begin.
	Moves []Move `json:"moves"`
	// Down are the servers that ran and no longer do, by host and then by priority.
	Down []Stay `json:"down"`
	// Idle servers did not run before, and stay where they are.
	Idle []Stay `json:"idle"`
	// Warnings are about this cloud and configuration. Limits say what a rehearsal cannot know.
	Warnings []reason.Reason `json:"warnings"`
	Limits   []reason.Reason `json:"limits"`
}

// Host is one that failed.
type Host struct {
	Name   string `json:"name"`
	Domain string `json:"domain,omitempty"`
	// Fenced says that it was proven off. If it was not, Why says what stood in the way.
	Fenced bool          `json:"fenced"`
	Why    reason.Reason `json:"why,omitzero"`
	// Spare is the reserved host that takes servers of it.
	Spare string `json:"spare,omitempty"`
	// Moved, Down and Idle count its servers in the result's lists.
	Moved int `json:"moved"`
	Down  int `json:"down"`
	Idle  int `json:"idle"`
}

// Server is one that was on a failed host.
type Server struct {
	ID       string `json:"server_id"`
	Name     string `json:"name"`
	Host     string `json:"host"`
	Priority int    `json:"priority,omitempty"` // zero if the controller never read it
}

// Move is a server that landed on another host.
type Move struct {
	Server
	// Wave counts from 1. The moves of one wave are in flight together.
	Wave int    `json:"wave"`
	To   string `json:"to"`
	// Estimate means that Nova would choose the host, and may well choose another. Else Lifeboat names it.
	Estimate bool `json:"estimate"`
	// Domain is the fault domain of To. Away means that this is not the server's home.
	Domain string `json:"domain,omitempty"`
	Away   bool   `json:"away,omitempty"`
	// Rebuilt means that its local disk is lost, and made anew from the image.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// Stopped means that it does not run there. If it ran before, it is under Down too.
	Stopped bool `json:"stopped,omitempty"`
	// Relaxed names the group whose policy is set aside for the move.
	Relaxed string `json:"relaxed,omitempty"`
}

// Stay is a server that does not run at the end.
type Stay struct {
	Server
	Why reason.Reason `json:"why"`
}
