// Package snapshot holds a cloud's inventory at one moment, without secrets.
package snapshot

import (
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/reason"
)

// Snapshot is all that decides how a recovery would go, but for the configuration.
// Its values share maps and slices, so nobody may change them.
type Snapshot struct {
	Taken time.Time
	// Tag is the policy's tag when it was taken. No other tag was kept.
	Tag string
	// Pins says that Nova is new enough to tell which servers are pinned to a zone.
	Pins bool

	Services    inventory.Services
	Hypervisors []inventory.Hypervisor
	Aggregates  []inventory.Aggregate
	// Providers leaves out nodes with no free memory.
	Providers []inventory.Provider
	Groups    []inventory.Group
	// Servers are those that have a host, by host and then by name. A down cell's are missing.
	Servers []inventory.Server
	// Images are those with a mark that Lifeboat reads, and Flavors those that have the tag.
	Images  []inventory.Image
	Flavors []inventory.Flavor
	Unread  Unread

	// Daemon is nil if no daemon was asked.
	Daemon *Daemon
}

// Unread holds the error for each part that a recovery can do without, if it could not be read.
type Unread struct {
	Providers string `json:"providers,omitempty"`
	Images    string `json:"images,omitempty"`
	Flavors   string `json:"flavors,omitempty"`
}

// Daemon is what a running Lifeboat knows that changes a recovery, and that Nova does not show.
type Daemon struct {
	Pauses    List[compute.Pause]         `json:"pauses,omitempty"`
	Locks     List[maintenance.Lock]      `json:"locks,omitempty"`
	Displaced List[maintenance.Displaced] `json:"displaced,omitempty"`
	// Devices says, by host, why its fence device cannot be used.
	Devices map[string]reason.Reason `json:"devices,omitempty"`
	// Self is the compute host that runs Lifeboat, if one does.
	Self   string `json:"self,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// WithStatus returns a copy that has the daemon's state too.
func (s *Snapshot) WithStatus(status compute.Status) *Snapshot {
	d := &Daemon{Pauses: status.Pauses, Displaced: status.Displaced, Devices: map[string]reason.Reason{}, DryRun: status.DryRun}
	for _, h := range status.Hosts {
		if h.Lock != nil {
			d.Locks = append(d.Locks, *h.Lock)
		}
		for _, r := range append(slices.Clip(h.Warnings), h.Why) {
			switch r.Code {
			case "bmc-failing", detect.WrongDevice().Code:
				d.Devices[h.Name] = r
			case "runs-lifeboat":
				d.Self = h.Name
			}
		}
	}
	next := *s
	next.Daemon, next.Groups = d, slices.Clone(s.Groups)
	// Nova shows a policy that is set aside for the moment as the group's own.
	for _, o := range status.Relaxed {
		if i := slices.IndexFunc(next.Groups, func(g inventory.Group) bool { return g.ID == o.GroupID }); i >= 0 && o.Original.Policy != "" {
			next.Groups[i] = next.Groups[i].Under(o.Original)
		}
	}
	return &next
}

// Runs goes by the power state too: a server that is paused, rescued or in ERROR has a guest to lose.
func Runs(s inventory.Server) bool {
	return s.State == inventory.Active || s.State != inventory.Stopped && (s.Power == inventory.GuestRunning || s.Power == inventory.GuestPaused)
}
