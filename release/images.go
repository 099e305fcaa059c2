package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sys/unix"
)

const (
	uid = 65532
	// program is the binary itself, which release/ambient knows too. Each image gives it its own names.
	program = "/usr/libexec/lifeboat"
	command = "/usr/bin/lifeboat"
	python  = "/usr/bin/python3"
)

// image is what one image adds to the layers that all share.
type image struct {
	name, description     string
	entrypoint, args, env []string
	ports                 []string
	files                 tree
}

func images(launcher []byte, netboot tree) []image {
	// With this, the default store and socket of a user other than root are in /var/lib/lifeboat.
	state := []string{"XDG_STATE_HOME=/var/lib"}
	provision := tree{
		command[1:]:                     withCapabilities(file(launcher, 0o755), unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE),
		"set-static-ip":                 link(command),
		"refresh-static-ip":             link(command),
		"usr/local/bin/get-resource.sh": link(program),
		"shared":                        folder(0o775, uid),
	}
	maps.Copy(provision, netboot)
	asPython := tree{command[1:]: link(program), python[1:]: link(program)}
	return []image{{
		name: "lifeboat", description: "Recovers servers from failed OpenStack hosts, and moves routers' cloud addresses",
		entrypoint: []string{command}, args: []string{"run"}, env: state,
		files: tree{command[1:]: link(program)},
	}, {
		name: "lifeboat-instanceha", description: "Lifeboat in place of InstanceHA",
		entrypoint: []string{python, "-u", "/var/lib/instanceha/instanceha.py"},
		// The operator mounts its CA bundle there. Without one, the image's certificates still count.
		env:   []string{"SSL_CERT_FILE=/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"},
		ports: []string{"8080/tcp", "7410/udp", "7411/udp"}, files: asPython,
	}, {
		name: "lifeboat-xrd-ha-app", description: "Lifeboat in place of xrd-ha-app",
		// Its chart picks another user, who can write only to /tmp.
		entrypoint: []string{python, "-m", "ha_app"}, env: []string{"XDG_STATE_HOME=/tmp"},
		ports: []string{"50051/tcp"}, files: asPython,
	}, {
		name: "lifeboat-provision", description: "Lifeboat's provision role with dnsmasq and iPXE, and in place of Metal3's address and image scripts",
		entrypoint: []string{command}, args: []string{"run"}, env: state,
		files: provision,
	}}
}

// withCapabilities marks them permitted but not effective, so the file still runs in a container that lacks some.
func withCapabilities(e entry, capabilities ...int) entry {
	const revision2 = 0x02000000 // struct vfs_cap_data in linux/capability.h
	var data [20]byte
	var permitted uint32
	for _, c := range capabilities {
		permitted |= 1 << c
	}
	binary.LittleEndian.PutUint32(data[0:], revision2)
	binary.LittleEndian.PutUint32(data[4:], permitted)
	e.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": string(data[:])}
	return e
}

type builtImage struct {
	v1.Image
	name, arch string
}

func (r *release) writeImages(p product, debian debianFiles) ([]builtImage, error) {
	lifeboat, err1 := os.ReadFile(p.binary)
	launcher, err2 := os.ReadFile(p.launcher)
	notices, err3 := os.ReadFile(p.notices)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	shared := tree{
		program[1:]:                        file(lifeboat, 0o755),
		"usr/share/doc/lifeboat/copyright": file(notices, 0o644),
		"etc/passwd":                       file(fmt.Appendf(nil, "root:x:0:0::/:/sbin/nologin\nlifeboat:x:%d:%[1]d::/var/lib/lifeboat:/sbin/nologin\n", uid), 0o644),
		"etc/group":                        file(fmt.Appendf(nil, "root:x:0:\nlifeboat:x:%d:\n", uid), 0o644),
		"etc/os-release":                   file([]byte("ID=debian\nVERSION_ID=12\nPRETTY_NAME=\"Parts of Debian 12\"\n"), 0o644),
		"tmp":                              folder(0o1777, 0),
		// A user that the cluster picks is in group 0.
		"var/lib/lifeboat": folder(0o770, uid),
		"run/lifeboat":     folder(0o770, uid),
	}
	maps.Copy(shared, debian.certificates)
	base, err := shared.layer(r.time)
	if err != nil {
		return nil, err
	}
	var built []builtImage
	for _, i := range images(launcher, debian.netboot) {
		img, err := r.assemble(i, p.arch, base)
		if err != nil {
			return nil, err
		}
		tag, err := name.NewTag(i.name + ":" + r.version)
		if err != nil {
			return nil, err
		}
		if err := tarball.WriteToFile(r.artifact(fmt.Sprintf("%s_%s_%s.image.tar", i.name, r.version, p.arch)), tag, img); err != nil {
			return nil, err
		}
		built = append(built, builtImage{img, i.name, p.arch})
	}
	return built, nil
}

func (r *release) assemble(i image, arch string, base v1.Layer) (v1.Image, error) {
	own, err := i.files.layer(r.time)
	if err != nil {
		return nil, err
	}
	config := v1.Config{
		User: fmt.Sprintf("%d:%[1]d", uid), WorkingDir: "/", Entrypoint: i.entrypoint, Cmd: i.args,
		Env:          append([]string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}, i.env...),
		ExposedPorts: map[string]struct{}{},
		Labels: map[string]string{
			"org.opencontainers.image.title":       i.name,
			"org.opencontainers.image.description": i.description,
			"org.opencontainers.image.version":     r.version,
			"org.opencontainers.image.revision":    r.commit,
			"org.opencontainers.image.created":     r.time.Format(time.RFC3339),
			"org.opencontainers.image.licenses":    "Apache-2.0",
		},
	}
	for _, port := range i.ports {
		config.ExposedPorts[port] = struct{}{}
	}
	created := v1.Time{Time: r.time}
	img, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		&v1.ConfigFile{OS: "linux", Architecture: arch, Created: created, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.Append(img, mutate.Addendum{Layer: base, History: v1.History{Created: created}}, mutate.Addendum{Layer: own, History: v1.History{Created: created}})
}

// writeLayout writes the form to push: an OCI layout with one index of all architectures for each name.
func (r *release) writeLayout(built []builtImage) error {
	var names []string
	platforms := map[string][]mutate.IndexAddendum{}
	for _, b := range built {
		if platforms[b.name] == nil {
			names = append(names, b.name)
		}
		platforms[b.name] = append(platforms[b.name], mutate.IndexAddendum{Add: b.Image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: b.arch}}})
	}
	var all v1.ImageIndex = empty.Index
	for _, n := range names {
		all = mutate.AppendManifests(all, mutate.IndexAddendum{Add: mutate.AppendManifests(empty.Index, platforms[n]...),
			Descriptor: v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": n}}})
	}
	// The index's digests cover the rest of the layout.
	_, err := layout.Write(filepath.Dir(r.artifact("oci/index.json")), all)
	return err
}
