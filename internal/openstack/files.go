package openstack

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/userfile"
)

const (
	maxFile = 1 << 20
	// maxValues counts with every alias expanded.
	maxValues = 1_000_000
)

// Files are the paths of a client configuration. An empty one is not read.
type Files struct {
	Clouds string // clouds.yaml
	Secure string // secure.yaml, which overrides it
	Public string // clouds-public.yaml, which holds the profiles that it names

	// searched tells someone who expected other files what was tried.
	searched []string
}

// FindFiles looks where the openstack client does, and takes the first of each file.
func FindFiles(getenv func(string) string) Files {
	var dirs []string
	add := func(base string, rest ...string) {
		if base != "" {
			dirs = append(dirs, filepath.Join(append([]string{base}, rest...)...))
		}
	}
	add(".")
	add(getenv("XDG_CONFIG_HOME"), "openstack")
	add(getenv("HOME"), ".config", "openstack")
	add(cmp.Or(getenv("XDG_CONFIG_DIRS"), "/etc/xdg"), "openstack")
	add("/etc/openstack")

	files := Files{searched: []string{"looked in " + strings.Join(dirs, ", ")}}
	find := func(name string) string {
		for _, dir := range dirs {
			for _, suffix := range []string{".yaml", ".yml", ".json"} {
				path := filepath.Join(dir, name+suffix)
				f, err := os.Open(path)
				if err == nil {
					_ = f.Close()
					return path
				}
				if _, statErr := os.Stat(path); statErr == nil && errors.Is(err, fs.ErrPermission) {
					files.searched = append(files.searched, "may not read "+path)
				}
			}
		}
		return ""
	}
	// The client passes over a named file that is missing. Lifeboat reports it,
	// since the next file may describe another cloud.
	files.Clouds = cmp.Or(getenv("OS_CLIENT_CONFIG_FILE"), find("clouds"))
	files.Secure = cmp.Or(getenv("OS_CLIENT_SECURE_FILE"), find("secure"))
	files.Public = find("clouds-public")
	return files
}

// item is a part of a file.
type item struct {
	path string
	node *yaml.Node
}

func (i item) String() string { return fmt.Sprintf("%s:%d", i.path, i.node.Line) }

func (i item) child(node *yaml.Node) item {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return item{i.path, node}
}

// members returns a mapping's values, with aliases and merges resolved.
func (i item) members(what string) (map[string]item, error) {
	if i.node == nil || i.node.ShortTag() == "!!null" {
		return nil, nil
	}
	if i.node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: %s must hold lines of the form \"key: value\"; check the indentation, and the space after each colon", i, what)
	}
	entries, refused := userfile.Keys{CaseMatters: true}.Entries(i.node)
	for _, e := range refused {
		if e.Earlier != nil {
			return nil, fmt.Errorf("%s:%d: this key is already defined at line %d; remove one", i.path, e.Line, e.Earlier.Line)
		}
	}
	members := make(map[string]item, len(entries))
	for _, e := range entries {
		if members[e.Name] = i.child(e.Node); e.Name == "" {
			refused = append(refused, e)
		}
	}
	if len(refused) > 0 {
		return nil, fmt.Errorf("%s:%d: not valid YAML (unexpected structure); indent with spaces, and %s", i.path, refused[0].Line, quoteAdvice)
	}
	return members, nil
}

// settings is members for a mapping whose keys are ours, and may be spelled with dashes or capitals.
func (i item) settings(what string) (map[string]item, error) {
	members, err := i.members(what)
	settings := make(map[string]item, len(members))
	for key, member := range members {
		key = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(key), "-", "_"))
		if _, twice := settings[key]; twice {
			return nil, fmt.Errorf("%s: %s has %q in two spellings; remove one", i, what, key)
		}
		settings[key] = member
	}
	return settings, err
}

// readClouds returns the clouds under a file's top-level key.
func readClouds(path, key string) (map[string]item, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if at := pasted.FindIndex(data); at != nil {
		return nil, fmt.Errorf("%s:%d: a no-break space or a Markdown fence, as pasting from a web page leaves; retype the space or remove the fence",
			path, 1+bytes.Count(data[:at[0]], []byte("\n")))
	}
	root, faults := userfile.Parse(data, maxValues)
	for _, f := range faults {
		err = errors.Join(err, fmt.Errorf("%s:%d: %s; %s", path, f.Line, f.Cause, f.Remedy))
	}
	if err != nil {
		return nil, err
	}
	top, err := item{path, root}.settings("the file")
	if err != nil {
		return nil, err
	}
	return top[key].members(key)
}

func readFile(path string) ([]byte, error) {
	data, err := userfile.Read(path, maxFile)
	switch {
	case errors.Is(err, userfile.ErrTooLarge):
		return nil, fmt.Errorf("%s is over %d MiB; check the path", path, maxFile>>20)
	case err != nil:
		return nil, fmt.Errorf("%w; check the path, and that Lifeboat's user may read it", err)
	}
	return data, nil
}

const quoteAdvice = "put quotes around a value that holds any of : # * & ! % @ { ["

// pasted matches faults that are hard to see, and that the parser may take for text.
var pasted = regexp.MustCompile("(?m)^(```| *([\\w-]+:)?\u00a0 *\\S)")
