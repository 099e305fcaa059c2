package openstack

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

func TestServices(t *testing.T) {
	f, c := onWire(t)
	f.nova("/os-services", ok(`{"services": [
		{"id": "1", "binary": "nova-compute", "host": "a", "zone": "z", "status": "enabled", "state": "up", "disabled_reason": null, "updated_at": "2027-01-02T07:22:05.397131"},
		{"id": "2", "binary": "nova-compute", "host": "b", "status": "disabled", "state": "down", "forced_down": true, "disabled_reason": "why", "updated_at": null},
		{"binary": "nova-compute", "host": "c", "status": "UNKNOWN"},
		{"binary": "nova-conductor", "state": "up"},
		{"binary": "nova-scheduler", "status": "enabled", "state": "down"},
		{"binary": "nova-scheduler", "status": "enabled", "state": "up"},
		{"binary": "nova-scheduler", "status": "disabled", "state": "up"}]}`))
	got, err := c.Services(t.Context())
	must(t, err)
	equal(t, got, inventory.Services{SchedulersUp: 2, Compute: []inventory.Service{
		{ID: "1", Host: "a", Zone: "z", Up: true, UpdatedAt: time.Date(2027, 1, 2, 7, 22, 5, 397131000, time.UTC)},
		{ID: "2", Host: "b", Flags: inventory.Flags{ForcedDown: true, Disabled: true, DisabledReason: "why"}},
		{Host: "c", Unknown: true},
	}})
}

func TestWrites(t *testing.T) {
	f, c := onWire(t)
	f.maxVersion = "2.104"
	f.nova("/servers/", ok(""))
	f.nova("/os-services/", ok(`{"service": {"id": "1", "host": "a", "state": "down", "forced_down": true}}`))
	ctx := t.Context()
	for _, change := range []inventory.ServiceChange{
		{ForcedDown: new(true), Disabled: new(true), Reason: "why"},
		{ForcedDown: new(false), Reason: "unsent"},
		{Disabled: new(false), Reason: "unsent"},
	} {
		row, err := c.UpdateService(ctx, "1", change)
		must(t, err)
		equal(t, row, inventory.Service{ID: "1", Host: "a", Flags: inventory.Flags{ForcedDown: true}})
	}
	must(t, c.Evacuate(ctx, "s", ""))
	must(t, c.Evacuate(ctx, "s", "b"))
	must(t, c.Stop(ctx, "a/b?c"))
	must(t, c.HardReboot(ctx, "s"))
	equal(t, f.requests(), []string{
		`PUT /os-services/1 [compute 2.87] {"forced_down":true,"status":"disabled","disabled_reason":"why"}`,
		`PUT /os-services/1 [compute 2.87] {"forced_down":false}`,
		`PUT /os-services/1 [compute 2.87] {"status":"enabled"}`,
		`POST /servers/s/action [compute 2.87] {"evacuate":{}}`,
		`POST /servers/s/action [compute 2.87] {"evacuate":{"host":"b"}}`,
		`POST /servers/a%2Fb%3Fc/action [compute 2.87] {"os-stop":null}`,
		`POST /servers/s/action [compute 2.87] {"reboot":{"type":"HARD"}}`,
	})
}

// pages answers by marker. Its links point where the token must not go.
func pages(key string, rows ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.FormValue("marker"))
		fmt.Fprintf(w, `{%q: [%s]`, key, rows[n])
		if n+1 < len(rows) {
			fmt.Fprintf(w, `, "%s_links": [{"rel": "next", "href": "http://127.0.0.1:1/x?marker=%d"}]`, key, n+1)
		}
		fmt.Fprint(w, "}")
	}
}

func TestHypervisorsAndAggregates(t *testing.T) {
	f, c := onWire(t)
	f.nova("/os-hypervisors/detail", pages("hypervisors",
		`{"id": "1", "hypervisor_hostname": "a.long", "hypervisor_type": "QEMU", "host_ip": "127.0.0.2", "service": {"host": "a"}}`,
		`{"id": "2", "hypervisor_hostname": "node", "hypervisor_type": "ironic", "host_ip": null, "service": {"host": "b"}}`))
	f.nova("/os-aggregates", ok(`{"aggregates": [{"id": 1, "name": "n", "availability_zone": null, "hosts": ["a"], "metadata": {"k": "v"}}]}`))
	hypervisors, err := c.Hypervisors(t.Context())
	must(t, err)
	equal(t, hypervisors, []inventory.Hypervisor{{ID: "1", Name: "a.long", Host: "a", Address: "127.0.0.2"}, {ID: "2", Name: "node", Host: "b", Ironic: true}})
	aggregates, err := c.Aggregates(t.Context())
	must(t, err)
	equal(t, aggregates, []inventory.Aggregate{{Name: "n", Hosts: []string{"a"}, Metadata: map[string]string{"k": "v"}}})
}

func TestPagesThatRepeat(t *testing.T) {
	f, c := onWire(t)
	f.nova("/", ok(`{"hypervisors": [{}], "hypervisors_links": [{"rel": "next", "href": "?marker=1"}]}`))
	_, err := c.Hypervisors(t.Context())
	wantError(t, err, "pages repeat")
}

const (
	fullServer = `{"id": "1", "name": "web", "OS-EXT-SRV-ATTR:host": "h&1", "OS-EXT-STS:vm_state": "active", "OS-EXT-STS:task_state": "rebooting",
		"OS-EXT-STS:power_state": 1, "OS-SRV-USG:launched_at": "2027-01-01T00:00:00.000000", "locked": true, "pinned_availability_zone": "az1",
		"image": {"id": "img"}, "metadata": {"k": "v"}, "tags": ["evacuable"], "updated": "2027-01-02T03:04:05Z",
		"flavor": {"original_name": "f", "vcpus": 1, "ram": 2, "disk": 3, "ephemeral": 4, "swap": 5, "extra_specs": {"a": "b"}}}`
	volumeServer   = `{"id": "2", "OS-EXT-SRV-ATTR:host": "h&1", "OS-EXT-STS:vm_state": "building", "OS-EXT-STS:task_state": null, "OS-SRV-USG:launched_at": null, "image": ""}`
	downCellServer = `{"id": "3", "status": "UNKNOWN", "OS-EXT-STS:power_state": 0}`
	otherServer    = `{"id": "4", "OS-EXT-SRV-ATTR:host": "h10", "OS-EXT-STS:vm_state": "active"}`
	tenantsView    = `{"id": "5", "OS-EXT-STS:vm_state": "active"}`
)

func TestServersOn(t *testing.T) {
	f, c := onWire(t)
	f.nova("/servers/detail", pages("servers", fullServer+","+downCellServer, otherServer+","+volumeServer))
	got, err := c.ServersOn(t.Context(), "h&1")
	must(t, err)
	equal(t, got, []inventory.Server{{
		ID: "1", Name: "web", Host: "h&1", State: inventory.Active, Task: "rebooting", Power: inventory.GuestRunning, Launched: true, Locked: true,
		PinnedZone: "az1", ImageID: "img", Metadata: map[string]string{"k": "v"}, Tags: []string{"evacuable"}, UpdatedAt: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC),
		Flavor: inventory.Flavor{Name: "f", VCPUs: 1, RAMMiB: 2, RootGiB: 3, EphemeralGB: 4, SwapMiB: 5, Specs: map[string]string{"a": "b"}},
	}, {ID: "2", Host: "h&1", State: "building"}})
	equal(t, f.requests(), []string{
		"GET /servers/detail?all_tenants=1&host=h%261 [compute 2.87]",
		"GET /servers/detail?all_tenants=1&host=h%261&marker=1 [compute 2.87]",
	})
}

func TestServerThatCannotBeSeen(t *testing.T) {
	f, c := onWire(t)
	f.nova("/servers/3", ok(`{"server": `+downCellServer+`}`))
	f.nova("/servers/5", ok(`{"server": `+tenantsView+`}`))
	f.nova("/servers/shelved", ok(`{"server": {"OS-EXT-SRV-ATTR:host": null, "OS-EXT-STS:vm_state": "shelved_offloaded"}}`))
	f.nova("/servers/detail", pages("servers", tenantsView))
	_, err := c.Server(t.Context(), "3")
	wantError(t, err, "its cell does not answer")
	_, err = c.Server(t.Context(), "5")
	wantError(t, err, "admin role", inventory.ErrDenied)
	_, err = c.ServersOn(t.Context(), "h")
	wantError(t, err, "admin role", inventory.ErrDenied)
	_, err = c.Server(t.Context(), "shelved")
	must(t, err)
}

func TestServerMicroversion(t *testing.T) {
	for _, c := range []struct{ document, worker, want string }{
		{"2.93", "2.93", "2.87"},
		{"2.96", "2.96", "2.96"},
		{"2.104", "2.104", "2.96"},
		{"2.104", "2.93", "2.96 2.87"}, // mid-upgrade
		{"", "2.104", "2.87"},
	} {
		f, client := onWire(t)
		f.maxVersion = c.document
		var asked []string
		f.nova("/servers/1", func(w http.ResponseWriter, r *http.Request) {
			version := strings.TrimPrefix(r.Header.Get("OpenStack-API-Version"), "compute ")
			if asked = append(asked, version); c.worker == "2.93" && version == "2.96" {
				w.WriteHeader(http.StatusNotAcceptable)
			}
			fmt.Fprint(w, `{"server": `+fullServer+`}`)
		})
		_, err := client.Server(t.Context(), "1")
		must(t, err)
		equal(t, strings.Join(asked, " "), c.want)
	}
}

func TestGuestRuns(t *testing.T) {
	f, c := onWire(t)
	f.nova("/servers/running/diagnostics", ok(`{"state": "running"}`))
	f.nova("/servers/stopped/diagnostics", answer(409, `{"conflictingRequest": {}}`))
	f.nova("/servers/deleted/diagnostics", answer(404, `{"itemNotFound": {}}`))
	f.nova("/servers/silent/diagnostics", answer(500, `{"computeFault": {}}`))
	for id, want := range map[string]bool{"running": true, "stopped": false} {
		runs, err := c.GuestRuns(t.Context(), id)
		must(t, err)
		equal(t, runs, want)
	}
	_, err := c.GuestRuns(t.Context(), "deleted")
	wantError(t, err, "404", inventory.ErrNotFound)
	_, err = c.GuestRuns(t.Context(), "silent")
	wantError(t, err, "500")
}

func TestActionsAndCause(t *testing.T) {
	f, c := onWire(t)
	f.nova("/servers/s/os-instance-actions", ok(`{"instanceActions": [
		{"action": "evacuate", "request_id": "r2", "user_id": "u", "message": "Error", "start_time": "2027-01-02T03:04:05.000000"},
		{"action": "stop", "request_id": "r1", "user_id": null, "message": null, "start_time": "2027-01-01T03:04:05.000000"}]}`))
	f.nova("/servers/s/os-instance-actions/r2", ok(`{"instanceAction": {"events": [
		{"result": "Success", "details": null}, {"result": "Error", "details": "No valid host.\nNone."}]}}`))
	f.nova("/servers/s/os-instance-actions/r1", ok(`{"instanceAction": {"events": [{"result": "Error"}]}}`))
	actions, err := c.Actions(t.Context(), "s")
	must(t, err)
	equal(t, actions, []inventory.Action{
		{Name: "evacuate", RequestID: "r2", ByUser: true, Failed: true, At: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)},
		{Name: "stop", RequestID: "r1", At: time.Date(2027, 1, 1, 3, 4, 5, 0, time.UTC)},
	})
	for request, want := range map[string]string{"r2": "No valid host. None.", "r1": ""} {
		cause, err := c.Cause(t.Context(), "s", request)
		must(t, err)
		equal(t, cause, want)
	}
}

func TestEvacuationsStopAtTheFirstOldPage(t *testing.T) {
	for after, want := range map[int64]struct {
		ids   []int64
		pages int
	}{9: {nil, 1}, 7: {[]int64{9, 8}, 1}, 5: {[]int64{9, 8, 7, 6}, 2}, 0: {[]int64{9, 8, 7, 6, 5, 4, 3}, 3}} {
		f, c := onWire(t)
		// One API node's clock is behind, which puts 6 after 5.
		f.nova("/os-migrations", pages("migrations", `{"id": 9}, {"id": 8}, {"id": 7}`, `{"id": 5}, {"id": 6}, {"id": 4}`, `{"id": 3}`))
		got, err := c.Evacuations(t.Context(), "h", after)
		must(t, err)
		equal(t, convert(got, func(m inventory.Migration) int64 { return m.ID }), want.ids)
		equal(t, f.requests(), []string{
			"GET /os-migrations?limit=50&migration_type=evacuation&source_compute=h [compute 2.87]",
			"GET /os-migrations?marker=1&migration_type=evacuation&source_compute=h [compute 2.87]",
			"GET /os-migrations?marker=2&migration_type=evacuation&source_compute=h [compute 2.87]",
		}[:want.pages])
	}
}

func TestGroupsPageByOffset(t *testing.T) {
	rows := []string{
		`{"id": "1", "name": "n", "policy": "anti-affinity", "rules": {}, "members": ["s"]}`,
		`{"id": "2", "policy": "anti-affinity", "rules": {"max_server_per_host": 3}}`,
		`{"id": "3", "policy": "anti-affinity", "rules": {"max_server_per_host": "2"}}`,
		`{"id": "4", "policy": "affinity", "rules": {"max_server_per_host": 2}}`,
	}
	f, c := onWire(t)
	f.nova("/os-server-groups", func(w http.ResponseWriter, r *http.Request) {
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		fmt.Fprintf(w, `{"server_groups": [%s]}`, strings.Join(rows[offset:min(offset+3, len(rows))], ","))
	})
	got, err := c.Groups(t.Context())
	must(t, err)
	equal(t, got, []inventory.Group{
		{ID: "1", Name: "n", Policy: inventory.AntiAffinity, MaxPerHost: 1, Members: []string{"s"}},
		{ID: "2", Policy: inventory.AntiAffinity, MaxPerHost: 3},
		{ID: "3", Policy: inventory.AntiAffinity, MaxPerHost: 2},
		{ID: "4", Policy: inventory.Affinity},
	})
	equal(t, f.requests()[0], "GET /os-server-groups?all_projects=1&offset=0 [compute 2.87]")
}

func TestPlacement(t *testing.T) {
	f, c := onWire(t)
	f.serve("/placement/allocation_candidates", ok(`{"allocation_requests": [], "provider_summaries": {
		"gpu1": {"root_provider_uuid": "a", "resources": {"VGPU": {"capacity": 4, "used": 1}}, "traits": ["GPU"]},
		"gpu2": {"root_provider_uuid": "a", "resources": {"VGPU": {"capacity": 4, "used": 0}}, "traits": ["GPU"]},
		"a": {"root_provider_uuid": "a", "resources": {"MEMORY_MB": {"capacity": 100, "used": 30}}, "traits": ["AVX"]},
		"b": {"root_provider_uuid": "b", "resources": {"VCPU": {"capacity": 8, "used": 9}}, "traits": []}}}`))
	f.serve("/placement/allocations/s", ok(`{"allocations": {"b": {"resources": {"VCPU": 1}}, "a": {}}, "project_id": "p"}`))
	providers, err := c.Providers(t.Context())
	must(t, err)
	equal(t, providers, []inventory.Provider{
		{ID: "a", Free: inventory.Resources{"MEMORY_MB": 70, "VGPU": 7}, Traits: []string{"AVX", "GPU"}},
		{ID: "b", Free: inventory.Resources{"VCPU": -1}},
	})
	held, err := c.Allocations(t.Context(), "s")
	must(t, err)
	equal(t, held, []string{"a", "b"})
	equal(t, f.requests()[0], "GET /placement/allocation_candidates?resources=MEMORY_MB%3A1 [placement 1.29]")
}

func TestImage(t *testing.T) {
	f, c := onWire(t)
	f.serve("/image/v2/images/i", ok(`{"id": "i", "tags": ["t"], "evacuable": "true", "size": 1, "checksum": null, "protected": false}`))
	f.serve("/image/v2/images/gone", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Openstack-Request-Id", "req-1")
		answer(404, `{"message": "No image found<br /><br />\n\n\n", "code": "404 Not Found", "title": "Not Found"}`)(w, r)
	})
	got, err := c.Image(t.Context(), "i")
	must(t, err)
	equal(t, got, inventory.Image{ID: "i", Tags: []string{"t"}, Properties: map[string]string{"id": "i", "evacuable": "true"}})
	_, err = c.Image(t.Context(), "gone")
	wantError(t, err, "Glance answered 404 Not Found: No image found", inventory.ErrNotFound)
}
