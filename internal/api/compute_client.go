package api

import (
	"context"
	"net/http"
	"strconv"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/recovery"
)

// ComputeStatus returns the compute leader's view.
func (c *Client) ComputeStatus(ctx context.Context) (compute.Status, error) {
	return call[compute.Status](ctx, c, http.MethodGet, pathComputeStatus, answerWait, struct{}{})
}

// computeIncidents returns the hosts' open incidents and the latest past closed ones, newest first.
func (c *Client) computeIncidents(ctx context.Context, past int) ([]recovery.Incident, error) {
	return call[[]recovery.Incident](ctx, c, http.MethodGet, pathComputeIncidents+"?limit="+strconv.Itoa(past), answerWait, struct{}{})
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

// Lock returns once Nova sends the host no new servers.
func (c *Client) Lock(ctx context.Context, r LockRequest) (maintenance.Lock, error) {
	return call[maintenance.Lock](ctx, c, http.MethodPost, pathLock, actionWait, r)
}

// Unlock ends a lock, and returns the host's row.
func (c *Client) Unlock(ctx context.Context, r HostRequest) (compute.HostStatus, error) {
	return call[compute.HostStatus](ctx, c, http.MethodPost, pathUnlock, actionWait, r)
}

// Maintain puts a locked host into maintenance.
func (c *Client) Maintain(ctx context.Context, r HostRequest) (maintenance.Lock, error) {
	return call[maintenance.Lock](ctx, c, http.MethodPost, pathMaintain, actionWait, r)
}

// PlanJob says what a request would do, and changes nothing.
func (c *Client) PlanJob(ctx context.Context, r maintenance.Request) (maintenance.Plan, error) {
	return call[maintenance.Plan](ctx, c, http.MethodPost, pathPlan, actionWait, r)
}

// StartJob returns once the job is recorded.
func (c *Client) StartJob(ctx context.Context, r maintenance.Request) (maintenance.Job, error) {
	return call[maintenance.Job](ctx, c, http.MethodPost, pathJobs, actionWait, r)
}

// Job returns the job with an ID, or else the latest whose subject has that name.
func (c *Client) Job(ctx context.Context, name string) (maintenance.Job, error) {
	return call[maintenance.Job](ctx, c, http.MethodGet, named(pathJob, name), answerWait, struct{}{})
}

// Jobs returns the open jobs and the history, newest first.
func (c *Client) Jobs(ctx context.Context) ([]maintenance.Job, error) {
	return call[[]maintenance.Job](ctx, c, http.MethodGet, pathJobs, answerWait, struct{}{})
}

// CancelJob returns before the moves under way have ended.
func (c *Client) CancelJob(ctx context.Context, r CancelRequest) (maintenance.Job, error) {
	return call[maintenance.Job](ctx, c, http.MethodPost, pathCancelJob, answerWait, r)
}

// Groups returns every server group, those whose policy is not met first.
func (c *Client) Groups(ctx context.Context) ([]groups.Report, error) {
	return call[[]groups.Report](ctx, c, http.MethodGet, pathGroups, actionWait, struct{}{})
}

// Group returns the server group with an ID or a name.
func (c *Client) Group(ctx context.Context, name string) (groups.Report, error) {
	return call[groups.Report](ctx, c, http.MethodGet, named(pathGroup, name), actionWait, struct{}{})
}

// UpdateGroup returns the group as Nova shows it afterwards.
func (c *Client) UpdateGroup(ctx context.Context, u groups.Update) (groups.Report, error) {
	return call[groups.Report](ctx, c, http.MethodPost, pathUpdateGroup, actionWait, u)
}
