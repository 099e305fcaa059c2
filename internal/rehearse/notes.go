package rehearse

import (
	"slices"
	"strings"

	"lifeboat/internal/compute"
	"lifeboat/internal/reason"
)

// warnings are what bears on the result in this cloud and configuration.
func (r *run) warnings(status compute.Status) []reason.Reason {
	list := append([]reason.Reason{}, r.problems...)
	list = append(list, slices.DeleteFunc(status.Warnings, func(w reason.Reason) bool { return w.Code == "no-placement" })...)
	if r.Unread.Providers != "" {
		list = append(list, reason.New("no-placement", "Placement could not be read, so every server is taken to fit: %s", r.Unread.Providers).
			Fix("let Lifeboat's login read Placement"))
	}
	if r.daemon().DryRun {
		list = append(list, reason.New("dry-run", "the daemon is on a dry run, so in a real failure it would do none of this").Fix("restart it without --dry-run"))
	}
	var already, others, unknown []string
	for _, row := range r.Services.Compute {
		_, watched := r.nodes[row.Host]
		switch {
		case row.Unknown:
			unknown = append(unknown, row.Host)
		case row.Up || !watched:
		case r.fails(row.Host):
			already = append(already, row.Host)
		case !row.Disabled || r.setup.Policy.Recover.Marked(r.setup.Policy.Dialect, row.Flags):
			others = append(others, row.Host)
		}
	}
	about := func(hosts []string, code, text string) {
		const shown = 5
		if slices.Sort(hosts); len(hosts) > shown {
			hosts = append(hosts[:shown], "and "+reason.Count(len(hosts)-shown, "other"))
		}
		if len(hosts) > 0 {
			list = append(list, reason.New(code, "%s: %s", text, strings.Join(hosts, ", ")))
		}
	}
	about(already, "already-down", "down already, and rehearsed as if failing now with the servers that are left")
	about(others, "others-down", "down already, with servers that are not rehearsed and may want the same room")
	about(unknown, "cell-down", "in a cell that does not answer, so left out with their servers")
	return list
}

// limits say what this rehearsal cannot know.
func (r *run) limits(result Result) []reason.Reason {
	list := []reason.Reason{}
	add := func(applies bool, code, text string) {
		if applies {
			list = append(list, reason.New(code, "%s", text))
		}
	}
	moves := len(result.Moves) > 0
	add(slices.ContainsFunc(result.Moves, func(m Move) bool { return m.Estimate }), "estimate",
		"where Nova chooses, the destination is an estimate: the host with most free memory")
	add(moves, "filters", "of Nova's rules it knows room, traits, zones and server groups, but not other filters (NUMA, PCI, aggregates, images), cells, or the largest server that a host takes")
	add(moves && !r.Pins && r.zones() > 1, "pins",
		"Nova is older than API 2.96 and does not show which servers are pinned to a zone; a pinned one stays down if its own zone has no room")
	add(moves, "rebuilds", "every rebuild is taken to succeed, and every fence device to answer unless the daemon knows better")
	add(r.Daemon == nil, "no-daemon", "no daemon was asked, so pauses, failing fence devices and the homes of displaced servers are unknown")
	add(len(result.Down) > 0, "no-return",
		"the hosts do not come back here; one that does restarts the servers that stayed on it")
	return list
}

func (r *run) zones() int {
	zones := map[string]bool{}
	for host := range r.nodes {
		zones[r.services[host].Zone] = true
	}
	return len(zones)
}
