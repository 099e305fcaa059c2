package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/userfile"
)

// field reads one value into its place, and leaves the default there if it cannot.
type field func(value)

type fields map[string]field

// section reads a mapping whose keys are fixed, and returns the values it knew.
func (d *decoder) section(v value, known fields) []value {
	var read []value
	for _, e := range d.entries(v) {
		e = v.child(userfile.Entry{Name: strings.ToLower(e.name), Line: e.line, Node: e.node})
		f, ok := known[e.name]
		if !ok {
			d.note(e.key, e.line, "unknown key", suggest(e.name, slices.Sorted(maps.Keys(known))))
			continue
		}
		d.origins[e.key] = origin{e.key, e.line}
		f(e)
		read = append(read, e)
	}
	return read
}

func (d *decoder) nested(known fields) field {
	return func(v value) { d.section(v, known) }
}

// scalar passes on a value's text as typed, so 0123 and no stay what they look like.
func (d *decoder) scalar(want string, parse func(text string) (ok bool)) field {
	return func(v value) {
		switch n := v.node; {
		case n.Kind != yaml.ScalarNode:
			d.fail(v, "must be a single value", "write "+want+", in quotes if it holds brackets or colons")
		case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
			d.fail(v, "starts with a YAML tag", "quote a value that starts with !")
		case userfile.IsNull(n) && (n.Value == "" || v.name != "password"):
			d.fail(v, "has no value", "write "+want+", in quotes if it starts with # or &, or remove the key")
		case !parse(n.Value):
			d.fail(v, "is not a valid value", "write "+want)
		}
	}
}

func (d *decoder) text(to *string) field {
	return d.scalar("text", func(s string) bool { *to = strings.TrimSpace(s); return true })
}

func (d *decoder) secret(to *Secret) field {
	return d.scalar("the secret on one line", func(s string) bool { *to = Secret(s); return !strings.ContainsAny(s, "\r\n") })
}

func (d *decoder) texts(to *[]string) field {
	return func(v value) {
		for _, item := range d.items(v) {
			d.origins[fmt.Sprintf("%s[%d]", v.key, len(*to))] = origin{item.key, item.line}
			d.scalar("a name", func(s string) bool { *to = append(*to, strings.TrimSpace(s)); return true })(item)
		}
	}
}

func (d *decoder) path(to *string) field {
	return d.scalar("a path, absolute or relative to this file (~ is not expanded)", func(s string) bool {
		if s = strings.TrimSpace(s); s == "" || s[0] == '~' {
			return false
		}
		*to = d.absolute(s)
		return true
	})
}

func (d *decoder) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(d.dir, path)
}

// fold prepares a word or number, in which case and spaces mean nothing.
func fold(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// parsed reads a word or number.
func parsed[T any](d *decoder, to *T, want string, parse func(string) (T, bool)) field {
	return d.scalar(want, func(s string) bool {
		got, ok := parse(fold(s))
		if ok {
			*to = got
		}
		return ok
	})
}

func choice[T any](d *decoder, to *T, options map[string]T) field {
	return parsed(d, to, oneOf(slices.Sorted(maps.Keys(options))), lookup(options))
}

func lookup[T any](options map[string]T) func(string) (T, bool) {
	return func(s string) (T, bool) { got, ok := options[s]; return got, ok }
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (d *decoder) boolean(to *bool) field { return parsed(d, to, "true or false", lookup(booleans)) }

func (d *decoder) integer(to *int) field { return parsed(d, to, "a whole number", parseInt) }

func parseInt(s string) (int, bool) {
	n, err := strconv.Atoi(s)
	return n, err == nil
}

const wantDuration = "a duration such as 20s, 5m or 1h30m"

func (d *decoder) duration(to *time.Duration) field {
	return d.needsUnit(parsed(d, to, wantDuration, parseDuration))
}

// durationOrNever stores never as zero, so a typed zero must not pass for it.
func (d *decoder) durationOrNever(to *time.Duration) field {
	return d.needsUnit(parsed(d, to, "never, or "+wantDuration+", above zero", func(s string) (time.Duration, bool) {
		t, ok := parsePositiveDuration(s)
		return t, ok || s == "never"
	}))
}

func parsePositiveDuration(s string) (time.Duration, bool) {
	t, ok := parseDuration(s)
	return t, ok && t > 0
}

func parseDuration(s string) (time.Duration, bool) {
	t, err := time.ParseDuration(strings.ReplaceAll(s, " ", ""))
	return t, err == nil
}

func (d *decoder) needsUnit(read field) field {
	return func(v value) {
		if n, err := strconv.ParseFloat(fold(v.node.Value), 64); err == nil && n != 0 {
			d.fail(v, "a bare number needs a unit", fmt.Sprintf("write %vs for seconds or %vm for minutes", n, n))
			return
		}
		read(v)
	}
}

func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// suggest names the nearest key if one is near, and else all of them.
func suggest(name string, known []string) string {
	best := slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })
	if distance(name, best) <= max(2, len(best)/3) {
		return "did you mean " + best + "?"
	}
	return "check its indentation; the keys here are " + strings.Join(known, ", ")
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
