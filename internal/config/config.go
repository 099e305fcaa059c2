// Package config holds the operator's choices. Config is plain values from any
// source; Load fills one from lifeboat.yaml, Validate judges one, and Fencers
// builds its devices.
package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// Config is one daemon's configuration.
type Config struct {
	Store      string // URL
	StoreLogin StoreLogin
	Replicas   Replicas
	Socket     string
	Metrics    string // listen address; empty is off
	Log        Log
	// Fencing holds each host's levels, with fence_defaults already applied.
	Fencing  map[string][]Level
	API      API
	Check    Check
	Webhooks []Webhook
	// A role is off when it is nil.
	Compute   *Compute
	Router    *Router
	Provision *Provision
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

// Default returns the configuration of an empty file, which has no role.
func Default() Config {
	c := Config{Metrics: "127.0.0.1:9750", Replicas: defaultReplicas(), Check: defaultCheck()}
	c.Store, c.Socket = defaultPaths(os.Geteuid(), os.Getenv)
	return c
}

// defaultPaths avoids XDG_RUNTIME_DIR, which a service lacks while a login
// shell has it, and which is emptied at logout. Without a home it gives none.
func defaultPaths(uid int, getenv func(string) string) (store, socket string) {
	// systemd sets that for the packaged units, whose socket root's commands must find.
	if uid == 0 || getenv("RUNTIME_DIRECTORY") == "/run/lifeboat" {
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
