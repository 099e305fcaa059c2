package compute

import (
	"net/netip"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

// Settings is everything that a reload can change. Host names in it are as the
// operator wrote them, short or full.
type Settings struct {
	Cloud   Cloud
	Prober  Prober // nil turns probes off
	Fencers map[string]Fencer
	// GroupDatabase is nil without an account in Nova's API database.
	GroupDatabase GroupDatabase
	// Addresses are probed beside each host's hypervisor address.
	Addresses map[string][]netip.Addr
	// Listener is nil without kdump and heartbeat packets.
	Listener Listener
	// KdumpAddresses are further ones from which a host's crash kernel may send.
	KdumpAddresses map[string][]netip.Addr
	// Hold, if set, is asked on each turn of the loop for a reason to fence nothing. It must not block.
	Hold   func() reason.Reason
	Policy Policy
}

// Policy is the operator's choices.
type Policy struct {
	Detect  detect.Policy
	Recover recovery.Policy
	Move    move.Policy
	// RestartCrashed restarts every crashed guest that has not opted out.
	RestartCrashed bool
	// HealGroups migrates the members of hard groups whose policy is not met.
	HealGroups bool
	// Dialect is the words used in Nova.
	Dialect marks.Dialect
}

// DefaultPolicy returns the policy of an empty configuration.
func DefaultPolicy() Policy {
	return Policy{Detect: detect.DefaultPolicy(), Recover: recovery.DefaultPolicy(), Move: move.DefaultPolicy(), Dialect: marks.Native()}
}

// Self identifies the machine that runs Lifeboat, which is never fenced and is no witness.
type Self struct {
	Name     string // host name
	ServerID string // when Lifeboat runs in a Nova server
	// Owns reports whether an address is this machine's. Nil means none is.
	Owns func(netip.Addr) bool
}
