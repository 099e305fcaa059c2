// Package metal3 stands in for the scripts of Metal3's provisioning pod, and
// translates their variables into a lifeboat.yaml.
package metal3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"lifeboat/internal/config"
	"lifeboat/internal/userfile"
)

// Env is the pod's variables. It collects what is wrong with them, so that all is reported at once.
type Env struct {
	file     string
	values   map[string][]setting
	problems config.Problems
}

// setting is one line. A file that lists a whole pod may have several for a variable.
type setting struct {
	value string
	line  int
}

// FromEnviron takes what os.Environ returns.
func FromEnviron(environ []string) *Env {
	e := &Env{values: map[string][]setting{}}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		// A value from a ConfigMap or a Secret often ends in a newline.
		e.values[name] = []setting{{value: strings.TrimSpace(value)}}
	}
	return e
}

var (
	assignment = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_][\w.-]*)\s*=(.*)$`)
	// A value is in double quotes, single quotes or none, and a comment may follow.
	quoted  = regexp.MustCompile(`^\s*(?:"([^"]*)"|'([^']*)')\s*(?:#.*)?$`)
	comment = regexp.MustCompile(`\s#.*`)
)

// FromFile reads NAME=VALUE lines, as kustomize and `kubectl set env --list` have them. Nothing is expanded.
func FromFile(path string) (*Env, error) {
	data, err := userfile.Read(path, 1<<20)
	if err != nil {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		}
		return nil, config.Problems{{File: path, Cause: err.Error(), Remedy: "name a file of NAME=VALUE lines"}}
	}
	e := &Env{file: path, values: map[string][]setting{}}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "").Replace(string(data))
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := assignment.FindStringSubmatch(line)
		if m == nil {
			return nil, config.Problems{{File: path, Line: i + 1, Cause: "this is not a NAME=VALUE line of UTF-8 text",
				Remedy: "for a running pod, give what `kubectl set env deployment/NAME --list --resolve` prints"}}
		}
		value := comment.ReplaceAllString(m[2], "")
		if q := quoted.FindStringSubmatch(m[2]); q != nil {
			value = q[1] + q[2]
		}
		name := strings.ToUpper(m[1])
		e.values[name] = append(e.values[name], setting{strings.TrimSpace(value), i + 1})
	}
	return e, nil
}

// get takes an empty variable for an unset one, as the scripts do.
func (e *Env) get(name string) string {
	var first setting
	for _, s := range e.values[name] {
		if first.value == "" {
			first = s
		} else if s.value != "" && s.value != first.value {
			e.add(s.line, name, fmt.Sprintf("it has another value on line %d", first.line), "keep one of them")
		}
	}
	if e.file != "" && expansion.MatchString(first.value) {
		e.fail(name, "it refers to another variable, and nothing is expanded here", "write the value out")
	}
	return first.value
}

var expansion = regexp.MustCompile(`\$[({]|^\$[A-Za-z_]`)

// list splits a variable, and drops empty items.
func (e *Env) list(name, separators string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(e.get(name), func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (e *Env) isTrue(name string) bool { return strings.EqualFold(e.get(name), "true") }

// either returns the lower-case variable before the upper-case one, as curl's callers do.
func (e *Env) either(name string) string { return cmp.Or(e.get(strings.ToLower(name)), e.get(name)) }

func (e *Env) fail(name, cause, remedy string) {
	var line int
	if settings := e.values[name]; len(settings) > 0 {
		line = settings[0].line
	}
	e.add(line, name, cause, remedy)
}

// add keeps a variable's first problem, from which any others follow.
func (e *Env) add(line int, name, cause, remedy string) {
	for _, p := range e.problems {
		if p.Key == name {
			return
		}
	}
	e.problems = append(e.problems, config.Problem{File: e.file, Line: line, Key: name, Cause: cause, Remedy: remedy})
}
