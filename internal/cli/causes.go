package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"lifeboat/internal/reason"
)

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

// printSection prints after a blank line, if there is anything to print.
func (c *causes) printSection(w io.Writer, prefix, noun string, lim limits) {
	if len(c.codes) > 0 {
		fmt.Fprintln(w)
		c.print(w, prefix, noun, lim)
	}
}

// print gives a remedy once, after the wordings of one code that share it.
func (c *causes) print(w io.Writer, prefix, noun string, lim limits) {
	indent := strings.TrimSuffix(prefix, strings.TrimLeft(prefix, " "))
	for _, code := range c.codes {
		all := c.wordings[code]
		shown := all[:min(len(all), lim.wordings)]
		slices.SortStableFunc(shown, func(a, b reason.Reason) int { return strings.Compare(a.Remedy, b.Remedy) })
		for i, r := range shown {
			if names := c.names[r]; len(names) == 1 {
				printLine(w, "%s%s: %s", prefix, names[0], r.Text)
			} else {
				printLine(w, "%s%s: %s", prefix, reason.Count(len(names), noun), r.Text)
				printLine(w, "%s  %s", indent, some(names, lim.names))
			}
			if i == len(shown)-1 || shown[i+1].Remedy != r.Remedy {
				printRemedy(w, indent, r.Remedy)
			}
		}
		var rest []string
		for _, r := range all[len(shown):] {
			rest = append(rest, c.names[r]...)
		}
		if len(rest) > 0 {
			printLine(w, "%s%s with the same cause (%s): %s; --all lists them",
				prefix, reason.Count(len(rest), "more "+noun), code, some(rest, lim.names))
		}
	}
}
