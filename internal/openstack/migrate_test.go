package openstack

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

func TestMigrationWritesAreSentOnce(t *testing.T) {
	f, c := onWire(t)
	f.nova("/servers/", answer(http.StatusServiceUnavailable, ""))
	ctx := t.Context()
	for _, err := range []error{
		c.LiveMigrate(ctx, "s", ""), c.LiveMigrate(ctx, "s", "b"), c.ColdMigrate(ctx, "s", ""), c.ColdMigrate(ctx, "s", "b"),
		c.ConfirmMigration(ctx, "s"), c.AbortMigration(ctx, "s", 7),
	} {
		wantError(t, err, "503")
	}
	equal(t, f.requests(), []string{
		`POST /servers/s/action [compute 2.87] {"os-migrateLive":{"host":null,"block_migration":"auto"}}`,
		`POST /servers/s/action [compute 2.87] {"os-migrateLive":{"host":"b","block_migration":"auto"}}`,
		`POST /servers/s/action [compute 2.87] {"migrate":{"host":null}}`,
		`POST /servers/s/action [compute 2.87] {"migrate":{"host":"b"}}`,
		`POST /servers/s/action [compute 2.87] {"confirmResize":null}`,
		`DELETE /servers/s/migrations/7 [compute 2.87]`,
	})
}

func TestMigrationsLeaveOutOtherTypesAndMarkOtherUsers(t *testing.T) {
	f, c := onWire(t)
	f.nova("/os-migrations", pages("migrations",
		`{"id": 5, "migration_type": "evacuation"}, {"id": 4, "migration_type": "resize"}`,
		`{"id": 3, "migration_type": "migration", "user_id": "them"}, {"id": 2, "migration_type": "live-migration", "user_id": "us"}, {"id": 1, "migration_type": "migration"}`))
	got, err := c.Migrations(t.Context(), "h", 1)
	must(t, err)
	equal(t, got, []inventory.Migration{{ID: 3, Foreign: true}, {ID: 2}})
}

func TestListingsOfServersCheckEachRow(t *testing.T) {
	f, c := onWire(t)
	row := func(id, name, state string) string {
		return fmt.Sprintf(`{"id": %q, "name": %q, "OS-EXT-STS:vm_state": %q, "OS-EXT-SRV-ATTR:host": "h",
			"os-extended-volumes:volumes_attached": [{"id": "1"}, {"id": "2"}]}`, id, name, state)
	}
	f.nova("/servers/detail", pages("servers", row("1", "a|b", "active"), row("2", "A-b", "stopped"), row("3", "c", "deleted")))
	named, err := c.ServersNamed(t.Context(), "a|b")
	must(t, err)
	equal(t, named, []inventory.Server{{ID: "1", Name: "a|b", Host: "h", State: inventory.Active, Volumes: 2}})
	changed, err := c.Changed(t.Context(), time.Date(2027, 1, 2, 4, 4, 5, 900e6, time.FixedZone("", 3600)))
	must(t, err)
	equal(t, convert(changed, func(s inventory.Server) string { return s.ID }), []string{"1", "2"})
	equal(t, []string{f.requests()[0], f.requests()[3]}, []string{
		"GET /servers/detail?all_tenants=1&name=%5Ea.b%24 [compute 2.87]",
		"GET /servers/detail?all_tenants=1&changes-since=2027-01-02T03%3A04%3A05Z&deleted=false [compute 2.87]",
	})
}

func TestLiveMigrationsAreJudgedByTheirRecords(t *testing.T) {
	const (
		flagged = `{"action": "live-migration", "message": "Error", "start_time": "2027-01-02T00:00:00"}`
		plain   = `{"action": "live-migration", "start_time": "2027-01-02T00:00:00"}`
	)
	record := func(id int, status, dest string) string {
		return fmt.Sprintf(`{"id": %d, "status": %q, "dest_compute": %q, "created_at": "2027-01-%02dT00:00:00"}`, id, status, dest, id)
	}
	for name, test := range map[string]struct {
		actions string
		records []string
		want    []bool
	}{
		"one host said no, and the next is being asked": {flagged, []string{record(2, "accepted", "")}, []bool{false}},
		"the next took it":                  {flagged, []string{record(2, "completed", "b")}, []bool{false}},
		"the hypervisor gave up":            {plain, []string{record(2, "failed", "b")}, []bool{true}},
		"the cause is not yet written":      {plain, []string{record(2, "error", "")}, []bool{false}},
		"no host":                           {flagged, []string{record(2, "error", "")}, []bool{true}},
		"a retry that has no record yet":    {plain + "," + plain, []string{record(2, "failed", "b")}, []bool{false, true}},
		"records that cannot be paired":     {flagged, []string{record(3, "running", "b"), record(2, "completed", "b")}, []bool{true}},
		"a record from before a whole page": {plain + strings.Repeat(`,{}`, latest-1), []string{record(1, "failed", "b")}, []bool{false}},
	} {
		t.Run(name, func(t *testing.T) {
			f, c := inMemory(t)
			f.nova("/servers/s/os-instance-actions", pages("instanceActions", test.actions))
			f.nova("/os-migrations", pages("migrations", strings.Join(test.records, ",")))
			actions, err := c.Actions(t.Context(), "s")
			must(t, err)
			equal(t, convert(actions[:len(test.want)], func(a inventory.Action) bool { return a.Failed }), test.want)
		})
	}
}

func TestCauseLeadsWithTheConductorsVerdict(t *testing.T) {
	f, c := inMemory(t)
	f.nova("/servers/s/os-instance-actions/r", ok(`{"instanceAction": {"events": [{"result": "Error", "details": "Wrong CPU"},
		{"result": "Error", "details": "Wrong CPU"}, {"result": "Error", "details": "No valid host was found"}]}}`))
	cause, err := c.Cause(t.Context(), "s", "r")
	must(t, err)
	equal(t, cause, "No valid host was found; Wrong CPU")
}

func TestUptime(t *testing.T) {
	const day = 24 * time.Hour
	ask := func(handler http.HandlerFunc) (time.Duration, error) {
		f, c := inMemory(t)
		f.nova("/os-hypervisors/1/uptime", handler)
		return c.Uptime(t.Context(), "1")
	}
	says := func(text string) http.HandlerFunc {
		return ok(fmt.Sprintf(`{"hypervisor": {"uptime": %q}}`, " 08:32:11 up "+text+"  load average: 0.20, 0.12, 0.14\n"))
	}
	for text, want := range map[string]time.Duration{
		"0 min,  0 user,":           0,
		"59 min,  1 user,":          59 * time.Minute,
		" 1:02,  2 users,":          62 * time.Minute,
		"23:59,":                    day - time.Minute,
		"1 day, 5 min,  1 user,":    day + 5*time.Minute,
		"1 day,  3:00,  1 user,":    day + 3*time.Hour,
		"1093 days, 18:25, 1 user,": 1093*day + 18*time.Hour + 25*time.Minute,
		"2 days  0:07,  1 user,":    2*day + 7*time.Minute,
	} {
		got, err := ask(says(text))
		must(t, err)
		equal(t, got, want)
	}
	// None of these may pass for a host that has just booted.
	for _, handler := range []http.HandlerFunc{says("???? days ??:??,"), says("3 Tage,  1:02,"), says("9999999 days, 1 min,"), ok(`{"hypervisor": {"uptime": null}}`)} {
		_, err := ask(handler)
		wantError(t, err, "not the output of uptime", inventory.ErrRefused)
	}
	_, err := ask(answer(http.StatusNotImplemented, ""))
	wantError(t, err, "501", inventory.ErrRefused)
	_, err = ask(answer(http.StatusInternalServerError, ""))
	wantError(t, err, "500")
}
