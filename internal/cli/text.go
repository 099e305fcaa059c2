package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"lifeboat/internal/reason"
)

// escape keeps names chosen by tenants, and replies from BMCs, from steering a terminal or forging a line.
func escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToGraphic(r), "'"))
		}
	}
	return b.String()
}

// printLine prints exactly one line, whatever its arguments hold.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, escape(fmt.Sprintf(format, args...)))
}

// coded ends a reason's text with the code under which the runbook lists it.
func coded(r reason.Reason) reason.Reason {
	if r.Code != "" && r.Text != "" {
		r.Text += " [" + r.Code + "]"
	}
	return r
}

func printReason(w io.Writer, prefix string, r reason.Reason) {
	printLine(w, "%s%s", prefix, r.Text)
	printRemedy(w, prefix[:len(prefix)-len(strings.TrimLeft(prefix, " "))], r.Remedy)
}

func printRemedy(w io.Writer, indent, remedy string) {
	if remedy != "" {
		printLine(w, "%s  Remedy: %s", indent, remedy)
	}
}

// table prints plain columns, with a dash in an empty cell.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, header ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(header...)
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		if cells[i] = escape(cell); cell == "" {
			cells[i] = "-"
		}
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// printRows prints a table of at most lim.rows.
func printRows[T any](w io.Writer, items []T, noun string, lim limits, header []string, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, header...)
	for _, item := range items[:min(len(items), lim.rows)] {
		t.row(row(item)...)
	}
	_ = t.Flush() // w keeps the error
	if more := len(items) - lim.rows; more > 0 {
		printLine(w, "and %s; --all lists them", reason.Count(more, "more "+noun))
	}
}

// span writes a duration in at most two units: 35s, 4m10s, 3h5m, 12d.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0).Round(time.Second)
	two := func(large, small time.Duration, largeUnit, smallUnit string) string {
		text := fmt.Sprintf("%d%s", d/large, largeUnit)
		if rest := d % large / small; rest > 0 {
			text += fmt.Sprintf("%d%s", rest, smallUnit)
		}
		return text
	}
	switch {
	case d >= day:
		return two(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return two(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return two(time.Minute, time.Second, "m", "s")
	}
	return d.String()
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// some joins the first few names and counts the rest.
func some(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}

// serverLabel has the ID, since `openstack` finds a name only in one's own project.
func serverLabel(name, id, host string) string {
	return strings.TrimSpace(fmt.Sprintf("%s (%s on %s)", name, id, host))
}
