package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// printBlockers lists every one, those about servers by cause.
func printBlockers(w io.Writer, blockers []reason.Reason) {
	var servers causes
	for _, b := range blockers {
		if name := b.Subject; name != "" {
			b.Subject = ""
			servers.add(b, name)
		} else {
			printReason(w, "  ", b)
		}
	}
	servers.print(w, "  ", "server", unlimited)
}

// tally counts words in the order in which they first come: "2 moved, 1 failed".
func tally[T any, W ~string](items []T, word func(T) W) string {
	var order []string
	counts := map[string]int{}
	for _, item := range items {
		w := string(word(item))
		if counts[w]++; counts[w] == 1 {
			order = append(order, w)
		}
	}
	for i, w := range order {
		order[i] = fmt.Sprint(counts[w], " ", w)
	}
	return strings.Join(order, ", ")
}

func printPlan(w io.Writer, p maintenance.Plan) {
	summary := cmp.Or(tally(p.Steps, func(s maintenance.Step) maintenance.Action { return s.Action }), "no servers")
	if p.Locks {
		summary = "lock it; " + summary
	} else if p.Unlocks {
		summary = "unlock it; " + summary
	}
	printLine(w, "Plan to %s %s: %s", p.Kind, p.Subject, summary)
	fmt.Fprintln(w)
	if len(p.Steps) == 0 {
		return
	}
	t := newTable(w, "SERVER", "ID", "ACTION", "FROM", "TO", "WHY")
	for _, s := range p.Steps {
		t.row(s.Name, s.ServerID, string(s.Action), s.From, s.To, s.Why.Text)
	}
	t.Flush()
	fmt.Fprintln(w)
}

// consequence is empty for a plan that changes nothing.
func consequence(p maintenance.Plan, r maintenance.Request) string {
	var acts []string
	if p.Locks {
		acts = append(acts, "locks "+p.Subject)
	} else if p.Unlocks {
		acts = append(acts, "unlocks "+p.Subject)
	}
	counts := map[maintenance.Action]int{}
	for _, s := range p.Steps {
		counts[s.Action]++
	}
	for _, action := range []maintenance.Action{maintenance.LiveMigrate, maintenance.ColdMigrate, maintenance.Stop, maintenance.Start} {
		if n := counts[action]; n > 0 {
			acts = append(acts, fmt.Sprintf("%ss %s", action, reason.Count(n, "server")))
		}
	}
	if len(acts) == 0 {
		return ""
	}
	text := fmt.Sprintf("The %s of %s %s.", p.Kind, p.Subject, strings.Join(acts, ", "))
	if r.Force {
		text += " Any running server that cannot move is stopped."
	}
	if r.IgnoreGroupPolicy {
		text += " It may leave server groups in breach of their policies."
	}
	return text
}

func jobWork(j maintenance.Job) string { return strings.TrimSpace(string(j.Kind) + " " + j.Subject) }

func jobTitle(j maintenance.Job) string { return fmt.Sprintf("Job %s (%s)", j.ID, jobWork(j)) }

func jobState(j maintenance.Job) string {
	switch open := j.Closed.IsZero(); {
	case open && j.CancelledBy != "":
		return "cancelling"
	case open:
		return "running"
	case j.Done:
		return "done"
	case j.CancelledBy != "":
		return "cancelled"
	}
	return "incomplete"
}

func jobServers(j maintenance.Job) string {
	return cmp.Or(tally(j.Servers, func(m move.Move) move.Status { return m.Status }), "no servers")
}

// jobLine says in one line how a job stands.
func jobLine(j maintenance.Job) string {
	state := jobState(j)
	if !j.Closed.IsZero() {
		state += " after " + span(j.Closed.Sub(j.Opened))
	}
	return fmt.Sprintf("%s, %s: %s", jobTitle(j), state, jobServers(j))
}

func printJobs(w io.Writer, all []maintenance.Job) {
	if len(all) == 0 {
		printLine(w, "No jobs.")
		return
	}
	t := newTable(w, "ID", "KIND", "SUBJECT", "BY", "OPENED", "TOOK", "STATE", "SERVERS")
	for _, j := range all {
		took := "open"
		if !j.Closed.IsZero() {
			took = span(j.Closed.Sub(j.Opened))
		}
		t.row(j.ID, string(j.Kind), j.Subject, j.By, stamp(j.Opened), took, jobState(j), jobServers(j))
	}
	t.Flush()
}

func printJob(w io.Writer, j maintenance.Job) {
	started := fmt.Sprintf("Started by %s at %s", j.By, stamp(j.Opened))
	if j.Force {
		started += ", with --force"
	}
	if j.IgnoreGroupPolicy {
		started += ", with --ignore-group-policy"
	}
	if j.CancelledBy != "" {
		started += "; cancelled by " + j.CancelledBy
	}
	printLine(w, "%s", started)
	fmt.Fprintln(w)
	if len(j.Servers) > 0 {
		t := newTable(w, "SERVER", "ID", "METHOD", "STATUS", "AT", "FROM", "TO", "TRIES", "WHY")
		for _, m := range j.Servers {
			t.row(m.Name, m.ServerID, string(m.Method), string(m.Status), offset(j.Opened, m.Since), m.From, cmp.Or(m.Dest, m.To), strconv.Itoa(m.Attempts), m.Reason.Text)
		}
		t.Flush()
		fmt.Fprintln(w)
	}
	printOutcome(w, j)
}

// printOutcome ends with what is left to do.
func printOutcome(w io.Writer, j maintenance.Job) {
	printLine(w, "%s", jobLine(j))
	if j.Why.Remedy != "" {
		printReason(w, "  ", coded(j.Why))
	} else if !j.Why.IsZero() {
		printReason(w, "  ", j.Why)
	}
	var remedies causes
	for _, m := range j.Servers {
		if m.Reason.Remedy != "" {
			remedies.add(coded(m.Reason), m.Name)
		}
	}
	remedies.print(w, "  ", "server", unlimited)
}
