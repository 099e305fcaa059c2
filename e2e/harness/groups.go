//go:build linux

package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// GroupDatabase returns the URL of the narrow account in Nova's API database, and the file with its password.
func (l *Lab) GroupDatabase() (url, passwordFile string) {
	return fmt.Sprintf("mysql://lifeboat@127.0.0.1:%d/nova_api", l.portBase+10), filepath.Join(l.Dir, "group-db-password")
}

// UseGroupDatabase adds the account to lifeboat.yaml, with more keys of compute.server_groups and the inside of api.
func (d *Daemon) UseGroupDatabase(serverGroups, api string) error {
	data, err := os.ReadFile(d.ConfigFile())
	if err != nil {
		return err
	}
	url, passwordFile := d.lab.GroupDatabase()
	added := fmt.Sprintf("\napi: {%s}\ncompute:\n  server_groups: {database: %q, password_file: %s, %s}\n", api, url, passwordFile, serverGroups)
	return os.WriteFile(d.ConfigFile(), []byte(strings.Replace(string(data), "\ncompute:\n", added, 1)), 0o600)
}

// NovaAddress is the host and port of Nova's API.
func (l *Lab) NovaAddress() string { return fmt.Sprintf("127.0.0.1:%d", l.portBase+4) }

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// AwaitListener waits until something takes connections.
func AwaitListener(ctx context.Context, address string) error {
	return Await(ctx, time.Minute, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// HAProxy prepares the real one, with the repository's configuration, before Nova and Lifeboat.
func (l *Lab) HAProxy(dir, bind, lifeboat, caFile string) *Process {
	return &Process{dir: dir, argv: []string{"haproxy", "-db", "-f", filepath.Join(l.root, "deploy", "haproxy", "server-groups.cfg")},
		env: []string{"NOVA_BIND=" + bind, "NOVA_ADDRESS=" + l.NovaAddress(), "LIFEBOAT_ADDRESS=" + lifeboat, "LIFEBOAT_CA_FILE=" + caFile}}
}

// OpenStackClient is Debian's openstack command, with the plugin.
type OpenStackClient struct {
	lab     *Lab
	process Process
}

// InstallPlugin installs the plugin into dir with pip, from a copy, since pip builds in place.
func (l *Lab) InstallPlugin(ctx context.Context, dir string) (*OpenStackClient, error) {
	source, site := filepath.Join(dir, "source"), filepath.Join(dir, "site")
	if err := os.CopyFS(source, os.DirFS(filepath.Join(l.root, "osc-plugin"))); err != nil {
		return nil, err
	}
	_, err := output(exec.CommandContext(ctx, "/usr/bin/python3", "-m", "pip", "install", "--disable-pip-version-check",
		"--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", site, source))
	return &OpenStackClient{l, Process{dir: dir, env: []string{"HOME=" + dir, "PYTHONPATH=" + site,
		"OS_CLIENT_CONFIG_FILE=" + filepath.Join(dir, "clouds.yaml"), "OS_CLIENT_SECURE_FILE=" + filepath.Join(l.Dir, "secure.yaml")}}}, err
}

// Run runs one command on one of the lab's clouds, with Nova's endpoint at an address. An error holds its messages.
func (c *OpenStackClient) Run(ctx context.Context, cloud, nova string, args ...string) (string, error) {
	clouds, err := os.ReadFile(filepath.Join(c.lab.Dir, "clouds.yaml"))
	if err != nil {
		return "", err
	}
	overridden := strings.ReplaceAll(string(clouds), "    auth:\n", "    compute_endpoint_override: http://"+nova+"/v2.1\n    auth:\n")
	if err := os.WriteFile(filepath.Join(c.process.dir, "clouds.yaml"), []byte(overridden), 0o600); err != nil {
		return "", err
	}
	return output(c.process.command(ctx, append([]string{"/usr/bin/openstack", "--os-cloud", cloud}, args...)))
}
