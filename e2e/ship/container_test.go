//go:build e2e

package ship

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lifeboat/e2e/harness"
)

// pod is how a container differs from the strictest: the image's command and user, a read-only root,
// no capabilities, and no new privileges. It has the test's network.
type pod struct {
	image        string
	command, env []string
	user         string            // UID:GID
	capabilities []string          // with CAP_
	files        map[string]string // read-only, by path
	volumes      []string          // empty and writable
}

type container struct{ bundle, id string }

func readJSON[T any](t *testing.T, path string) (v T) {
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, json.Unmarshal(data, &v))
	return v
}

type imageConfig struct {
	User                 string
	Entrypoint, Cmd, Env []string
	Labels               map[string]string
}

// unpack takes an image from the layout that is pushed, and checks that the archive for `docker load` is the same.
func unpack(t *testing.T, image, root string) imageConfig {
	type blob struct{ Digest string }
	dir := t.TempDir()
	path := func(b blob) string { return filepath.Join(dir, strings.TrimPrefix(b.Digest, "sha256:")) }
	run(t, "skopeo", "copy", "oci:"+dist("oci")+":"+image, "dir:"+dir)
	manifest := readJSON[struct {
		Config blob
		Layers []blob
	}](t, filepath.Join(dir, "manifest.json"))
	archive := dist(fmt.Sprintf("%s_%s_%s.image.tar", image, version, arch))
	contains(t, run(t, "skopeo", "inspect", "--raw", "docker-archive:"+archive+":"+image+":"+version), manifest.Config.Digest)

	check(t, os.Mkdir(root, 0o755))
	for _, layer := range manifest.Layers {
		run(t, "tar", "--extract", "--numeric-owner", "--xattrs", "--xattrs-include=*", "--directory", root, "--file", path(layer))
	}
	config := readJSON[struct{ Config imageConfig }](t, path(manifest.Config)).Config
	if config.User != "65532:65532" || config.Labels["org.opencontainers.image.version"] != version {
		t.Errorf("wrong user or version: %+v", config)
	}
	contains(t, run(t, "head", filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")), "BEGIN CERTIFICATE")
	return config
}

// prepare writes the bundle that a kubelet's runtime would.
func (p pod) prepare(t *testing.T) container {
	c := container{t.TempDir(), fmt.Sprint("lifeboat-ship-", filepath.Base(*work), "-", filepath.Base(t.Name()))}
	config := unpack(t, p.image, filepath.Join(c.bundle, "rootfs"))
	if p.command == nil {
		p.command = slices.Concat(config.Entrypoint, config.Cmd)
	}
	var uid, gid int
	_, err := fmt.Sscanf(cmp.Or(p.user, config.User), "%d:%d", &uid, &gid)
	check(t, err)
	type object = harness.JSON
	mounts := []object{{"destination": "/proc", "type": "proc"}, {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": []string{"mode=755"}}}
	for _, path := range p.volumes {
		source := t.TempDir()
		check(t, os.Chmod(source, 0o777))
		mounts = append(mounts, object{"destination": path, "source": source, "options": []string{"bind"}})
	}
	for path, text := range p.files {
		source := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(source, []byte(text), 0o644))
		mounts = append(mounts, object{"destination": path, "source": source, "options": []string{"bind", "ro"}})
	}
	spec, err := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": "rootfs", "readonly": true}, "mounts": mounts,
		"process": object{
			"args": p.command, "env": slices.Concat(config.Env, p.env), "cwd": "/", "user": object{"uid": uid, "gid": gid}, "noNewPrivileges": true,
			"capabilities": object{"bounding": p.capabilities, "permitted": p.capabilities, "effective": p.capabilities},
		},
		"linux": object{"namespaces": []object{{"type": "mount"}, {"type": "pid"}, {"type": "ipc"}}, "readonlyPaths": []string{"/proc/sys"}},
	})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(c.bundle, "config.json"), spec, 0o600))
	return c
}

func (c container) runc(args ...string) []string {
	return append([]string{"runc", "--root", filepath.Join(c.bundle, "state")}, args...)
}

func (c container) run() []string { return c.runc("run", "--bundle", c.bundle, c.id) }

// status is `kubectl exec POD -- lifeboat status`.
func (c container) status() []string { return c.runc("exec", c.id, "lifeboat", "status") }

func (p pod) start(t *testing.T) container {
	c := p.prepare(t)
	argv := c.run()
	background(t, exec.Command(argv[0], argv[1:]...))
	t.Cleanup(func() { _, _ = try(c.runc("delete", "--force", c.id)...) }) // fails if it ended by itself
	return c
}
