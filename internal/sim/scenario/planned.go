package scenario

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/guests"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
)

// planned returns an operator's command about living hosts, or nil for another word.
func (r *run) planned(word string, l *line) func(context.Context, *daemon) error {
	subject := l.word()
	switch word {
	case "lock":
		return func(ctx context.Context, d *daemon) error { return second(d.Lock(ctx, subject, "", operator)) }
	case "unlock":
		return func(ctx context.Context, d *daemon) error { return second(d.Unlock(ctx, subject, operator)) }
	case "maintain":
		return func(ctx context.Context, d *daemon) error { return second(d.Maintain(ctx, subject, operator)) }
	case "cancel":
		return func(ctx context.Context, d *daemon) error { return second(d.CancelJob(ctx, subject, operator)) }
	case "update":
		u := groups.Update{Group: subject, Force: l.flag("force")}
		if policy := l.str("policy"); policy != "" {
			u.Policy = new(inventory.GroupPolicy(policy))
		}
		if limit := l.int("max", -1); limit >= 0 {
			u.MaxPerHost = &limit
		}
		return func(ctx context.Context, d *daemon) error { return second(d.UpdateGroup(ctx, u, operator)) }
	case "drain", "release", "move", "heal":
		req := maintenance.Request{Kind: maintenance.Kind(word), Subject: subject, To: l.str("to"), BringBack: l.flag("bring-back"),
			Options: maintenance.Options{Force: l.flag("force"), IgnoreGroupPolicy: l.flag("ignore-group-policy"),
				Parallel: l.int("parallel", 0), Timeout: l.duration("timeout", 0)}}
		want := l.str("plan")
		return func(ctx context.Context, d *daemon) error {
			plan, err := d.PlanJob(ctx, req)
			if err != nil {
				return err
			}
			if got := planWords(plan); want != "" && !matches(want, got) {
				l.failf("the plan is %s", got)
			}
			req.Digest = plan.Digest
			_, err = d.StartJob(ctx, req, operator)
			if _, refused := errors.AsType[*reason.Refusal](err); req.Force && !refused {
				r.world.AllowForcedStops()
			}
			return err
		}
	}
	return nil
}

func second[T any](_ T, err error) error { return err }

// planWords writes a plan as NAME:ACTION[:WHY], with commas between the steps.
func planWords(plan maintenance.Plan) string {
	var steps []string
	for _, s := range plan.Steps {
		steps = append(steps, strings.TrimSuffix(s.Name+":"+string(s.Action)+":"+s.Why.Code, ":"))
	}
	return strings.Join(steps, ",")
}

// insist repeats a command that met a dead daemon, as an operator would. A refusal then means that the first try counted.
func (r *run) insist(command func(context.Context, *daemon) error) error {
	jobs := len(r.jobs())
	for repeated := false; ; repeated = true {
		d := r.daemon()
		if len(r.jobs()) > jobs {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		err := command(ctx, d)
		cancel()
		switch {
		case r.opts.KillAtStep == 0 || err == nil:
			return err
		case d.ctx.Err() == nil && time.Since(d.started) > 30*time.Second && repeated:
			return nil
		}
		r.waitUntil(time.Now().Add(5 * time.Second))
	}
}

// awaitJobs lets time pass until no job is open.
func (r *run) awaitJobs() error {
	for deadline := time.Now().Add(time.Hour); time.Now().Before(deadline); r.waitUntil(time.Now().Add(time.Second)) {
		if status, _, answered := r.opinion(); answered && len(status.Jobs) == 0 {
			return nil
		}
	}
	return errors.New("a job is still open after an hour")
}

func (r *run) jobs() []maintenance.Job {
	jobs, _ := r.daemon().Jobs(context.Background(), compute.AllPast) // the store in memory is always read
	return jobs
}

func (r *run) jobFacts() facts {
	jobs := r.jobs()
	f := facts{"count": strconv.Itoa(len(jobs)), "kind": "", "why": "", "open": ""}
	if len(jobs) > 0 {
		f["kind"], f["why"], f["open"] = string(jobs[0].Kind), jobs[0].Why.Code, strconv.FormatBool(jobs[0].Closed.IsZero())
	}
	return f
}

// addPlannedFacts adds what the latest job, and the daemon's lists, say of a server.
func (r *run) addPlannedFacts(f facts, s sim.Server, status compute.Status) facts {
	var m move.Move
	for _, j := range slices.Backward(r.jobs()) {
		if i := slices.IndexFunc(j.Servers, func(m move.Move) bool { return m.ServerID == s.ID }); i >= 0 {
			m = j.Servers[i]
		}
	}
	f["job"], f["job-why"], f["job-text"], f["displaced"], f["crash"] = string(m.Status), m.Reason.Code, m.Reason.Text, "", ""
	if i := slices.IndexFunc(status.Displaced, func(d maintenance.Displaced) bool { return d.ServerID == s.ID }); i >= 0 {
		f["displaced"] = status.Displaced[i].Why.Code
	}
	if i := slices.IndexFunc(status.Crashed, func(c guests.Crash) bool { return c.ServerID == s.ID }); i >= 0 {
		f["crash"] = status.Crashed[i].Why.Code
	}
	f["host"], f["lives"], f["colds"] = s.Host, strconv.Itoa(s.LiveMigrations), strconv.Itoa(s.ColdMigrations)
	f["starts"], f["stops"] = strconv.Itoa(s.Starts), strconv.Itoa(s.Stops)
	return f
}

func (r *run) groupFacts(g sim.Group) facts {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	report, _ := r.daemon().Group(ctx, g.ID)
	f := facts{"policy": string(g.Policy), "relaxed": strconv.FormatBool(g.Relaxed), "met": strconv.FormatBool(report.Met), "overridden-by": "",
		"hosts": strconv.Itoa(len(slices.Compact(slices.Sorted(slices.Values(g.Hosts)))))}
	if report.Override != nil {
		f["overridden-by"] = report.Override.By
	}
	return f
}

// database is the daemon's account, at whose writes it can be killed too.
type database struct {
	sim.GroupDatabase
	daemon *daemon
}

func (db database) write(f func() error) (err error) {
	killed := db.daemon.effect(func() { err = f() })
	return errors.Join(killed, err)
}

func (db database) Relax(ctx context.Context, id string) error {
	return db.write(func() error { return db.GroupDatabase.Relax(ctx, id) })
}

func (db database) Restore(ctx context.Context, id string) error {
	return db.write(func() error { return db.GroupDatabase.Restore(ctx, id) })
}
