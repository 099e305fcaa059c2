package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/userfile"
)

const (
	maxFileSize = 4 << 20
	// maxValues counts with every alias expanded.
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

func (v value) child(e userfile.Entry) value {
	return value{node: e.Node, name: e.Name, key: strings.TrimPrefix(v.key+"."+e.Name, "."), line: e.Line}
}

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
	root, faults := userfile.Parse(data, maxValues)
	for _, f := range faults {
		d.note("", f.Line, f.Cause, f.Remedy)
	}
	if root == nil {
		return nil
	}
	return &value{node: root, line: root.Line}
}

// entries returns a mapping's values, its own first and then those merged in with <<.
// Keys that differ only in letter case are the same key.
func (d *decoder) entries(v value) []value {
	if !userfile.IsMapping(v.node) {
		d.fail(v, "must be keys and values", "write key: value, with a space after the colon")
		return nil
	}
	isKey := func(e userfile.Entry) bool {
		if !e.Stray && userfile.IsName(e.Name) {
			return true
		}
		d.note(v.key, e.Line, "holds text that is not a key with a value",
			"put a space after each colon and a value after that, and quote values that hold commas")
		return false
	}
	entries, refused := userfile.Keys{}.Entries(v.node)
	for _, e := range refused {
		switch key := v.child(e).key; {
		case e.Name != "<<" && !isKey(e):
		case e.Earlier != nil:
			d.note(key, e.Line, fmt.Sprintf("already set on line %d", e.Earlier.Line), "keep one of the two")
		default:
			d.note(key, e.Line, "can merge only keys and values", "give it an alias of a mapping, or a list of those")
		}
	}
	var values []value
	for _, e := range entries {
		if isKey(e) {
			values = append(values, v.child(e))
		}
	}
	return values
}

// items returns a list's values. A single value is a list of one.
func (d *decoder) items(v value) []value {
	if userfile.IsNull(v.node) {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	var all []value
	for i, item := range userfile.Items(v.node) {
		all = append(all, value{node: item.Node, key: fmt.Sprintf("%s[%d]", v.key, i), line: item.Line})
	}
	return all
}
