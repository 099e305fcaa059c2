package compute

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

// job is all that the loop knows of one open job.
type job struct {
	maintenance.Job
	// stored is the same as the store has it.
	stored maintenance.Job

	surveying task
	// survey is the latest. It is tracked once, and decided on at most once.
	survey         *move.Survey
	tracked, spent bool
	surveyEnded    time.Time
	// wholeAt is when the latest survey of all its servers began.
	wholeAt time.Time
	changed time.Time // when it was last stored
}

func (c *Controller) jobEnv(now time.Time, j maintenance.Job) move.Env {
	return j.Env(c.moveEnv(now), c.self.ServerID)
}

func (c *Controller) drainOf(host string) *job {
	if i := slices.IndexFunc(c.jobs, func(j *job) bool { return j.Kind == maintenance.Drain && j.Subject == host }); i >= 0 {
		return c.jobs[i]
	}
	return nil
}

func (c *Controller) openJobs() []maintenance.Job {
	open := make([]maintenance.Job, len(c.jobs))
	for i, j := range c.jobs {
		open[i] = j.stored
	}
	return open
}

// jobSources returns the moves of the other jobs, which take room once they are sent.
func (c *Controller) jobSources(except *job) (sources []move.Source) {
	for _, j := range c.jobs {
		if j != except {
			sources = append(sources, move.Source{Moves: j.Servers, Survey: j.survey})
		}
	}
	return sources
}

func (c *Controller) inboundJobs(h *host) (n int) {
	for _, j := range c.jobs {
		n += move.Count(j.Servers, func(m move.Move) bool {
			// One whose destination is not known yet may have been scheduled before the lock.
			return m.Status == move.Moving && (m.Dest == h.Name || m.Dest == "" && h.lock != nil && m.Tracking.SentAt.Before(h.lock.At))
		})
	}
	return n
}

// jobPause returns the pause that covers a job, or a host that it has yet to move servers from.
func (c *Controller) jobPause(now time.Time, j maintenance.Job) reason.Reason {
	if len(c.pauses) == 0 {
		return reason.Reason{}
	}
	for _, m := range j.Servers {
		if h := c.hosts[m.From]; h != nil && !m.Gone() && !c.paused(now, h).IsZero() {
			return c.paused(now, h)
		}
	}
	return c.paused(now, &host{})
}

// jobHold says why a job may begin no move.
func (c *Controller) jobHold(now time.Time, j *job, changes []change) reason.Reason {
	if !c.blocked.IsZero() {
		return c.blocked
	}
	// One that is stuck must not hold up all else.
	lively := func(m move.Move) bool {
		return (m.Status == move.Queued || m.Status == move.Moving) && now.Sub(m.Since) <= c.settings.Policy.Move.Timeout
	}
	for _, ch := range changes {
		if ch.source().Sending && slices.ContainsFunc(ch.incident.Servers, lively) {
			return reason.New("recovery-first", "the recovery of %s goes first", ch.host.Name)
		}
	}
	if h := c.hosts[j.Subject]; h != nil && (j.Kind == maintenance.Drain || j.Kind == maintenance.Release) {
		switch recovering := h.incident != nil && h.incident.Phase != recovery.Rejoining; {
		case !h.Heartbeat.Known:
			// Its servers would be missing from the list.
			return h.Verdict.Reason
		case h.lock != nil && !recovering && h.lock.Service(h.flags()) != nil:
			return cmp.Or(h.lockTrouble(), reason.New("locking", "waiting for Nova to change the host's service"))
		}
	}
	if err := j.surveying.failing(now); err != nil {
		return reason.New("survey-failed", "cannot read its servers: %v", err)
	}
	if j.survey != nil && j.survey.RoomErr != nil {
		return reason.New("survey-failed", "%v", j.survey.RoomErr)
	}
	return reason.Reason{}
}

// runJobs decides, records and acts for each open job.
func (c *Controller) runJobs(now time.Time, changes []change) {
	for _, j := range slices.Clone(c.jobs) {
		env := c.jobEnv(now, j.Job)
		if j.survey != nil && !j.tracked {
			j.Servers, j.tracked = move.Track(env, j.Servers, j.survey, time.Time{}), true
		}
		frozen := cmp.Or(c.dryRunBlocker(), c.jobPause(now, j.Job))
		v := maintenance.View{Hold: cmp.Or(frozen, c.jobHold(now, j, changes)), Frozen: !frozen.IsZero()}
		if j.survey != nil && !j.spent && now.Sub(j.surveyEnded) <= sendWithin && !c.dryRun {
			v.Survey, v.Others, j.spent = j.survey, c.jobSources(j), true
			for _, ch := range changes {
				v.Others = append(v.Others, move.Source{Moves: ch.incident.Servers, Survey: ch.host.survey})
			}
			if j.survey.Room != nil {
				v.Hosts = c.destinations(j.survey.Room, nil)
			}
		}
		next, commands := maintenance.Decide(env, j.Job, v)
		var b batch
		c.setJob(&b, now, j, next)
		if c.flush(&b) != nil {
			return
		}
		for _, command := range commands {
			c.send(now, command, true, func(err error) {
				j.Servers = move.Answered(c.jobEnv(c.now(), j.Job), j.Servers, command, err)
			})
		}
		if j.Closed.IsZero() {
			c.surveyJobIfDue(now, j, v.Hold.IsZero())
		}
	}
}

// setJob stores a job's next state, and all that follows from it.
func (c *Controller) setJob(b *batch, now time.Time, j *job, next maintenance.Job) {
	if reflect.DeepEqual(j.stored, next) {
		j.Job = next
		return
	}
	c.noteLandings(b, now, j.stored.Servers, next.Servers)
	take := func() {
		c.announceJob(j.stored, next)
		j.Job, j.stored, j.changed = next, next, now
	}
	if next.Closed.IsZero() {
		b.add(take, encode(kindJob, next.ID, next))
		return
	}
	writes, history := archive(c.pastJobs, kindJob, encode(kindPastJob, next.ID, next))
	b.add(take, writes...)
	b.add(func() {
		j.surveying.stop()
		c.pastJobs, c.jobs = history, slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j })
	})
	if h := c.hosts[next.Subject]; next.Kind == maintenance.Drain && h != nil && h.lock != nil {
		setLock(b, h, new(h.lock.After(next)))
	}
	c.afterUpkeep(b, now, next, j.survey)
}

// openJob stores a new job.
func (c *Controller) openJob(b *batch, now time.Time, next maintenance.Job, by string) maintenance.Job {
	next.By, next.Opened = by, now.UTC()
	base := now.UTC().Format("20060102-150405-") + string(next.Kind)
	taken := func(id string) bool {
		return slices.ContainsFunc(c.jobs, func(j *job) bool { return j.ID == id }) ||
			slices.ContainsFunc(c.pastJobs, func(p pastRecord) bool { return p.key == id })
	}
	next.ID = base
	for n := 2; taken(next.ID); n++ {
		next.ID = fmt.Sprintf("%s-%d", base, n)
	}
	j := &job{}
	c.setJob(b, now, j, next)
	b.add(func() { c.jobs = append(c.jobs, j) })
	return next
}

func (c *Controller) announceJob(old, j maintenance.Job) {
	attrs := []slog.Attr{slog.String("job", j.ID), slog.String("subject", j.Subject)}
	if old.ID == "" {
		c.logReason(reason.New("begun", "%s begun", j.Kind), append(attrs, slog.String("by", j.By))...)
	}
	before := byServer(old.Servers)
	for _, m := range j.Servers {
		if newsworthy(before[m.ServerID], m) {
			c.logReason(m.Reason, slog.String("job", j.ID), slog.String("host", m.From), slog.String("server", m.ServerID), slog.String("name", m.Name), slog.String("status", string(m.Status)))
		}
	}
	if j.Why.Code != old.Why.Code && !j.Why.IsZero() && j.Why.Code != "locking" {
		c.logReason(j.Why, attrs...)
	}
}

// Jobs returns the open jobs and the latest past closed ones, newest first.
func (c *Controller) Jobs(ctx context.Context, past int) ([]maintenance.Job, error) {
	return newestFirst[maintenance.Job](ctx, c.store, kindJob, kindPastJob, past)
}

func jobCalled(j maintenance.Job, name string) bool {
	short, _, _ := strings.Cut(j.Subject, ".")
	return j.ID == name || strings.EqualFold(j.Subject, name) || (j.Kind == maintenance.Drain || j.Kind == maintenance.Release) && strings.EqualFold(short, name)
}

// findJob returns the open job that an operator means, or nil.
func (c *Controller) findJob(name string) (*job, error) {
	found := slices.DeleteFunc(slices.Clone(c.jobs), func(j *job) bool { return !jobCalled(j.Job, name) })
	switch len(found) {
	case 0:
		return nil, nil
	case 1:
		return found[0], nil
	}
	return nil, reason.Refuse(reason.New("ambiguous-job", "%q could mean %d open jobs", name, len(found)).Fix("use an ID that `lifeboat jobs` shows"))
}

// Job returns the job with an ID, or else the latest whose subject has that name.
func (c *Controller) Job(ctx context.Context, name string) (maintenance.Job, error) {
	open, err := ask(ctx, c, func(time.Time) (maintenance.Job, error) {
		j, err := c.findJob(name)
		if j == nil {
			return maintenance.Job{}, err
		}
		return j.stored, nil
	})
	if err != nil || open.ID != "" {
		return open, err
	}
	all, err := c.Jobs(ctx, AllPast)
	if i := slices.IndexFunc(all, func(j maintenance.Job) bool { return jobCalled(j, name) }); i >= 0 {
		return all[i], nil
	}
	return open, cmp.Or(err, reason.Refuse(reason.New("no-such-job", "no job has the ID or subject %q", name).Fix("`lifeboat jobs` lists them")))
}

func (c *Controller) cancel(now time.Time, j *job, by string) error {
	next := j.Job
	next.CancelledBy = cmp.Or(next.CancelledBy, by)
	var b batch
	c.setJob(&b, now, j, next)
	return c.flush(&b)
}

// CancelJob sends no more moves, and aborts live migrations under way. The job closes when they have ended.
func (c *Controller) CancelJob(ctx context.Context, name, by string) (maintenance.Job, error) {
	return ask(ctx, c, func(now time.Time) (maintenance.Job, error) {
		j, err := c.findJob(name)
		if j == nil {
			return maintenance.Job{}, cmp.Or(err, reason.Refuse(reason.New("no-such-job", "no open job has the ID or subject %q", name).Fix("`lifeboat jobs` lists them")))
		}
		err = c.cancel(now, j, by)
		return j.stored, err
	})
}
