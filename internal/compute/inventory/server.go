package inventory

import (
	"slices"
	"strings"
	"time"
)

// State is Nova's vm_state.
type State string

// The states that Lifeboat tells apart.
const (
	Active  State = "active"
	Stopped State = "stopped"
	Error   State = "error"
	Paused  State = "paused"
	// Resized servers have been resized or cold-migrated, and wait for that to be confirmed.
	Resized   State = "resized"
	Suspended State = "suspended"
	Rescued   State = "rescued"
	Building  State = "building"
)

// GuestPower is Nova's power_state, which is stale while the host is down.
type GuestPower int

// The power states that Lifeboat tells apart.
const (
	GuestUnknown  GuestPower = 0
	GuestRunning  GuestPower = 1
	GuestPaused   GuestPower = 3
	GuestShutdown GuestPower = 4
	GuestCrashed  GuestPower = 6
)

// Server is one instance.
type Server struct {
	ID         string
	Name       string
	Host       string // Service.Host
	State      State
	Task       string // Nova's task_state; empty when idle
	Power      GuestPower
	Launched   bool
	Locked     bool
	LockReason string
	// PinnedZone is empty when the server is not pinned or Nova is too old to say.
	PinnedZone string
	ImageID    string // empty when booted from a volume
	Volumes    int    // attached, the boot volume included
	Flavor     Flavor
	Metadata   map[string]string
	Tags       []string
	UpdatedAt  time.Time
}

// Flavor is the copy that the server took when it was built or resized.
type Flavor struct {
	Name        string
	VCPUs       int64
	RAMMiB      int64
	RootGiB     int64
	EphemeralGB int64
	SwapMiB     int64
	Specs       map[string]string
}

// Image holds the marks that an operator can put on an image.
type Image struct {
	ID         string
	Tags       []string
	Properties map[string]string // the top-level fields that hold text
}

// GroupPolicy is a server group's policy.
type GroupPolicy string

// The policies that can forbid a move.
const (
	Affinity     GroupPolicy = "affinity"
	AntiAffinity GroupPolicy = "anti-affinity"
)

// The policies that Nova only prefers.
const (
	SoftAffinity     GroupPolicy = "soft-affinity"
	SoftAntiAffinity GroupPolicy = "soft-anti-affinity"
)

// Firm returns the hard policy that a soft one approaches.
func (p GroupPolicy) Firm() GroupPolicy { return GroupPolicy(strings.TrimPrefix(string(p), "soft-")) }

// Group is a server group.
type Group struct {
	ID         string
	Name       string
	Policy     GroupPolicy
	MaxPerHost int // at least 1 under AntiAffinity
	Members    []string
	ProjectID  string
	UserID     string
}

// GroupSpec is the part of a server group that can be changed.
type GroupSpec struct {
	Name   string      `json:"name"`
	Policy GroupPolicy `json:"policy"`
	// MaxPerHost is zero when the group has no such rule.
	MaxPerHost int `json:"max_server_per_host,omitempty"`
}

// Limit is how many members a host should have, under either anti-affinity.
func (s GroupSpec) Limit() int {
	if s.Policy != AntiAffinity {
		return 1
	}
	return max(s.MaxPerHost, 1)
}

// Spec returns what can be changed. Nova shows no rule and a rule of one alike.
func (g Group) Spec() GroupSpec {
	spec := GroupSpec{Name: g.Name, Policy: g.Policy}
	if g.Policy == AntiAffinity && g.MaxPerHost > 1 {
		spec.MaxPerHost = g.MaxPerHost
	}
	return spec
}

// Under returns the group as it would be with the policy and rule of a spec.
func (g Group) Under(s GroupSpec) Group {
	g.Policy, g.MaxPerHost = s.Policy, s.Limit()
	return g
}

// Hard reports whether Nova refuses a move that breaks the policy.
func (g Group) Hard() bool { return g.Policy == Affinity || g.Policy == AntiAffinity }

// Migration is Nova's record of one evacuation, or of one live or cold migration.
type Migration struct {
	ID       int64 // rises with time among the records of one source
	ServerID string
	Dest     string // set once the server is scheduled or claimed there, or at once if an evacuation names it
	Status   string // such as accepted, pre-migrating, running, done, completed, error or failed
	Foreign  bool   // another user asked for it; known only for live and cold migrations
}

// Open reports that Nova has not ended the migration.
func (m Migration) Open() bool { return !m.Landed() && !m.Failed() }

// Claimed reports that Dest has taken the request from its queue and is at work on it.
func (m Migration) Claimed() bool { return m.Open() && m.Status != "accepted" && m.Dest != "" }

// Landed is necessary for success but not enough: the server must also have a new host.
func (m Migration) Landed() bool {
	return slices.Contains([]string{"done", "completed", "finished", "confirming", "confirmed"}, m.Status)
}

// Failed reports that Nova gave up on the migration.
func (m Migration) Failed() bool {
	return m.Status == "error" || m.Status == "failed" || m.Status == "cancelled" || m.Status == "reverted"
}

// Action is one entry of a server's action log.
type Action struct {
	Name      string // such as stop, start, reboot or evacuate
	RequestID string
	ByUser    bool // false when Nova did it by itself
	Failed    bool
	At        time.Time
}

// Starts reports an action that leaves the server running.
func (a Action) Starts() bool {
	return slices.Contains([]string{"start", "reboot", "create", "unshelve", "restore", "resume", "unpause", "unrescue"}, a.Name)
}

// Halts reports a user's stop, pause or the like. Nova's own stop, after it finds a guest gone, is not one.
func (a Action) Halts() bool {
	return a.ByUser && slices.Contains([]string{"stop", "pause", "suspend", "shelve"}, a.Name)
}
