package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
)

func printProvisionStatus(w io.Writer, s provision.Status, _ bool) {
	holder := fmt.Sprintf("leased to %s in term %d", s.Holder, s.Term)
	if s.Holder == s.Node && s.State == provision.Standby {
		holder = fmt.Sprintf("leased to another Lifeboat called %s, not this one, in term %d", s.Holder, s.Term)
	}
	if !s.Renewed.IsZero() && s.State != provision.Holding {
		holder += ", renewed " + span(s.At.Sub(s.Renewed)) + " ago"
	}
	if s.Holder == "" {
		holder = "leased to nobody"
		if slices.ContainsFunc(s.Problems, func(p reason.Reason) bool { return p.Code == provision.CodeStore }) {
			holder = "holder unknown"
		}
	}
	printLine(w, "Provisioning address %s, %s", s.Address, holder)
	state := fmt.Sprintf("%s for %s", s.State, span(s.At.Sub(s.Since)))
	if s.State == provision.Watching {
		state = "dry run; it would " + map[bool]string{true: "take the address", false: "stand by"}[s.Holder == "" && len(s.Problems) == 0]
	}
	printLine(w, "This node, %s on %s: %s", s.Node, s.Interface, state)
	for _, r := range s.Problems {
		printReason(w, "Problem: ", coded(r))
	}
	for _, r := range s.Warnings {
		printReason(w, "Warning: ", coded(r))
	}
	if len(s.Services) > 0 {
		fmt.Fprintln(w)
		t := newTable(w, "SERVICE", "KIND", "STATE", "RESTARTS", "DETAIL")
		for _, up := range []bool{false, true} {
			for _, v := range s.Services {
				if v.Up == up {
					t.row(v.Name, v.Kind, serviceState(v), strconv.Itoa(v.Restarts), cmp.Or(v.Detail, v.Problem.Code))
				}
			}
		}
		t.Flush()
	}
	if len(s.Handovers) > 0 {
		fmt.Fprintln(w)
		t := newTable(w, "HANDOVER", "AGO", "TOOK", "OUTCOME")
		for _, h := range s.Handovers {
			t.row(h.ID, span(s.At.Sub(h.Opened)), took(h), h.Outcome)
		}
		t.Flush()
	}
}

func serviceState(s provision.Service) string {
	switch {
	case s.Up:
		return "up"
	case s.Problem.IsZero():
		return "pending"
	}
	return "down"
}
