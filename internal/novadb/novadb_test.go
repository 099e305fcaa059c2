package novadb

import (
	"database/sql"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
)

var _ compute.GroupDatabase = (*DB)(nil)

const password = "hunter2 @/?'"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, meaning error, text string) {
	t.Helper()
	if !errors.Is(err, meaning) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %v, want %q, meaning %q", err, text, meaning)
	}
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]Address{
		"mysql://lb@db.site/nova_api":             {"lb", "db.site:3306", "nova_api"},
		"MySQL+pymysql://lb@[::1]:3307/nova_api/": {"lb", "[::1]:3307", "nova_api"},
		"mysql://lb:hunter2@db/nova_api":          {},
		"mysql://lb:hunter#2@db/nova_api":         {},
		"mysql://lb@db/nova_api?password=hunter2": {},
		"lb:hunter2@tcp(db)/nova_api":             {},
		"postgresql://lb@db/nova_api":             {},
		"mysql://db/nova_api":                     {},
		"mysql://lb@/nova_api":                    {},
		"mysql://lb@db:70000/nova_api":            {},
		"mysql://lb@db":                           {},
		"mysql://l'b@db/nova_api":                 {},
	} {
		got, err := ParseAddress(text)
		if got != want || (err == nil) != (want != Address{}) || err != nil && strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
}

func TestDocsAndLabGiveTheGrantsThatErrorsAskFor(t *testing.T) {
	want := strings.Join(Address{User: "lifeboat", Database: "nova_api"}.Grants(), "\n") + "\n"
	for _, path := range []string{"../../docs/server-groups.md", "../../lab/grants.sql"} {
		data, err := os.ReadFile(path)
		must(t, err)
		if !strings.Contains(string(data), want) || strings.Count(string(data), "\nGRANT ") > 2 {
			t.Errorf("%s does not grant exactly:\n%s", path, want)
		}
	}
}

func TestGrantsQuoteANameThatSQLWouldSplit(t *testing.T) {
	for _, name := range []string{"nova-api", "nova.api"} {
		for _, grant := range (Address{User: "lifeboat", Database: name}).Grants() {
			if !strings.Contains(grant, " ON `"+name+"`.instance_group") {
				t.Error(grant)
			}
		}
	}
}

func TestRelaxingIsUndoneExactly(t *testing.T) {
	parse := func(r row) group {
		g, err := r.parse("id")
		must(t, err)
		return g
	}
	for _, rules := range []sql.NullString{{}, text(""), text("{}"), text(`{"max_server_per_host": "2"}`), text(`{"max_server_per_host": 3, "x": "\\<"}`)} {
		for hard, soft := range softTwin {
			before := row{text("web"), text(string(hard)), rules}
			relaxed := parse(parse(before).relax())
			if !relaxed.relaxed() || relaxed.spec() != (inventory.GroupSpec{Name: "web", Policy: soft}) || relaxed.relax() != relaxed.row || relaxed.original() != before {
				t.Errorf("%+v is relaxed to %+v", before, relaxed.row)
			}
			relaxed.policy = before.policy // as an administrator might, by hand
			if relaxed.relaxed() || relaxed.original() != relaxed.row {
				t.Errorf("%+v still counts as relaxed", relaxed.row)
			}
			if own := parse(row{before.name, text(string(soft)), rules}); own.relax() != own.row || own.original() != own.row {
				t.Errorf("%+v is not left alone", own.row)
			}
		}
	}
}

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String()
}

func TestADatabaseThatIsDownFailsOnlyItsCalls(t *testing.T) {
	db, err := Open(Address{"lb", freeAddress(t), "nova_api"}, password, nil)
	must(t, err)
	defer db.Close()
	wantError(t, db.Relax(t.Context(), "id"), inventory.ErrNotSent, "check that it runs")
}
