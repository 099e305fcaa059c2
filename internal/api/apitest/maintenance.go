package apitest

import (
	"context"
	"encoding/json"
	"slices"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/reason"
)

func unknown(code, name string) error {
	return reason.Refuse(reason.New(code, "nothing is called %q", name))
}

func asJSON[T any](v T) []byte {
	data, _ := json.Marshal(v) // requests are plain values
	return data
}

func (c *Compute) Lock(_ context.Context, host, note, by string) (maintenance.Lock, error) {
	return maintenance.Lock{Host: host, By: by, At: c.View.At, Note: note}, c.act(host, false, "lock host=%s note=%s by=%s", host, note, by)
}

func (c *Compute) Unlock(_ context.Context, host, by string) (compute.HostStatus, error) {
	for _, h := range c.View.Hosts {
		if h.Name == host {
			return h, c.act(host, false, "unlock host=%s by=%s", host, by)
		}
	}
	return compute.HostStatus{}, unknown("no-such-host", host)
}

func (c *Compute) Maintain(_ context.Context, host, by string) (maintenance.Lock, error) {
	return maintenance.Lock{Host: host, By: by, At: c.View.At, Maintenance: true}, c.act(host, false, "maintain host=%s by=%s", host, by)
}

func (c *Compute) PlanJob(_ context.Context, r maintenance.Request) (maintenance.Plan, error) {
	p, ok := c.Plans[r.Subject]
	if !ok {
		return p, unknown("no-such-subject", r.Subject)
	}
	return p, nil
}

func (c *Compute) StartJob(ctx context.Context, r maintenance.Request, by string) (maintenance.Job, error) {
	if err := c.act(r.Subject, false, "start %s by=%s", asJSON(r), by); err != nil {
		return maintenance.Job{}, err
	}
	return c.Job(ctx, c.job().ID)
}

// job returns the present state of the one job, if there is one.
func (c *Compute) job() (j maintenance.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.Course) > 0 {
		j = c.Course[0]
	}
	return j
}

func (c *Compute) Job(_ context.Context, name string) (maintenance.Job, error) {
	j := c.job()
	if name != j.ID && name != j.Subject {
		return maintenance.Job{}, unknown("no-such-job", name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.Course) > 1 {
		c.Course = c.Course[1:]
	}
	return j, nil
}

func (c *Compute) Jobs(context.Context, int) ([]maintenance.Job, error) {
	if j := c.job(); j.ID != "" {
		return []maintenance.Job{j}, nil
	}
	return nil, nil
}

func (c *Compute) CancelJob(ctx context.Context, name, by string) (maintenance.Job, error) {
	j, err := c.Job(ctx, name)
	if err != nil {
		return j, err
	}
	j.CancelledBy = by
	return j, c.act(name, false, "cancel job=%s by=%s", name, by)
}

func (c *Compute) Groups(context.Context) ([]groups.Report, error) { return c.ServerGroups, nil }

func (c *Compute) Group(_ context.Context, name string) (groups.Report, error) {
	i := slices.IndexFunc(c.ServerGroups, func(g groups.Report) bool { return g.ID == name || g.Name == name })
	if i < 0 {
		return groups.Report{}, unknown(groups.NoSuchGroup, name)
	}
	return c.ServerGroups[i], nil
}

func (c *Compute) UpdateGroup(ctx context.Context, u groups.Update, by string) (groups.Report, error) {
	g, err := c.Group(ctx, u.Group)
	if err != nil {
		return g, err
	}
	if u.Name != nil {
		g.Name = *u.Name
	}
	if u.Policy != nil {
		g.Policy = *u.Policy
	}
	if u.MaxPerHost != nil {
		g.MaxPerHost = *u.MaxPerHost
	}
	return g, c.act(g.ID, u.Force, "update %s by=%s", asJSON(u), by)
}
