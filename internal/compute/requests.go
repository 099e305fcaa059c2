package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// draft is a job that has not been stored, with its plan.
type draft struct {
	job  maintenance.Job
	plan maintenance.Plan
	// host is the subject of a drain or release.
	host *host
}

// wish is one server that a job is to deal with.
type wish struct {
	server inventory.Server
	to     string
	// rehome makes the destination's domain its home, and home names one. With halt it is started, not moved.
	rehome bool
	home   string
	halt   *maintenance.Halt
}

// PlanJob says what a request would do, and changes nothing.
func (c *Controller) PlanJob(ctx context.Context, r maintenance.Request) (maintenance.Plan, error) {
	d, err := c.draft(ctx, r)
	if err != nil {
		return d.plan, err
	}
	return ask(ctx, c, func(now time.Time) (maintenance.Plan, error) {
		d.plan.Blockers = append(d.plan.Blockers, c.jobBlockers(now, d)...)
		return d.plan, nil
	})
}

// StartJob records a job, which then runs by itself. It refuses one whose plan has blockers.
func (c *Controller) StartJob(ctx context.Context, r maintenance.Request, by string) (maintenance.Job, error) {
	d, err := c.draft(ctx, r)
	if err != nil {
		return d.job, err
	}
	return ask(ctx, c, func(now time.Time) (maintenance.Job, error) {
		stop := slices.Concat(blockers(c.dryRunBlocker()), d.plan.Blockers, c.jobBlockers(now, d))
		if r.Digest != "" && r.Digest != d.plan.Digest {
			stop = append(stop, reason.New("plan-changed", "the plan for %s has changed since it was shown", d.job.Subject).Fix("run the command again"))
		}
		if len(stop) > 0 {
			return maintenance.Job{}, reason.Refuse(stop...)
		}
		var b batch
		switch h := d.host; r.Kind {
		case maintenance.Drain:
			setLock(&b, h, new(h.lockFor(now, by)))
		case maintenance.Release:
			lock := *h.lock
			lock.Ending = true
			setLock(&b, h, &lock)
		}
		j := c.openJob(&b, now, d.job, by)
		return j, c.flush(&b)
	})
}

// jobBlockers are what stops a job in the loop's own state.
func (c *Controller) jobBlockers(now time.Time, d draft) []reason.Reason {
	stop := blockers(c.jobPause(now, d.job))
	if len(d.job.Servers) > 0 {
		stop = append(stop, blockers(c.blocked)...)
	}
	if h := d.host; h != nil {
		stop = append(stop, blockers(c.drainBlocker(h))...)
		if h.incident != nil && (!h.incident.Back || d.job.Kind == maintenance.Release) {
			stop = append(stop, h.incidentBlocker())
		} else if !h.reports() {
			stop = append(stop, reason.New("silent", "nova-compute on %s does not report", h.Name).
				Fix("bring it up first; `lifeboat host power %s on` switches the host on", h.Name))
		}
		if d.job.Kind == maintenance.Release && !h.locked() {
			stop = append(stop, reason.New("not-locked", "%s is neither locked nor in maintenance", h.Name).Fix("there is nothing to release; `lifeboat status` shows which hosts are locked"))
		}
	}
	wanted := byServer(d.job.Servers)
	for _, j := range c.jobs {
		for _, m := range j.Servers {
			if _, both := wanted[m.ServerID]; both && m.Active(now) && j.Kind != maintenance.Return && (j.Kind != d.job.Kind || j.Kind != maintenance.Drain) {
				why := reason.New("in-job", "it is part of job %s", j.ID).Fix("wait for that, or run `lifeboat jobs cancel %s`", j.ID)
				why.Subject = m.Name
				stop = append(stop, why)
			}
		}
	}
	return stop
}

// draft finds what a request is about, and plans it. It runs off the loop.
func (c *Controller) draft(ctx context.Context, r maintenance.Request) (d draft, _ error) {
	if err := reason.Refuse(r.Check()...); err != nil {
		return d, err
	}
	d.job = maintenance.Job{Kind: r.Kind, Options: r.Options, Servers: []move.Move{}}
	var lock maintenance.Lock
	var to string
	cloud, err := ask(ctx, c, func(now time.Time) (_ Cloud, err error) {
		if trouble := c.novaTrouble(now); !trouble.IsZero() {
			return nil, reason.Refuse(trouble)
		}
		var h *host
		switch {
		case r.Kind == maintenance.Drain || r.Kind == maintenance.Release:
			if d.host, err = c.find(r.Subject); err == nil && d.host.locked() {
				lock = *d.host.lock
			}
		case r.To != "":
			if h, err = c.find(r.To); err == nil {
				to = h.Name
			}
		}
		return c.settings.Cloud, err
	})
	if err != nil {
		return d, err
	}
	var wishes []wish
	switch r.Kind {
	case maintenance.Heal:
		return c.draftHeal(ctx, d, r.Subject)
	case maintenance.Move:
		if wishes, err = c.wishMove(ctx, cloud, r, to); err == nil {
			d.job.Subject = wishes[0].server.Name
		}
	case maintenance.Release:
		d.job.Subject = d.host.Name
		wishes, err = wishRelease(ctx, cloud, lock, r.BringBack)
	default:
		d.job.Subject = d.host.Name
	}
	if err != nil {
		return d, err
	}
	d, err = c.foresee(ctx, d, wishes)
	d.plan.Locks, d.plan.Unlocks = r.Kind == maintenance.Drain && lock.Host == "", r.Kind == maintenance.Release
	return d, err
}

// foresee gives a draft its moves and its plan. It runs off the loop.
func (c *Controller) foresee(ctx context.Context, d draft, wishes []wish) (draft, error) {
	s, err := ask(ctx, c, func(now time.Time) (*surveyor, error) {
		env := c.jobEnv(now, d.job)
		d.job.Servers = []move.Move{}
		for _, w := range wishes {
			m := env.Migration(w.server, w.to)
			if m.Home = cmp.Or(w.home, m.Home); w.rehome {
				m.Home = env.Places[w.to].Domain
			}
			if w.halt != nil {
				m = env.Resumption(w.server, w.halt.ReadAt)
			}
			d.job.Servers = append(d.job.Servers, m)
		}
		return c.newSurveyor(env), nil
	})
	if err != nil {
		return d, err
	}
	s.begin("")
	if s.moves, s.room = d.job.Servers, true; d.job.Kind == maintenance.Drain {
		s.sv.Host = d.job.Subject
	}
	for _, w := range wishes {
		s.sv.Servers[w.server.ID] = w.server
	}
	sv, err := s.finish(ctx)
	if err != nil || sv.RoomErr != nil {
		return d, fmt.Errorf("cannot plan that, so nothing was done: %w", cmp.Or(err, s.sv.RoomErr))
	}
	return ask(ctx, c, func(now time.Time) (draft, error) {
		env := c.jobEnv(now, d.job)
		var freed *host
		if d.job.Kind == maintenance.Release {
			freed = d.host
		}
		d.job.Servers = move.Track(env, d.job.Servers, sv, time.Time{})
		d.plan = maintenance.Foresee(env, d.job, sv, c.destinations(sv.Room, freed))
		return d, nil
	})
}

var uuid = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// findServer returns the server that an operator means.
func findServer(ctx context.Context, cloud Cloud, name string) (inventory.Server, error) {
	if uuid.MatchString(name) {
		if s, err := cloud.Server(ctx, name); !errors.Is(err, inventory.ErrNotFound) {
			return s, err
		}
	}
	found, err := cloud.ServersNamed(ctx, name)
	switch {
	case err != nil:
	case len(found) == 0:
		err = reason.Refuse(reason.New("no-such-server", "no server has the ID or name %q", name).Fix("see `openstack server list --all-projects`"))
	case len(found) > 1:
		err = reason.Refuse(reason.New("ambiguous-server", "%d servers are named %q", len(found), name).Fix("use the ID, such as %s", found[0].ID))
	default:
		return found[0], nil
	}
	return inventory.Server{}, err
}

// wishMove takes the server's affinity group along, unless its policy is to be ignored.
func (c *Controller) wishMove(ctx context.Context, cloud Cloud, r maintenance.Request, to string) ([]wish, error) {
	s, err := findServer(ctx, cloud, r.Subject)
	switch {
	case err != nil:
		return nil, err
	case s.Host == "":
		return nil, reason.Refuse(reason.New("no-host", "%s is %s, and is on no host", s.Name, s.State).Fix("unshelve it, or create it again"))
	case s.Host == to:
		return nil, reason.Refuse(reason.New("already-there", "%s is on %s already", s.Name, to).Fix("choose another host, or leave out --to"))
	}
	wishes := []wish{{server: s, to: to, rehome: to != ""}}
	if r.IgnoreGroupPolicy {
		return wishes, nil
	}
	return c.withGroups(ctx, cloud, wishes)
}

// withGroups adds the members of affinity groups that share a host with a wished server.
func (c *Controller) withGroups(ctx context.Context, cloud Cloud, wishes []wish) ([]wish, error) {
	all, err := c.ownGroups(ctx, cloud.Groups)
	for _, g := range all {
		i := slices.IndexFunc(wishes, func(w wish) bool { return g.Policy == inventory.Affinity && slices.Contains(g.Members, w.server.ID) })
		if i < 0 {
			continue
		}
		members, err := readServers(ctx, cloud, g.Members)
		if err != nil {
			return nil, err
		}
		for _, id := range g.Members {
			w := wishes[i]
			if members[id].Host == w.server.Host && !slices.ContainsFunc(wishes, func(w wish) bool { return w.server.ID == id }) {
				w.server = members[id]
				wishes = append(wishes, w)
			}
		}
	}
	return wishes, err
}

func wishRelease(ctx context.Context, cloud Cloud, lock maintenance.Lock, bringBack bool) (wishes []wish, _ error) {
	var ids []string
	for _, halt := range lock.Stopped {
		ids = append(ids, halt.ServerID)
	}
	if bringBack {
		ids = append(ids, slices.DeleteFunc(slices.Clone(lock.Moved), func(id string) bool { return slices.Contains(ids, id) })...)
	}
	servers, err := readServers(ctx, cloud, ids)
	for i, id := range ids {
		switch s := servers[id]; {
		case s.Host == "":
		case i < len(lock.Stopped):
			wishes = append(wishes, wish{server: s, halt: &lock.Stopped[i]})
		case s.Host != lock.Host:
			wishes = append(wishes, wish{server: s, to: lock.Host})
		}
	}
	return wishes, err
}

// maxCures bounds the ways to heal one group that are planned.
const maxCures = 4

// draftHeal plans the first way to meet a group's policy that leaves nobody behind, or else the one that leaves fewest.
func (c *Controller) draftHeal(ctx context.Context, d draft, name string) (draft, error) {
	report, servers, err := c.readGroup(ctx, name)
	if err != nil {
		return d, err
	}
	d.job.Subject, d.job.Group = report.Name, report.ID
	cures, err := ask(ctx, c, func(time.Time) ([]groups.Cure, error) {
		// One that is displaced goes first, then the one that came last.
		return groups.Cures(report, func(a, b groups.Member) int {
			return cmp.Or(cmp.Compare(c.homeOf(b.ID), c.homeOf(a.ID)), servers[b.ID].UpdatedAt.Compare(servers[a.ID].UpdatedAt))
		}), nil
	})
	if err != nil || report.Met {
		return c.foresee(ctx, d, nil)
	}
	best, fewest := d, -1
	for _, cure := range cures[:min(len(cures), maxCures)] {
		var wishes []wish
		for _, m := range cure.Members {
			wishes = append(wishes, wish{server: servers[m.ID], to: cure.To})
		}
		tried, err := c.foresee(ctx, d, wishes)
		if err != nil {
			return d, err
		}
		left := len(slices.DeleteFunc(slices.Clone(tried.plan.Steps), func(s maintenance.Step) bool { return s.Action != maintenance.Stay }))
		if fewest < 0 || left < fewest {
			best, fewest = tried, left
		}
		if left == 0 {
			break
		}
	}
	return best, nil
}
