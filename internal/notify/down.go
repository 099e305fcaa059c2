package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// The servers of an event, and of its line for chat, are bounded.
const (
	maxListed = 100
	maxInLine = 5
)

// Down is the servers that ran, and that a recovery has not brought back and is not moving.
type Down struct {
	Count int `json:"count"`
	// Servers lists the first of them, by priority.
	Servers []DownServer `json:"servers"`
}

// DownServer is one of them, with its cause.
type DownServer struct {
	ID     string        `json:"id"`
	Name   string        `json:"name"`
	Reason reason.Reason `json:"reason"`
}

func (d Down) String() string {
	var parts []string
	for _, s := range d.Servers[:min(len(d.Servers), maxInLine)] {
		parts = append(parts, fmt.Sprintf("%s (%s): %s", s.Name, s.ID, s.Reason.Text))
	}
	if more := d.Count - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more, which `lifeboat status` lists", more))
	}
	return fmt.Sprintf("STILL DOWN, %s: %s", reason.Count(d.Count, "server"), strings.Join(parts, "; "))
}

// downOf returns nil if no server is down.
func downOf(servers []move.Move) *Down {
	var moves []move.Move
	for _, m := range servers {
		if m.WasRunning && (m.Status == move.Left || m.Status == move.Waiting || m.Status == move.Failed) {
			moves = append(moves, m)
		}
	}
	if len(moves) == 0 {
		return nil
	}
	slices.SortFunc(moves, func(a, b move.Move) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ServerID, b.ServerID))
	})
	d := &Down{Count: len(moves)}
	for _, m := range moves[:min(len(moves), maxListed)] {
		d.Servers = append(d.Servers, DownServer{m.ServerID, m.Name, m.Reason})
	}
	return d
}
