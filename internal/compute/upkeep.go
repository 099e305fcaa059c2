package compute

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

const (
	returnEvery = 15 * time.Second
	// returnBatch bounds the displaced servers that one round looks at, and returnParallel those that migrate at once.
	returnBatch    = 20
	returnParallel = 2
	healEvery      = 5 * time.Minute
	// healRetry is how long a group is left alone after Nova failed to move a member.
	healRetry = time.Hour
)

// upkeep is the work that the daemon starts by itself on living hosts.
type upkeep struct {
	returning, healing task
	// after is the last displaced server that was looked at.
	after string
	// healed holds when each group's last heal fell short.
	healed map[string]time.Time
}

// upkeepHold says why no healthy server should be moved just now, unless an operator asks.
func (c *Controller) upkeepHold(now time.Time) reason.Reason {
	if len(c.holds) > 0 {
		return c.holds[0]
	}
	for _, h := range c.sorted {
		if h.incident != nil {
			return reason.New("incident", "it waits until the incident of %s has closed", h.Name)
		}
	}
	return cmp.Or(c.dryRunBlocker(), c.paused(now, &host{}))
}

func (j *job) isUpkeep() bool { return j.By == maintenance.Daemon && j.Kind != maintenance.Drain }

func (c *Controller) keepUp(now time.Time) {
	c.rescue(now)
	policy, u := c.settings.Policy, &c.upkeep
	running := slices.IndexFunc(c.jobs, (*job).isUpkeep)
	if running < 0 && len(c.displaced) == 0 && !policy.HealGroups {
		return
	}
	// A return gives way to whatever else has come up.
	if !c.upkeepHold(now).IsZero() || running >= 0 && c.jobs[running].Kind == maintenance.Return && len(c.jobs) > 1 {
		if running >= 0 && c.jobs[running].CancelledBy == "" {
			_ = c.cancel(now, c.jobs[running], maintenance.Daemon) // it is tried again
		}
		return
	}
	switch {
	case len(c.jobs) > 0 || u.returning.running() || u.healing.running():
	case len(c.displaced) > 0 && u.returning.due(now, max(returnEvery, 20*u.returning.usual())):
		c.returnHome(now)
	case policy.HealGroups && u.healing.due(now, max(healEvery, 50*u.healing.usual())):
		c.heal(now)
	}
}

// startUpkeep opens a job for those of a draft's servers that can move, unless something else has come up meanwhile.
func (c *Controller) startUpkeep(b *batch, now time.Time, d draft) bool {
	moving := map[string]bool{}
	for _, step := range d.plan.Steps {
		h := c.hosts[step.From]
		moving[step.ServerID] = step.Action != maintenance.Stay && step.Why.Code != move.Busy && h != nil && h.Hold.IsZero()
	}
	d.job.Servers = slices.DeleteFunc(d.job.Servers, func(m move.Move) bool { return !moving[m.ServerID] })
	if len(d.job.Servers) == 0 || len(c.jobs) > 0 || !c.upkeepHold(now).IsZero() {
		return false
	}
	c.openJob(b, now, d.job, maintenance.Daemon)
	return true
}

// returnHome looks at the next few displaced servers, and migrates those whose home has room.
func (c *Controller) returnHome(now time.Time) {
	u, cloud := &c.upkeep, c.settings.Cloud
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(c.displaced)), func(id string) bool { return now.Before(c.displaced[id].NotBefore) })
	next, _ := slices.BinarySearch(ids, u.after+"\x00")
	ids = slices.Concat(ids[next:], ids[:next])[:min(len(ids), returnBatch)]
	if len(ids) == 0 {
		return
	}
	u.after = ids[len(ids)-1]
	resting := maps.Clone(c.displaced)
	homes, places, wanted := map[string]string{}, c.layout.places, c.settings.Policy.Move.Domains.ReturnHome
	for _, id := range ids {
		homes[id] = c.homeOf(id)
	}
	away := func(s inventory.Server) bool {
		return s.Host != "" && homes[s.ID] != "" && places[s.Host].Domain != homes[s.ID]
	}
	var servers map[string]inventory.Server
	launch(c, &u.returning, func(ctx context.Context) (d draft, err error) {
		if servers, err = readServers(ctx, cloud, ids); err != nil || !wanted {
			return d, err
		}
		var wishes []wish
		for _, id := range ids {
			if away(servers[id]) {
				wishes = append(wishes, wish{server: servers[id], home: homes[id]})
			}
		}
		if wishes, err = c.withGroups(ctx, cloud, wishes); err != nil || len(wishes) == 0 {
			return d, err
		}
		// A group does not leave without a member whose last return failed.
		wishes = slices.DeleteFunc(wishes, func(w wish) bool { return now.Before(resting[w.server.ID].NotBefore) })
		d.job = maintenance.Job{Kind: maintenance.Return, Options: maintenance.Options{Parallel: returnParallel}}
		return c.foresee(ctx, d, wishes)
	}, func(d draft, err error) {
		var b batch
		for _, id := range ids {
			displaced, still := c.displaced[id]
			switch s := servers[id]; {
			case !still:
			case err != nil:
				displaced.Why = reason.New("survey-failed", "cannot plan its return: %v", err)
				c.setDisplaced(&b, displaced)
			case away(s):
				displaced.Name, displaced.Host, displaced.Why = s.Name, s.Host, reason.Reason{}
				if i := slices.IndexFunc(d.plan.Steps, func(step maintenance.Step) bool { return step.ServerID == id }); i >= 0 && d.plan.Steps[i].Action == maintenance.Stay {
					displaced.Why = d.plan.Steps[i].Why
				}
				c.setDisplaced(&b, displaced)
			case len(c.jobs) == 0:
				c.dropDisplaced(&b, id)
			}
		}
		if err == nil {
			c.startUpkeep(&b, c.now(), d)
		}
		_ = c.flush(&b) // the next round tries again
	})
}

// heal starts a job for the first hard group whose policy is not met, and can be.
func (c *Controller) heal(now time.Time) {
	u := &c.upkeep
	maps.DeleteFunc(u.healed, func(_ string, at time.Time) bool { return now.Sub(at) > healRetry })
	skip := maps.Clone(u.healed)
	launch(c, &u.healing, func(ctx context.Context) (draft, error) {
		reports, err := c.Groups(ctx)
		for _, r := range reports {
			if _, tried := skip[r.ID]; r.Met || tried || r.Policy != r.Policy.Firm() {
				continue
			}
			d := draft{job: maintenance.Job{Kind: maintenance.Heal, Options: maintenance.Options{Parallel: returnParallel}}}
			if d, err = c.draftHeal(ctx, d, r.ID); err == nil && len(d.plan.Blockers) == 0 {
				return d, nil
			}
		}
		return draft{}, err
	}, func(d draft, err error) {
		if err != nil {
			c.log.Warn("cannot look for server groups to heal", "error", err)
			return
		}
		var b batch
		if c.startUpkeep(&b, c.now(), d) && c.flush(&b) == nil {
			// There may be more groups to heal.
			u.healing.began = time.Time{}
		}
	})
}

// afterUpkeep keeps the daemon from repeating at once what has just failed, or what an operator has cancelled.
func (c *Controller) afterUpkeep(b *batch, now time.Time, j maintenance.Job, sv *move.Survey) {
	if j.By != maintenance.Daemon || j.Done || j.CancelledBy == maintenance.Daemon {
		return
	}
	if j.Kind == maintenance.Heal {
		c.upkeep.healed[j.Group] = now
	}
	for _, m := range j.Servers {
		if j.Kind == maintenance.Return && !m.Gone() {
			d := cmp.Or(c.displaced[m.ServerID], maintenance.Displaced{ServerID: m.ServerID, Name: m.Name, Home: m.Home, Host: m.From, Since: now.UTC()})
			c.setDisplaced(b, d.Failed(now.UTC(), m.Reason))
		}
	}
	if j.Kind == maintenance.Return && sv != nil && sv.Room != nil {
		c.reunite(b, now, j, sv.Room)
	}
}

// reunite takes back the members of an affinity group that a return parted from one that could not follow.
func (c *Controller) reunite(b *batch, now time.Time, j maintenance.Job, room *move.Room) {
	back := maintenance.Job{Kind: maintenance.Heal, Options: j.Options}
	for _, m := range j.Servers {
		group := room.Groups[m.ServerID]
		parted := slices.ContainsFunc(j.Servers, func(other move.Move) bool {
			return !other.Gone() && other.From == m.From && slices.Contains(group.Members, other.ServerID)
		})
		if m.Status == move.Moved && group.Policy == inventory.Affinity && parted {
			again := c.jobEnv(now, back).Migration(room.Members[m.ServerID], m.From)
			back.Subject, back.Group, back.Servers = group.Name, group.ID, append(back.Servers, again)
		}
	}
	if len(back.Servers) > 0 {
		c.openJob(b, now, back, maintenance.Daemon)
	}
}
