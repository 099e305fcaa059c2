package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

func (c *Controller) cloud(ctx context.Context) (Cloud, error) {
	return ask(ctx, c, func(time.Time) (Cloud, error) { return c.settings.Cloud, nil })
}

// ownGroups returns groups with their own policies, though Nova may have shown relaxed ones. It runs off the loop.
func (c *Controller) ownGroups(ctx context.Context, read func(context.Context) ([]inventory.Group, error)) ([]inventory.Group, error) {
	began := c.now()
	all, err := read(ctx)
	if err != nil {
		return nil, err
	}
	return ask(ctx, c, func(time.Time) ([]inventory.Group, error) {
		for i, g := range all {
			if known := c.overrides.groups[g.ID]; known != nil && known.Override != nil && (known.open() || known.Override.Restored.After(began)) {
				all[i] = g.Under(known.Override.Original)
			}
		}
		return all, nil
	})
}

// listAbove is the number of members up to which each is read by itself, however few the hosts.
const listAbove = 200

// findMembers asks host by host where that takes fewer requests. One list of a large cloud would outlast any timeout.
func (c *Controller) findMembers(ctx context.Context, cloud Cloud, ids []string) (map[string]inventory.Server, error) {
	hosts, err := ask(ctx, c, func(time.Time) (names []string, _ error) {
		if len(ids) > max(listAbove, len(c.sorted)) {
			for _, h := range c.sorted {
				names = append(names, h.Name)
			}
		}
		return names, nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(ids)
	var mu sync.Mutex
	listed := map[string]inventory.Server{}
	if err := each(ctx, hosts, func(ctx context.Context, host string) error {
		servers, err := cloud.ServersOn(ctx, host)
		mu.Lock()
		defer mu.Unlock()
		for _, s := range servers {
			if _, member := slices.BinarySearch(ids, s.ID); member {
				listed[s.ID] = s
			}
		}
		return err
	}); err != nil {
		return nil, err
	}
	// Some are on no host, or have moved meanwhile.
	members, err := readServers(ctx, cloud, slices.DeleteFunc(ids, func(id string) bool { return listed[id].ID != "" }))
	maps.Copy(members, listed)
	return members, err
}

// judge returns the groups' reports, and their members.
func (c *Controller) judge(ctx context.Context, cloud Cloud, all []inventory.Group) ([]groups.Report, map[string]inventory.Server, error) {
	var ids []string
	for _, g := range all {
		ids = append(ids, g.Members...)
	}
	servers, err := c.findMembers(ctx, cloud, ids)
	if err != nil {
		return nil, nil, fmt.Errorf("read the members of a server group: %w", err)
	}
	reports := make([]groups.Report, len(all))
	for i, g := range all {
		reports[i] = groups.Judge(g, servers)
	}
	_, err = ask(ctx, c, func(time.Time) (struct{}, error) {
		for i := range reports {
			if g := c.overrides.groups[reports[i].ID]; g != nil {
				reports[i].Override, reports[i].Change = g.shown(), g.Change
			}
		}
		return struct{}{}, nil
	})
	return reports, servers, err
}

// Groups returns every server group, those whose policy is not met first.
func (c *Controller) Groups(ctx context.Context) ([]groups.Report, error) {
	cloud, err := c.cloud(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.ownGroups(ctx, cloud.Groups)
	if err != nil {
		return nil, err
	}
	reports, _, err := c.judge(ctx, cloud, all)
	rank := map[bool]int{true: 1}
	slices.SortFunc(reports, func(a, b groups.Report) int {
		return cmp.Or(cmp.Compare(rank[a.Met], rank[b.Met]), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return reports, err
}

// Group returns the server group with an ID or a name.
func (c *Controller) Group(ctx context.Context, name string) (groups.Report, error) {
	report, _, err := c.readGroup(ctx, name)
	return report, err
}

func (c *Controller) readGroup(ctx context.Context, name string) (none groups.Report, _ map[string]inventory.Server, _ error) {
	cloud, err := c.cloud(ctx)
	if err != nil {
		return none, nil, err
	}
	found, err := c.ownGroups(ctx, func(ctx context.Context) ([]inventory.Group, error) {
		// An ID is never taken for a name, which any tenant can choose.
		if uuid.MatchString(name) {
			g, err := cloud.Group(ctx, strings.ToLower(name))
			return []inventory.Group{g}, err
		}
		all, err := cloud.Groups(ctx)
		return slices.DeleteFunc(all, func(g inventory.Group) bool { return g.Name != name }), err
	})
	switch {
	case errors.Is(err, inventory.ErrNotFound), err == nil && len(found) == 0:
		return none, nil, reason.Refuse(reason.New(groups.NoSuchGroup, "no server group has the ID or name %q", name).Fix("`lifeboat server-group list` shows them"))
	case err != nil:
		return none, nil, err
	case len(found) > 1:
		return none, nil, reason.Refuse(reason.New("ambiguous-group", "%d server groups are named %q", len(found), name).Fix("use an ID that `lifeboat server-group list` shows"))
	}
	reports, servers, err := c.judge(ctx, cloud, found)
	if err != nil {
		return none, nil, err
	}
	return reports[0], servers, nil
}

// UpdateGroup changes a server group, and returns it as Nova then shows it.
func (c *Controller) UpdateGroup(ctx context.Context, u groups.Update, by string) (groups.Report, error) {
	report, servers, err := c.readGroup(ctx, u.Group)
	if err != nil {
		return report, err
	}
	if _, problems := u.Apply(report.GroupSpec); len(problems) > 0 {
		return report, reason.Refuse(problems...)
	}
	db, err := ask(context.WithoutCancel(ctx), c, func(time.Time) (GroupDatabase, error) { return c.beginUpdate(u, report, servers) })
	if err != nil {
		return report, err
	}
	change, err := writeGroup(ctx, db, u, report)
	_, unrecorded := ask(context.WithoutCancel(ctx), c, func(now time.Time) (none struct{}, _ error) {
		g := c.overrides.group(report.ID)
		g.updating = false
		if err != nil || change.From == change.To {
			return none, nil
		}
		change.By, change.At = by, now.UTC()
		// Nova sends no notification of this, so the log is the audit trail.
		c.log.Warn("updated a server group", "group", report.ID, "by", by, "from", change.From, "to", change.To, "force", u.Force)
		var b batch
		c.noteGroup(&b, report.ID, groupNote{Override: g.Override, Change: &change})
		return none, c.flush(&b)
	})
	if err != nil {
		return report, err
	}
	if unrecorded != nil {
		c.log.Warn("the update of a server group took effect, but is not in the records", "group", report.ID, "error", unrecorded)
	}
	if report, err = c.Group(ctx, report.ID); err != nil {
		return report, fmt.Errorf("the group was updated, but cannot be read back: %w", err)
	}
	if report.Name != change.To.Name || report.Policy != change.To.Policy || report.Limit() != change.To.Limit() {
		return report, fmt.Errorf("the database was updated, but Nova does not show that for group %s; check that compute.server_groups.database is this Nova's", report.ID)
	}
	return report, nil
}

// beginUpdate keeps the group from being relaxed until the update has ended.
func (c *Controller) beginUpdate(u groups.Update, r groups.Report, servers map[string]inventory.Server) (GroupDatabase, error) {
	db := c.settings.GroupDatabase
	if db == nil {
		return nil, reason.Refuse(noDatabase)
	}
	stop := blockers(c.dryRunBlocker())
	if g := c.overrides.groups[r.ID]; g != nil && g.open() {
		stop = append(stop, reason.New("relaxed", "the policy of group %s is set aside for a move", r.Name).Fix("try again when that has ended"))
	} else if g != nil && g.updating {
		stop = append(stop, changedMeanwhile(r.Name))
	}
	next, _ := u.Apply(r.GroupSpec)
	if next.Policy != r.Policy || next.Limit() != r.Limit() {
		for _, m := range r.Members {
			if move.Changing(servers[m.ID]) {
				stop = append(stop, reason.New("moving", "member %s of group %s is being moved or built", m.Name, r.Name).Fix("try again when that has ended"))
			}
		}
		if breach := groups.Breach(next, r.Members); next.Policy == next.Policy.Firm() && !breach.IsZero() && !u.Force {
			// A tenant may be asking, and must not learn the names of hosts.
			stop = append(stop, reason.New("not-met", "the members of group %s are placed in a way that %s would forbid", r.Name, next.Policy).
				Fix("an admin can add --force, and then run `lifeboat server-group heal %s`", r.ID))
		}
	}
	if len(stop) > 0 {
		return nil, reason.Refuse(stop...)
	}
	c.overrides.group(r.ID).updating = true
	return db, nil
}

func changedMeanwhile(name string) reason.Reason {
	return reason.New("changed", "someone else is changing group %s", name).Fix("look at it again, and repeat the update if it still applies")
}

func writeGroup(ctx context.Context, db GroupDatabase, u groups.Update, r groups.Report) (change groups.Change, err error) {
	if change.From, err = db.Read(ctx, r.ID); err != nil {
		return change, fmt.Errorf("group %s was not changed: %w", r.Name, err)
	}
	if from := change.From; from.Name != r.Name || from.Policy != r.Policy || from.Limit() != r.Limit() {
		return change, reason.Refuse(changedMeanwhile(r.Name))
	}
	change.To, _ = u.Apply(change.From)
	if err = db.Update(ctx, r.ID, change.From, change.To); errors.Is(err, inventory.ErrRefused) {
		return change, reason.Refuse(changedMeanwhile(r.Name))
	}
	return change, err
}
