package contract

import (
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

const (
	unknownID     = "00000000-0000-4000-8000-000000000000"
	disabledTrait = "COMPUTE_STATUS_DISABLED"
)

func healthyCloud(t *testing.T, c *cloud) {
	ctx := t.Context()
	before := c.provider(t, c.a).Free
	first := c.boot(t, c.a, "", object{"metadata": object{"role": "db"}, "tags": []string{"evacuable"}})
	c.rests(t, first, inventory.Active, c.a)
	time.Sleep(time.Second) // Nova orders servers of the same second by their IDs
	var second string
	c.running(t, c.a, &second)

	t.Run("hosts", func(t *testing.T) {
		equal(t, "schedulers", must(c.Services(ctx))(t).SchedulersUp, 1)
		s := c.service(t, c.a)
		equal(t, "service", []any{s.Up, s.Zone, s.Flags}, []any{true, "az1", inventory.Flags{}})
		for _, h := range must(c.Hypervisors(ctx))(t) {
			must(netip.ParseAddr(h.Address))(t)
			equal(t, "ironic", h.Ironic, false)
		}
		marks := map[string]string{}
		for _, a := range must(c.Aggregates(ctx))(t) {
			if slices.Contains(a.Hosts, c.a) {
				marks[a.Zone] = a.Metadata["evacuable"]
			}
		}
		equal(t, "aggregates' marks by zone", marks, map[string]string{"az1": "", "": "true"})
	})

	t.Run("a server, its image and its room", func(t *testing.T) {
		s := c.server(t, first)
		equal(t, "server", []any{s.Power, s.Launched, s.ImageID, s.Metadata, s.Tags, s.Flavor.Name, s.Flavor.Specs["evacuable"]},
			[]any{inventory.GuestRunning, true, c.image, map[string]string{"role": "db"}, []string{"evacuable"}, "small-ha", "true"})
		equal(t, "image tags", must(c.Image(ctx, s.ImageID))(t).Tags, []string{"evacuable"})
		equal(t, "allocations", c.holders(t, first), []string{c.a})
		after := c.provider(t, c.a).Free
		for class, each := range map[string]int64{"VCPU": s.Flavor.VCPUs, "MEMORY_MB": s.Flavor.RAMMiB, "DISK_GB": s.Flavor.RootGiB} {
			equal(t, class+" taken", before[class]-after[class], 2*each)
		}
	})

	t.Run("what does not exist", func(t *testing.T) {
		_, err := c.Server(ctx, unknownID)
		fails(t, err, inventory.ErrNotFound, "could not be found")
		_, err = c.Image(ctx, unknownID)
		fails(t, err, inventory.ErrNotFound, "No image found")
		_, err = c.UpdateService(ctx, unknownID, inventory.ServiceChange{ForcedDown: new(true)})
		fails(t, err, inventory.ErrNotFound, "could not be found")
		equal(t, "allocations", len(must(c.Allocations(ctx, unknownID))(t)), 0)
		equal(t, "servers of an unknown host", len(must(c.ServersOn(ctx, "compute"))(t)), 0)
		c.admin.at(t, "2.94", http.MethodGet, "/os-services", nil).is(t, http.StatusNotAcceptable)
		c.tenant.get(t, "/os-services").is(t, http.StatusForbidden)
		api{"stale", c.admin.endpoints}.get(t, "/os-services").is(t, http.StatusUnauthorized)
	})

	t.Run("pages are newest first, and a full one links on", func(t *testing.T) {
		path := "/servers/detail?all_tenants=1&limit=1&host=" + c.a
		marker := ""
		for _, want := range [][]string{{second}, {first}, nil} {
			page := decode[struct {
				Servers []struct{ ID string }
				Links   []struct{ Rel string } `json:"servers_links"`
			}](t, c.admin.get(t, path+marker))
			var ids []string
			for _, s := range page.Servers {
				ids, marker = append(ids, s.ID), "&marker="+s.ID
			}
			equal(t, "page", ids, want)
			equal(t, "links", len(page.Links), len(want))
		}
		c.admin.get(t, path+"&marker="+unknownID).is(t, http.StatusBadRequest)
	})

	t.Run("the source must be down", func(t *testing.T) {
		fails(t, c.Evacuate(ctx, first, ""), inventory.ErrRefused, "still in use")
	})

	t.Run("the scheduler spreads, and a lock binds only the tenant", func(t *testing.T) {
		id := c.boot(t, "", "", nil)
		becomes(t, c, "state", func() inventory.State { return c.server(t, id).State }, inventory.Active)
		host := c.server(t, id).Host
		equal(t, "it went to the fullest host", host == c.a, false)

		c.tenant.act(t, id, "lock", nil).is(t, http.StatusAccepted)
		c.tenant.act(t, id, "os-stop", nil).is(t, http.StatusConflict)
		check(t, c.Stop(ctx, id))
		c.rests(t, id, inventory.Stopped, host)
		s, action := c.server(t, id), c.lastAction(t, id)
		equal(t, "stopped", []any{s.Locked, s.Power, action.Name, action.ByUser}, []any{true, inventory.GuestShutdown, "stop", true})
		equal(t, "guest runs", must(c.GuestRuns(ctx, id))(t), false)
		fails(t, c.Stop(ctx, id), inventory.ErrRefused, "vm_state stopped")

		check(t, c.Start(ctx, id))
		c.rests(t, id, inventory.Active, host)
		equal(t, "guest runs", must(c.GuestRuns(ctx, id))(t), true)
		fails(t, c.Start(ctx, id), inventory.ErrRefused, "vm_state active")
	})

	t.Run("disabling", func(t *testing.T) {
		s := must(c.update(t, c.b, inventory.ServiceChange{Disabled: new(true), Reason: "fan"}))(t)
		equal(t, "flags", s.Flags, inventory.Flags{Disabled: true, DisabledReason: "fan"})
		equal(t, "trait", slices.Contains(c.provider(t, c.b).Traits, disabledTrait), true)
		path := "/os-services/" + s.ID
		c.admin.nova(t, http.MethodPut, path, object{"disabled_reason": "alone"}).is(t, http.StatusBadRequest)
		c.admin.nova(t, http.MethodPut, path, object{"status": "enabled", "disabled_reason": "x"}).is(t, http.StatusBadRequest)

		s = must(c.update(t, c.b, inventory.ServiceChange{Disabled: new(true)}))(t)
		equal(t, "flags after a disable with no reason", s.Flags, inventory.Flags{Disabled: true})
		s = must(c.update(t, c.b, inventory.ServiceChange{Disabled: new(false)}))(t)
		equal(t, "flags", s.Flags, inventory.Flags{})
		equal(t, "trait", slices.Contains(c.provider(t, c.b).Traits, disabledTrait), false)
	})
}
