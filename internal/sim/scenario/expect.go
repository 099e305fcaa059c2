package scenario

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
)

// facts are named values that a line can expect. Empty ones read as "none".
type facts map[string]string

// check compares each KEY=PATTERN of the line. Patterns are globs, with | for "or".
func (f facts) check(l *line, name string, want map[string]string) {
	for key, patterns := range want {
		got, known := f[key]
		got = cmp.Or(got, "none")
		if !known {
			l.failf("%s has no fact %q", name, key)
		} else if !matches(patterns, got) {
			l.failf("%s has %s=%s", name, key, got)
		}
	}
}

func matches(patterns, text string) bool {
	return slices.ContainsFunc(strings.Split(patterns, "|"), func(pattern string) bool {
		ok, _ := path.Match(pattern, text)
		return ok
	})
}

func codes(reasons []reason.Reason) string {
	list := make([]string, len(reasons))
	for i, r := range reasons {
		list[i] = r.Code
	}
	return strings.Join(list, ",")
}

// opinion returns what the daemon says, which is nothing while it is dead or hung.
func (r *run) opinion() (compute.Status, []recovery.Incident, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	status, err := r.daemon().Status(ctx)
	if err != nil {
		return status, nil, false
	}
	incidents, err := r.daemon().Incidents(ctx, compute.AllPast)
	return status, incidents, err == nil
}

func latestMove(incidents []recovery.Incident, serverID string) move.Move {
	for _, inc := range incidents {
		if i := slices.IndexFunc(inc.Servers, func(m move.Move) bool { return m.ServerID == serverID }); i >= 0 {
			return inc.Servers[i]
		}
	}
	return move.Move{}
}

func row(status compute.Status, host string) compute.HostStatus {
	if i := slices.IndexFunc(status.Hosts, func(h compute.HostStatus) bool { return h.Name == host }); i >= 0 {
		return status.Hosts[i]
	}
	return compute.HostStatus{}
}

// expect checks "lifeboat", the latest "job", or the hosts, servers and "group:NAME" that match a glob.
func (r *run) expect(l *line) {
	status, incidents, _ := r.opinion()
	pattern, want, checked := l.word(), l.opts, 0
	l.opts = nil
	check := func(name string, f func() facts) {
		if matches(pattern, name) {
			f().check(l, name, want)
			checked++
		}
	}
	if pattern == "lifeboat" {
		check(pattern, func() facts {
			return facts{"holds": codes(status.Holds), "warnings": codes(status.Warnings), "armed": strconv.FormatBool(status.Armed),
				"live": strconv.FormatBool(r.daemon().Live() == nil), "ready": strconv.FormatBool(r.daemon().Ready() == nil),
				"incidents": strconv.Itoa(len(incidents))}
		})
	}
	if pattern == "job" {
		check(pattern, r.jobFacts)
	}
	for _, g := range r.world.Groups() {
		check("group:"+g.Name, func() facts { return r.groupFacts(g) })
	}
	for _, h := range r.world.Hosts() {
		check(h.Name, func() facts { return r.hostFacts(h, row(status, h.Name)) })
	}
	for _, s := range r.world.Servers() {
		check(s.Name, func() facts {
			m := latestMove(incidents, s.ID)
			return r.addPlannedFacts(facts{"runs": strings.Join(s.RunsOn, ","), "nova": string(s.State), "locked": strconv.FormatBool(s.Locked),
				"rebuilds": strconv.Itoa(s.Rebuilds), "requests": strconv.Itoa(s.Evacuates),
				"status": string(m.Status), "why": m.Reason.Code, "text": m.Reason.Text}, s, status)
		})
	}
	if checked == 0 || len(want) == 0 {
		l.failf("this checks nothing")
	}
}

func (r *run) hostFacts(h sim.Host, row compute.HostStatus) facts {
	nova := "enabled"
	switch {
	case h.ForcedDown:
		nova = "forced-down"
	case h.Disabled:
		nova = "disabled"
	}
	cutOff := 0
	for _, e := range r.world.Events() {
		if e.Host == h.Name && e.What == "power-off" && (e.Detail == "bmc" || e.Detail == "pdu") {
			cutOff++
		}
	}
	device, _ := r.world.BMC(h.Name)
	return facts{"powered": strconv.FormatBool(h.Powered), "nova": nova, "reason": h.Reason, "power-offs": strconv.Itoa(cutOff),
		"guests": strconv.Itoa(len(h.Guests)), "sessions": strconv.Itoa(device.OpenSessions()),
		"state": string(row.State), "condition": string(row.Condition), "why": row.Why.Code, "warnings": codes(row.Warnings), "protected": strconv.FormatBool(row.Protected)}
}
