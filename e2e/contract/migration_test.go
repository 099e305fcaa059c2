package contract

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/sim"
)

// migrated waits until a server's newest live or cold migration from a source has a status.
func (c *cloud) migrated(t *testing.T, id, source, status string) (newest inventory.Migration) {
	t.Helper()
	becomes(t, c, "record", func() string {
		all := must(c.Migrations(t.Context(), source, 0))(t)
		if i := slices.IndexFunc(all, func(m inventory.Migration) bool { return m.ServerID == id }); i >= 0 {
			newest = all[i]
		}
		return newest.Status
	}, status)
	rows := decode[struct {
		Migrations []struct {
			UserID string `json:"user_id"`
		}
	}](t, c.admin.get(t, "/os-migrations?instance_uuid="+id)).Migrations
	equal(t, "it names its user, who is not foreign", []bool{rows[0].UserID != "", newest.Foreign}, []bool{true, false})
	return newest
}

func (c *cloud) live(t *testing.T, id, dest string) {
	t.Helper()
	check(t, c.LiveMigrate(t.Context(), id, dest))
}

// leftAt checks, without waiting, that a server rests on a host and is counted only there.
func (c *cloud) leftAt(t *testing.T, id string, state inventory.State, host string) {
	t.Helper()
	equal(t, "server", c.where(t, id), whereabouts{state, "", host})
	equal(t, "allocations", c.holders(t, id), []string{host})
}

func ids(servers []inventory.Server) (ids []string) {
	for _, s := range servers {
		ids = append(ids, s.ID)
	}
	return ids
}

// oneHostAZone makes a, b and c the only hosts in service, each in a zone of its own.
func (c *cloud) oneHostAZone(t *testing.T) {
	services := must(c.Services(t.Context()))(t).Compute
	slices.SortFunc(services, func(a, b inventory.Service) int { return strings.Compare(a.Host, b.Host) })
	chosen := map[string]*string{"az1": &c.a, "az2": &c.b, "az3": &c.c}
	for _, s := range services {
		if host := chosen[s.Zone]; host != nil {
			*host = s.Host
			delete(chosen, s.Zone)
		} else {
			must(c.UpdateService(t.Context(), s.ID, inventory.ServiceChange{Disabled: new(true), Reason: "not in this story"}))(t)
		}
	}
}

func livingHosts(t *testing.T, c *cloud) {
	c.oneHostAZone(t)
	const oddName = `db|1 (é) [a-z]+\.*`
	ctx := t.Context()
	db := c.groups(t)
	apart, together := c.group(t, object{"policy": "anti-affinity"}), c.group(t, object{"policy": "affinity"})
	leader, follower := c.boot(t, c.a, together, nil), c.boot(t, c.a, together, nil)
	endless, paused := c.boot(t, c.a, "", object{"name": oddName}), c.boot(t, c.a, "", object{"name": strings.ToUpper(oddName)})
	rival, other := c.boot(t, c.a, apart, nil), c.boot(t, c.b, apart, nil)
	pinned, crasher := c.boot(t, c.a, "", object{"availability_zone": "az1"}), c.boot(t, c.b, "", nil)
	for id, host := range map[string]string{endless: c.a, paused: c.a, rival: c.a, other: c.b, pinned: c.a, crasher: c.b, leader: c.a, follower: c.a} {
		c.rests(t, id, inventory.Active, host)
	}
	var doomed string
	c.running(t, c.a, &doomed)
	check(t, c.migration(endless, sim.NeverEnds))
	c.admin.act(t, paused, "pause", nil).is(t, http.StatusAccepted)
	nodes := must(c.Hypervisors(ctx))(t)
	nodeA := nodes[slices.IndexFunc(nodes, func(h inventory.Hypervisor) bool { return h.Host == c.a })].ID

	t.Run("a name is no pattern, and a group has an owner", func(t *testing.T) {
		equal(t, "named", ids(must(c.ServersNamed(ctx, oddName))(t)), []string{endless})
		equal(t, "named by a prefix", ids(must(c.ServersNamed(ctx, "db"))(t)), nil)
		g := must(c.Group(ctx, apart))(t)
		equal(t, "group", []any{g.Policy, g.MaxPerHost, len(g.Members), g.ProjectID != "", g.UserID != ""}, []any{inventory.AntiAffinity, 1, 2, true, true})
		c.tenant.get(t, "/os-server-groups/"+apart).is(t, http.StatusNotFound)
		_, err := c.Group(ctx, unknownID)
		fails(t, err, inventory.ErrNotFound, "could not be found")
	})

	t.Run("Nova stops a crashed guest in nobody's name", func(t *testing.T) {
		check(t, c.CrashGuest(crasher))
		c.rests(t, crasher, inventory.Stopped, c.b)
		s, action := c.server(t, crasher), c.lastAction(t, crasher)
		equal(t, "stop", []any{s.Power, action.Name, action.ByUser}, []any{inventory.GuestShutdown, "stop", false})
		equal(t, "changed at that time", slices.Contains(ids(must(c.Changed(ctx, s.UpdatedAt))(t)), crasher), true)
		equal(t, "changed later", ids(must(c.Changed(ctx, s.UpdatedAt.Add(time.Minute)))(t)), nil)
	})

	t.Run("refusals", func(t *testing.T) {
		fails(t, c.LiveMigrate(ctx, crasher, ""), inventory.ErrRefused, "vm_state stopped")
		fails(t, c.LiveMigrate(ctx, rival, "nowhere"), inventory.ErrRefused, "nowhere could not be found")
		fails(t, c.ColdMigrate(ctx, crasher, "nowhere"), inventory.ErrRefused, "nowhere could not be found")
		fails(t, c.ColdMigrate(ctx, crasher, c.b), inventory.ErrRefused, "where the server exists")
		fails(t, c.ConfirmMigration(ctx, crasher), inventory.ErrRefused, "vm_state stopped")
		fails(t, c.AbortMigration(ctx, rival, 1), inventory.ErrRefused, "invalid state")
	})

	t.Run("a zone pin binds a named host too", func(t *testing.T) {
		c.live(t, pinned, c.b)
		equal(t, "destination", c.migrated(t, pinned, c.a, "error").Dest, "")
		c.leftAt(t, pinned, inventory.Active, c.a)
		contains(t, c.cause(t, pinned), "No valid host")

		check(t, c.ColdMigrate(ctx, pinned, ""))
		contains(t, c.cause(t, pinned), "No valid host")
		equal(t, "action", c.lastAction(t, pinned).Name, "migrate")
		c.migrated(t, pinned, c.a, "error")
		c.leftAt(t, pinned, inventory.Active, c.a)
	})

	t.Run("a cold migration waits to be confirmed", func(t *testing.T) {
		check(t, c.ColdMigrate(ctx, crasher, c.c))
		c.rests(t, crasher, inventory.Resized, c.c)
		equal(t, "destination", c.migrated(t, crasher, c.b, "finished").Dest, c.c)
		equal(t, "allocations", c.holders(t, crasher), []string{c.c})
		held := c.provider(t, c.b).Free["VCPU"]
		check(t, c.ConfirmMigration(ctx, crasher))
		c.rests(t, crasher, inventory.Stopped, c.c)
		c.migrated(t, crasher, c.b, "confirmed")
		becomes(t, c, "freed on the source", func() int64 { return c.provider(t, c.b).Free["VCPU"] - held }, 1)
		equal(t, "guests", c.guests(t, crasher), nil)
	})

	var running inventory.Migration
	t.Run("a source runs one live migration and queues the rest", func(t *testing.T) {
		free := c.provider(t, c.a).Free
		c.live(t, endless, c.b)
		equal(t, "server", c.where(t, endless), whereabouts{inventory.Active, "migrating", c.a})
		fails(t, c.LiveMigrate(ctx, endless, ""), inventory.ErrRefused, "task_state migrating")
		fails(t, c.Stop(ctx, endless), inventory.ErrRefused, "task_state migrating")
		running = c.migrated(t, endless, c.a, "running")
		equal(t, "destination and status", []string{running.Dest, c.shown(t, endless).Status}, []string{c.b, "MIGRATING"})
		equal(t, "allocations", c.holders(t, endless), []string{c.b})
		equal(t, "free on the source", c.provider(t, c.a).Free, free)

		c.live(t, rival, "")
		c.live(t, paused, c.c)
		equal(t, "the one host that the group allows", c.migrated(t, rival, c.a, "queued").Dest, c.c)
		c.migrated(t, paused, c.a, "queued")
	})

	t.Run("a member on its way stops another, and may leave it in ERROR", func(t *testing.T) {
		c.live(t, other, c.c)
		c.migrated(t, other, c.b, "error")
		// The destination always objects. A scheduler does first if it remembers its own pick, which is luck.
		if cause := c.cause(t, other); strings.Contains(cause, "No valid host") {
			c.leftAt(t, other, inventory.Active, c.b)
		} else {
			contains(t, cause, "Anti-affinity instance group policy was violated")
			c.leftAt(t, other, inventory.Error, c.b)
		}
		equal(t, "guests", c.guests(t, other), []string{c.b})
	})

	t.Run("a relaxed policy binds the next request", func(t *testing.T) {
		c.live(t, leader, c.c)
		contains(t, c.cause(t, leader), "No valid host")
		hard := must(db.Read(ctx, together))(t)
		check(t, db.Relax(ctx, together))
		equal(t, "policy", must(c.Group(ctx, together))(t).Policy, inventory.SoftAffinity)
		equal(t, "relaxed", must(db.Relaxed(ctx))(t), map[string]inventory.GroupSpec{together: hard})
		fails(t, db.Update(ctx, together, must(db.Read(ctx, together))(t), hard), inventory.ErrRefused, together)
		c.live(t, leader, c.c)
		c.migrated(t, leader, c.a, "queued")
		check(t, db.Restore(ctx, together))
	})

	t.Run("an abort frees the queue", func(t *testing.T) {
		check(t, c.AbortMigration(ctx, rival, c.migrated(t, rival, c.a, "queued").ID))
		c.migrated(t, rival, c.a, "cancelled")
		c.leftAt(t, rival, inventory.Active, c.a)

		fails(t, c.AbortMigration(ctx, paused, running.ID), inventory.ErrNotFound, "not found for instance")
		check(t, c.AbortMigration(ctx, endless, running.ID))
		c.migrated(t, endless, c.a, "cancelled")
		c.leftAt(t, endless, inventory.Active, c.a)

		c.migrated(t, paused, c.a, "completed")
		c.leftAt(t, paused, inventory.Paused, c.c)
		equal(t, "failed", c.lastAction(t, paused).Failed, false)
	})

	t.Run("a policy restored too soon fails a queued migration cleanly", func(t *testing.T) {
		c.migrated(t, leader, c.a, "failed")
		c.leftAt(t, leader, inventory.Active, c.a)
		contains(t, c.cause(t, leader), "Affinity instance group policy was violated")
	})

	t.Run("a member follows the one that has landed", func(t *testing.T) {
		check(t, db.Relax(ctx, together))
		c.live(t, leader, c.c)
		c.migrated(t, leader, c.a, "completed")
		check(t, db.Restore(ctx, together))
		c.live(t, follower, "")
		c.migrated(t, follower, c.a, "completed")
		c.leftAt(t, follower, inventory.Active, c.c)
		equal(t, "guests", c.guests(t, follower), []string{c.c})
	})

	t.Run("a hypervisor's failure is only in the record", func(t *testing.T) {
		check(t, c.migration(rival, sim.AlwaysFails))
		c.live(t, rival, "")
		c.migrated(t, rival, c.a, "failed")
		c.leftAt(t, rival, inventory.Active, c.a)
		equal(t, "cause", c.cause(t, rival), "")
		raw := decode[struct{ InstanceActions []struct{ Message string } }](t, c.admin.get(t, "/servers/"+rival+"/os-instance-actions"))
		equal(t, "Nova's own flag", raw.InstanceActions[0].Message, "")
	})

	t.Run("a source that dies ends nothing until it is back", func(t *testing.T) {
		c.live(t, endless, c.b)
		c.migrated(t, endless, c.a, "running")
		c.live(t, rival, "")
		c.migrated(t, rival, c.a, "queued")
		c.live(t, doomed, c.c)
		c.migrated(t, doomed, c.a, "queued")
		c.fence(t, c.a)
		_, err := c.Uptime(ctx, nodeA)
		fails(t, err, inventory.ErrRefused, "unavailable")
		fails(t, c.ColdMigrate(ctx, pinned, ""), inventory.ErrRefused, "unavailable")
		c.live(t, pinned, "")
		contains(t, c.cause(t, pinned), "is unavailable")
		equal(t, "server", c.where(t, endless), whereabouts{inventory.Active, "migrating", c.a})

		c.evacuate(t, doomed, c.b)
		c.recorded(t, doomed, "done")
		equal(t, "the evacuated one", c.where(t, doomed), whereabouts{inventory.Active, "", c.b})
		equal(t, "its allocations", c.holders(t, doomed), []string{c.b, c.c})

		check(t, c.Restore(c.a))
		c.recorded(t, doomed, "completed")
		c.migrated(t, doomed, c.a, "queued")
		c.migrated(t, endless, c.a, "error")
		becomes(t, c, "the queued one's task", func() string { return c.server(t, rival).Task }, "")
		c.migrated(t, rival, c.a, "queued")
		equal(t, "allocations", c.holders(t, endless), []string{c.b})
		check(t, c.forceDown(t, c.a, false))
		equal(t, "uptime", must(c.Uptime(ctx, nodeA))(t), 0)
	})

	t.Run("a destination that dies fails the migration", func(t *testing.T) {
		check(t, c.migration(paused, sim.NeverEnds))
		c.live(t, paused, c.b)
		c.migrated(t, paused, c.c, "running")
		check(t, c.Crash(c.b))
		c.migrated(t, paused, c.c, "failed")
		c.leftAt(t, paused, inventory.Paused, c.c)
	})

	t.Run("a deleted server is no change", func(t *testing.T) {
		since := c.server(t, follower).UpdatedAt
		c.admin.nova(t, http.MethodDelete, "/servers/"+follower, nil).is(t, http.StatusNoContent)
		becomes(t, c, "status", func() int { return c.admin.get(t, "/servers/"+follower).status }, http.StatusNotFound)
		equal(t, "changed", slices.Contains(ids(must(c.Changed(ctx, since))(t)), follower), false)
		contains(t, string(c.admin.get(t, "/servers/detail?all_tenants=1&changes-since="+since.Format(time.RFC3339)).body), follower)
	})
}
