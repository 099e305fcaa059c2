package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"lifeboat/internal/compute/inventory"
)

// Flavors lists private flavors too, with their names and extra specs only.
func (c *Client) Flavors(ctx context.Context) ([]inventory.Flavor, error) {
	type row struct {
		Name  string            `json:"name"`
		Specs map[string]string `json:"extra_specs"`
	}
	r := novaGet("list flavors", "/flavors/detail", url.Values{"is_public": {"None"}})
	rows, err := list[row](ctx, c, r, "flavors", nil)
	flavors := make([]inventory.Flavor, len(rows))
	for i, f := range rows {
		// Policy can hide the specs, and that must not pass for having none.
		if f.Specs == nil {
			return nil, fmt.Errorf("cannot %s: Nova hides their extra specs; give Lifeboat's user the admin role: %w", r.what, inventory.ErrDenied)
		}
		flavors[i] = inventory.Flavor{Name: f.Name, Specs: f.Specs}
	}
	return flavors, err
}

// Images lists every project's images, hidden and community ones too.
func (c *Client) Images(ctx context.Context) ([]inventory.Image, error) {
	var images []inventory.Image
	for _, hidden := range []string{"false", "true"} {
		r := request{what: "list images", service: glance, method: http.MethodGet, path: "/images",
			query: url.Values{"limit": {"1000"}, "visibility": {"all"}, "os_hidden": {hidden}}}
		err := follow(r, func() (last string, _ error) {
			var reply struct {
				Images []imageRow `json:"images"`
				Next   string     `json:"next"`
			}
			if err := c.do(ctx, r, &reply); err != nil {
				return "", err
			}
			if reply.Images == nil {
				return "", fmt.Errorf("cannot %s: %w", r.what, glance.garbled(errNoData))
			}
			for _, row := range reply.Images {
				image, err := row.value(r)
				if err != nil {
					return "", err
				}
				images, last = append(images, image), image.ID
			}
			if reply.Next == "" {
				return "", nil
			}
			return last, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return images, nil
}
