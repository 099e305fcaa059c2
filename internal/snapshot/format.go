package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"lifeboat/internal/compute/inventory"
)

const (
	// format changes with any change of the keys below: a reader refuses keys that it does not know.
	format = 1
	// MaxRows bounds each list of a file.
	MaxRows = 500_000
)

// File is a snapshot as it is saved and sent.
type File struct {
	Format       int                 `json:"lifeboat_snapshot"`
	Taken        time.Time           `json:"taken"`
	Tag          string              `json:"tag"`
	Pins         bool                `json:"pins"`
	Unread       Unread              `json:"unread,omitzero"`
	Daemon       *Daemon             `json:"daemon,omitempty"`
	SchedulersUp int                 `json:"schedulers_up"`
	Services     List[serviceRow]    `json:"services"`
	Hypervisors  List[hypervisorRow] `json:"hypervisors"`
	Aggregates   List[aggregateRow]  `json:"aggregates"`
	Providers    List[providerRow]   `json:"providers"`
	Groups       List[groupRow]      `json:"groups"`
	Images       List[imageRow]      `json:"images"`
	Flavors      List[flavorRow]     `json:"tagged_flavors"`
	// Sizes are the servers' own copies of their flavors, each once.
	Sizes   List[flavorRow] `json:"server_flavors"`
	Servers List[serverRow] `json:"servers"`
	// SHA256 covers all the rest, however the file is laid out. Whoever edits a file removes it.
	SHA256 string `json:"sha256,omitempty"`
}

// List is read one row at a time, so that a small file of tiny rows cannot fill the memory.
type List[T any] []T

var errTooLong = fmt.Errorf("a list has more than %d rows", MaxRows)

// UnmarshalJSON implements json.Unmarshaler.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if first, _ := d.Token(); first != json.Delim('[') {
		return errors.New("a key that takes a list in [ ] has something else")
	}
	for *l = (List[T]{}); d.More(); {
		if len(*l) == MaxRows {
			return errTooLong
		}
		var row T
		if err := d.Decode(&row); err != nil {
			return err
		}
		*l = append(*l, row)
	}
	return nil
}

type serviceRow struct {
	ID             string    `json:"id"`
	Host           string    `json:"host"`
	Zone           string    `json:"zone"`
	Unknown        bool      `json:"cell_down,omitempty"`
	Up             bool      `json:"up"`
	ForcedDown     bool      `json:"forced_down,omitempty"`
	Disabled       bool      `json:"disabled,omitempty"`
	DisabledReason string    `json:"disabled_reason,omitempty"`
	UpdatedAt      time.Time `json:"updated_at,omitzero"`
}

type hypervisorRow struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Host    string `json:"host"`
	Address string `json:"address"`
	Ironic  bool   `json:"ironic,omitempty"`
}

type aggregateRow struct {
	Name     string            `json:"name"`
	Zone     string            `json:"zone,omitempty"`
	Hosts    []string          `json:"hosts,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

type providerRow struct {
	ID     string              `json:"id"`
	Free   inventory.Resources `json:"free"`
	Traits []string            `json:"traits,omitempty"`
}

type groupRow struct {
	ID         string                `json:"id"`
	Name       string                `json:"name"`
	Policy     inventory.GroupPolicy `json:"policy"`
	MaxPerHost int                   `json:"max_server_per_host,omitempty"`
	Members    []string              `json:"members,omitempty"`
	ProjectID  string                `json:"project_id,omitempty"`
	UserID     string                `json:"user_id,omitempty"`
}

type imageRow struct {
	ID         string            `json:"id"`
	Tags       []string          `json:"tags,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

type flavorRow struct {
	Name        string            `json:"name"`
	VCPUs       int64             `json:"vcpus,omitempty"`
	RAMMiB      int64             `json:"ram_mib,omitempty"`
	RootGiB     int64             `json:"root_gib,omitempty"`
	EphemeralGB int64             `json:"ephemeral_gib,omitempty"`
	SwapMiB     int64             `json:"swap_mib,omitempty"`
	Specs       map[string]string `json:"specs,omitempty"`
}

type serverRow struct {
	ID         string               `json:"id"`
	Name       string               `json:"name"`
	Host       string               `json:"host"`
	State      inventory.State      `json:"state"`
	Task       string               `json:"task,omitempty"`
	Power      inventory.GuestPower `json:"power"`
	NeverRan   bool                 `json:"never_ran,omitempty"`
	Locked     bool                 `json:"locked,omitempty"`
	LockReason string               `json:"lock_reason,omitempty"`
	PinnedZone string               `json:"pinned_zone,omitempty"`
	ImageID    string               `json:"image_id,omitempty"`
	Volumes    int                  `json:"volumes,omitempty"`
	Flavor     int                  `json:"flavor"` // an index into Sizes
	Metadata   map[string]string    `json:"metadata,omitempty"`
	Tags       []string             `json:"tags,omitempty"`
	UpdatedAt  time.Time            `json:"updated_at,omitzero"`
}

// convert never returns nil, which JSON would show as null.
func convert[A, B any](list []A, f func(A) B) []B {
	out := make([]B, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

// File returns the snapshot's saved form.
func (s *Snapshot) File() File {
	f := File{Format: format, Taken: s.Taken, Tag: s.Tag, Pins: s.Pins, Unread: s.Unread, Daemon: s.Daemon, SchedulersUp: s.Services.SchedulersUp,
		Services: convert(s.Services.Compute, func(v inventory.Service) serviceRow {
			return serviceRow{v.ID, v.Host, v.Zone, v.Unknown, v.Up, v.ForcedDown, v.Disabled, v.DisabledReason, v.UpdatedAt}
		}),
		Hypervisors: convert(s.Hypervisors, func(v inventory.Hypervisor) hypervisorRow { return hypervisorRow(v) }),
		Aggregates:  convert(s.Aggregates, func(v inventory.Aggregate) aggregateRow { return aggregateRow(v) }),
		Providers:   convert(s.Providers, func(v inventory.Provider) providerRow { return providerRow(v) }),
		Groups:      convert(s.Groups, func(v inventory.Group) groupRow { return groupRow(v) }),
		Images:      convert(s.Images, func(v inventory.Image) imageRow { return imageRow(v) }),
		Flavors:     convert(s.Flavors, func(v inventory.Flavor) flavorRow { return flavorRow(v) }),
		Sizes:       List[flavorRow]{},
	}
	sizes := map[string]int{}
	f.Servers = convert(s.Servers, func(v inventory.Server) serverRow {
		key, _ := json.Marshal(v.Flavor) // text and numbers always encode
		size, seen := sizes[string(key)]
		if !seen {
			size, sizes[string(key)], f.Sizes = len(f.Sizes), len(f.Sizes), append(f.Sizes, flavorRow(v.Flavor))
		}
		return serverRow{v.ID, v.Name, v.Host, v.State, v.Task, v.Power, !v.Launched, v.Locked, v.LockReason, v.PinnedZone,
			v.ImageID, v.Volumes, size, v.Metadata, v.Tags, v.UpdatedAt}
	})
	f.SHA256 = f.checksum()
	return f
}

// values needs a file that has passed check.
func (f File) values() *Snapshot {
	return &Snapshot{Taken: f.Taken, Tag: f.Tag, Pins: f.Pins, Unread: f.Unread, Daemon: f.Daemon,
		Services: inventory.Services{SchedulersUp: f.SchedulersUp, Compute: convert(f.Services, func(r serviceRow) inventory.Service {
			return inventory.Service{ID: r.ID, Host: r.Host, Zone: r.Zone, Unknown: r.Unknown, Up: r.Up, UpdatedAt: r.UpdatedAt,
				Flags: inventory.Flags{ForcedDown: r.ForcedDown, Disabled: r.Disabled, DisabledReason: r.DisabledReason}}
		})},
		Hypervisors: convert(f.Hypervisors, func(r hypervisorRow) inventory.Hypervisor { return inventory.Hypervisor(r) }),
		Aggregates:  convert(f.Aggregates, func(r aggregateRow) inventory.Aggregate { return inventory.Aggregate(r) }),
		Providers:   convert(f.Providers, func(r providerRow) inventory.Provider { return inventory.Provider(r) }),
		Groups:      convert(f.Groups, func(r groupRow) inventory.Group { return inventory.Group(r) }),
		Images:      convert(f.Images, func(r imageRow) inventory.Image { return inventory.Image(r) }),
		Flavors:     convert(f.Flavors, func(r flavorRow) inventory.Flavor { return inventory.Flavor(r) }),
		Servers: convert(f.Servers, func(r serverRow) inventory.Server {
			return inventory.Server{ID: r.ID, Name: r.Name, Host: r.Host, State: r.State, Task: r.Task, Power: r.Power, Launched: !r.NeverRan,
				Locked: r.Locked, LockReason: r.LockReason, PinnedZone: r.PinnedZone, ImageID: r.ImageID, Volumes: r.Volumes,
				Flavor: inventory.Flavor(f.Sizes[r.Flavor]), Metadata: r.Metadata, Tags: r.Tags, UpdatedAt: r.UpdatedAt}
		}),
	}
}
