// Package config holds the operator's choices. Config is plain values from any
// source; Load fills one from lifeboat.yaml, Validate judges one, and Fencers
// builds its devices.
package config

import (
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/probe"
)

// Config is one daemon's configuration.
type Config struct {
	Store   string // URL
	Socket  string
	Metrics string // listen address; empty is off
	Log     Log
	// Fencing holds each host's levels, with fence_defaults already applied.
	Fencing map[string][]Level
	Compute *Compute // nil when the role is off
}

// Log says what is logged, and how.
type Log struct {
	Level slog.Level
	JSON  bool
}

// Level is devices that must all read off.
type Level []Device

// Device is one fence device. Zero values mean the agent's defaults.
type Device struct {
	Agent        string
	Address      string
	Username     string
	Password     Secret
	PasswordFile string
	Timeout      time.Duration

	Cipher    int
	Privilege string

	System   string
	CAFile   string
	CertFile string
	KeyFile  string
	Insecure bool

	// A BareMetalHost. Address and CAFile are the API server's; without them it is this pod's cluster.
	Namespace  string
	Name       string
	Annotation string
	Token      Secret
	TokenFile  string

	Options Options
}

// Options go to a ClusterLabs agent. They can hold secrets, so fmt does not show them.
type Options map[string]string

func (Options) String() string { return "[options]" }

// Secret is text that fmt does not show.
type Secret string

func (Secret) String() string { return "[secret]" }

// Compute configures the compute role.
type Compute struct {
	Cloud  string // name in clouds.yaml; empty means the OS_* variables decide
	Region string // overrides the cloud's
	Probe  Probe
	// Kdump goes with Policy.Recover.KdumpWait, and Heartbeat with Policy.Detect.Heartbeats. Nil is off.
	Kdump     *Kdump
	Heartbeat *Heartbeat
	Policy    compute.Policy
}

// Kdump says where the packets of crash kernels are heard.
type Kdump struct {
	Listen string // with no host, IPv4 and IPv6
	// Addresses are sources beside those that are probed.
	Addresses map[string][]netip.Addr
}

// Heartbeat says where signed heartbeat packets are heard, and which keys sign them.
type Heartbeat struct {
	Listen          string // with no host, IPv4 and IPv6
	KeyFile         string
	PreviousKeyFile string
}

// Keys returns the key files.
func (h Heartbeat) Keys() beacon.KeyFiles {
	return beacon.KeyFiles{Current: h.KeyFile, Previous: h.PreviousKeyFile}
}

// Probe says how kernels are asked whether they are alive.
type Probe struct {
	Method    probe.Method // or NoProbe
	Port      int
	Addresses map[string][]netip.Addr
}

// NoProbe turns probes off.
const NoProbe probe.Method = "none"

const fileScheme = "file://"

// Default returns the configuration of an empty file, which has no role.
func Default() Config {
	c := Config{Metrics: "127.0.0.1:9750"}
	c.Store, c.Socket = defaultPaths(os.Geteuid(), os.Getenv)
	return c
}

// DefaultCompute returns the configuration of an empty compute section.
func DefaultCompute() *Compute {
	return &Compute{Probe: Probe{Method: probe.Auto, Port: 22}, Policy: compute.DefaultPolicy()}
}

// defaultPaths avoids XDG_RUNTIME_DIR, which a service lacks while a login
// shell has it, and which is emptied at logout. Without a home it gives none.
func defaultPaths(uid int, getenv func(string) string) (store, socket string) {
	if uid == 0 {
		return fileScheme + "/var/lib/lifeboat", "/run/lifeboat/lifeboat.sock"
	}
	state := getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		state = filepath.Join(getenv("HOME"), ".local", "state")
	}
	if !filepath.IsAbs(state) {
		return "", ""
	}
	dir := filepath.Join(state, "lifeboat")
	return fileScheme + dir, filepath.Join(dir, "lifeboat.sock")
}

// StoreDir returns the directory of a file:// store.
func (c Config) StoreDir() string { return strings.TrimPrefix(c.Store, fileScheme) }
