package instanceha

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/userfile"
)

const (
	// maxFile is the most that a ConfigMap or a Secret can hold.
	maxFile = 1 << 20
	// maxValues counts with every alias expanded.
	maxValues = 250_000
)

// entry is one key of a file, with its value.
type entry struct {
	file string
	line int
	name string
	node *yaml.Node // never an alias
	// replaces is an earlier key of the same name, or nil.
	replaces *userfile.Entry
}

func (e entry) place() string { return fmt.Sprintf("%s:%d", e.file, e.line) }

func (e entry) problem(cause, remedy string) error {
	return config.Problems{{File: e.file, Line: e.line, Cause: cause, Remedy: remedy}}
}

// absent reports that a path names nothing, as opposed to something unreadable.
func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// readSection returns the entries under a file's one top-level key.
func (s *translation) readSection(path, key string) ([]entry, error) {
	root := entry{file: path}
	data, err := userfile.ReadRegular(path, maxFile)
	if err != nil {
		return nil, root.problem(err.Error(), "name a readable file")
	}
	node, faults := userfile.Parse(data, maxValues)
	if node == nil {
		var problems config.Problems
		for _, f := range faults {
			problems = append(problems, config.Problem{File: path, Line: f.Line, Cause: f.Cause, Remedy: f.Remedy})
		}
		return nil, problems
	}
	root.node, root.line = node, node.Line
	top := root.entries()
	i := slices.IndexFunc(top, func(e entry) bool { return strings.EqualFold(e.name, key) })
	switch {
	case i < 0 && (len(top) > 0 || !root.isMapping()):
		return nil, root.problem(fmt.Sprintf("there is no top-level %q", key+":"), "add that line, and indent the rest under it")
	case i < 0:
		return nil, nil
	case top[i].replaces != nil:
		return nil, top[i].problem(fmt.Sprintf("%s is already on line %d", key, top[i].replaces.Line), "join the two parts")
	case !top[i].isMapping():
		return nil, top[i].problem(key+" must hold keys and values", "write key: value, with a space after the colon")
	case len(top[i].node.Content) == 0 && i+1 < len(top):
		return nil, top[i].problem(key+" is empty, but keys follow it", "indent them under it with plain spaces")
	}
	for j, e := range top {
		if j != i && e.node.Anchor == "" {
			s.warn(reason.New("config-value", "%s: this key is not under %s, so it is ignored", e.place(), key).Fix("indent it, or remove it"))
		}
	}
	return top[i].entries(), nil
}

func (e entry) isMapping() bool { return userfile.IsMapping(e.node) }

// entries returns a mapping's keys. As in InstanceHA, the last of two wins.
func (e entry) entries() []entry {
	children, _ := userfile.Keys{LastWins: true}.Entries(e.node) // a bad merge shows as the keys that it lacks
	return e.within(children)
}

// items returns a list's values. A single value is a list of one.
func (e entry) items() []entry { return e.within(userfile.Items(e.node)) }

func (e entry) within(children []userfile.Entry) []entry {
	all := make([]entry, len(children))
	for i, c := range children {
		all[i] = entry{file: e.file, line: c.Line, name: strings.TrimSpace(c.Name), node: c.Node, replaces: c.Earlier}
	}
	return all
}

// otherSpelling returns a key that e replaces though its letter case differs, or nil.
func (e entry) otherSpelling() *userfile.Entry {
	earlier := e.replaces
	for earlier != nil && strings.TrimSpace(earlier.Name) == e.name {
		earlier = earlier.Earlier
	}
	return earlier
}

// text returns a single value as it was typed, so that a password of 0123 keeps its zero.
func (e entry) text() (string, bool) {
	n := e.node
	return n.Value, n.Kind == yaml.ScalarNode && n.Tag != "!!null" && strings.HasPrefix(n.ShortTag(), "!!")
}

// word is text for a name or a number, around which spaces mean nothing.
func (e entry) word() (string, bool) {
	text, ok := e.text()
	return strings.TrimSpace(text), ok
}
