//go:build e2e

// Package router runs the real binary's router role against moto, keepalived and the lab's Neutron. It needs root.
package router

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, argv ...string) {
	t.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv, err, out)
	}
}

func await(t *testing.T, holds func() error) {
	t.Helper()
	check(t, harness.Await(t.Context(), time.Minute, holds))
}

// folder has a short path, as a socket needs.
func folder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "router")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func build(t *testing.T) string {
	binary := filepath.Join(folder(t), "lifeboat")
	run(t, "env", "CGO_ENABLED=0", "go", "build", "-o", binary, "lifeboat/cmd/lifeboat")
	return binary
}

// process has only the variables that it is given, so no other cloud or proxy leaks in.
type process struct{ *exec.Cmd }

func start(t *testing.T, env []string, argv ...string) process {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	p := process{exec.Command(argv[0], argv[1:]...)}
	p.Env = slices.DeleteFunc(append(env, "PATH="+os.Getenv("PATH")), func(v string) bool { return strings.HasSuffix(v, "=") })
	p.Stdout, p.Stderr, p.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	check(t, p.Start())
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("%s:\n%s", argv, text[max(len(text)-6000, 0):])
		}
	})
	return p
}

// kill ends the process and its children with no warning.
func (p process) kill() {
	if p.ProcessState == nil {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // fails only if it has exited
		_ = p.Wait()
	}
}

// lifeboat is a config file and the binary that reads it.
type lifeboat struct {
	t            *testing.T
	binary, file string
}

// awaitOutput waits until a command prints each of want.
func (l lifeboat) awaitOutput(command string, want ...string) {
	l.t.Helper()
	await(l.t, func() error {
		out, err := exec.Command(l.binary, command, "-c", l.file).CombinedOutput()
		for _, w := range want {
			if err != nil || !strings.Contains(string(out), w) {
				return fmt.Errorf("`lifeboat %s` lacks %q:\n%s", command, w, out)
			}
		}
		return nil
	})
}
