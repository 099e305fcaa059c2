package api

import (
	"context"
	"net/http"
	"time"

	"lifeboat/internal/check"
)

const (
	pathCheck        = "/v1/check"
	pathComputeCheck = "/v1/compute/check"

	// checkWait bounds a check, which lists every server of the cloud.
	checkWait = 30 * time.Minute
)

// Checker looks for what would keep a recovery from working.
type Checker interface {
	// LastCheck returns the report that is kept, at no cost to the cloud.
	LastCheck(ctx context.Context) (check.Report, error)
	// Check makes a new one, in full.
	Check(ctx context.Context) (check.Report, error)
}

// CheckRequest asks for a new check.
type CheckRequest struct{}

// CheckRoutes are served by every daemon, whatever its roles.
func CheckRoutes(c Checker) []Route { return checkRoutes(pathCheck, c) }

// ComputeCheckRoutes are the leader's, for the compute role's part of a check.
func ComputeCheckRoutes(c Checker) []Route { return checkRoutes(pathComputeCheck, c) }

func checkRoutes(path string, c Checker) []Route {
	return []Route{
		get(path, answerWait, func(ctx context.Context) (check.Report, error) { return c.LastCheck(ctx) }),
		ask(path, checkWait, func(ctx context.Context, _ CheckRequest) (check.Report, error) { return c.Check(ctx) }),
	}
}

// LastCheck returns the daemon's latest report. Its time is zero before the first.
func (c *Client) LastCheck(ctx context.Context) (check.Report, error) {
	return call[check.Report](ctx, c, http.MethodGet, pathCheck, answerWait, struct{}{})
}

// Check has the daemon check everything now.
func (c *Client) Check(ctx context.Context) (check.Report, error) {
	return call[check.Report](ctx, c, http.MethodPost, pathCheck, checkWait, CheckRequest{})
}

// LastComputeCheck is the leader's part of LastCheck.
func (c *Client) LastComputeCheck(ctx context.Context) (check.Report, error) {
	return call[check.Report](ctx, c, http.MethodGet, pathComputeCheck, answerWait, struct{}{})
}

// ComputeCheck is the leader's part of Check.
func (c *Client) ComputeCheck(ctx context.Context) (check.Report, error) {
	return call[check.Report](ctx, c, http.MethodPost, pathComputeCheck, checkWait, CheckRequest{})
}
