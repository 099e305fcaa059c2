package neutron

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"lifeboat/internal/openstack"
	"lifeboat/internal/router"
)

// fake answers each path with a fixed body, and returns the writes that it has had.
func fake(t *testing.T, answers map[string]string) (Cloud, func() []string) {
	var mu sync.Mutex
	var writes []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v3/auth/tokens" {
			w.Header().Set("X-Subject-Token", "token")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"token":{"expires_at":"2999-01-01T00:00:00Z","catalog":[{"type":"network","endpoints":[{"interface":"public","url":"http://%s"}]}]}}`, r.Host)
			return
		}
		path := strings.TrimPrefix(r.URL.Path, "/v2.0/")
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPut {
			mu.Lock()
			writes = append(writes, path+" "+string(body))
			mu.Unlock()
		}
		if !json.Valid([]byte(answers[path])) {
			http.Error(w, `{"NeutronError":{"message":"refused"}}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, answers[path])
	}))
	t.Cleanup(server.Close)
	client, err := openstack.New(openstack.PasswordLogin(server.URL, "user", "made-up", "project"), nil)
	if err != nil {
		t.Fatal(err)
	}
	return Cloud{client}, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return writes
	}
}

func route(id, destination string) Route {
	return Route{id, openstack.ExtraRoute{Destination: netip.MustParsePrefix(destination), NextHop: netip.MustParseAddr("10.0.0.1")}}
}

const routes = `[{"destination":"10.1.0.0/16","nexthop":"10.0.0.1"},{"destination":"10.1.0.0/16","nexthop":"10.0.0.2"},
	{"destination":"10.2.0.0/16","nexthop":"10.0.0.1"},{"destination":"10.3.0.0/16","nexthop":"10.0.0.2"}]`

func TestWrite(t *testing.T) {
	cloud, writes := fake(t, map[string]string{
		"routers/r/add_extraroutes": `{"router":{"routes":` + routes + `}}`, "routers/r/remove_extraroutes": `{"router":{}}`, "floatingips/f": `{"floatingip":{}}`,
	})
	err := errors.Join(cloud.Write(t.Context(), []router.Action{route("r", "10.1.0.0/16"), route("r", "10.2.0.0/16")}),
		cloud.Write(t.Context(), []router.Action{FloatingIP{ID: "f", Port: "p"}}))
	if want := []string{
		`routers/r/add_extraroutes {"router":{"routes":[{"destination":"10.1.0.0/16","nexthop":"10.0.0.1"},{"destination":"10.2.0.0/16","nexthop":"10.0.0.1"}]}}`,
		`routers/r/remove_extraroutes {"router":{"routes":[{"destination":"10.1.0.0/16","nexthop":"10.0.0.2"}]}}`,
		`floatingips/f {"floatingip":{"port_id":"p"}}`,
	}; err != nil || !slices.Equal(writes(), want) {
		t.Errorf("%v; writes:\n%s", err, strings.Join(writes(), "\n"))
	}
	if err := cloud.Write(t.Context(), []router.Action{route("other", "10.1.0.0/16")}); !errors.Is(err, router.ErrRejected) {
		t.Errorf("a refusal gave %v", err)
	}
}

func TestRead(t *testing.T) {
	cloud, _ := fake(t, map[string]string{
		"routers": `{"routers":[{"id":"r","routes":` + routes + `}]}`, "ports": `{"ports":[{"id":"p"},{"id":"q"}]}`,
		"floatingips": `{"floatingips":[{"id":"f","port_id":"p","fixed_ip_address":"10.0.0.1"},{"id":"free","port_id":null}]}`,
	})
	for action, want := range map[router.Action]string{
		route("r", "10.1.0.0/16"): "false 10.0.0.2", route("r", "10.2.0.0/16"): "true ", route("r", "10.4.0.0/16"): "false ", route("x", "10.1.0.0/16"): "missing",
		FloatingIP{ID: "f", Port: "p"}: "true p", FloatingIP{ID: "f", Port: "q"}: "false p", FloatingIP{ID: "free", Port: "p"}: "false ",
		FloatingIP{"f", "p", netip.MustParseAddr("10.0.0.9")}: "false p", FloatingIP{ID: "x", Port: "p"}: "missing", FloatingIP{ID: "f", Port: "x"}: "missing",
	} {
		seen := cloud.Read(t.Context(), []router.Action{action})[0]
		got := fmt.Sprint(seen.Here, " ", seen.Holder)
		if errors.Is(seen.Err, router.ErrNoSuchResource) {
			got = "missing"
		} else if seen.Err != nil {
			got = seen.Err.Error()
		}
		if got != want {
			t.Errorf("%s: %q, want %q", action, got, want)
		}
	}
	down, _ := fake(t, nil)
	if err := down.Read(t.Context(), []router.Action{route("r", "10.1.0.0/16")})[0].Err; err == nil || errors.Is(err, router.ErrNoSuchResource) {
		t.Errorf("a failed read gave %v", err)
	}
}
