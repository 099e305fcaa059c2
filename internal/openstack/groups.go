package openstack

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"

	"lifeboat/internal/compute/inventory"
)

type groupRow struct {
	ID      string                `json:"id"`
	Name    string                `json:"name"`
	Policy  inventory.GroupPolicy `json:"policy"`
	Members []string              `json:"members"`
	Project string                `json:"project_id"`
	User    string                `json:"user_id"`
	Rules   struct {
		MaxPerHost json.Number `json:"max_server_per_host"` // Nova accepts it quoted
	} `json:"rules"`
}

func (r groupRow) value() inventory.Group {
	group := inventory.Group{ID: r.ID, Name: r.Name, Policy: r.Policy, Members: r.Members, ProjectID: r.Project, UserID: r.User}
	// Under another policy, Nova shows leftover rules but ignores them.
	if r.Policy == inventory.AntiAffinity {
		most, _ := strconv.Atoi(r.Rules.MaxPerHost.String())
		group.MaxPerHost = max(most, 1)
	}
	return group
}

// Group reads one server group, of any project.
func (c *Client) Group(ctx context.Context, id string) (inventory.Group, error) {
	row, err := field[groupRow](ctx, c, novaGet("read the server group", "/os-server-groups/"+url.PathEscape(id), nil), "server_group")
	return row.value(), err
}

// Groups lists every project's server groups.
func (c *Client) Groups(ctx context.Context) ([]inventory.Group, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var groups []inventory.Group
	seen := map[string]bool{}
	// This list has no links and its page size is the operator's secret, so
	// only a page with nothing new shows the end.
	for offset := 0; ; {
		r := novaGet("list server groups", "/os-server-groups", url.Values{"all_projects": {"1"}, "offset": {strconv.Itoa(offset)}})
		rows, err := field[[]groupRow](ctx, c, r, "server_groups")
		if err != nil {
			return nil, err
		}
		before := len(groups)
		for _, row := range rows {
			if !seen[row.ID] {
				seen[row.ID] = true
				groups = append(groups, row.value())
			}
		}
		if len(groups) == before {
			return groups, nil
		}
		offset += len(rows)
	}
}
