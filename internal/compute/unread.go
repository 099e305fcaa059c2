package compute

import (
	"slices"

	"lifeboat/internal/compute/move"
)

// A request that a dead destination never took stays in its queue. If the host boots while the
// server is being evacuated again, even from another host, it builds the server too.

// noteUnread tells each such host's incident, which outlasts the move.
func noteUnread(changes []change) {
	for _, source := range changes {
		for _, m := range source.incident.Servers {
			if len(m.Tracking.Undelivered) == 0 || m.Gone() {
				continue
			}
			for i := range changes {
				inc := &changes[i].incident
				if slices.Contains(m.Tracking.Undelivered, inc.Host) && !inc.Back && !slices.Contains(inc.Unread, m.ServerID) {
					inc.Unread = append(slices.Clip(inc.Unread), m.ServerID)
				}
			}
		}
	}
}

// unreadOn returns, for each server, the hosts that have such a request.
func unreadOn(hosts []*host) map[string][]string {
	var on map[string][]string
	for _, h := range hosts {
		if h.incident == nil || len(h.incident.Unread) == 0 {
			continue
		}
		if on == nil {
			on = map[string][]string{}
		}
		for _, id := range h.incident.Unread {
			on[id] = append(on[id], h.Name)
		}
	}
	return on
}

// boundFor returns the hosts that could still rebuild a server, and so must stay off.
func boundFor(env move.Env, m move.Move) []string {
	hosts := m.BoundFor()
	for _, host := range env.Unread[m.ServerID] {
		if (m.Status == move.Queued || m.Status == move.Moving) && !slices.Contains(hosts, host) {
			hosts = append(slices.Clip(hosts), host)
		}
	}
	return hosts
}
