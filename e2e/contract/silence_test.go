package contract

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

// undetectedDeath shares one long wait between a host that is dead and one that has rebooted.
func undetectedDeath(t *testing.T, c *cloud) {
	ctx := t.Context()
	var idle, stopping, forgotten, revived, survivor string
	c.running(t, c.a, &idle, &stopping)
	c.running(t, c.b, &forgotten, &revived)
	c.running(t, c.c, &survivor)
	check(t, c.Crash(c.b))
	check(t, c.Restore(c.b))
	check(t, c.KillAgent(c.c))
	check(t, c.Restore(c.c))
	check(t, c.Crash(c.a))

	t.Run("Nova notices nothing at first", func(t *testing.T) {
		equal(t, "up", c.service(t, c.a).Up, true)
		equal(t, "server", c.shown(t, idle), shown{"ACTIVE", "UP"})
		check(t, c.Stop(ctx, stopping))
	})

	t.Run("disabling it blocks until the call to it times out", func(t *testing.T) {
		path, began := "/os-services/"+c.service(t, c.a).ID, time.Now()
		c.admin.nova(t, http.MethodPut, path, object{"status": "disabled"}).is(t, http.StatusOK)
		equal(t, "it blocked", time.Since(began) >= c.rpcTimeout, true)
		equal(t, "host", c.shown(t, idle).HostStatus, "MAINTENANCE")
	})

	t.Run("a change bumps updated_at but is no heartbeat", func(t *testing.T) {
		becomes(t, c, "up", func() bool { return c.service(t, c.a).Up }, false)
		before := c.service(t, c.a).UpdatedAt
		must(c.update(t, c.a, inventory.ServiceChange{Disabled: new(true)}))(t)
		equal(t, "updated_at after an update that changes nothing", c.service(t, c.a).UpdatedAt, before)
		answered := must(c.update(t, c.a, inventory.ServiceChange{Disabled: new(false)}))(t)
		after := c.service(t, c.a)
		equal(t, "later, and up", []bool{after.UpdatedAt.After(before), after.Up}, []bool{true, false})
		equal(t, "the answer's updated_at is new", answered.UpdatedAt.After(before), true)
		equal(t, "and within a second of the stored one", answered.UpdatedAt.Sub(after.UpdatedAt).Abs() <= time.Second, true)
		equal(t, "but finer", answered.UpdatedAt.Nanosecond() != 0, true)
	})

	t.Run("its servers stay active and Placement still offers it", func(t *testing.T) {
		equal(t, "server", c.shown(t, idle), shown{"ACTIVE", "UNKNOWN"})
		equal(t, "power", c.server(t, idle).Power, inventory.GuestRunning)
		equal(t, "room", c.provider(t, c.a).Free["VCPU"] > 0, true)
	})

	t.Run("a stop waits for it to return", func(t *testing.T) {
		equal(t, "server", c.where(t, stopping), whereabouts{inventory.Active, "powering-off", c.a})
		check(t, c.Restore(c.a))
		c.rests(t, stopping, inventory.Stopped, c.a)

		// The disable that timed out has waited for it too, and would keep it out of Placement for a minute.
		c.awaitHeartbeat(t, c.a)
		t.Logf("its traits hold %s: %t", disabledTrait, slices.Contains(c.provider(t, c.a).Traits, disabledTrait))
		must(c.update(t, c.a, inventory.ServiceChange{Disabled: new(false)}))(t)
		equal(t, "trait", slices.Contains(c.provider(t, c.a).Traits, disabledTrait), false)
	})

	t.Run("after a reboot Nova stops the servers in nobody's name", func(t *testing.T) {
		c.rests(t, forgotten, inventory.Stopped, c.b)
		action := c.lastAction(t, forgotten)
		equal(t, "action", []any{action.Name, action.ByUser}, []any{"stop", false})
		equal(t, "guest runs", must(c.GuestRuns(ctx, forgotten))(t), false)

		c.rests(t, revived, inventory.Stopped, c.b)
		check(t, c.HardReboot(ctx, revived))
		c.rests(t, revived, inventory.Active, c.b)
		equal(t, "guests", c.guests(t, revived), []string{c.b})
	})

	t.Run("a restart of nova-compute alone stops nothing", func(t *testing.T) {
		equal(t, "server", c.where(t, survivor), whereabouts{inventory.Active, "", c.c})
		equal(t, "guest runs", must(c.GuestRuns(ctx, survivor))(t), true)
	})
}

func busOutage(t *testing.T, c *cloud) {
	written := func(binary string) (times []string) {
		type row struct {
			At string `json:"updated_at"`
		}
		for _, s := range decode[struct{ Services []row }](t, c.admin.get(t, "/os-services?binary="+binary)).Services {
			times = append(times, s.At)
		}
		return times
	}
	check(t, c.bus(false))
	time.Sleep(c.report / 10) // for a heartbeat that had passed the bus
	hosts, scheduler := written("nova-compute"), written("nova-scheduler")
	time.Sleep(c.report + c.report/10)
	equal(t, "hosts' heartbeats", written("nova-compute"), hosts)
	equal(t, "the scheduler still reports", written("nova-scheduler")[0] > scheduler[0], true)
	check(t, c.bus(true))
	c.awaitHeartbeat(t, c.a)
}
