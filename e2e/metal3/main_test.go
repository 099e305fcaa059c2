//go:build e2e && linux

// Package metal3 runs the binary under the names of Metal3's scripts, in
// network namespaces that lead nowhere else.
package metal3

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/provision/netlab"
)

func TestMain(m *testing.M) {
	// The tests spend their time waiting for lifetimes to run out.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	netlab.Enter()
	dir, err := os.MkdirTemp("", "metal3")
	if err == nil {
		err = install(dir)
	}
	code := 1
	if err == nil {
		scripts = dir
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// scripts is the folder in which the binary has each script's name.
var scripts string

func install(dir string) error {
	build := exec.Command("go", "build", "-o", filepath.Join(dir, "lifeboat"), "lifeboat/cmd/lifeboat")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w: %s", err, out)
	}
	for _, name := range []string{"set-static-ip", "refresh-static-ip", "get-resource.sh"} {
		if err := os.Symlink("lifeboat", filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// process is a script that has been started.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output string // its file
	exited chan struct{}
}

// start gives the program only PATH and env.
func start(t testing.TB, env []string, argv ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(argv[0], argv[1:]...), output: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	out, err := os.Create(p.output)
	must(t, err)
	defer out.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append([]string{"PATH=" + os.Getenv("PATH")}, env...), out, out
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the result is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
		if t.Failed() {
			t.Logf("%s:\n%s", strings.Join(argv, " "), p.said())
		}
	})
	return p
}

func (p *process) said() string {
	out, _ := os.ReadFile(p.output)
	return string(out)
}

func (p *process) signal(s syscall.Signal) *process {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(s))
	return p
}

// exits waits for the end, and checks the code and the output.
func (p *process) exits(code int, texts ...string) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("it is still running")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("exit code %d, want %d", got, code)
	}
	for _, text := range texts {
		if !strings.Contains(p.said(), text) {
			p.t.Fatalf("it did not say %q", text)
		}
	}
}

func (p *process) says(text string) *process {
	p.t.Helper()
	await(p.t, "it says "+text, func() bool { return strings.Contains(p.said(), text) })
	return p
}

const patience = time.Minute

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	must(t, harness.Await(context.Background(), patience, func() error {
		if !done() {
			return fmt.Errorf("waited in vain until %s", what)
		}
		return nil
	}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t testing.TB, format string, args ...any) string {
	t.Helper()
	out, err := netlab.Shell(format, args...)
	must(t, err)
	return out
}
