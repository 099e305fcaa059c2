package openstack

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"lifeboat/internal/compute/inventory"
)

type serviceRow struct {
	ID             string    `json:"id"`
	Binary         string    `json:"binary"`
	Host           string    `json:"host"`
	Zone           string    `json:"zone"`
	Status         string    `json:"status"`
	State          string    `json:"state"`
	ForcedDown     bool      `json:"forced_down"`
	DisabledReason string    `json:"disabled_reason"`
	UpdatedAt      timestamp `json:"updated_at"`
}

func (r serviceRow) value() inventory.Service {
	// A down cell's rows have no state. Only "down" may read as down.
	if r.State != "up" && r.State != "down" {
		return inventory.Service{Host: r.Host, Unknown: true}
	}
	return inventory.Service{
		ID: r.ID, Host: r.Host, Zone: r.Zone, Up: r.State == "up", UpdatedAt: r.UpdatedAt.Time,
		Flags: inventory.Flags{ForcedDown: r.ForcedDown, Disabled: r.Status == "disabled", DisabledReason: r.DisabledReason},
	}
}

// Services reads the whole list, which costs Nova no more than one row does.
func (c *Client) Services(ctx context.Context) (inventory.Services, error) {
	var services inventory.Services
	rows, err := field[[]serviceRow](ctx, c, novaGet("list services", "/os-services", nil), "services")
	if err != nil {
		return services, err
	}
	services.Compute = slices.Grow(services.Compute, len(rows))
	for _, row := range rows {
		switch {
		case row.Binary == "nova-compute":
			services.Compute = append(services.Compute, row.value())
		case row.Binary == "nova-scheduler" && row.State == "up":
			services.SchedulersUp++
		}
	}
	return services, nil
}

// UpdateService makes the whole change in one request and returns the new row.
func (c *Client) UpdateService(ctx context.Context, id string, change inventory.ServiceChange) (inventory.Service, error) {
	body := struct {
		ForcedDown *bool  `json:"forced_down,omitempty"`
		Status     string `json:"status,omitempty"`
		Reason     string `json:"disabled_reason,omitempty"`
	}{ForcedDown: change.ForcedDown}
	switch {
	case change.Disabled == nil:
	case *change.Disabled:
		body.Status, body.Reason = "disabled", change.Reason
	default:
		body.Status = "enabled"
	}
	r := novaWrite("update the service", http.MethodPut, "/os-services/"+url.PathEscape(id), body)
	row, err := field[serviceRow](ctx, c, r, "service")
	if err != nil {
		return inventory.Service{}, err
	}
	return row.value(), nil
}

type hypervisorRow struct {
	ID      string                `json:"id"`
	Name    string                `json:"hypervisor_hostname"`
	Type    string                `json:"hypervisor_type"`
	Address string                `json:"host_ip"`
	Service struct{ Host string } `json:"service"`
}

// Hypervisors lists the compute nodes.
func (c *Client) Hypervisors(ctx context.Context) ([]inventory.Hypervisor, error) {
	rows, err := list[hypervisorRow](ctx, c, novaGet("list hypervisors", "/os-hypervisors/detail", url.Values{}), "hypervisors", nil)
	if err != nil {
		return nil, err
	}
	return convert(rows, func(r hypervisorRow) inventory.Hypervisor {
		return inventory.Hypervisor{ID: r.ID, Name: r.Name, Host: r.Service.Host, Address: r.Address, Ironic: strings.EqualFold(r.Type, "ironic")}
	}), nil
}

type aggregateRow struct {
	Name     string            `json:"name"`
	Zone     string            `json:"availability_zone"`
	Hosts    []string          `json:"hosts"`
	Metadata map[string]string `json:"metadata"`
}

// Aggregates lists the host aggregates.
func (c *Client) Aggregates(ctx context.Context) ([]inventory.Aggregate, error) {
	rows, err := field[[]aggregateRow](ctx, c, novaGet("list aggregates", "/os-aggregates", nil), "aggregates")
	if err != nil {
		return nil, err
	}
	return convert(rows, func(r aggregateRow) inventory.Aggregate { return inventory.Aggregate(r) }), nil
}
