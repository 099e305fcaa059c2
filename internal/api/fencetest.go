package api

import (
	"context"
	"net/http"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence/neighbour"
)

const (
	pathFenceCompare = "/v1/fence-test/compare"
	pathFencePlan    = "/v1/fence-test/plan"
	pathFenceTest    = "/v1/fence-test"
	pathFencePins    = "/v1/fence-pins"
)

// FenceTester proves that a BMC belongs to its host.
type FenceTester interface {
	CompareFence(ctx context.Context, host string, n compute.Neighbours) (compute.FenceReport, error)
	PlanFenceTest(ctx context.Context, r compute.FenceTestRequest, n compute.Neighbours) (compute.FenceReport, error)
	StartFenceTest(ctx context.Context, r compute.FenceTestRequest, n compute.Neighbours, by string) (compute.FenceTest, error)
	LatestFenceTest(ctx context.Context) (compute.FenceTest, error)
	Pins(ctx context.Context) ([]compute.Pin, error)
}

// FenceTestRoutes are served by the leader. A comparison may pin an identity, so it counts as an act.
func FenceTestRoutes(t FenceTester) []Route {
	return []Route{
		post(pathFenceCompare, actionWait, func(ctx context.Context, r HostRequest, _ string) (compute.FenceReport, error) {
			return t.CompareFence(ctx, r.Host, neighbour.Table)
		}),
		post(pathFencePlan, actionWait, func(ctx context.Context, r compute.FenceTestRequest, _ string) (compute.FenceReport, error) {
			return t.PlanFenceTest(ctx, r, neighbour.Table)
		}),
		post(pathFenceTest, actionWait, func(ctx context.Context, r compute.FenceTestRequest, by string) (compute.FenceTest, error) {
			return t.StartFenceTest(ctx, r, neighbour.Table, by)
		}),
		get(pathFenceTest, answerWait, func(ctx context.Context) (compute.FenceTest, error) { return t.LatestFenceTest(ctx) }),
		get(pathFencePins, answerWait, func(ctx context.Context) ([]compute.Pin, error) { return t.Pins(ctx) }),
	}
}

// CompareFence compares a host's fence devices with what the hosts show, and switches nothing.
func (c *Client) CompareFence(ctx context.Context, r HostRequest) (compute.FenceReport, error) {
	return call[compute.FenceReport](ctx, c, http.MethodPost, pathFenceCompare, actionWait, r)
}

// PlanFenceTest refuses as StartFenceTest would, or describes the level that would be switched off.
func (c *Client) PlanFenceTest(ctx context.Context, r compute.FenceTestRequest) (compute.FenceReport, error) {
	return call[compute.FenceReport](ctx, c, http.MethodPost, pathFencePlan, actionWait, r)
}

// StartFenceTest starts a power-off test, which goes on without its caller.
func (c *Client) StartFenceTest(ctx context.Context, r compute.FenceTestRequest) (compute.FenceTest, error) {
	return call[compute.FenceTest](ctx, c, http.MethodPost, pathFenceTest, actionWait, r)
}

// LatestFenceTest returns the power-off test under way, or else the last.
func (c *Client) LatestFenceTest(ctx context.Context) (compute.FenceTest, error) {
	return call[compute.FenceTest](ctx, c, http.MethodGet, pathFenceTest, answerWait, struct{}{})
}
