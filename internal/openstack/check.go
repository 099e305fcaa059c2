package openstack

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// cinders holds Cinder under its official type, and under the one that most catalogs still use.
var cinders = []service{{"Cinder", "block-storage", "v3"}, {"Cinder", "volumev3", "v3"}}

// Self says who Lifeboat's own login is.
func (c *Client) Self(ctx context.Context) (Caller, error) {
	tok, err := c.keys.token(ctx, nil)
	if err != nil {
		return Caller{}, err
	}
	return c.Validate(ctx, tok.id)
}

type volumeRow struct {
	Encrypted   bool `json:"encrypted"`
	Attachments []struct {
		Server string `json:"server_id"`
	} `json:"attachments"`
}

// EncryptedServers returns the IDs of the servers that have an encrypted volume. A catalog without Cinder gives none.
func (c *Client) EncryptedServers(ctx context.Context) (map[string]bool, error) {
	tok, err := c.keys.token(ctx, nil)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(cinders, func(s service) bool {
		return slices.ContainsFunc(tok.catalog, func(entry tokens.CatalogEntry) bool { return entry.Type == s.kind })
	})
	if i < 0 {
		return nil, nil
	}
	r := request{what: "list volumes", service: cinders[i], method: http.MethodGet, path: "/volumes/detail",
		query: url.Values{"all_tenants": {"1"}, "status": {"in-use"}}}
	// Each page has its own time, and is dropped once read: a large cloud has too many for list.
	servers := map[string]bool{}
	err = follow(r, func() (string, error) {
		volumes, next, err := page[[]volumeRow](ctx, c, r, "volumes")
		if err != nil || len(volumes) == 0 {
			return "", err
		}
		for _, v := range volumes {
			for _, a := range v.Attachments {
				if v.Encrypted {
					servers[a.Server] = true
				}
			}
		}
		return next, nil
	})
	if err != nil {
		return nil, err
	}
	return servers, nil
}
