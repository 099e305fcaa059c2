package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// product holds the paths of what is compiled for one architecture.
type product struct {
	arch                      string
	binary, launcher, notices string
}

func goCommand(arch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	// The builder's own choice of processor level must not reach users.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
	return cmd
}

func (r *release) compile(arch string) (product, error) {
	p := product{
		arch:     arch,
		binary:   r.artifact(fmt.Sprintf("lifeboat_%s_linux_%s", r.version, arch)),
		launcher: filepath.Join(r.scratch, "ambient"),
		notices:  r.artifact(fmt.Sprintf("lifeboat_%s_linux_%s.licenses.txt", r.version, arch)),
	}
	if _, err := output(goCommand(arch, "build", "-trimpath", "-ldflags=-s -w -X lifeboat/internal/cli.version="+r.version, "-o", p.binary, "./cmd/lifeboat")); err != nil {
		return p, err
	}
	if _, err := output(goCommand(arch, "-C", "release", "build", "-trimpath", "-ldflags=-s -w", "-o", p.launcher, "./ambient")); err != nil {
		return p, err
	}
	text, err := notices(arch)
	if err != nil {
		return p, err
	}
	return p, os.WriteFile(p.notices, text, 0o644)
}

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([.-](md|txt|mit|apache|bsd))?$`)

// notices returns the licences of Lifeboat, of Go and of every module in the binary.
func notices(arch string) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}	{{.Dir}}{{"\n"}}{{end}}{{end}}`
	modules, err := output(goCommand(arch, "list", "-deps", "-f", format, "./cmd/lifeboat"))
	if err != nil {
		return nil, err
	}
	goroot, err := output(goCommand(arch, "env", "GOROOT"))
	if err != nil {
		return nil, err
	}
	parts := append([]string{"Lifeboat\t.", "Go\t" + string(goroot)}, slices.Compact(slices.Sorted(strings.Lines(string(modules))))...)
	var text []byte
	for _, part := range parts {
		name, dir, _ := strings.Cut(strings.TrimSpace(part), "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !noticeName.MatchString(e.Name()) })
		if len(entries) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", name, dir)
		}
		for _, e := range entries {
			licence, err := os.ReadFile(filepath.Join(dir, e.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "==== %s: %s ====\n\n%s\n", name, e.Name(), licence)
		}
	}
	return text, nil
}
