package instanceha

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

const (
	// maxFile is the most that a ConfigMap or a Secret can hold.
	maxFile = 1 << 20
	// maxDepth and maxValues count with every alias expanded.
	maxDepth  = 32
	maxValues = 250_000
)

// entry is one key of a file, with its value.
type entry struct {
	file string
	line int
	name string
	node *yaml.Node // never an alias
	// replaces is the line of an earlier key of the same name, or zero.
	replaces int
}

func (e entry) place() string { return fmt.Sprintf("%s:%d", e.file, e.line) }

func (e entry) problem(cause, remedy string) error {
	return config.Problems{{File: e.file, Line: e.line, Cause: cause, Remedy: remedy}}
}

func readFile(path string) ([]byte, error) {
	// A pipe could hang a reload.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxFile>>20)
	}
	return data, err
}

// absent reports that a path names nothing, as opposed to something unreadable.
func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// readSection returns the entries under a file's one top-level key.
func (s *translation) readSection(path, key string) ([]entry, error) {
	root := entry{file: path}
	data, err := readFile(path)
	if err != nil {
		return nil, root.problem(err.Error(), "name a readable file")
	}
	if root.node, err = root.parse(data); root.node == nil {
		return nil, err
	}
	root.line = root.node.Line
	if budget := maxValues; !withinLimits(root.node, 0, &budget) {
		return nil, root.problem(fmt.Sprintf("nested more than %d deep, or over %d values once aliases are expanded", maxDepth, maxValues),
			"use fewer aliases, and none inside its own anchor")
	}
	top := root.entries()
	i := slices.IndexFunc(top, func(e entry) bool { return strings.EqualFold(e.name, key) })
	switch {
	case i < 0 && (len(top) > 0 || !root.isMapping()):
		return nil, root.problem(fmt.Sprintf("there is no top-level %q", key+":"), "add that line, and indent the rest under it")
	case i < 0:
		return nil, nil
	case top[i].replaces != 0:
		return nil, top[i].problem(fmt.Sprintf("%s is already on line %d", key, top[i].replaces), "join the two parts")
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

var (
	syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	// pasted matches faults that are hard to see, and that the parser describes badly.
	pasted = regexp.MustCompile("(?m)^(```| *\t|[^#\n]*\u00a0)")
)

// parse returns the file's one document, or nil if it has none.
func (e entry) parse(data []byte) (root *yaml.Node, err error) {
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := stream.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && pasted.Match(data):
			e.line = 1 + bytes.Count(data[:pasted.FindIndex(data)[0]], []byte("\n"))
			return nil, e.problem("not valid YAML: this line has a tab, a no-break space or a Markdown fence", "use plain spaces, and remove lines of backticks")
		case err != nil:
			parts := syntaxMessage.FindStringSubmatch(err.Error())
			e.line, _ = strconv.Atoi(parts[1])
			if strings.HasPrefix(parts[2], "unknown anchor") {
				parts[2] = "a value starts with * but names no anchor" // the name may be a password
			}
			return nil, e.problem("not valid YAML: "+parts[2], "save it as UTF-8, check the indentation, and quote values that hold punctuation")
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
		case root != nil:
			e.line = doc.Line
			return nil, e.problem("a second YAML document starts here", "remove the --- line")
		default:
			root = doc.Content[0]
		}
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func withinLimits(n *yaml.Node, depth int, budget *int) bool {
	*budget--
	return depth <= maxDepth && *budget >= 0 &&
		!slices.ContainsFunc(resolve(n).Content, func(child *yaml.Node) bool { return !withinLimits(child, depth+1, budget) })
}

func (e entry) isMapping() bool { return e.node.Kind == yaml.MappingNode || e.node.Tag == "!!null" }

// entries returns a mapping's keys. As in Python's YAML the last of two wins,
// and a mapping's own keys beat those merged in with <<.
func (e entry) entries() []entry {
	if e.node.Kind != yaml.MappingNode {
		return nil
	}
	var all, merged []entry
	index := map[string]int{}
	for pair := range slices.Chunk(e.node.Content, 2) {
		child := entry{file: e.file, line: pair[0].Line, name: strings.TrimSpace(resolve(pair[0]).Value), node: resolve(pair[1])}
		switch i, repeated := index[strings.ToLower(child.name)]; {
		case pair[0].Tag == "!!merge":
			for _, source := range child.items() {
				merged = append(merged, source.entries()...)
			}
		case repeated:
			child.replaces = all[i].line
			all[i] = child
		default:
			index[strings.ToLower(child.name)] = len(all)
			all = append(all, child)
		}
	}
	for _, child := range merged {
		if _, taken := index[strings.ToLower(child.name)]; !taken {
			index[strings.ToLower(child.name)] = len(all)
			all = append(all, child)
		}
	}
	return all
}

// items returns a list's values. A single value is a list of one.
func (e entry) items() []entry {
	if e.node.Kind != yaml.SequenceNode {
		return []entry{e}
	}
	items := make([]entry, len(e.node.Content))
	for i, n := range e.node.Content {
		items[i] = entry{file: e.file, line: n.Line, name: e.name, node: resolve(n)}
	}
	return items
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

// plainName is what a key must look like before a message may quote it. In
// {passwd:abc} the whole of "passwd:abc" is a key.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]{0,252}$`)
