// Package scenario runs failure stories: the real controller and adapters
// against the simulated cloud, with the promises checked throughout. Run it
// under testing/synctest for virtual time. CONTRIBUTING.md describes the files.
package scenario

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Script is a parsed story.
type Script struct {
	setup []*line
	// timed is in order of time. The story ends with the last.
	timed []*line
}

// line is "[at TIME] VERB WORD... KEY=VALUE...". Its readers note what is wrong
// with it, so that a mistyped story fails instead of testing nothing.
type line struct {
	number int
	text   string
	at     time.Duration
	verb   string
	words  []string
	opts   map[string]string
	err    error
}

// Parse reads a script.
func Parse(text string) (Script, error) {
	var s Script
	for i, raw := range strings.Split(text, "\n") {
		raw, _, _ = strings.Cut(raw, "#")
		fields := strings.Fields(raw)
		if len(fields) == 0 {
			continue
		}
		l := &line{number: i + 1, text: strings.Join(fields, " ")}
		if fields[0] != "at" {
			s.setup = append(s.setup, l)
			continue
		}
		if len(fields) < 3 {
			return s, fmt.Errorf("line %d: want `at TIME VERB`", l.number)
		}
		at, err := time.ParseDuration(fields[1])
		if err != nil || at < s.end() {
			return s, fmt.Errorf("line %d: %q is not a duration at or after %s", l.number, fields[1], s.end())
		}
		l.at, l.text = at, strings.Join(fields[2:], " ")
		s.timed = append(s.timed, l)
	}
	if !slices.ContainsFunc(s.timed, func(l *line) bool { return strings.HasPrefix(l.text, "expect ") || l.text == "settle" }) {
		return s, errors.New("the script expects nothing")
	}
	return s, nil
}

func (s Script) end() time.Duration {
	if len(s.timed) == 0 {
		return 0
	}
	return s.timed[len(s.timed)-1].at
}

// read returns a copy with its words split, ready to be used up by one run.
func (l line) read() *line {
	fields := strings.Fields(l.text)
	l.verb, l.opts = fields[0], map[string]string{}
	for _, field := range fields[1:] {
		if key, value, ok := strings.Cut(field, "="); ok {
			l.opts[key] = value
		} else {
			l.words = append(l.words, field)
		}
	}
	return &l
}

func (l *line) note(err error) { l.err = errors.Join(l.err, err) }

func (l *line) failf(format string, args ...any) { l.note(fmt.Errorf(format, args...)) }

// done returns what went wrong, counting anything left unread.
func (l *line) done() error {
	if unread := slices.Concat(l.words, slices.Sorted(maps.Keys(l.opts))); l.err == nil && len(unread) > 0 {
		l.failf("unknown %s", strings.Join(unread, ", "))
	}
	if l.err != nil {
		return fmt.Errorf("line %d (%s): %w", l.number, l.text, l.err)
	}
	return nil
}

// word takes the next word, if there is one.
func (l *line) word() string {
	if len(l.words) == 0 {
		return ""
	}
	word := l.words[0]
	l.words = l.words[1:]
	return word
}

func (l *line) rest() []string {
	words := l.words
	l.words = nil
	return words
}

func (l *line) flag(name string) bool {
	i := slices.Index(l.words, name)
	if i >= 0 {
		l.words = slices.Delete(l.words, i, i+1)
	}
	return i >= 0
}

func (l *line) str(key string) string {
	value := l.opts[key]
	delete(l.opts, key)
	return value
}

func (l *line) list(key string) []string {
	return strings.FieldsFunc(l.str(key), func(r rune) bool { return r == ',' })
}

// pairs reads key=a~1,b~2, since names may hold colons.
func (l *line) pairs(key string) map[string]string {
	pairs := map[string]string{}
	for _, item := range l.list(key) {
		name, value, _ := strings.Cut(item, "~")
		pairs[name] = value
	}
	return pairs
}

func parsed[T any](l *line, key string, fallback T, parse func(string) (T, error)) T {
	text := l.str(key)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	l.note(err)
	return value
}

func (l *line) int(key string, fallback int) int { return parsed(l, key, fallback, strconv.Atoi) }

func (l *line) duration(key string, fallback time.Duration) time.Duration {
	return parsed(l, key, fallback, time.ParseDuration)
}
