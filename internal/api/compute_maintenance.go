package api

import (
	"context"
	"net/url"
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/maintenance"
)

// Maintenance is the compute role's planned work, on the terms of compute.Controller.
type Maintenance interface {
	Lock(ctx context.Context, host, note, by string) (maintenance.Lock, error)
	Unlock(ctx context.Context, host, by string) (compute.HostStatus, error)
	Maintain(ctx context.Context, host, by string) (maintenance.Lock, error)
	PlanJob(ctx context.Context, r maintenance.Request) (maintenance.Plan, error)
	StartJob(ctx context.Context, r maintenance.Request, by string) (maintenance.Job, error)
	Job(ctx context.Context, name string) (maintenance.Job, error)
	Jobs(ctx context.Context, past int) ([]maintenance.Job, error)
	CancelJob(ctx context.Context, name, by string) (maintenance.Job, error)
	Groups(ctx context.Context) ([]groups.Report, error)
	Group(ctx context.Context, name string) (groups.Report, error)
	UpdateGroup(ctx context.Context, u groups.Update, by string) (groups.Report, error)
}

// A name goes in the query or the body, never the path: a tenant's may be ".." or hold slashes.
const (
	pathLock        = "/v1/lock"
	pathUnlock      = "/v1/unlock"
	pathMaintain    = "/v1/maintain"
	pathPlan        = "/v1/plan"
	pathJobs        = "/v1/jobs"
	pathJob         = "/v1/job"
	pathCancelJob   = "/v1/job/cancel"
	pathGroups      = "/v1/server-groups"
	pathGroup       = "/v1/server-group"
	pathUpdateGroup = "/v1/server-group/update"
)

// LockRequest stops a host from taking new servers.
type LockRequest struct {
	Host string `json:"host"`
	Note string `json:"note"`
}

// HostRequest names a host.
type HostRequest struct {
	Host string `json:"host"`
}

// CancelRequest names a job, by its ID or its subject.
type CancelRequest struct {
	Job string `json:"job"`
}

func (h handlers) maintenanceRoutes() []Route {
	return []Route{
		post(pathLock, actionWait, h.lock),
		post(pathUnlock, actionWait, onHost(h.compute.Unlock)),
		post(pathMaintain, actionWait, onHost(h.compute.Maintain)),
		ask(pathPlan, actionWait, h.planJob),
		post(pathJobs, actionWait, h.startJob),
		getWith(pathJobs, "limit", answerWait, h.jobs),
		lookUp(pathJob, answerWait, h.compute.Job, jobWithLists),
		post(pathCancelJob, answerWait, h.cancelJob),
		get(pathGroups, actionWait, h.groups),
		lookUp(pathGroup, actionWait, h.compute.Group, groupWithLists),
		post(pathUpdateGroup, actionWait, h.updateGroup),
	}
}

// lookUp answers with the object that ?name= names.
func lookUp[Out any](path string, wait time.Duration, find func(context.Context, string) (Out, error), tidy func(Out) Out) Route {
	return getWith(path, "name", wait, func(ctx context.Context, name string) (out Out, err error) {
		if name == "" {
			return out, badRequest("give a name or an ID as ?name=")
		}
		out, err = find(ctx, name)
		return tidy(out), err
	})
}

func named(path, name string) string { return path + "?name=" + url.QueryEscape(name) }

func onHost[Out any](f func(ctx context.Context, host, by string) (Out, error)) func(context.Context, HostRequest, string) (Out, error) {
	return func(ctx context.Context, r HostRequest, by string) (out Out, err error) {
		if r.Host == "" {
			return out, badRequest("name a host")
		}
		return f(ctx, r.Host, by)
	}
}

func (h handlers) lock(ctx context.Context, r LockRequest, by string) (maintenance.Lock, error) {
	if r.Host == "" {
		return maintenance.Lock{}, badRequest("name a host")
	}
	return h.compute.Lock(ctx, r.Host, r.Note, by)
}

func checkJob(r maintenance.Request) error {
	if r.Subject == "" || r.Kind == maintenance.Return || !slices.Contains(jobKinds, r.Kind) {
		return badRequest("name a subject and a kind: drain, release, move or heal")
	}
	return nil
}

func (h handlers) planJob(ctx context.Context, r maintenance.Request) (maintenance.Plan, error) {
	if err := checkJob(r); err != nil {
		return maintenance.Plan{}, err
	}
	p, err := h.compute.PlanJob(ctx, r)
	p.Steps, p.Blockers = list(p.Steps), list(p.Blockers)
	return p, err
}

func (h handlers) startJob(ctx context.Context, r maintenance.Request, by string) (maintenance.Job, error) {
	if err := checkJob(r); err != nil {
		return maintenance.Job{}, err
	}
	job, err := h.compute.StartJob(ctx, r, by)
	return jobWithLists(job), err
}

func (h handlers) jobs(ctx context.Context, limit string) ([]maintenance.Job, error) {
	n, err := parseLimit(limit)
	if err != nil {
		return nil, err
	}
	all, err := h.compute.Jobs(ctx, n)
	return each(all, jobWithLists), err
}

func (h handlers) cancelJob(ctx context.Context, r CancelRequest, by string) (maintenance.Job, error) {
	if r.Job == "" {
		return maintenance.Job{}, badRequest("name a job")
	}
	job, err := h.compute.CancelJob(ctx, r.Job, by)
	return jobWithLists(job), err
}

func (h handlers) groups(ctx context.Context) ([]groups.Report, error) {
	all, err := h.compute.Groups(ctx)
	return each(all, groupWithLists), err
}

func (h handlers) updateGroup(ctx context.Context, u groups.Update, by string) (groups.Report, error) {
	if u.Group == "" {
		return groups.Report{}, badRequest("name a server group")
	}
	g, err := h.compute.UpdateGroup(ctx, u, by)
	return groupWithLists(g), err
}

func jobWithLists(j maintenance.Job) maintenance.Job {
	j.Servers = list(j.Servers)
	return j
}

func groupWithLists(g groups.Report) groups.Report {
	g.Members = list(g.Members)
	return g
}
