package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// limits keep a large cloud's status readable.
type limits struct {
	rows     int // per state, of hosts with no incident
	names    int // per cause
	wordings int // per code
}

var unlimited = limits{math.MaxInt, math.MaxInt, math.MaxInt}

func printStatus(w io.Writer, s compute.Status, all bool) {
	lim := limits{rows: 30, names: 5, wordings: 3}
	if all {
		lim = unlimited
	}
	var warnings, remedies, waiting, failed causes
	for _, h := range s.Hosts {
		for _, r := range h.Warnings {
			warnings.add(coded(r), h.Name)
		}
		if h.Why.Remedy != "" {
			remedies.add(coded(h.Why), h.Name)
		}
		for _, m := range h.Servers {
			switch name := serverLabel(m.Name, m.ServerID, h.Name); {
			case m.Status == move.Failed:
				failed.add(coded(m.Reason), name)
			case m.Status == move.Waiting, m.Status == move.Left && m.WasRunning:
				waiting.add(coded(m.Reason), name)
			}
		}
	}

	printHeader(w, s)
	for _, r := range s.Holds {
		printReason(w, "Hold: ", coded(r))
	}
	for _, p := range s.Pauses {
		printReason(w, "Paused: ", pauseReason(p, s.At))
	}
	for _, r := range s.Warnings {
		printReason(w, "Warning: ", coded(r))
	}
	warnings.print(w, "Warning: ", "host", lim)
	fmt.Fprintln(w)
	printHosts(w, s, lim.rows)
	remedies.printSection(w, "", "host", lim)
	failed.printSection(w, "Failed: ", "server", lim)
	waiting.printSection(w, "Waiting: ", "server", lim)
	printPlannedWork(w, s, lim)
}

func printPlannedWork(w io.Writer, s compute.Status, lim limits) {
	if len(s.Jobs)+len(s.Relaxed) > 0 {
		fmt.Fprintln(w)
	}
	for _, j := range s.Jobs {
		printLine(w, "%s; started by %s %s ago", jobLine(j), j.By, span(s.At.Sub(j.Opened)))
		if !j.Why.IsZero() {
			printReason(w, "  ", coded(j.Why))
		}
	}
	for _, o := range s.Relaxed {
		printLine(w, "Relaxed: server group %s (%s), %s, %s", o.Original.Name, o.GroupID, policyText(o.Original), overrideText(o))
		if !o.Trouble.IsZero() {
			printReason(w, "  ", coded(o.Trouble))
		}
	}
	var displaced, crashed causes
	for _, d := range s.Displaced {
		displaced.add(coded(cmp.Or(d.Why, reason.New("displaced", "outside its home domain"))), fmt.Sprintf("%s (%s on %s, home %s)", d.Name, d.ServerID, d.Host, d.Home))
	}
	for _, c := range s.Crashed {
		crashed.add(coded(c.Why), serverLabel(c.Name, c.ServerID, c.Host))
	}
	crashed.printSection(w, "Crashed: ", "server", lim)
	displaced.printSection(w, "Displaced: ", "server", lim)
}

func printHeader(w io.Writer, s compute.Status) {
	armed, observed := "fencing armed", "Nova has not answered yet"
	if s.DryRun {
		armed = "dry run: nothing is fenced or moved"
	} else if !s.Armed {
		armed = "fencing NOT armed"
	}
	if !s.Observed.IsZero() {
		observed = "observed " + span(s.At.Sub(s.Observed)) + " ago"
	}
	printLine(w, "Leader %s, %s, %s", s.Leader, armed, observed)
}

func pauseReason(p compute.Pause, now time.Time) reason.Reason {
	until, resume := "until resumed", "lifeboat resume"
	if !p.Until.IsZero() {
		until = fmt.Sprintf("until %s (%s left)", stamp(p.Until), span(p.Until.Sub(now)))
	}
	if p.Host != "" {
		resume += " " + p.Host
	}
	return reason.New("paused", "%s, by %s at %s, %s", cmp.Or(p.Host, "all hosts"), p.By, stamp(p.At), until).
		Fix("run `%s` to end it", resume)
}

func printHosts(w io.Writer, s compute.Status, rows int) {
	if len(s.Hosts) == 0 {
		printLine(w, "No compute hosts are known.")
		return
	}
	// Two columns are there only if some host has something to put in them.
	domains := slices.ContainsFunc(s.Hosts, func(h compute.HostStatus) bool { return h.Domain != "" })
	conditions := slices.ContainsFunc(s.Hosts, func(h compute.HostStatus) bool { return h.Condition != "" })
	columns := func(host, domain, state, condition string, rest ...string) []string {
		cells := []string{host}
		if domains {
			cells = append(cells, domain)
		}
		if cells = append(cells, state); conditions {
			cells = append(cells, condition)
		}
		return append(cells, rest...)
	}
	t := newTable(w, columns("HOST", "DOMAIN", "STATE", "CONDITION", "FOR", "NEXT", "WHY")...)
	seen := map[compute.HostState]int{}
	for _, h := range s.Hosts {
		if h.Incident == "" && h.Condition == "" {
			if seen[h.State]++; seen[h.State] > rows {
				continue
			}
		}
		since, why := "", coded(h.Why).Text
		if !h.Since.IsZero() {
			since = span(s.At.Sub(h.Since))
		}
		if why == "" && h.Lock != nil {
			why = lockText(*h.Lock)
		} else if why == "" && !h.Protected {
			why = "not protected"
		}
		t.row(columns(h.Name, h.Domain, string(h.State), string(h.Condition), since, h.Next, why)...)
	}
	t.Flush()
	for _, state := range compute.HostStates {
		if more := seen[state] - rows; more > 0 {
			printLine(w, "... and %d more %s; --all lists them", more, state)
		}
	}
}
