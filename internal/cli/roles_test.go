package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// handovers is a provision role with set answers.
type handovers struct {
	role.Role
	history []role.Incident
}

func (handovers) Status(context.Context) (provision.Status, error) {
	return provision.Status{Address: "127.0.0.3/8"}, nil
}

func (h handovers) Incidents(context.Context) ([]role.Incident, error) { return h.history, nil }

// serveRoles returns a way to run commands against the roles.
func serveRoles(t *testing.T, roles api.Roles) func(args ...string) string {
	socket := apitest.SocketPath(t)
	l, err := api.Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	s := api.NewServer(roles.Handler())
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
	path := filepath.Join(t.TempDir(), "lifeboat.yaml")
	if err := os.WriteFile(path, []byte("socket: "+socket), 0o600); err != nil {
		t.Fatal(err)
	}
	return func(args ...string) string {
		var out bytes.Buffer
		code := Main(append(args, "-c", path), nil, &out, &out)
		return fmt.Sprint(&out, "exit ", code)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func TestIncidentsOfAllRolesShareOneList(t *testing.T) {
	run := serveRoles(t, api.Roles{Compute: api.ComputeRoutes(troubled()), Provision: handovers{history: []role.Incident{{
		ID: "h-7", Role: role.Provision, Subject: "127.0.0.3/8", Opened: ago(200), Closed: ago(199.75), Outcome: "held by n2",
		Steps: []role.Step{{At: ago(199.75), Reason: reason.New("claimed", "claimed\nit")}},
	}}}})
	list := run("incidents")
	if !regexp.MustCompile(`\ni-2 +compute .*\nh-7 +provision +127.0.0.3/8 .* 250ms +held by n2\ni-1 `).MatchString(list) {
		t.Errorf("got:\n%s", list)
	}
	wantText(t, run("incidents", "H-7"), "Incident h-7: provision 127.0.0.3/8, held by n2\n", "02:56:40    +0.250s  claimed\\nit\nexit 0")
	wantText(t, run("incidents", "127"), "no incident has", "exit 1")
}

func TestADaemonWithoutCompute(t *testing.T) {
	run := serveRoles(t, api.Roles{Provision: handovers{}})
	wantText(t, run("status"), "127.0.0.3/8", "exit 0")
	wantText(t, run("pause"), "does not run the compute role", "exit 1")
}

func TestAReplicaWithoutALeaderStillShowsWhatItKnows(t *testing.T) {
	run := serveRoles(t, api.Roles{
		Compute:   http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { api.Unavailable(w, errors.New("the store is down")) }),
		Provision: handovers{},
		Daemon:    func(s *api.Status) { s.Replica = &api.Replica{Node: "ctl-2"} },
	})
	wantText(t, run("status"), "Replica ctl-2 knows of NO leader\nWarning: the store is down [no-leader]\n", "127.0.0.3/8")
	wantText(t, run("pause"), "the store is down\nexit 1")
}
