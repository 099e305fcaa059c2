package compute

import (
	"context"
	"errors"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/maintenance"
)

// Lock stops Nova from sending a host new servers. It returns once Nova shows that.
func (c *Controller) Lock(ctx context.Context, host, note, by string) (maintenance.Lock, error) {
	return maintenance.Lock{}, errors.ErrUnsupported
}

// Unlock ends a lock, and returns the host's row. Someone else's disable stays.
func (c *Controller) Unlock(ctx context.Context, host, by string) (HostStatus, error) {
	return HostStatus{}, errors.ErrUnsupported
}

// Maintain puts a locked host with no running server into maintenance. A Release job ends that.
func (c *Controller) Maintain(ctx context.Context, host, by string) (maintenance.Lock, error) {
	return maintenance.Lock{}, errors.ErrUnsupported
}

// PlanJob says what a request would do, and changes nothing.
func (c *Controller) PlanJob(ctx context.Context, r maintenance.Request) (maintenance.Plan, error) {
	return maintenance.Plan{}, errors.ErrUnsupported
}

// StartJob records a job, which then runs by itself. It refuses one whose plan has blockers.
func (c *Controller) StartJob(ctx context.Context, r maintenance.Request, by string) (maintenance.Job, error) {
	return maintenance.Job{}, errors.ErrUnsupported
}

// Job returns the job with an ID, or else the latest whose subject has that name.
func (c *Controller) Job(ctx context.Context, name string) (maintenance.Job, error) {
	return maintenance.Job{}, errors.ErrUnsupported
}

// Jobs returns the open jobs and the history, newest first.
func (c *Controller) Jobs(ctx context.Context) ([]maintenance.Job, error) {
	return nil, errors.ErrUnsupported
}

// CancelJob sends no more moves, and aborts live migrations under way. The job closes when they have ended.
func (c *Controller) CancelJob(ctx context.Context, name, by string) (maintenance.Job, error) {
	return maintenance.Job{}, errors.ErrUnsupported
}

// Groups returns every server group, those whose policy is not met first.
func (c *Controller) Groups(ctx context.Context) ([]groups.Report, error) {
	return nil, errors.ErrUnsupported
}

// Group returns the server group with an ID or a name.
func (c *Controller) Group(ctx context.Context, name string) (groups.Report, error) {
	return groups.Report{}, errors.ErrUnsupported
}

// UpdateGroup changes a server group, and returns it as Nova then shows it.
func (c *Controller) UpdateGroup(ctx context.Context, u groups.Update, by string) (groups.Report, error) {
	return groups.Report{}, errors.ErrUnsupported
}
