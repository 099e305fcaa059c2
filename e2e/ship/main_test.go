//go:build e2e

// Package ship builds a release and uses it as an operator would: the packages in a fresh Debian
// under systemd, the images under runc, and a clone. It needs root, the lab, a Debian mirror, and
// curl, mmdebstrap, rpm, runc, skopeo and systemd-container.
package ship

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/e2e/harness"
	"lifeboat/internal/provision/netlab"
)

const (
	version  = "1.2.3-rc.1"
	checkout = "../.."
	arch     = runtime.GOARCH
)

var (
	work  = flag.String("work", "", "a `folder` in which the release and the Debian root are kept between runs")
	apart = flag.Bool("apart", false, "set by the suite, in the process that has a network of its own")
)

func dist(elem ...string) string { return filepath.Join(*work, "dist", filepath.Join(elem...)) }

func debianRoot() string { return filepath.Join(*work, "debian") }

func TestMain(m *testing.M) {
	flag.Parse()
	if *apart {
		netlab.Enter()
	} else if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		cleanUp()
		os.Exit(1)
	}
	defer cleanUp()
	m.Run()
}

var cleanUp = func() {}

func prepare() (err error) {
	if *work == "" {
		if *work, err = os.MkdirTemp("", "ship"); err != nil {
			return err
		}
		cleanUp = func() { os.RemoveAll(*work) }
	}
	var both errgroup.Group
	unlessMade := func(path string, argv ...string) {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			both.Go(func() error { _, err := try(argv...); return err })
		}
	}
	unlessMade(dist("SHA256SUMS"), checkout+"/release/build", "-version", "v"+version, "-arch", arch, "-out", dist())
	unlessMade(debianRoot(), "mmdebstrap", "--variant=essential", "--include=passwd,systemd,iproute2,dnsmasq-base,ipxe",
		"--dpkgopt=force-unsafe-io", "bookworm", debianRoot(), checkout+"/release/debian.sources")
	return both.Wait()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func try(argv ...string) (string, error) {
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, argv ...string) string {
	t.Helper()
	out, err := try(argv...)
	check(t, err)
	return out
}

func lacks(text string, want []string) error {
	for _, w := range want {
		if !strings.Contains(text, w) {
			return fmt.Errorf("want %q in:\n%s", w, text)
		}
	}
	return nil
}

func contains(t *testing.T, text string, want ...string) {
	t.Helper()
	check(t, lacks(text, want))
}

func await(t *testing.T, holds func() error) {
	t.Helper()
	check(t, harness.Await(t.Context(), 90*time.Second, holds))
}

// awaitOutput repeats a command until it succeeds and prints each of want.
func awaitOutput(t *testing.T, argv []string, want ...string) {
	t.Helper()
	await(t, func() error {
		out, err := try(argv...)
		return errors.Join(err, lacks(out, want))
	})
}

// background starts a command that dies with the tests, and whose output a failed test shows.
func background(t *testing.T, cmd *exec.Cmd) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = log, log, syscall.SIGKILL
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		if _ = cmd.Wait(); t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("%s:\n%s", cmd.Args[0], text)
		}
	})
}

// The capabilities NET_BIND_SERVICE, NET_ADMIN and NET_RAW, and none, as /proc shows them.
const (
	provisionRights = "CapEff:\t0000000000003400"
	noRights        = "CapEff:\t0000000000000000"
)

const provisionConfig = `metrics: ""
provision:
  address: 198.19.90.3/24
  interface: eth1
  dhcp: {range: "198.19.90.100,198.19.90.200"}
`

func TestChecksumsCoverEveryFile(t *testing.T) {
	verified := run(t, "env", "-C", dist(), "sha256sum", "--check", "SHA256SUMS")
	files, err := os.ReadDir(dist())
	check(t, err)
	for _, f := range files {
		if f.Name() != "SHA256SUMS" {
			contains(t, verified, f.Name())
		}
	}
}
