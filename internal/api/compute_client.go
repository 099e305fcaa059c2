package api

import (
	"context"
	"net/http"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/recovery"
)

// ComputeStatus returns the compute leader's view.
func (c *Client) ComputeStatus(ctx context.Context) (compute.Status, error) {
	return call[compute.Status](ctx, c, http.MethodGet, pathComputeStatus, answerWait, struct{}{})
}

// ComputeIncidents returns the hosts' incidents, newest first.
func (c *Client) ComputeIncidents(ctx context.Context) ([]recovery.Incident, error) {
	return call[[]recovery.Incident](ctx, c, http.MethodGet, pathComputeIncidents, answerWait, struct{}{})
}

// Pause starts a pause.
func (c *Client) Pause(ctx context.Context, r PauseRequest) (compute.Pause, error) {
	return call[compute.Pause](ctx, c, http.MethodPost, pathPause, answerWait, r)
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context, r ResumeRequest) (Resumed, error) {
	return call[Resumed](ctx, c, http.MethodPost, pathResume, answerWait, r)
}

// Recover starts a recovery and returns its incident.
func (c *Client) Recover(ctx context.Context, r RecoverRequest) (recovery.Incident, error) {
	return call[recovery.Incident](ctx, c, http.MethodPost, pathRecover, actionWait, r)
}

// ConfirmOff gives an operator's word as proof of a fence.
func (c *Client) ConfirmOff(ctx context.Context, r ConfirmOffRequest) (Confirmed, error) {
	return call[Confirmed](ctx, c, http.MethodPost, pathConfirmOff, actionWait, r)
}

// Power returns what the supply reads once the request is done.
func (c *Client) Power(ctx context.Context, r PowerRequest) (PowerReading, error) {
	return call[PowerReading](ctx, c, http.MethodPost, pathPower, actionWait, r)
}
