package contract

import (
	"net/http"
	"slices"
	"testing"

	"lifeboat/internal/compute/inventory"
)

func evacuation(t *testing.T, c *cloud) {
	ctx := t.Context()
	var plain, stopped, homeless, paused, broken, doubled, deleted, interrupted string
	c.running(t, c.a, &plain, &stopped, &homeless, &paused, &broken, &doubled, &deleted, &interrupted)
	apart := c.group(t, object{"policy": "anti-affinity", "rules": object{"max_server_per_host": 2}})
	together := c.group(t, object{"policy": "affinity"})
	pinned := c.boot(t, c.a, "", object{"availability_zone": "az1"})
	resident, winner, loser := c.boot(t, c.c, apart, nil), c.boot(t, c.a, apart, nil), c.boot(t, c.a, apart, nil)
	bound, fellow := c.boot(t, c.a, together, nil), c.boot(t, c.a, together, nil)
	c.admin.act(t, plain, "lock", nil).is(t, http.StatusAccepted)
	c.admin.act(t, paused, "pause", nil).is(t, http.StatusAccepted)
	check(t, c.Stop(ctx, stopped))
	check(t, c.Stop(ctx, homeless))
	for _, id := range []string{pinned, winner, loser, bound, fellow} {
		c.rests(t, id, inventory.Active, c.a)
	}
	c.rests(t, resident, inventory.Active, c.c)
	c.rests(t, paused, "paused", c.a)
	c.rests(t, stopped, inventory.Stopped, c.a)
	c.rests(t, homeless, inventory.Stopped, c.a)
	check(t, c.SetSpawn(broken, 0, true))
	check(t, c.SetSpawn(doubled, c.slowSpawn, false))
	check(t, c.SetSpawn(winner, c.slowSpawn, false))

	check(t, c.Crash(c.a))
	// With forced_down in the same request, disabling does not wait for the host.
	must(c.update(t, c.a, inventory.ServiceChange{ForcedDown: new(true), Disabled: new(true), Reason: "fenced"}))(t)
	equal(t, "server", c.shown(t, plain), shown{"ACTIVE", "DOWN"})
	equal(t, "trait", slices.Contains(c.provider(t, c.a).Traits, disabledTrait), false)

	t.Run("refusals", func(t *testing.T) {
		fails(t, c.Evacuate(ctx, plain, c.a), inventory.ErrRefused, "same one")
		fails(t, c.Evacuate(ctx, plain, "nowhere"), inventory.ErrNotFound, "nowhere")
		fails(t, c.Evacuate(ctx, paused, ""), inventory.ErrRefused, "vm_state paused")
		c.admin.act(t, plain, "evacuate", object{"onSharedStorage": true}).is(t, http.StatusBadRequest)
		c.admin.act(t, plain, "evacuate", object{"host": c.b, "force": true}).is(t, http.StatusBadRequest)
		equal(t, "records", len(c.records(t, plain)), 0)
	})

	t.Run("a locked server moves, and is counted on both hosts", func(t *testing.T) {
		c.evacuate(t, plain, "")
		c.recorded(t, plain, "done")
		dest := c.records(t, plain)[0].Dest
		equal(t, "server", c.where(t, plain), whereabouts{inventory.Active, "", dest})
		equal(t, "locked", c.server(t, plain).Locked, true)
		equal(t, "guests", c.guests(t, plain), []string{dest})
		equal(t, "allocations", c.holders(t, plain), []string{c.a, dest})
		action := c.lastAction(t, plain)
		equal(t, "action", []any{action.Name, action.ByUser, action.Failed}, []any{"evacuate", true, false})
		fails(t, c.forceDown(t, c.a, false), inventory.ErrRefused, "`done` evacuation")
	})

	t.Run("a second request is a second rebuild", func(t *testing.T) {
		c.evacuate(t, doubled, c.b)
		c.reaches(t, doubled, whereabouts{inventory.Active, "rebuild_spawning", c.a})
		equal(t, "status", c.shown(t, doubled).Status, "REBUILD")
		c.recorded(t, doubled, "pre-migrating")
		c.evacuate(t, doubled, c.c)
		c.recorded(t, doubled, "pre-migrating", "pre-migrating")
	})

	t.Run("a group member on its way shuts out another", func(t *testing.T) {
		groups := must(c.Groups(ctx))(t)
		g := groups[slices.IndexFunc(groups, func(g inventory.Group) bool { return g.ID == apart })]
		equal(t, "group", []any{g.Policy, g.MaxPerHost, len(g.Members)}, []any{inventory.AntiAffinity, 2, 3})
		c.evacuate(t, winner, c.c)
		c.reaches(t, winner, whereabouts{inventory.Active, "rebuild_spawning", c.a})
		// The scheduler refuses only if the same worker placed the first; else the destination does.
		c.evacuate(t, loser, c.c)
		c.rests(t, loser, inventory.Error, c.a)
		first := c.records(t, loser)[0]
		equal(t, "refused", first.Failed(), true)
		c.force(t, loser, c.c)
		c.recorded(t, loser, first.Status, "failed")
		contains(t, c.cause(t, loser), "Anti-affinity instance group policy was violated")
	})

	t.Run("stopped stays stopped", func(t *testing.T) {
		c.evacuate(t, stopped, c.b)
		c.rests(t, stopped, inventory.Stopped, c.b)
		equal(t, "guests", c.guests(t, stopped), nil)
	})

	t.Run("no valid host is an error, after which a stopped server starts", func(t *testing.T) {
		must(c.update(t, c.b, inventory.ServiceChange{Disabled: new(true)}))(t)
		c.evacuate(t, homeless, c.b)
		c.recorded(t, homeless, "error")
		c.rests(t, homeless, inventory.Error, c.a)
		must(c.update(t, c.b, inventory.ServiceChange{Disabled: new(false)}))(t)
		equal(t, "power", c.server(t, homeless).Power, inventory.GuestShutdown)
		contains(t, c.cause(t, homeless), "No valid host")
		c.evacuate(t, homeless, c.b)
		c.recorded(t, homeless, "error", "done")
		equal(t, "server", c.where(t, homeless), whereabouts{inventory.Active, "", c.b})
	})

	t.Run("a spawn fails after the 200", func(t *testing.T) {
		c.evacuate(t, broken, c.b)
		c.recorded(t, broken, "failed")
		c.rests(t, broken, inventory.Error, c.a)
		equal(t, "power", c.server(t, broken).Power, inventory.GuestUnknown)
		equal(t, "allocations", c.holders(t, broken), []string{c.a})
		contains(t, c.cause(t, broken), "told to fail this spawn")
	})

	t.Run("a reset state lets a paused server move", func(t *testing.T) {
		c.admin.act(t, paused, "os-resetState", object{"state": "error"}).is(t, http.StatusAccepted)
		c.evacuate(t, paused, c.b)
		c.rests(t, paused, inventory.Active, c.b)
	})

	t.Run("a pending stop is wiped out", func(t *testing.T) {
		check(t, c.Stop(ctx, interrupted))
		c.evacuate(t, interrupted, c.b)
		c.rests(t, interrupted, inventory.Active, c.b)
	})

	t.Run("a pin binds a named host, but not a forced one", func(t *testing.T) {
		equal(t, "the host is in another zone", c.service(t, c.c).Zone != "az1", true)
		c.evacuate(t, pinned, c.c)
		c.recorded(t, pinned, "error")
		c.rests(t, pinned, inventory.Error, c.a)
		c.force(t, pinned, c.c)
		c.rests(t, pinned, inventory.Active, c.c)
	})

	t.Run("an affinity group cannot leave, even by force", func(t *testing.T) {
		c.evacuate(t, bound, "")
		c.recorded(t, bound, "error")
		c.force(t, fellow, c.b)
		c.recorded(t, fellow, "failed")
		contains(t, c.cause(t, fellow), "Affinity instance group policy was violated")
	})

	t.Run("a delete needs no host", func(t *testing.T) {
		c.admin.nova(t, http.MethodDelete, "/servers/"+deleted, nil).is(t, http.StatusNoContent)
		fails(t, c.Evacuate(ctx, deleted, ""), inventory.ErrNotFound, "could not be found")
		equal(t, "allocations", c.holders(t, deleted), nil)
	})

	t.Run("the two rebuilds leave two guests and an error", func(t *testing.T) {
		c.recorded(t, doubled, "done", "failed")
		c.rests(t, doubled, inventory.Error, c.b)
		equal(t, "guests", c.guests(t, doubled), []string{c.b, c.c})
		c.recorded(t, winner, "done")
	})

	t.Run("a start of the source cleans up before it reports", func(t *testing.T) {
		check(t, c.Restore(c.a))
		c.awaitHeartbeat(t, c.a)
		equal(t, "up while forced down", c.service(t, c.a).Up, false)
		equal(t, "record", c.records(t, plain)[0].Status, "completed")
		equal(t, "allocations", c.holders(t, stopped), []string{c.b})
		equal(t, "trait", slices.Contains(c.provider(t, c.a).Traits, disabledTrait), true)
		equal(t, "the server whose stop had waited here", c.where(t, interrupted), whereabouts{inventory.Active, "", c.b})
		check(t, c.forceDown(t, c.a, false))
		equal(t, "up", c.service(t, c.a).Up, true)

		check(t, c.HardReboot(ctx, bound))
		c.rests(t, bound, inventory.Active, c.a)
		equal(t, "guest runs", must(c.GuestRuns(ctx, bound))(t), true)
	})
}
