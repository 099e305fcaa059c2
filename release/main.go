// Release builds Lifeboat's binaries, packages and images. It is a module of
// its own, so that its libraries stay out of the product's.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var architectures = []string{"amd64", "arm64"}

// release is one run. Every timestamp in its files is time, so a second run gives the same bytes.
type release struct {
	source, out, scratch string
	version, commit      string
	time                 time.Time
	// made lists the files in out that the checksums cover.
	made []string
}

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.source, "source", "", "the checkout; release/build sets it")
	flag.StringVar(&r.out, "out", "dist", "the `folder` to write to")
	flag.StringVar(&r.version, "version", "", "such as 1.2.3 or 1.2.3-rc.1 (default: the commit's tag, or 0.0.0-gCOMMIT)")
	arches := flag.String("arch", strings.Join(architectures, ","), "the `list` of architectures")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("release: unexpected argument %q; see -h", flag.Arg(0))
	}
	if err := r.run(*arches); err != nil {
		log.Fatal("release: ", err)
	}
}

func (r *release) run(archList string) error {
	arches, err := parseArches(archList)
	if err != nil {
		return err
	}
	if err := r.identify(); err != nil {
		return err
	}
	if r.out, err = filepath.Abs(r.out); err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp("", "lifeboat-release"); err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch)
	// From here on, paths in the checkout are relative.
	if err := os.Chdir(r.source); err != nil {
		return err
	}
	var all []builtImage
	for _, arch := range arches {
		images, err := r.build(arch)
		if err != nil {
			return fmt.Errorf("%s: %w", arch, err)
		}
		all = append(all, images...)
	}
	if err := r.writeLayout(all); err != nil {
		return err
	}
	return r.writeChecksums()
}

func (r *release) build(arch string) ([]builtImage, error) {
	// First, since it is quick and the likeliest to fail.
	debian, err := r.fetchDebian(arch)
	if err != nil {
		return nil, err
	}
	p, err := r.compile(arch)
	if err != nil {
		return nil, err
	}
	if err := r.writePackages(p); err != nil {
		return nil, err
	}
	return r.writeImages(p, debian)
}

func parseArches(list string) ([]string, error) {
	arches := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(arches) == 0 || slices.ContainsFunc(arches, func(a string) bool { return !slices.Contains(architectures, a) }) {
		return nil, fmt.Errorf("-arch is %q; list one or more of %s", list, strings.Join(architectures, ", "))
	}
	slices.Sort(arches)
	return slices.Compact(arches), nil
}

// versionForm is what dpkg, rpm, Helm and an image's tag all accept.
var versionForm = regexp.MustCompile(`^[vV]?((?:(?:0|[1-9]\d{0,8})\.){2}(?:0|[1-9]\d{0,8})(?:-[A-Za-z][A-Za-z0-9]{0,19}(?:\.(?:0|[1-9]\d{0,8}))?)?)$`)

func parseVersion(text string) (string, error) {
	found := versionForm.FindStringSubmatch(strings.TrimSpace(text))
	if found == nil {
		return "", fmt.Errorf("the version %q does not suit packages and image tags; give -version one like 1.2.3 or 1.2.3-rc.1", text)
	}
	return found[1], nil
}

// identify takes the commit, the time and a missing version from git.
func (r *release) identify() error {
	out, err := output(exec.Command("git", "-C", r.source, "log", "-1", "--no-show-signature", "--format=%H %ct"))
	if err != nil {
		return fmt.Errorf("%w\nbuild from a git clone", err)
	}
	commit, stamp, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil {
		return err
	}
	r.commit, r.time = commit, time.Unix(seconds, 0).UTC()
	if r.version == "" {
		r.version = "0.0.0-g" + commit[:12]
		if tag, err := output(exec.Command("git", "-C", r.source, "describe", "--tags", "--exact-match")); err == nil {
			r.version = string(tag)
		}
	}
	r.version, err = parseVersion(r.version)
	return err
}

// artifact returns the path for a new file of the release.
func (r *release) artifact(name string) string {
	log.Print("writing ", name)
	r.made = append(r.made, name)
	return filepath.Join(r.out, name)
}

func (r *release) writeChecksums() error {
	var sums []byte
	for _, name := range slices.Sorted(slices.Values(r.made)) {
		data, err := os.ReadFile(filepath.Join(r.out, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums, 0o644)
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("%w; a release needs Go, git, apt-get and dpkg-deb", err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
