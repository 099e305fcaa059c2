package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 4 << 20
	// maxDepth and maxValues count with every alias expanded.
	maxDepth  = 32
	maxValues = 1_000_000
)

// decoder turns YAML nodes into a Config, and gathers every problem on the way.
type decoder struct {
	file     string
	dir      string // what relative paths are relative to
	problems Problems
	origins  map[string]origin // by the key that Validate uses
	failed   map[string]bool   // keys whose value could not be read
}

func newDecoder(file, dir string) *decoder {
	return &decoder{file: file, dir: dir, origins: map[string]origin{}, failed: map[string]bool{}}
}

// value is a node and its place in the file.
type value struct {
	node *yaml.Node // never an alias
	name string     // the last part of key, as typed
	key  string
	line int
}

func (v value) child(name string, line int, n *yaml.Node) value {
	return value{node: resolve(n), name: name, key: strings.TrimPrefix(v.key+"."+name, "."), line: line}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isMapping(n *yaml.Node) bool { return n.Kind == yaml.MappingNode || isNull(n) }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func (d *decoder) note(key string, line int, cause, remedy string) {
	d.problems = append(d.problems, Problem{File: d.file, Line: line, Key: key, Cause: cause, Remedy: remedy})
}

// fail reports a value that could not be read.
func (d *decoder) fail(v value, cause, remedy string) {
	d.failed[v.key] = true
	d.note(v.key, v.line, cause, remedy)
}

// document returns the file's one document, or nil if it is not YAML within the limits.
func (d *decoder) document(data []byte) *value {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := stream.Decode(&doc); {
		case errors.Is(err, io.EOF):
			if budget := maxValues; !d.withinLimits(root, 0, &budget) {
				return nil
			}
			return &value{node: resolve(root), line: max(root.Line, 1)}
		case err != nil:
			d.syntaxError(data, err)
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case !isNull(root):
			d.note("", doc.Line, "a second YAML document starts here", "remove the --- line")
			return nil
		default:
			root = doc.Content[0]
		}
	}
}

var (
	syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	// lookalikes are faults that an editor does not show, or that come with a paste.
	lookalikes = []struct {
		pattern       *regexp.Regexp
		cause, remedy string
	}{
		{regexp.MustCompile(`[\x00-\x08\x0e-\x1f\x{FFFD}]`), "a byte is not UTF-8 text", "save the file as UTF-8"},
		{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "there is a no-break space", "type a plain space in its place"},
		{regexp.MustCompile(`(?m)^ *\t+[^#\s]`), "the line is indented with a tab", "indent with spaces"},
		{regexp.MustCompile("(?m)^```"), "there is a Markdown fence", "remove the lines of backticks"},
	}
)

func (d *decoder) syntaxError(data []byte, err error) {
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n")) }
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	if anchor := unknownAnchor.FindStringSubmatch(parts[2]); anchor != nil {
		// The name may be a password that starts with a star.
		d.note("", lineAt(bytes.Index(data, []byte("*"+anchor[1]))), "an alias names no anchor",
			"define the anchor above, or quote a value that starts with *")
		return
	}
	line, _ := strconv.Atoi(parts[1])
	d.note("", max(line, 1), "not valid YAML: "+parts[2],
		"check the indentation, brackets and quotes from here on, and quote values that hold punctuation")
	for _, l := range lookalikes {
		if at := l.pattern.FindIndex(data); at != nil {
			d.note("", lineAt(at[0]), l.cause, l.remedy)
		}
	}
}

// withinLimits also ends an alias that contains itself, so later walks need no guard.
func (d *decoder) withinLimits(n *yaml.Node, depth int, budget *int) bool {
	*budget--
	switch {
	case depth > maxDepth:
		d.note("", n.Line, fmt.Sprintf("nested more than %d deep", maxDepth), "flatten it, and check that no alias is inside its own anchor")
		return false
	case *budget < 0:
		d.note("", n.Line, fmt.Sprintf("more than %d values once aliases are expanded", maxValues), "use fewer aliases; fence_defaults shares settings")
		return false
	}
	for _, child := range resolve(n).Content {
		if !d.withinLimits(child, depth+1, budget) {
			return false
		}
	}
	return true
}

// plainName is what a key must look like before a message may quote it. In
// {password:abc} the whole of "password:abc" is a key.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]{0,252}$`)

// entries returns a mapping's values, its own first and then those merged in with <<.
// Keys that differ only in letter case are the same key.
func (d *decoder) entries(v value) []value {
	if !isMapping(v.node) {
		d.fail(v, "must be keys and values", "write key: value, with a space after the colon")
		return nil
	}
	var own, merged []value
	lines := map[string]int{}
	for i := 0; i+1 < len(v.node.Content); i += 2 {
		key, line := resolve(v.node.Content[i]), v.node.Content[i].Line
		e := v.child(key.Value, line, v.node.Content[i+1])
		folded := strings.ToLower(e.name)
		switch first, repeated := lines[folded]; {
		case repeated:
			d.note(e.key, line, fmt.Sprintf("already set on line %d", first), "keep one of the two")
		case key.Tag == "!!merge":
			lines[folded] = line
			merged = d.merged(v, e)
		case key.Kind != yaml.ScalarNode || !plainName.MatchString(e.name) || isStray(v.node, e.node):
			d.note(v.key, line, "holds text that is not a key with a value",
				"put a space after each colon and a value after that, and quote values that hold commas")
		default:
			lines[folded] = line
			own = append(own, e)
		}
	}
	for _, e := range merged {
		if folded := strings.ToLower(e.name); lines[folded] == 0 {
			lines[folded] = e.line
			own = append(own, e)
		}
	}
	return own
}

// isStray finds the "def" of {password: abc,def}: a key with nothing after it, inside braces.
func isStray(parent, n *yaml.Node) bool {
	return parent.Style&yaml.FlowStyle != 0 && isNull(n) && n.Value == ""
}

func (d *decoder) merged(into, merge value) []value {
	sources := []*yaml.Node{merge.node}
	if merge.node.Kind == yaml.SequenceNode {
		sources = merge.node.Content
	}
	var all []value
	for _, n := range sources {
		if into.node = resolve(n); into.node.Kind != yaml.MappingNode {
			d.note(merge.key, merge.line, "can merge only keys and values", "give it an alias of a mapping, or a list of those")
			continue
		}
		all = append(all, d.entries(into)...)
	}
	return all
}

// items returns a list's values. A single value is a list of one.
func (d *decoder) items(v value) []value {
	if isNull(v.node) {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	all := make([]value, len(v.node.Content))
	for i, n := range v.node.Content {
		all[i] = value{node: resolve(n), key: fmt.Sprintf("%s[%d]", v.key, i), line: n.Line}
	}
	return all
}
