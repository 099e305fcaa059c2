package config

import (
	"net/netip"

	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/probe"
)

// Compute configures the compute role.
type Compute struct {
	Cloud  string // name in clouds.yaml; empty means the OS_* variables decide
	Region string // overrides the cloud's
	Probe  Probe
	// Kdump goes with Policy.Recover.KdumpWait, and Heartbeat with Policy.Detect.Heartbeats. Nil is off.
	Kdump        *Kdump
	Heartbeat    *Heartbeat
	ServerGroups ServerGroups
	Policy       compute.Policy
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

// DefaultCompute returns the configuration of an empty compute section.
func DefaultCompute() *Compute {
	return &Compute{Probe: Probe{Method: probe.Auto, Port: 22}, Policy: compute.DefaultPolicy()}
}
