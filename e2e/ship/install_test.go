//go:build e2e

package ship

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
)

func TestOnTheLab(t *testing.T) {
	t.Parallel()
	lab, err := harness.OpenLab(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	check(t, lab.Reset(t.Context()))
	for _, story := range []struct {
		name string
		tell func(*testing.T, *harness.Lab)
	}{{"deb", fromTheDeb}, {"clone", fromAClone}} {
		t.Run(story.name, func(t *testing.T) {
			t.Cleanup(func() { check(t, lab.Reset(context.Background())) })
			story.tell(t, lab)
		})
	}
}

// recovers crashes a host once ready returns, and judges by Nova and the lab's log.
func recovers(t *testing.T, lab *harness.Lab, host string, ready func()) {
	ids, err := lab.Boot(t.Context(), 2, host)
	check(t, err)
	ready()
	crashed := time.Now()
	check(t, lab.Run(t.Context(), "crash", host))
	await(t, func() error {
		servers, err := lab.Servers(t.Context())
		for _, id := range ids {
			if s := servers[id]; err == nil && (s.Status != "ACTIVE" || s.Host == host) {
				err = fmt.Errorf("not yet recovered: %+v", s)
			}
		}
		return err
	})
	events, err := lab.Events(crashed)
	check(t, err)
	for _, id := range ids {
		if len(events.Named("guest-start", id)) != 1 || len(events.On(host).Named("power-off", "bmc")) == 0 {
			t.Errorf("want a fence, and one start of %s:\n%s", id, events)
		}
	}
}

// fromTheDeb follows docs/install.md and docs/getting-started.md.
func fromTheDeb(t *testing.T, lab *harness.Lab) {
	const id = "5b1c0c0e-0000-4000-8000-000000000001"
	m, host := boot(t, "--bind-ro="+lab.Dir+":/lab"), lab.Hosts[0]
	m.sh("dpkg --install /dist/*.deb")
	contains(t, m.sh("systemctl show --property=ActiveState,UnitFileState lifeboat"), "=inactive", "=disabled")
	contains(t, m.sh("lifeboat version"), "lifeboat "+version+" ")
	contains(t, m.sh("lifeboat demo"), demoEnd)
	contains(t, m.sh("cat /usr/share/doc/lifeboat/copyright"), "Apache License", "==== Go:", "github.com/spf13/cobra")
	if said := m.sh("systemd-analyze verify /usr/lib/systemd/system/lifeboat*.service"); said != "" {
		t.Error(said)
	}
	m.sh("systemd-analyze security --offline=true --threshold=20 /usr/lib/systemd/system/lifeboat.service")

	m.sh(`mkdir /etc/openstack; cp /lab/clouds.yaml /lab/secure.yaml /etc/openstack
		rm /etc/lifeboat/lifeboat.yaml
		lifeboat init --cloud overcloud --fencing /lab/fencing.yaml -c /etc/lifeboat/lifeboat.yaml
		sed -i 's/shared_storage: \[\]/shared_storage: [all]/; $a metrics: ""' /etc/lifeboat/lifeboat.yaml
		chgrp -R lifeboat /etc/lifeboat /etc/openstack; chmod -R g+rX /etc/lifeboat /etc/openstack`)
	// An early start has made the store's folder, and root's dry run makes the store.
	m.sh("install -d -o lifeboat -g lifeboat -m 0700 /var/lib/lifeboat; lifeboat run --dry-run 2>/dev/null & until lifeboat status; do kill -0 $!; sleep 0.2; done; kill $!; wait")
	// As in a Nova server.
	m.sh("mount -t tmpfs none /sys/class; mkdir -p /sys/class/dmi/id; umask 0377; echo %s >/sys/class/dmi/id/product_uuid", id)
	m.sh("systemctl enable --now lifeboat")
	recovers(t, lab, host, func() {
		awaitOutput(t, m.argv(`lifeboat status --json | grep -oP '"name":"`+host+`".*?"witnesses":\{.*?\}'`), `"heartbeat":"alive"`, `"probe":"alive"`, `"power":"on"`)
	})
	pid := m.pid("lifeboat")
	contains(t, m.sh("cat /proc/%s/status", pid), noRights, "NoNewPrivs:\t1")
	contains(t, m.sh("nsenter --mount --target=%s runuser -u lifeboat cat /sys/class/dmi/id/product_uuid", pid), id)

	t.Log("a reload keeps the process, and a kill brings another")
	m.sh("systemctl reload lifeboat")
	awaitOutput(t, m.argv("journalctl --unit=lifeboat _PID="+pid), "reloaded")
	m.sh("kill -KILL %s", pid)
	m.awaitRestart("lifeboat", pid)

	t.Log("an upgrade restarts it, with its config and its records, even if the other unit is masked")
	pid = m.pid("lifeboat")
	m.sh("systemctl mask lifeboat-provision; dpkg --install /dist/*.deb; systemctl unmask lifeboat-provision")
	m.awaitRestart("lifeboat", pid)
	awaitOutput(t, m.argv("systemctl is-enabled lifeboat; lifeboat incidents"), host)

	t.Log("removal stops it, and even a purge keeps the store")
	m.sh("dpkg --remove lifeboat; grep -q overcloud /etc/lifeboat/lifeboat.yaml; dpkg --purge lifeboat")
	if left := m.sh("find /etc/systemd /usr/bin /run -name 'lifeboat*'"); left != "" || m.pid("lifeboat") != "0" {
		t.Errorf("it still runs, or left %q", left)
	}
	m.sh("grep -rq %s /var/lib/lifeboat", host)
}

const demoEnd = "back in service"

// fromAClone builds the last commit.
func fromAClone(t *testing.T, lab *harness.Lab) {
	// A socket needs a short path.
	dir, err := os.MkdirTemp("", "clone")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	source, binary := filepath.Join(dir, "source"), filepath.Join(dir, "lifeboat")
	run(t, "git", "clone", "file://"+run(t, "git", "rev-parse", "--show-toplevel"), source)
	// With the release's Go and -trimpath, what the release compiled is used again.
	goroot := run(t, "env", "GOTOOLCHAIN="+run(t, "cat", filepath.Join(source, "release/toolchain")), "go", "env", "GOROOT")
	run(t, "env", "-C", source, "PATH="+filepath.Join(goroot, "bin"), "GOBIN="+dir, "go", "install", "-trimpath", "./cmd/lifeboat")
	check(t, os.RemoveAll(source))
	contains(t, run(t, "env", "-i", "-C", dir, binary, "demo"), demoEnd)

	d, err := lab.NewDaemon(binary, dir, harness.Config{})
	check(t, err)
	check(t, d.Start())
	t.Cleanup(func() {
		if d.Kill(); t.Failed() {
			t.Log(d.Log())
		}
	})
	host := lab.Hosts[1]
	recovers(t, lab, host, func() { check(t, d.AwaitWitnesses(t.Context(), host)) })
	check(t, d.Terminate())
}

func TestProvisionUnit(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	// Unlike the file that init writes, this one names the socket.
	m.sh(`dpkg --install /dist/*.deb
		systemd-analyze security --offline=true --threshold=25 /usr/lib/systemd/system/lifeboat-provision.service
		printf '%%s' 'socket: /run/lifeboat/lifeboat.sock
%s' >/etc/lifeboat/lifeboat.yaml
		ip link add eth1 up type veth peer eth2; ip link set eth2 up
		install -d -o lifeboat /shared
		systemctl start lifeboat-provision`, provisionConfig)
	awaitOutput(t, m.argv("ip address show eth1; ss -lunp; lifeboat status --json"), "198.19.90.3/24", "dnsmasq", ":67 ", ":69 ")
	contains(t, m.sh("cat /proc/%s/status", m.pid("lifeboat-provision")), provisionRights)
	if status := m.sh("lifeboat status --json"); strings.Contains(status, "no-gate") {
		t.Errorf("the gate does not work:\n%s", status)
	}
	if left := m.sh("systemctl stop lifeboat-provision; ip -4 address show eth1; ss -Hlun"); left != "" {
		t.Errorf("after a stop: %s", left)
	}
}

func TestRPM(t *testing.T) {
	t.Parallel()
	root := freshRoot(t)
	files, err := filepath.Glob(dist("*.rpm"))
	check(t, err)
	// rpm does not know of the packages that dpkg installed there.
	rpm := func(args ...string) {
		run(t, append([]string{"rpm", "--root", root, "--nodeps", "--force-debian"}, args...)...)
	}
	in := func(script string) string { return run(t, "chroot", root, "sh", "-ec", script) }
	rpm("--install", files[0])
	contains(t, in("lifeboat version; stat -c '%U:%G %a' /etc/lifeboat/lifeboat.yaml; head /usr/share/licenses/lifeboat/LICENSE"), version, "root:lifeboat 640", "Apache")
	contains(t, in("systemctl is-enabled lifeboat || true"), "disabled")
	in("echo mine >/etc/lifeboat/lifeboat.yaml; mkdir /var/lib/lifeboat; touch /var/lib/lifeboat/records; systemctl enable lifeboat")
	rpm("--reinstall", files[0])
	contains(t, in("systemctl is-enabled lifeboat; cat /etc/lifeboat/lifeboat.yaml"), "mine")
	rpm("--erase", "lifeboat")
	in("test -e /var/lib/lifeboat/records; test ! -e /usr/bin/lifeboat; test ! -L /etc/systemd/system/multi-user.target.wants/lifeboat.service")
}

func TestBinaryIsStaticAndStripped(t *testing.T) {
	f, err := elf.Open(dist("lifeboat_" + version + "_linux_" + arch))
	check(t, err)
	defer f.Close()
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) || f.Section(".symtab") != nil {
		t.Error("it needs a loader, or has symbols")
	}
}
