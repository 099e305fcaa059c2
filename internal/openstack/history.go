package openstack

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"lifeboat/internal/compute/inventory"
)

// latest is the length of a first page of records, which are read often and seldom new.
const latest = 50

type actionRow struct {
	Name      string    `json:"action"`
	RequestID string    `json:"request_id"`
	UserID    string    `json:"user_id"`
	Message   string    `json:"message"` // "Error", or null
	At        timestamp `json:"start_time"`
	Events    []struct {
		Name    string `json:"event"`
		Result  string `json:"result"`
		Details string `json:"details"`
	} `json:"events"`
}

func (r actionRow) action() inventory.Action {
	return inventory.Action{Name: r.Name, RequestID: r.RequestID, ByUser: r.UserID != "", Failed: r.Message != "", At: r.At.Time}
}

// Actions returns a server's latest actions, newest first, at least back to the last word on whether it should run.
func (c *Client) Actions(ctx context.Context, serverID string) ([]inventory.Action, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r := novaGet("list the server's actions", serverPath(serverID)+"/os-instance-actions", url.Values{"limit": {strconv.Itoa(latest)}})
	rows, err := list(ctx, c, r, "instanceActions", func(page []actionRow) bool {
		return slices.ContainsFunc(page, func(r actionRow) bool { return r.action().Starts() || r.action().Halts() })
	})
	if err != nil {
		return nil, err
	}
	actions := convert(rows, actionRow.action)
	if err := c.judgeLiveMigrations(ctx, serverID, actions); err != nil {
		return nil, err
	}
	return actions, nil
}

func (c *Client) action(ctx context.Context, serverID, requestID string) (actionRow, error) {
	r := novaGet("read the server's action", serverPath(serverID)+"/os-instance-actions/"+url.PathEscape(requestID), nil)
	return field[actionRow](ctx, c, r, "instanceAction")
}

// Dispatched reports that the conductor has ended its part of an evacuation well.
func (c *Client) Dispatched(ctx context.Context, serverID, requestID string) (bool, error) {
	action, err := c.action(ctx, serverID, requestID)
	for _, event := range action.Events {
		if event.Name == "rebuild_server" && event.Result == "Success" {
			return true, nil
		}
	}
	return false, err
}

// Cause says in one line why an action failed, or nothing if Nova does not tell.
func (c *Client) Cause(ctx context.Context, serverID, requestID string) (string, error) {
	action, err := c.action(ctx, serverID, requestID)
	if err != nil {
		return "", err
	}
	// Events come newest first. The conductor's is the oldest and has the verdict;
	// those of the hosts that it tried say why.
	var causes []string
	for _, event := range slices.Backward(action.Events) {
		told := slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(cause, event.Details) })
		if event.Result == "Error" && event.Details != "" && !told {
			causes = append(causes, event.Details)
		}
	}
	return oneLine(strings.Join(causes, "; ")), nil
}

type migrationRow struct {
	ID       int64     `json:"id"`
	ServerID string    `json:"instance_uuid"`
	UserID   string    `json:"user_id"`
	Type     string    `json:"migration_type"`
	Dest     string    `json:"dest_compute"`
	Status   string    `json:"status"`
	Created  timestamp `json:"created_at"`
}

func (r migrationRow) value() inventory.Migration {
	return inventory.Migration{ID: r.ID, ServerID: r.ServerID, Dest: r.Dest, Status: r.Status}
}

// Evacuations returns the records from a source whose ID is above after, newest first.
func (c *Client) Evacuations(ctx context.Context, source string, after int64) ([]inventory.Migration, error) {
	rows, err := c.records(ctx, "list evacuations", url.Values{"migration_type": {"evacuation"}, "source_compute": {source}}, after)
	return convert(rows, migrationRow.value), err
}

// records returns the migration records that pass filter and whose ID is above after, newest first.
func (c *Client) records(ctx context.Context, what string, filter url.Values, after int64) ([]migrationRow, error) {
	// changes-since would be cheaper, but it hides records that were never updated.
	filter.Set("limit", strconv.Itoa(latest))
	old := func(r migrationRow) bool { return r.ID <= after }
	// Nova sorts by the clocks of its API nodes, so IDs may be a little out of
	// order: read whole pages, and stop at one that ends with an old record.
	rows, err := list(ctx, c, novaGet(what, "/os-migrations", filter), "migrations", func(page []migrationRow) bool { return old(page[len(page)-1]) })
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, old)
	slices.SortFunc(rows, func(a, b migrationRow) int { return cmp.Compare(b.ID, a.ID) })
	return rows, nil
}
