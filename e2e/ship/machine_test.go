//go:build e2e

package ship

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// machine is a fresh Debian whose init is systemd. It has the release in /dist.
type machine struct {
	t    *testing.T
	init string // systemd's process ID
}

func freshRoot(t *testing.T) string {
	root := filepath.Join(t.TempDir(), "root")
	run(t, "cp", "-a", debianRoot(), root)
	return root
}

// boot hides this machine's cgroups and /run, so that it makes no difference whether it has a systemd itself.
func boot(t *testing.T, nspawnFlags ...string) machine {
	mount, _, _ := strings.Cut(run(t, "findmnt", "--noheadings", "--types=cgroup2", "--output=TARGET"), "\n")
	group, err := os.MkdirTemp(mount, "lifeboat-ship")
	check(t, err)
	t.Cleanup(func() {
		// The kernel ends the last processes a moment after their init.
		run(t, "timeout", "60", "sh", "-c", `until find "$0" -depth -type d -delete; do sleep 0.1; done`, group)
	})
	dir, err := os.Open(group)
	check(t, err)
	defer dir.Close()
	cmd := exec.Command("unshare", append([]string{"--pid", "--kill-child", "--mount-proc", "--cgroup", "sh", "-ec",
		`mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs none /run; exec "$@"`, "sh",
		"systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off", "--console=pipe",
		"--directory=" + freshRoot(t), "--bind-ro=" + dist() + ":/dist"}, nspawnFlags...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	background(t, cmd)

	m := machine{t: t}
	await(t, func() error {
		pids, err := os.ReadFile(filepath.Join(group, "payload", "init.scope", "cgroup.procs"))
		if m.init, _, _ = strings.Cut(string(pids), "\n"); m.init == "" {
			return errors.Join(errors.New("systemd has not started"), err)
		}
		_, err = try(m.argv("systemctl is-active multi-user.target")...)
		return err
	})
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := try(m.argv("journalctl --no-pager --lines=60 --unit='lifeboat*'")...)
			t.Log(journal)
		}
	})
	return m
}

func (m machine) argv(script string) []string {
	return []string{"nsenter", "--all", "--target=" + m.init, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", script}
}

// sh runs a script as the machine's root.
func (m machine) sh(format string, args ...any) string {
	m.t.Helper()
	return run(m.t, m.argv(fmt.Sprintf(format, args...))...)
}

func (m machine) pid(unit string) string {
	m.t.Helper()
	return m.sh("systemctl show --value --property=MainPID %s", unit)
}

// awaitRestart waits until a process other than old answers root's commands.
func (m machine) awaitRestart(unit, old string) {
	m.t.Helper()
	awaitOutput(m.t, m.argv(fmt.Sprintf("[ $(systemctl show --value --property=MainPID %s) != %s ]; lifeboat status", unit, old)))
}
