package config

import (
	"errors"
	"fmt"
	"strings"
)

// Problem is one thing wrong with a configuration. It holds no secret, and to
// that end quotes no value from the file but names, paths and numbers.
type Problem struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Key    string `json:"key,omitempty"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy,omitempty"`
}

// String gives FILE:LINE: key: cause; remedy.
func (p Problem) String() string {
	var b strings.Builder
	switch {
	case p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	}
	if p.Key != "" {
		b.WriteString(p.Key + ": ")
	}
	b.WriteString(p.Cause)
	if p.Remedy != "" {
		b.WriteString("; " + p.Remedy)
	}
	return b.String()
}

// Problems is the error of an invalid configuration.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Err returns nil if there are no problems.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

func (ps *Problems) add(key, cause, remedy string) {
	*ps = append(*ps, Problem{Key: key, Cause: cause, Remedy: remedy})
}

// ProblemsOf gives each line of the errors that are not nil a problem of one key.
func ProblemsOf(key string, errs ...error) (ps Problems) {
	if err := errors.Join(errs...); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			ps.add(key, line, "")
		}
	}
	return ps
}
