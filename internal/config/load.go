package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
		data, err = readAtMost(path, maxFileSize)
	}
	if err != nil {
		return nil, nil, Problems{{File: path, Cause: err.Error(), Remedy: "name a readable config file with -c"}}
	}
	return newDecoder(path, filepath.Dir(abs)), data, nil
}

// readAtMost takes only regular files: a pipe could hang a reload, and cannot be read twice.
func readAtMost(path string, limit int64) (data []byte, err error) {
	defer func() {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err // the caller names the file
		}
	}()
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if data, err = io.ReadAll(io.LimitReader(f, limit+1)); int64(len(data)) > limit {
		return nil, fmt.Errorf("larger than the limit of %d MiB", limit>>20)
	}
	return data, err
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
