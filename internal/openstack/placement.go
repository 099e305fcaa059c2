package openstack

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"lifeboat/internal/compute/inventory"
)

// placementVersion is the first whose summaries hold whole provider trees.
const placementVersion = "1.29"

func placementGet(what, path string, query url.Values) request {
	return request{what: what, service: placement, version: placementVersion, method: http.MethodGet, path: path, query: query}
}

type providerSummary struct {
	Root      string                                    `json:"root_provider_uuid"`
	Resources map[string]struct{ Capacity, Used int64 } `json:"resources"`
	Traits    []string                                  `json:"traits"`
}

// Providers leaves out nodes with no free memory. It is sorted by ID.
func (c *Client) Providers(ctx context.Context) ([]inventory.Provider, error) {
	// Placement has no call for all inventories, but the candidates for the
	// smallest request come with a summary of each.
	r := placementGet("read free capacity", "/allocation_candidates", url.Values{"resources": {"MEMORY_MB:1"}})
	summaries, err := field[map[string]providerSummary](ctx, c, r, "provider_summaries")
	if err != nil {
		return nil, err
	}
	roots := map[string]inventory.Provider{}
	for id, summary := range summaries {
		id = cmp.Or(summary.Root, id)
		root, ok := roots[id]
		if !ok {
			root = inventory.Provider{ID: id, Free: inventory.Resources{}}
		}
		for class, amount := range summary.Resources {
			root.Free[class] += amount.Capacity - amount.Used
		}
		root.Traits = append(root.Traits, summary.Traits...)
		roots[id] = root
	}
	return convert(slices.Sorted(maps.Keys(roots)), func(id string) inventory.Provider {
		root := roots[id]
		slices.Sort(root.Traits)
		root.Traits = slices.Compact(root.Traits)
		return root
	}), nil
}

// Allocations returns the providers on which a server holds resources, sorted.
func (c *Client) Allocations(ctx context.Context, serverID string) ([]string, error) {
	r := placementGet("read the server's allocations", "/allocations/"+url.PathEscape(serverID), nil)
	held, err := field[map[string]struct{}](ctx, c, r, "allocations")
	return slices.Sorted(maps.Keys(held)), err
}
