package userfile

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Entry is a key of a mapping with its value, or an item of a list.
type Entry struct {
	Name string // as typed; empty for a key that is not text
	Line int
	Node *yaml.Node // never an alias
	// Stray marks the "def" of {password: abc,def}: a key with nothing after it, inside braces.
	Stray bool
	// Earlier is the entry that this one repeats, or nil.
	Earlier *Entry
}

// The length is checked apart: a counted repeat of these classes takes 10 MB to compile.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

// IsName reports a key that a message may quote. In {password:abc} the whole of "password:abc" is a key.
func IsName(key string) bool { return len(key) <= 253 && plainName.MatchString(key) }

// Keys says when two keys are one, and which of them counts.
type Keys struct {
	// CaseMatters tells apart keys that differ only in letter case.
	CaseMatters bool
	// LastWins takes the last of two keys, as Python does, where otherwise it is refused.
	LastWins bool
}

// Entries returns the keys of a mapping from Parse: its own, then those merged in with <<.
// A refused entry either has an Earlier, or is a << of something other than a mapping.
func (k Keys) Entries(n *yaml.Node) (entries, refused []Entry) {
	if n.Kind != yaml.MappingNode {
		return nil, nil
	}
	var merged []Entry
	var merge *Entry
	index := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		e := Entry{Name: key.Value, Line: pair[0].Line, Node: value, Stray: n.Style&yaml.FlowStyle != 0 && IsNull(value) && value.Value == ""}
		switch i, repeated := index[k.identity(e)]; {
		case key.Tag == "!!merge" && (merge == nil || k.LastWins):
			merge = new(e)
			for _, source := range Items(value) {
				if source.Node.Kind != yaml.MappingNode {
					refused = append(refused, e)
				}
				more, bad := k.Entries(source.Node)
				merged, refused = append(merged, more...), append(refused, bad...)
			}
		case key.Tag == "!!merge":
			e.Earlier = merge
			refused = append(refused, e)
		case !repeated:
			index[k.identity(e)] = len(entries)
			entries = append(entries, e)
		case k.LastWins:
			e.Earlier = new(entries[i])
			entries[i] = e
		default:
			e.Earlier = new(entries[i])
			refused = append(refused, e)
		}
	}
	for _, e := range merged {
		if _, taken := index[k.identity(e)]; !taken {
			index[k.identity(e)] = len(entries)
			entries = append(entries, e)
		}
	}
	return entries, refused
}

func (k Keys) identity(e Entry) string {
	if k.CaseMatters {
		return e.Name
	}
	return strings.ToLower(strings.TrimSpace(e.Name))
}

// Items returns a list's values. A single value is a list of one.
func Items(n *yaml.Node) []Entry {
	if n.Kind != yaml.SequenceNode {
		return []Entry{{Line: n.Line, Node: n}}
	}
	items := make([]Entry, len(n.Content))
	for i, item := range n.Content {
		items[i] = Entry{Line: item.Line, Node: resolve(item)}
	}
	return items
}
