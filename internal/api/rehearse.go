package api

import (
	"context"
	"net/http"
	"time"

	"lifeboat/internal/rehearse"
	"lifeboat/internal/snapshot"
)

const (
	pathRehearse = "/v1/rehearse"
	pathSnapshot = "/v1/snapshot"

	// inventoryWait bounds a request that may list every server of the cloud.
	inventoryWait = 30 * time.Minute
)

// Rehearser saves the inventory and rehearses failures.
type Rehearser interface {
	Snapshot(ctx context.Context) (snapshot.File, error)
	Rehearse(ctx context.Context, r rehearse.Request) (rehearse.Result, error)
}

// RehearseRoutes are served by the leader.
func RehearseRoutes(r Rehearser) []Route {
	return []Route{
		get(pathSnapshot, inventoryWait, func(ctx context.Context) (snapshot.File, error) { return r.Snapshot(ctx) }),
		ask(pathRehearse, inventoryWait, func(ctx context.Context, in rehearse.Request) (rehearse.Result, error) {
			if (len(in.Hosts) == 0) == (in.Domain == "") {
				return rehearse.Result{}, badRequest("name either hosts or a domain")
			}
			return r.Rehearse(ctx, in)
		}),
	}
}

// Snapshot returns the cloud's inventory, with the daemon's own state.
func (c *Client) Snapshot(ctx context.Context) (snapshot.File, error) {
	return call[snapshot.File](ctx, c, http.MethodGet, pathSnapshot, inventoryWait, struct{}{})
}

// Rehearse has the daemon rehearse a failure, which changes nothing.
func (c *Client) Rehearse(ctx context.Context, r rehearse.Request) (rehearse.Result, error) {
	return call[rehearse.Result](ctx, c, http.MethodPost, pathRehearse, inventoryWait, r)
}
