package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// maxDepth counts with every alias expanded.
const maxDepth = 32

// Fault is something wrong with a document.
type Fault struct {
	Line          int
	Cause, Remedy string
}

// Parse returns the one YAML document in data, which is null if there is none.
// It may hold maxValues keys and values once its aliases are expanded.
func Parse(data []byte, maxValues int) (*yaml.Node, []Fault) {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: 1}
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := stream.Decode(&doc); {
		case errors.Is(err, io.EOF):
			if faults := (&budget{most: maxValues}).spend(root, 0); faults != nil {
				return nil, faults
			}
			return resolve(root), nil
		case err != nil:
			return nil, explain(data, err)
		case len(doc.Content) == 0 || IsNull(doc.Content[0]):
		case !IsNull(root):
			return nil, []Fault{{doc.Line, "a second YAML document starts here", "remove the --- line"}}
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

func explain(data []byte, err error) []Fault {
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n")) }
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	if anchor := unknownAnchor.FindStringSubmatch(parts[2]); anchor != nil {
		// The name may be a password that starts with a star.
		return []Fault{{lineAt(bytes.Index(data, []byte("*"+anchor[1]))), "an alias names no anchor",
			"define the anchor above, or put quotes around a value that starts with *"}}
	}
	line, _ := strconv.Atoi(parts[1])
	faults := []Fault{{max(line, 1), "not valid YAML: " + parts[2],
		"check the indentation, brackets and quotes from here on, and quote values that hold punctuation"}}
	for _, l := range lookalikes {
		if at := l.pattern.FindIndex(data); at != nil {
			faults = append(faults, Fault{lineAt(at[0]), l.cause, l.remedy})
		}
	}
	return faults
}

type budget struct{ spent, most int }

// spend also ends an alias that contains itself, so later walks need no guard.
func (b *budget) spend(n *yaml.Node, depth int) []Fault {
	switch b.spent++; {
	case depth > maxDepth:
		return []Fault{{n.Line, fmt.Sprintf("nested more than %d deep", maxDepth), "flatten it, and check that no alias is inside its own anchor"}}
	case b.spent > b.most:
		return []Fault{{n.Line, fmt.Sprintf("more than %d values once aliases are expanded", b.most), "use fewer aliases"}}
	}
	for _, child := range resolve(n).Content {
		if faults := b.spend(child, depth+1); faults != nil {
			return faults
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports a value that is empty, or ~ or null.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// IsMapping takes null for a mapping with no keys.
func IsMapping(n *yaml.Node) bool { return n.Kind == yaml.MappingNode || IsNull(n) }
