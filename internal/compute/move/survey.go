package move

import (
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
)

// Survey is one reading of a host's servers, or of a job's. Records are read before all else,
// so whatever they show, the rest shows too.
type Survey struct {
	Host  string
	Began time.Time
	At    time.Time // when Records had been read
	// Records holds each server's evacuations from Host above Floor, newest first.
	Records map[string][]inventory.Migration
	// Newest is the highest record ID that exists.
	Newest int64
	// NewestFrom takes its place in a job, whose records are migrations from several sources.
	NewestFrom map[string]int64

	// Servers holds those on Host, and those of its moves that are elsewhere now.
	Servers map[string]inventory.Server
	Deleted map[string]bool
	// Earlier is set when only some servers were read. It holds the rest as they were, for their size alone.
	Earlier map[string]inventory.Server
	// The rest is filled only for the servers that Ask names.
	Actions map[string][]inventory.Action
	Causes  map[string]string
	Holders map[string][]string // the hosts on which Placement counts a server, once Nova has chosen one
	Runs    map[string]bool
	// Unstarted holds the servers whose live migration had not begun to copy, so that no other host has their guest.
	Unstarted map[string]bool
	// Images lacks those that could not be read; ImageErr says why.
	Images   map[string]inventory.Image
	ImageErr error

	// Spare is the claimed spare, if its servers were listed; SpareEmpty says that it has none.
	Spare      string
	SpareEmpty bool

	// Room is nil when it was not asked for, or RoomErr says why not.
	Room    *Room
	RoomErr error
}

// Room is what placement needs beyond the servers themselves.
type Room struct {
	// Providers is nil when Placement may not be read.
	Providers map[string]inventory.Provider // by host
	// Groups holds the hard group of each server that has one, and Members the servers of those groups.
	Groups  map[string]inventory.Group
	Members map[string]inventory.Server
	// Soft holds the soft group of each server that has one. Its members may not have been read.
	Soft map[string]inventory.Group
}

func (r *Room) groupOf(id string) inventory.Group {
	if g, hard := r.Groups[id]; hard {
		return g
	}
	return r.Soft[id]
}

// sized returns a server as it was last read.
func (s *Survey) sized(id string) (inventory.Server, bool) {
	if server, ok := s.Servers[id]; ok {
		return server, true
	}
	server, ok := s.Earlier[id]
	return server, ok
}

// Floor returns the migration ID up to which no record matters to the moves.
func Floor(moves []Move) int64 {
	floor := int64(-1)
	for _, m := range moves {
		if !m.Gone() && (floor < 0 || m.Tracking.Base < floor) {
			floor = m.Tracking.Base
		}
	}
	return max(floor, 0)
}

// records returns a move's own records.
func (s *Survey) records(m Move) []inventory.Migration {
	all := s.Records[m.ServerID]
	if old := slices.IndexFunc(all, func(r inventory.Migration) bool { return r.ID <= m.Tracking.Base }); old >= 0 {
		return all[:old]
	}
	return all
}

// unscheduled reports that a migration has yet to reach its source, so that Nova would refuse to abort it.
func (s *Survey) unscheduled(m Move) bool {
	records := s.records(m)
	return len(records) > 0 && records[0].Status == "accepted"
}

// live counts a move's records on which Nova may be working.
func (s *Survey) live(m Move) int {
	open := 0
	for _, r := range s.records(m) {
		if r.Open() {
			open++
		}
	}
	return open - m.Tracking.Abandoned
}

// Ended reports, from Records alone, that a move in flight has probably ended.
func (s *Survey) Ended(m Move) bool {
	return m.Status == Moving && len(s.records(m)) > m.Tracking.Seen && s.live(m) <= 0
}

// Failed reports, from Records alone, that a move in flight has ended badly.
func (s *Survey) Failed(m Move) bool {
	records := s.records(m)
	return s.Ended(m) && slices.ContainsFunc(records, inventory.Migration.Failed) && !slices.ContainsFunc(records, inventory.Migration.Landed)
}

// claimWait is how long a request normally takes to reach its destination.
const claimWait = 2 * time.Second

// Question is what else must be read about one server.
type Question struct{ Actions, Cause, Holders, Runs bool }

// Ask says what else to read about a move whose server is in the survey.
// With back, the host has returned.
func (s *Survey) Ask(m Move, back bool) Question {
	server, ok := s.Servers[m.ServerID]
	switch {
	case !ok || !m.Unfinished():
		return Question{}
	case m.From != "":
		failed := m.Status == Moving && server.Host == m.From && server.Task == ""
		return Question{Actions: failed || m.Status == Restarting, Cause: failed}
	case server.Host != s.Host:
		return Question{Actions: true}
	case m.Status == Moving:
		ended := s.Ended(m)
		unclaimed := !ended && len(s.claimants(m)) == 0 && s.At.Sub(m.Tracking.SentAt) > claimWait
		return Question{Actions: ended || unclaimed, Cause: ended, Holders: unclaimed}
	}
	idle := back && m.WasRunning && server.Task == ""
	return Question{Actions: idle, Runs: idle && mayRun(server)}
}

// mayRun reports that only the hypervisor can say whether a server on a returned host runs.
func mayRun(s inventory.Server) bool {
	return s.State == inventory.Active || s.State == inventory.Error
}

// claimants returns the destinations that have begun on a move's open records.
func (s *Survey) claimants(m Move) []string {
	var hosts []string
	for _, r := range s.records(m) {
		if r.Claimed() && !slices.Contains(m.Tracking.Lost, r.Dest) {
			hosts = append(hosts, r.Dest)
		}
	}
	return hosts
}
