package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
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

func printStatus(w io.Writer, s compute.Status, all bool) {
	lim := limits{rows: 30, names: 5, wordings: 3}
	if all {
		lim = limits{math.MaxInt, math.MaxInt, math.MaxInt}
	}
	var warnings, remedies, waiting, failed causes
	for _, h := range s.Hosts {
		for _, r := range h.Warnings {
			warnings.add(r, h.Name)
		}
		if h.Why.Remedy != "" {
			remedies.add(h.Why, h.Name)
		}
		for _, m := range h.Servers {
			switch name := strings.TrimSpace(fmt.Sprintf("%s (%s on %s)", m.Name, m.ServerID, h.Name)); {
			case m.Status == move.Failed:
				failed.add(m.Reason, name)
			case m.Status == move.Waiting, m.Status == move.Left && m.WasRunning:
				waiting.add(m.Reason, name)
			}
		}
	}

	printHeader(w, s)
	for _, r := range s.Holds {
		printReason(w, "Hold: ", r)
	}
	for _, p := range s.Pauses {
		printReason(w, "Paused: ", pauseReason(p, s.At))
	}
	for _, r := range s.Warnings {
		printReason(w, "Warning: ", r)
	}
	warnings.print(w, "Warning: ", "host", lim)
	fmt.Fprintln(w)
	printHosts(w, s, lim.rows)
	for _, section := range []struct {
		causes       causes
		prefix, noun string
	}{{remedies, "", "host"}, {failed, "Failed: ", "server"}, {waiting, "Waiting: ", "server"}} {
		if len(section.causes.codes) > 0 {
			fmt.Fprintln(w)
			section.causes.print(w, section.prefix, section.noun, lim)
		}
	}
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
	t := newTable(w, "HOST", "STATE", "FOR", "NEXT", "WHY")
	seen := map[compute.HostState]int{}
	for _, h := range s.Hosts {
		if h.Incident == "" {
			if seen[h.State]++; seen[h.State] > rows {
				continue
			}
		}
		since, why := "", h.Why.Text
		if !h.Since.IsZero() {
			since = span(s.At.Sub(h.Since))
		}
		if why == "" && !h.Protected {
			why = "not protected"
		}
		t.row(h.Name, string(h.State), since, h.Next, why)
	}
	t.Flush()
	for _, state := range compute.HostStates {
		if more := seen[state] - rows; more > 0 {
			printLine(w, "... and %d more %s; --all lists them", more, state)
		}
	}
}

// causes groups hosts or servers by reason: first by code, then by wording,
// which may differ for each because it names a host or its BMC.
type causes struct {
	codes    []string
	wordings map[string][]reason.Reason
	names    map[reason.Reason][]string
}

func (c *causes) add(r reason.Reason, name string) {
	if c.names == nil {
		c.wordings, c.names = map[string][]reason.Reason{}, map[reason.Reason][]string{}
	}
	if c.wordings[r.Code] == nil {
		c.codes = append(c.codes, r.Code)
	}
	if c.names[r] == nil {
		c.wordings[r.Code] = append(c.wordings[r.Code], r)
	}
	c.names[r] = append(c.names[r], name)
}

func (c *causes) print(w io.Writer, prefix, noun string, lim limits) {
	for _, code := range c.codes {
		var rest []string
		for i, r := range c.wordings[code] {
			switch names := c.names[r]; {
			case i >= lim.wordings:
				rest = append(rest, names...)
			case len(names) == 1:
				printReason(w, prefix+names[0]+": ", r)
			default:
				printLine(w, "%s%s: %s", prefix, reason.Count(len(names), noun), r.Text)
				printLine(w, "  %s", some(names, lim.names))
				printRemedy(w, "", r.Remedy)
			}
		}
		if len(rest) > 0 {
			printLine(w, "%s%s with the same cause (%s): %s; --all lists them",
				prefix, reason.Count(len(rest), "more "+noun), code, some(rest, lim.names))
		}
	}
}
