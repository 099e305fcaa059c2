//go:build linux

package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Keys are those of InstanceHA's config.yaml.
type Keys map[string]string

// NewPeer prepares a command that gets InstanceHA's four files, in dir, and the
// variables that name them. It starts nothing.
func (l *Lab) NewPeer(dir string, keys Keys, argv ...string) (*Process, error) {
	// InstanceHA's guide calls the cloud "default" and lists hosts by their short names.
	asInGuide := strings.NewReplacer("overcloud:", "default:", ".example.test:", ":")
	p := &Process{dir: dir, argv: argv, env: []string{"OS_CLOUD=default"}}
	write := func(variable, name, content string) error {
		p.env = append(p.env, variable+"="+filepath.Join(dir, name))
		return os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
	}
	for _, kind := range []string{"clouds", "secure", "fencing"} {
		data, err := os.ReadFile(filepath.Join(l.Dir, kind+".yaml"))
		if err == nil {
			err = write(strings.ToUpper(kind)+"_CONFIG_PATH", kind+".yaml", asInGuide.Replace(string(data)))
		}
		if err != nil {
			return nil, err
		}
	}
	config := []byte("config:\n  LOGLEVEL: \"INFO\"\n")
	for key, value := range keys {
		config = fmt.Appendf(config, "  %s: %q\n", key, value)
	}
	return p, write("INSTANCEHA_CONFIG_PATH", "config.yaml", string(config))
}

// NewDropIn prepares `lifeboat as instanceha` as a peer. As in InstanceHA's pod,
// it runs as a random user with no name or home, who must be able to run binary.
func (l *Lab) NewDropIn(binary, dir string, keys Keys) (*Daemon, error) {
	d, err := l.newDaemon(binary, dir)
	if err != nil {
		return nil, err
	}
	if d.Process, err = l.NewPeer(dir, keys, binary, "as", "instanceha"); err != nil {
		return nil, err
	}
	// A pod has a /tmp of its own.
	d.env = append(d.env, "LIFEBOAT_BIND="+d.HTTP, "TMPDIR="+dir)
	uid := 20000 + rand.Uint32N(40000)
	d.user = &syscall.Credential{Uid: uid, Gid: uid}
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range append(files, dir) {
		err = errors.Join(err, os.Chown(path, int(uid), int(uid)))
	}
	return d, err
}
