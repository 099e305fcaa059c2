package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lifeboat/internal/userfile"
)

// DefaultFiles are tried in order when no file is named.
var DefaultFiles = []string{"lifeboat.yaml", "/etc/lifeboat/lifeboat.yaml"}

// Find returns the first of DefaultFiles that exists, or "".
func Find() string {
	for _, path := range DefaultFiles {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

// Load reads and validates a file. Its error is Problems, in line order, and
// includes those that the extra checks find.
func Load(path string, extra ...func(Config) Problems) (Config, error) {
	d, data, err := open(path)
	if err != nil {
		return Config{}, err
	}
	root := d.document(data)
	if root == nil {
		return Config{}, d.report()
	}
	c := d.config(*root)
	found := append(c.Validate(), c.strict()...)
	for _, check := range extra {
		found = append(found, check(c)...)
	}
	d.locate(found)
	if err := d.report(); err != nil {
		return Config{}, err
	}
	return c, nil
}

func open(path string) (*decoder, []byte, error) {
	abs, err := filepath.Abs(path)
	var data []byte
	if err == nil {
		data, err = userfile.ReadRegular(path, maxFileSize)
	}
	if errors.Is(err, fs.ErrPermission) {
		// As after `sudo -u lifeboat` in root's home, where there may be no such file at all.
		if _, here := os.Stat("."); !filepath.IsAbs(path) && errors.Is(here, fs.ErrPermission) {
			return nil, nil, Problems{{File: path, Cause: "this user may not look for it in the working directory", Remedy: "run `cd /` first, or give the config file's full path with -c"}}
		}
		return nil, nil, Problems{{File: path, Cause: err.Error(), Remedy: "run the command with sudo, or let this user's group read the file"}}
	} else if err != nil {
		return nil, nil, Problems{{File: path, Cause: err.Error(), Remedy: "name a readable config file with -c"}}
	}
	return newDecoder(path, filepath.Dir(abs)), data, nil
}

// origin is where the file sets a value of Config.
type origin struct {
	key  string
	line int
}

// locate gives lines to problems found in the Config, and drops those that
// only follow from a value that could not be read.
func (d *decoder) locate(found Problems) {
	for _, p := range found {
		p.File, p.Line = d.file, 1
		for key := p.Key; key != ""; key = parentKey(key) {
			if o, ok := d.origins[key]; ok {
				p.Key, p.Line = o.key+p.Key[len(key):], o.line
				break
			}
		}
		if !d.failedAt(p.Key) {
			d.problems = append(d.problems, p)
		}
	}
}

func (d *decoder) failedAt(key string) bool {
	for ; key != ""; key = parentKey(key) {
		if d.failed[key] {
			return true
		}
	}
	return d.failed[""]
}

func parentKey(key string) string { return key[:max(strings.LastIndexAny(key, ".["), 0)] }

// report names each fault once, however many hosts inherit it.
func (d *decoder) report() error {
	seen := map[Problem]bool{}
	var ps Problems
	for _, p := range d.problems {
		if !seen[p] {
			seen[p] = true
			ps = append(ps, p)
		}
	}
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return ps.Err()
}
