// Command teeth shows that the random stories can fail: it removes one safety check at a time, in a copy, and plays them.
package main

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/tools/txtar"
)

//go:embed testdata/*.txtar
var testdata embed.FS

// removal is an edit that takes one check out of a file.
type removal struct{ name, file, old, new, pkg string }

func main() {
	only := flag.String("only", "*", "a glob of the checks to remove")
	seeds := flag.Int("seeds", 20000, "how many stories may pass before a removal counts as missed")
	flag.Parse()
	all, err := removals(*only)
	if err != nil {
		log.Fatal(err)
	}
	missed := 0
	for _, r := range all {
		found, err := r.try(*seeds)
		if err != nil {
			found, missed = "MISSED: "+err.Error(), missed+1
		}
		fmt.Printf("%-34s %s\n", r.name, found)
	}
	if missed > 0 {
		log.Fatalf("%d of %d removals were not noticed", missed, len(all))
	}
}

func removals(glob string) (all []removal, _ error) {
	files, _ := fs.Glob(testdata, "testdata/"+glob+".txtar")
	if len(files) == 0 {
		return nil, fmt.Errorf("no check matches %q; see bench/teeth/testdata", glob)
	}
	for _, file := range files {
		data, err := testdata.ReadFile(file)
		if err != nil {
			return nil, err
		}
		r := removal{name: strings.TrimSuffix(path.Base(file), ".txtar")}
		fields := map[string]*string{"file": &r.file, "old": &r.old, "new": &r.new, "package": &r.pkg}
		for _, section := range txtar.Parse(data).Files {
			if fields[section.Name] == nil {
				return nil, fmt.Errorf("%s: unknown section %q", file, section.Name)
			}
			*fields[section.Name] = strings.TrimSpace(string(section.Data))
		}
		all = append(all, r)
	}
	return all, nil
}

// edited returns the file without the check.
func (r removal) edited(root string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(root, r.file))
	if n := bytes.Count(source, []byte(r.old)); err == nil && n != 1 {
		err = fmt.Errorf("%s has the text to remove %d times; bring bench/teeth/testdata/%s.txtar up to date", r.file, n, r.name)
	}
	return bytes.Replace(source, []byte(r.old), []byte(r.new), 1), err
}

var failure = regexp.MustCompile(`seed \d+: .*`)

// try returns the first failure of the stories.
func (r removal) try(seeds int) (string, error) {
	dir, err := os.MkdirTemp("", "teeth")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	source, err := r.edited(".")
	if err != nil {
		return "", err
	}
	edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{r.file: edited}})
	if err := errors.Join(err, os.WriteFile(edited, source, 0o600), os.WriteFile(overlay, index, 0o600)); err != nil {
		return "", err
	}
	out, err := exec.CommandContext(context.Background(), "go", "test", "-vet", "off", "-overlay", overlay, "-timeout", "0", "-run", "^TestRandomStories$", r.pkg,
		"-seeds", strconv.Itoa(seeds), "-shrunk", "").CombinedOutput()
	switch found := failure.Find(out); {
	case found != nil:
		return string(found), nil
	case err != nil:
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return "", fmt.Errorf("all %d stories passed", seeds)
}
