package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"lifeboat/internal/reason"
	"lifeboat/internal/rehearse"
)

func printRehearsal(w io.Writer, r rehearse.Result, all bool) {
	lim := limits{rows: 50, names: 20, wordings: 5}
	if all {
		lim = unlimited
	}
	names := make([]string, len(r.Hosts))
	for i, h := range r.Hosts {
		names[i] = h.Name
	}
	lost := some(names, 5)
	if r.Domain != "" {
		lost = r.Domain + " (" + reason.Count(len(names), "host") + ")"
	}
	printLine(w, "Rehearsed the loss of %s, on the inventory of %s. Nothing real was touched.", lost, stamp(r.Taken))
	printLine(w, "%s would move, and %d would stay down.", reason.Count(len(r.Moves), "server"), len(r.Down))
	for _, hold := range r.Holds {
		printReason(w, "Fencing would be held: ", hold)
	}
	printFailedHosts(w, r.Hosts, lim)
	printMoves(w, r.Moves, lim)
	printStays(w, "Stay down:", r.Down, lim)
	printStays(w, "Not running now, and left where they are:", r.Idle, lim)
	if len(r.Warnings) > 0 {
		fmt.Fprintln(w)
	}
	for i, warning := range r.Warnings {
		if i == lim.wordings {
			printLine(w, "%s; --all lists them", reason.Count(len(r.Warnings)-i, "more warning"))
			break
		}
		printReason(w, "Warning: ", warning)
	}
	if len(r.Limits) > 0 {
		fmt.Fprintln(w, "\nWhat a rehearsal cannot know:")
	}
	for _, limit := range r.Limits {
		printLine(w, "  - %s", limit)
	}
}

func printFailedHosts(w io.Writer, hosts []rehearse.Host, lim limits) {
	printRows(w, hosts, "host", lim, []string{"HOST", "DOMAIN", "MOVE", "DOWN", "FENCED"}, func(h rehearse.Host) []string {
		fenced := "yes"
		if !h.Fenced {
			fenced = "no (" + h.Why.Code + ")"
		} else if h.Spare != "" {
			fenced += "; spare " + h.Spare + " stands in"
		}
		return []string{h.Name, h.Domain, strconv.Itoa(h.Moved), strconv.Itoa(h.Down), fenced}
	})
}

func printMoves(w io.Writer, moves []rehearse.Move, lim limits) {
	printRows(w, moves, "move", lim, []string{"WAVE", "SERVER", "PRIORITY", "FROM", "TO", "NOTE"}, func(m rehearse.Move) []string {
		var notes []string
		note := func(applies bool, text string) {
			if applies {
				notes = append(notes, text)
			}
		}
		note(m.Estimate, "estimate: Nova chooses")
		note(m.Away, "leaves its fault domain for "+m.Domain)
		note(m.Rebuilt, "loses its local disk")
		note(m.Stopped, "ends stopped")
		note(m.Relaxed != "", "the policy of group "+m.Relaxed+" is set aside")
		return []string{strconv.Itoa(m.Wave), m.Name, strconv.Itoa(m.Priority), m.Host, m.To, strings.Join(notes, "; ")}
	})
}

func printStays(w io.Writer, title string, stays []rehearse.Stay, lim limits) {
	if len(stays) == 0 {
		return
	}
	var grouped causes
	for _, s := range stays {
		grouped.add(s.Why, serverLabel(s.Name, s.ID, s.Host))
	}
	fmt.Fprintln(w, "\n"+title)
	grouped.print(w, "  ", "server", lim)
}
