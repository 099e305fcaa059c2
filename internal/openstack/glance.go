package openstack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"lifeboat/internal/compute/inventory"
)

// Image reads one image, whoever owns it.
func (c *Client) Image(ctx context.Context, id string) (inventory.Image, error) {
	r := request{what: "read the image", service: glance, method: http.MethodGet, path: "/images/" + url.PathEscape(id)}
	var row imageRow
	if err := c.do(ctx, r, &row); err != nil {
		return inventory.Image{}, err
	}
	return row.value(r)
}

// imageRow is a map because Glance puts custom properties beside its own fields.
type imageRow map[string]json.RawMessage

func (fields imageRow) value(r request) (inventory.Image, error) {
	image := inventory.Image{Properties: map[string]string{}}
	for name, raw := range fields {
		var text *string
		if json.Unmarshal(raw, &text) == nil && text != nil {
			image.Properties[name] = *text
		}
	}
	image.ID = image.Properties["id"]
	if image.ID == "" || (fields["tags"] != nil && json.Unmarshal(fields["tags"], &image.Tags) != nil) {
		return inventory.Image{}, fmt.Errorf("cannot %s: %w", r.what, glance.garbled(errNoData))
	}
	return image, nil
}
