package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
)

type serverRow struct {
	ID         string               `json:"id"`
	Name       string               `json:"name"`
	Host       adminField           `json:"OS-EXT-SRV-ATTR:host"`
	State      inventory.State      `json:"OS-EXT-STS:vm_state"`
	Task       string               `json:"OS-EXT-STS:task_state"`
	Power      inventory.GuestPower `json:"OS-EXT-STS:power_state"`
	LaunchedAt timestamp            `json:"OS-SRV-USG:launched_at"`
	Locked     bool                 `json:"locked"`
	LockReason string               `json:"locked_reason"`
	PinnedZone string               `json:"pinned_availability_zone"`
	Image      imageRef             `json:"image"`
	Volumes    []struct{}           `json:"os-extended-volumes:volumes_attached"`
	Flavor     flavorRow            `json:"flavor"`
	Metadata   map[string]string    `json:"metadata"`
	Tags       []string             `json:"tags"`
	UpdatedAt  timestamp            `json:"updated"`
}

type flavorRow struct {
	Name        string            `json:"original_name"`
	VCPUs       int64             `json:"vcpus"`
	RAMMiB      int64             `json:"ram"`
	RootGiB     int64             `json:"disk"`
	EphemeralGB int64             `json:"ephemeral"`
	SwapMiB     int64             `json:"swap"`
	Specs       map[string]string `json:"extra_specs"`
}

// adminField tells a null, which has a meaning, from a field that policy hides.
type adminField struct {
	shown bool
	value string
}

func (f *adminField) UnmarshalJSON(data []byte) error {
	f.shown = true
	return json.Unmarshal(data, &f.value)
}

// imageRef is an object, or "" for a server that boots from a volume.
type imageRef struct{ id string }

func (i *imageRef) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	var image struct{ ID string }
	err := json.Unmarshal(data, &image)
	i.id = image.ID
	return err
}

// inDownCell reports the stub that Nova makes from its API database alone.
func (r serverRow) inDownCell() bool { return r.State == "" }

var errHostHidden = mark(errors.New("the answer of Nova hides which host a server is on; give Lifeboat's user the admin role on its project"), inventory.ErrDenied)

func (r serverRow) value() inventory.Server {
	return inventory.Server{
		ID: r.ID, Name: r.Name, Host: r.Host.value, State: r.State, Task: r.Task, Power: r.Power,
		Launched: !r.LaunchedAt.IsZero(), Locked: r.Locked, LockReason: r.LockReason, PinnedZone: r.PinnedZone, ImageID: r.Image.id,
		Volumes: len(r.Volumes), Flavor: inventory.Flavor(r.Flavor), Metadata: r.Metadata, Tags: r.Tags, UpdatedAt: r.UpdatedAt.Time,
	}
}

func serverPath(id string) string { return "/servers/" + url.PathEscape(id) }

// ServersOn lists every project's servers on a host. A down cell makes it empty.
func (c *Client) ServersOn(ctx context.Context, host string) ([]inventory.Server, error) {
	return c.servers(ctx, url.Values{"host": {host}}, func(r serverRow) bool { return r.Host.value == host })
}

// Changed lists every project's servers that were written at or after a time on Nova's clock, less deleted ones.
func (c *Client) Changed(ctx context.Context, since time.Time) ([]inventory.Server, error) {
	// Nova keeps whole seconds. Unless told otherwise, it adds deleted servers to this list.
	filter := url.Values{"changes-since": {since.UTC().Format(time.RFC3339)}, "deleted": {"false"}}
	return c.servers(ctx, filter, func(r serverRow) bool { return r.State != "deleted" && r.State != "soft-delete" })
}

var punctuation = regexp.MustCompile(`[[:punct:]]`)

// ServersNamed lists every project's servers that have exactly this name.
func (c *Client) ServersNamed(ctx context.Context, name string) ([]inventory.Server, error) {
	// The filter is a regular expression in the dialect of Nova's database, and Nova
	// escapes "|" a second time. Only a wildcard means the same everywhere.
	filter := url.Values{"name": {"^" + punctuation.ReplaceAllString(name, ".") + "$"}}
	return c.servers(ctx, filter, func(r serverRow) bool { return r.Name == name })
}

// servers checks each row with keep, because Nova drops a filter that policy forbids.
func (c *Client) servers(ctx context.Context, filter url.Values, keep func(serverRow) bool) ([]inventory.Server, error) {
	filter.Set("all_tenants", "1")
	r := novaGet("list servers", "/servers/detail", filter)
	rows, err := atServerVersion(ctx, c, r, func(ctx context.Context, r request) ([]serverRow, error) {
		return list[serverRow](ctx, c, r, "servers", nil)
	})
	if err != nil {
		return nil, err
	}
	servers := slices.Grow([]inventory.Server(nil), len(rows))
	for _, row := range rows {
		switch {
		case row.inDownCell():
		case !row.Host.shown:
			return nil, fmt.Errorf("cannot %s: %w", r.what, errHostHidden)
		case keep(row):
			servers = append(servers, row.value())
		}
	}
	return servers, nil
}

// Server fails, but not with ErrNotFound, when the server's cell is down.
func (c *Client) Server(ctx context.Context, id string) (inventory.Server, error) {
	r := novaGet("read the server", serverPath(id), nil)
	row, err := atServerVersion(ctx, c, r, func(ctx context.Context, r request) (serverRow, error) {
		return field[serverRow](ctx, c, r, "server")
	})
	switch {
	case err != nil:
		return inventory.Server{}, err
	case row.inDownCell():
		return inventory.Server{}, fmt.Errorf("cannot %s: its cell does not answer Nova; check the cell's database", r.what)
	case !row.Host.shown:
		return inventory.Server{}, fmt.Errorf("cannot %s: %w", r.what, errHostHidden)
	}
	return row.value(), nil
}

// GuestRuns asks the hypervisor itself, whose host must be up.
func (c *Client) GuestRuns(ctx context.Context, id string) (bool, error) {
	_, err := field[string](ctx, c, novaGet("ask whether the guest runs", serverPath(id)+"/diagnostics", nil), "state")
	// nova-compute refuses to describe a domain that is stopped, paused or missing.
	if statusOf(err) == http.StatusConflict {
		return false, nil
	}
	return err == nil, err
}

// serverAction has exactly one field set.
type serverAction struct {
	Evacuate *evacuation     `json:"evacuate,omitempty"`
	Start    json.RawMessage `json:"os-start,omitempty"`
	Stop     json.RawMessage `json:"os-stop,omitempty"`
	Unlock   json.RawMessage `json:"unlock,omitempty"`
	Reboot   *reboot         `json:"reboot,omitempty"`

	LiveMigrate *liveMigration  `json:"os-migrateLive,omitempty"`
	ColdMigrate *destination    `json:"migrate,omitempty"`
	Confirm     json.RawMessage `json:"confirmResize,omitempty"`
}

type evacuation struct {
	Host string `json:"host,omitempty"`
}

type reboot struct {
	Type string `json:"type"`
}

var null = json.RawMessage("null")

func (c *Client) act(ctx context.Context, what, id string, action serverAction) error {
	return c.do(ctx, novaWrite(what, http.MethodPost, serverPath(id)+"/action", action), nil)
}

// Evacuate is not idempotent. With an empty dest Nova chooses.
func (c *Client) Evacuate(ctx context.Context, id, dest string) error {
	return c.act(ctx, "evacuate the server", id, serverAction{Evacuate: &evacuation{Host: dest}})
}

// Start starts a stopped server.
func (c *Client) Start(ctx context.Context, id string) error {
	return c.act(ctx, "start the server", id, serverAction{Start: null})
}

// Stop stops a server.
func (c *Client) Stop(ctx context.Context, id string) error {
	return c.act(ctx, "stop the server", id, serverAction{Stop: null})
}

// Unlock removes a server's lock, whoever set it.
func (c *Client) Unlock(ctx context.Context, id string) error {
	return c.act(ctx, "unlock the server", id, serverAction{Unlock: null})
}

// HardReboot defines a server's domain afresh and starts it.
func (c *Client) HardReboot(ctx context.Context, id string) error {
	return c.act(ctx, "reboot the server", id, serverAction{Reboot: &reboot{Type: "HARD"}})
}
