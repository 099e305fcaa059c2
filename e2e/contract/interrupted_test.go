package contract

import (
	"testing"

	"lifeboat/internal/compute/inventory"
)

func interruptedMoves(t *testing.T, c *cloud) {
	var midway, resent, patient, thawed, orphan string
	c.running(t, c.a, &midway, &resent, &patient, &thawed, &orphan)
	check(t, c.SetSpawn(midway, c.slowSpawn, false))
	c.fence(t, c.a)

	t.Run("a dead destination ends nothing", func(t *testing.T) {
		c.evacuate(t, midway, c.b)
		c.reaches(t, midway, whereabouts{inventory.Active, "rebuild_spawning", c.a})
		check(t, c.Crash(c.b))
		// It still counts as up, so the scheduler takes it.
		for _, id := range []string{resent, patient} {
			c.evacuate(t, id, c.b)
			becomes(t, c, "allocations", func() []string { return c.holders(t, id) }, []string{c.a, c.b})
			c.recorded(t, id, "accepted")
			equal(t, "the named host shows at once", c.records(t, id)[0].Dest, c.b)
			equal(t, "claimed", c.records(t, id)[0].Claimed(), false)
			becomes(t, c, "dispatched", func() bool {
				return must(c.Dispatched(t.Context(), id, c.lastAction(t, id).RequestID))(t)
			}, true)
		}
		c.recorded(t, midway, "pre-migrating")
		changed := decode[struct{ Migrations []object }](t, c.admin.get(t, "/os-migrations?changes-since=2020-01-01T00:00:00Z&instance_uuid="+resent))
		equal(t, "accepted records that changes-since shows", len(changed.Migrations), 0)
		check(t, c.forceDown(t, c.b, true))
	})

	t.Run("a resend takes the first accepted record", func(t *testing.T) {
		c.evacuate(t, resent, c.c)
		c.recorded(t, resent, "done", "accepted")
		equal(t, "server", c.where(t, resent), whereabouts{inventory.Active, "", c.c})
		equal(t, "allocations", c.holders(t, resent), []string{c.a, c.b, c.c})

		c.evacuate(t, midway, c.c)
		c.recorded(t, midway, "pre-migrating", "done")
	})

	t.Run("a destination that returns obeys what waited for it", func(t *testing.T) {
		check(t, c.Restore(c.b))
		c.recorded(t, patient, "done")
		equal(t, "server", c.where(t, patient), whereabouts{inventory.Active, "", c.b})

		// The stale request fails, and takes the healthy server and its record with it.
		c.recorded(t, resent, "failed", "accepted")
		c.reaches(t, resent, whereabouts{inventory.Error, "rebuilding", c.c})
		equal(t, "power", c.server(t, resent).Power, inventory.GuestUnknown)
		equal(t, "guests", c.guests(t, resent), []string{c.c})
		equal(t, "allocations", c.holders(t, resent), []string{c.a, c.c})
	})

	t.Run("a hung destination goes on when it thaws", func(t *testing.T) {
		c.awaitHeartbeat(t, c.c)
		check(t, c.Hang(c.c))
		c.evacuate(t, thawed, c.c)
		becomes(t, c, "allocations", func() []string { return c.holders(t, thawed) }, []string{c.a, c.c})
		check(t, c.Restore(c.c))
		c.recorded(t, thawed, "done")
	})

	t.Run("a source that starts too soon abandons the server", func(t *testing.T) {
		check(t, c.KillAgent(c.c))
		c.evacuate(t, orphan, c.c)
		becomes(t, c, "allocations", func() []string { return c.holders(t, orphan) }, []string{c.a, c.c})
		check(t, c.Restore(c.a))
		c.recorded(t, orphan, "completed")
		equal(t, "server", c.where(t, orphan), whereabouts{inventory.Active, "rebuilding", c.a})
		equal(t, "allocations", c.holders(t, orphan), []string{c.c})
	})

	t.Run("a start completes one record of each server", func(t *testing.T) {
		c.recorded(t, midway, "pre-migrating", "completed")
		c.recorded(t, resent, "failed", "completed")
	})

	t.Run("a move that lands after that start needs another", func(t *testing.T) {
		check(t, c.Restore(c.c))
		c.recorded(t, orphan, "done")
		fails(t, c.forceDown(t, c.a, false), inventory.ErrRefused, "`done` evacuation")
	})
}
