package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/check"
	"lifeboat/internal/reason"
)

// printCheck ends with the findings and the verdict, which a long table would push off the screen.
func printCheck(w io.Writer, r check.Report, all bool) {
	lim := limits{rows: 30, names: 5, wordings: 5}
	if all {
		lim = unlimited
	}
	by := "this command, not by a daemon"
	if r.Daemon != "" {
		by = "the daemon on " + r.Daemon
	}
	printLine(w, "Checked by %s, at %s", by, stamp(r.At))
	if cloud := r.Compute; cloud != nil {
		printCheckedHosts(w, cloud.Hosts, lim)
		printCheckedDomains(w, cloud.Domains, lim)
		if all {
			printCheckedServers(w, cloud.Servers)
		}
	}
	shown, count := map[string]int{}, map[check.Severity]int{}
	for _, f := range r.WithAdvice() {
		count[f.Severity]++
		if shown[f.Code]++; shown[f.Code] <= lim.wordings {
			printFinding(w, f, lim)
		} else if shown[f.Code] == lim.wordings+1 {
			printLine(w, "  There are more of [%s]; --all lists them.", f.Code)
		}
	}
	fmt.Fprintln(w)
	if cloud := r.Compute; cloud != nil {
		printLine(w, "Servers: %d protected, %d unprotected, %d left out by choice.", cloud.Tally.Protected, cloud.Tally.Unprotected, cloud.Tally.Excluded)
	}
	if r.Troubled() {
		printLine(w, "TROUBLE: %s, and %s.", reason.Count(count[check.Trouble], "cause"), reason.Count(count[check.Note], "note"))
	} else {
		printLine(w, "No trouble, and %s.", reason.Count(count[check.Note], "note"))
	}
}

func printFinding(w io.Writer, f check.Finding, lim limits) {
	title := map[check.Severity]string{check.Trouble: "Trouble", check.Note: "Note"}[f.Severity]
	fmt.Fprintln(w)
	if f.Kind == check.Setup {
		printLine(w, "%s [%s]: %s", title, f.Code, f.Text)
	} else {
		printLine(w, "%s [%s], %s: %s", title, f.Code, reason.Count(f.Count, string(f.Kind)), f.Text)
	}
	var plain []string
	shown := f.Subjects[:min(len(f.Subjects), lim.names)]
	for _, s := range shown {
		name := s.Name
		if s.ID != "" {
			name = serverLabel(s.Name, s.ID, s.Host)
		}
		if s.Detail != "" {
			printLine(w, "  %s: %s", name, s.Detail)
		} else {
			plain = append(plain, name)
		}
	}
	if len(plain) > 0 {
		printLine(w, "  %s", strings.Join(plain, ", "))
	}
	if more := f.Count - len(shown); more > 0 {
		printLine(w, "  and %d more; --all lists them", more)
	}
	printRemedy(w, "", f.Remedy)
}

func printCheckedHosts(w io.Writer, hosts []check.Host, lim limits) {
	rank := func(h check.Host) int {
		switch {
		case !h.Protected:
			return 0
		case h.Tally.Unprotected > 0:
			return 1
		}
		return 2
	}
	hosts = slices.Clone(hosts)
	slices.SortStableFunc(hosts, func(a, b check.Host) int { return cmp.Compare(rank(a), rank(b)) })
	within := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return span(d)
	}
	printRows(w, hosts, "host", lim, []string{"HOST", "DOMAIN", "POWER", "WITNESSES", "POWER LOSS", "HANG", "FREE", "PROTECTED"}, func(h check.Host) []string {
		protected := fmt.Sprintf("%d of %d", h.Tally.Protected, h.Tally.Protected+h.Tally.Unprotected+h.Tally.Excluded)
		if !h.Protected {
			protected = "no"
		}
		free := ""
		if h.Free != nil {
			free = fmt.Sprintf("%d CPU, %d GiB", h.Free["VCPU"]+h.Free["PCPU"], h.Free["MEMORY_MB"]/1024)
		}
		return []string{h.Name, h.Domain, string(h.Power), witnessList(h.Witnesses), within(h.Detect.PowerLoss), within(h.Detect.Hang), free, protected}
	})
}

func witnessList(w check.Witnesses) string {
	var working []string
	add := func(works bool, name string) {
		if works {
			working = append(working, name)
		}
	}
	add(w.Heartbeat, "nova")
	add(w.Probes == 1, "probe")
	add(w.Probes > 1, reason.Count(w.Probes, "probe"))
	add(w.BMC, "bmc")
	add(w.Packets, "packets")
	return strings.Join(working, ", ")
}

func printCheckedDomains(w io.Writer, domains []check.Domain, lim limits) {
	domains = slices.Clone(domains)
	slices.SortStableFunc(domains, func(a, b check.Domain) int {
		return cmp.Or(cmp.Compare(b.Down, a.Down), cmp.Compare(b.Unsure, a.Unsure))
	})
	printRows(w, domains, "domain", lim, []string{"DOMAIN", "HOSTS", "SERVERS", "IF ALL OF IT FAILED"}, func(d check.Domain) []string {
		outcome := "all fit"
		switch {
		case d.Down > 0 && d.Unsure > 0:
			outcome = fmt.Sprintf("%d would stay down, and %d more may", d.Down, d.Unsure)
		case d.Down > 0:
			outcome = fmt.Sprintf("%d would stay down", d.Down)
		case d.Unsure > 0:
			outcome = fmt.Sprintf("%d may stay down", d.Unsure)
		case d.Stranded > 0:
			outcome = "all that run fit"
		}
		if !d.Held.IsZero() {
			outcome += ", once an operator confirms"
		}
		return []string{d.Name, strconv.Itoa(d.Hosts), strconv.Itoa(d.Servers), outcome}
	})
}

func printCheckedServers(w io.Writer, servers []check.Server) {
	printRows(w, servers, "server", unlimited, []string{"SERVER", "ID", "HOST", "PROTECTION", "WHY"}, func(s check.Server) []string {
		return []string{s.Name, s.ID, s.Host, string(s.Protection), s.Why.Code}
	})
}
