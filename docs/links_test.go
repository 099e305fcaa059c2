package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^[ >]*```.*?^[ >]*```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	// GitHub drops these from a heading to make its anchor.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func anchors(page []byte) (all []string) {
	for _, h := range heading.FindAllSubmatch(fencedCode.ReplaceAll(page, nil), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(string(h[1])), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

// resolves takes any absolute URL on trust.
func resolves(tree fs.FS, from, target string) bool {
	if strings.Contains(target, ":") {
		return true
	}
	file, anchor, anchored := strings.Cut(target, "#")
	to := from
	if file != "" {
		to = path.Join(path.Dir(from), file)
	}
	if !anchored {
		_, err := fs.Stat(tree, to)
		return err == nil
	}
	page, err := fs.ReadFile(tree, to)
	return err == nil && slices.Contains(anchors(page), anchor)
}

func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "dist" || name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		page, err := fs.ReadFile(tree, name)
		prose := inlineCode.ReplaceAll(fencedCode.ReplaceAll(page, nil), nil)
		for _, l := range link.FindAllSubmatch(prose, -1) {
			if target := string(l[1]); !resolves(tree, name, target) {
				broken = append(broken, name+": "+target)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return broken
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS("..")) {
		t.Errorf("%s leads to no file or heading", broken)
	}
}

// The packages install these pages without the rest of the source.
func TestLinksResolveInTheInstalledCopy(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS(".")) {
		t.Errorf("%s is not installed; name the path without a link", broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("# Top\n[a](docs/a.md#the-hosts-aset_x) [b](#top) [c](https://example.org/#x) `[d](code)` [e](gone.md) [f](#bottom)")},
		"docs/a.md": {Data: []byte("## The host's `a.set_x`\n```sh\n# comment\n[g](code)\n```\n[`h`](#comment) [i](../README.md) [j](README.md)")},
	})
	want := []string{"README.md: gone.md", "README.md: #bottom", "docs/a.md: #comment", "docs/a.md: README.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
