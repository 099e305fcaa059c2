package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want one with %q", err, text)
	}
}

func serve(t *testing.T, c api.Compute) string {
	socket := apitest.SocketPath(t)
	stop, err := apitest.Serve(c, socket)
	must(t, err)
	t.Cleanup(stop)
	return socket
}

func TestActionIsRecordedUnderThePeersName(t *testing.T) {
	p, err := api.NewClient(serve(t, &apitest.Compute{})).Pause(t.Context(), api.PauseRequest{Host: "c1", For: time.Hour})
	must(t, err)
	want := "uid " + strconv.Itoa(os.Getuid())
	if me, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		want = me.Username
	}
	if p.By != want || p.Host != "c1" || p.Until.Sub(p.At) != time.Hour {
		t.Errorf("pause = %+v, want c1 for an hour by %s", p, want)
	}
}

func TestRefusalKeepsItsBlockers(t *testing.T) {
	blockers := []reason.Reason{reason.New("alive", "it answers").Fix("add --force"), reason.New("no-device", "no BMC")}
	client := api.NewClient(serve(t, &apitest.Compute{Refuse: map[string][]reason.Reason{"c1": blockers}}))
	_, err := client.Recover(t.Context(), api.RecoverRequest{Host: "c1"})
	if got, ok := errors.AsType[*reason.Refusal](err); !ok || !reflect.DeepEqual(got.Blockers, blockers) {
		t.Errorf("error = %#v, want the blockers %v", err, blockers)
	}
}

func TestBadRequestReachesNoController(t *testing.T) {
	fake := &apitest.Compute{}
	socket := serve(t, fake)
	raw := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}}
	for _, c := range []struct{ path, body, want string }{
		{"pause", ``, "the body is empty"},
		{"pause", `{"hots": "c1"}`, "unknown field"},
		{"pause", `{"by": "someone"}`, "unknown field"},
		{"pause", `{"for_ns": -1}`, "negative"},
		{"pause", `{"host": "` + strings.Repeat("x", 65<<10) + `"}`, "too large"},
		{"recover", `{}`, "name a host"},
		{"confirm-off", `{}`, "either a host or a domain"},
		{"confirm-off", `{"host": "c1", "domain": "az1"}`, "either a host or a domain"},
		{"power", `{"host": "c1", "action": "cycle"}`, "status, on, off or trust"},
		{"lock", `{"note": "fan"}`, "name a host"},
		{"unlock", `{}`, "name a host"},
		{"plan", `{"kind": "drain"}`, "name a subject"},
		{"jobs", `{"kind": "return", "subject": "c1"}`, "drain, release, move or heal"},
		{"jobs", `{"kind": "evacuate", "subject": "c1"}`, "drain, release, move or heal"},
		{"job/cancel", `{}`, "name a job"},
		{"server-group/update", `{"name": "db"}`, "name a server group"},
	} {
		resp, err := raw.Post("http://lifeboat/v1/"+c.path, "application/json", strings.NewReader(c.body))
		must(t, err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if resp.StatusCode != http.StatusBadRequest || !strings.Contains(string(body), c.want) {
			t.Errorf("%s %.40s: %s %s; want 400 with %q", c.path, c.body, resp.Status, body, c.want)
		}
	}
	if calls := fake.Calls(); len(calls) > 0 {
		t.Errorf("the controller was called: %q", calls)
	}
}

func TestSocketIsPrivateWhateverTheUmask(t *testing.T) {
	socket := apitest.SocketPath(t)
	defer syscall.Umask(syscall.Umask(0))
	l, err := api.Listen(socket)
	must(t, err)
	info, err := os.Stat(socket)
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("mode = %o, want 600", info.Mode().Perm())
	}
	must(t, l.Close())
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket outlived its listener")
	}
}

func TestStaleSocketIsReplaced(t *testing.T) {
	socket := apitest.SocketPath(t)
	dead, err := api.Listen(socket)
	must(t, err)
	dead.(*net.UnixListener).SetUnlinkOnClose(false)
	must(t, dead.Close())
	_, err = api.NewClient(socket).Status(t.Context())
	wantError(t, err, "no daemon is listening")

	stop, err := apitest.Serve(&apitest.Compute{}, socket)
	must(t, err)
	defer stop()
	_, err = api.NewClient(socket).Status(t.Context())
	must(t, err)
}

func TestLiveSocketIsKept(t *testing.T) {
	socket := serve(t, &apitest.Compute{})
	_, err := api.Listen(socket)
	wantError(t, err, "in use by another process")
	_, err = api.NewClient(socket).Status(t.Context())
	must(t, err)
}

func TestOtherFileIsKept(t *testing.T) {
	path := apitest.SocketPath(t)
	must(t, os.WriteFile(path, []byte("mine"), 0o600))
	_, err := api.Listen(path)
	wantError(t, err, "is not a socket")
	if data, _ := os.ReadFile(path); string(data) != "mine" {
		t.Error("the file was replaced")
	}
}

func TestOverlongPath(t *testing.T) {
	path := apitest.SocketPath(t) + strings.Repeat("x", 110)
	_, err := api.Listen(path)
	wantError(t, err, "shorter path")
	_, err = api.NewClient(path).Status(t.Context())
	wantError(t, err, "shorter path")
}

func TestLimitKeepsEveryOpenIncident(t *testing.T) {
	closed := time.Now()
	routes := api.Roles{Compute: api.ComputeRoutes(&apitest.Compute{History: []recovery.Incident{
		{ID: "a", Closed: closed}, {ID: "b", Closed: closed}, {ID: "c"}}})}.Handler()
	for limit, want := range map[string]string{"": "200 abc", "1": "200 ac", "0": "200 c", "-1": "400 ", "ten": "400 "} {
		w := httptest.NewRecorder()
		routes.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/incidents?limit="+limit, nil))
		var all api.Incidents
		_ = json.Unmarshal(w.Body.Bytes(), &all)
		got := fmt.Sprint(w.Code, " ")
		for _, i := range all.Compute {
			got += i.ID
		}
		if got != want {
			t.Errorf("limit=%s gives %q, want %q", limit, got, want)
		}
	}
}
