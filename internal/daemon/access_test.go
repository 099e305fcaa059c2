package daemon

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/audit"
)

const (
	fullToken = "lb_hunter2-full-000000000000000000"
	readToken = "lb_hunter2-read-000000000000000000"
)

// open is a site whose daemon serves the API.
type open struct {
	*site
	daemon *Daemon
	stop   func()

	mu sync.Mutex
	// shown are the tokens that Keystone was asked about. It knows "admin" and "member".
	shown []string
}

func newOpen(t *testing.T) *open {
	o := &open{site: newSite(t)}
	cloud := o.cloud
	keystone := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("X-Subject-Token")
		if token == "" {
			http.Redirect(w, r, cloud+r.URL.RequestURI(), http.StatusTemporaryRedirect)
			return
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.shown = append(o.shown, token); token != "admin" && token != "member" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"token": {"user": {"name": "kim"}, "project": {"id": "0f", "name": "ops"}, "roles": [{"name": %q}]}}`, token)
	}))
	t.Cleanup(keystone.Close)
	o.cloud = keystone.URL
	o.login("good-1")
	o.write("tokens", "ann full "+fullToken+"\nwall read-only "+readToken)
	o.configure(`api: {listen: "127.0.0.1:0", token_file: tokens}`)
	o.daemon, o.stop = o.start()
	return o
}

func (o *open) call(token, method, path, body string) (code int, reply string) {
	o.Helper()
	req, err := http.NewRequestWithContext(o.Context(), method, "http://"+o.daemon.APIAddress()+path, strings.NewReader(body))
	must(o.T, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
		req.Header.Set("X-Auth-Token", token)
	}
	resp, err := http.DefaultClient.Do(req)
	must(o.T, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(o.T, err)
	return resp.StatusCode, string(data)
}

func (o *open) audit() []audit.Entry {
	entries, err := api.NewClient(o.socket).Audit(o.Context())
	must(o.T, err)
	return entries
}

// A body that no route takes, so that even a request that is let in changes nothing.
const noRoutesBody = `{"unknown": 1}`

func TestNoRouteAnswersWithoutAToken(t *testing.T) {
	o := newOpen(t)
	_, refusal := o.call("", http.MethodGet, "/v1/status", "")
	for _, r := range api.Routes() {
		for _, token := range []string{"", "stale", fullToken + "0", fullToken[:len(fullToken)-1]} {
			for _, path := range []string{r.Path, r.Path + "?token=" + fullToken, "/js/.." + r.Path, "/%76" + r.Path[2:]} {
				if code, reply := o.call(token, r.Method, path, "{}"); code != http.StatusUnauthorized || reply != refusal {
					t.Errorf("%s %s with %q: %d %s", r.Method, path, token, code, reply)
				}
			}
		}
		if code, _ := o.get(o.daemon, r.Path); code != http.StatusNotFound {
			t.Errorf("the metrics listener answers %s with %d", r.Path, code)
		}
	}
	if code, _ := o.call("", http.MethodPut, "/v2.1/os-server-groups/x", "{}"); code != http.StatusUnauthorized {
		t.Errorf("Nova's PUT: %d", code)
	}
	for _, path := range []string{"/", "/healthz"} {
		if code, reply := o.call("", http.MethodGet, path, ""); code != http.StatusOK || strings.Contains(reply, "node-7") {
			t.Errorf("%s: %d %s", path, code, reply)
		}
	}
	if s := o.status(); len(s.Pauses) > 0 || len(o.audit()) > 0 {
		t.Errorf("pauses %v, audit log %v", s.Pauses, o.audit())
	}
	if shown := slices.Compact(o.shown); !slices.Equal(shown, []string{"stale"}) {
		t.Errorf("Keystone was shown %q", shown)
	}
}

// The list is written out, so that a new route cannot reach read-only tokens unnoticed.
func TestReadOnlyTokensMayOnlyReadPlanCheckAndRehearse(t *testing.T) {
	o := newOpen(t)
	harmless := []string{"/v1/plan", "/v1/check", "/v1/compute/check", "/v1/rehearse"}
	for _, r := range api.Routes() {
		allowed := r.Method == http.MethodGet && r.Path != "/v1/records" || slices.Contains(harmless, r.Path)
		before := len(o.audit())
		for token, in := range map[string]bool{fullToken: true, "admin": true, readToken: allowed, "member": false} {
			code, reply := o.call(token, r.Method, r.Path, noRoutesBody)
			// Only the demo serves its routes.
			served := code != http.StatusNotFound && code != http.StatusMethodNotAllowed
			if code == http.StatusUnauthorized || (code != http.StatusForbidden) != in || in && served == (r.Path == "/v1/demo") {
				t.Errorf("%s %s with %s: %d %s", r.Method, r.Path, token, code, reply)
			}
		}
		if recorded := len(o.audit()) - before; allowed && recorded != 0 || !allowed && recorded != 4 {
			t.Errorf("%s %s: %d of 4 requests were recorded", r.Method, r.Path, recorded)
		}
	}
}

func TestEveryRouteOfTheDaemonIsListed(t *testing.T) {
	o := newOpen(t)
	l := o.daemon.compute.leading()
	for _, r := range slices.Concat(o.daemon.routes.More, l.more) {
		if !slices.ContainsFunc(api.Routes(), func(listed api.Route) bool { return listed.Method == r.Method && listed.Path == r.Path }) {
			t.Errorf("add %s %s to api.Routes", r.Method, r.Path)
		}
	}
}

func TestAuditLogSaysWhoAskedAndOutlivesARestart(t *testing.T) {
	o := newOpen(t)
	o.call(fullToken, http.MethodPost, "/v1/pause", `{"host": ""}`)
	o.call(readToken, http.MethodPost, "/v1/resume", `{}`)
	o.call("admin", http.MethodPost, "/v1/recover", `{"host": "nowhere"}`)
	o.call("member", http.MethodPut, "/v2.1/os-server-groups/x", `{}`)
	_, err := api.NewClient(o.socket).Records(t.Context())
	must(t, err)
	if pauses := o.status().Pauses; len(pauses) != 1 || pauses[0].By != "ann (token)" {
		t.Errorf("pauses: %v", pauses)
	}
	o.stop()
	o.daemon, _ = o.start()
	entries := o.audit()
	want := []string{
		"socket GET /v1/records  done",
		"kim (project ops) 127.0.0.1 PUT /v2.1/os-server-groups/x {} denied",
		`kim (project ops) 127.0.0.1 POST /v1/recover {"host": "nowhere"} refused`,
		"wall (token) 127.0.0.1 POST /v1/resume {} denied",
		`ann (token) 127.0.0.1 POST /v1/pause {"host": ""} done`,
	}
	if len(entries) != len(want) {
		t.Fatalf("entries: %v", entries)
	}
	for i, e := range entries {
		from, _, _ := strings.Cut(e.From, ":")
		got := strings.Join([]string{e.By, from, e.Action, e.Request, string(e.Outcome)}, " ")
		if !strings.HasSuffix(got, want[i]) || e.By == "" || e.Node != "node-7" || (e.Error == "") != (e.Outcome == audit.Done) {
			t.Errorf("got %+v, want %s", e, want[i])
		}
	}
}

func TestReloadRevokesATokenAndABadFileRevokesNone(t *testing.T) {
	o := newOpen(t)
	wantCodes := func(want string) {
		t.Helper()
		full, _ := o.call(fullToken, http.MethodGet, "/v1/session", "")
		read, _ := o.call(readToken, http.MethodGet, "/v1/records", "")
		if got := fmt.Sprint(full, read); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	o.write("tokens", "wall "+readToken)
	if _, err := o.daemon.Reload(t.Context(), o.load); err == nil || !strings.Contains(err.Error(), "line 1 of") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a bad file gives %v", err)
	}
	wantCodes("200 403")
	o.write("tokens", "wall full "+readToken)
	_, err := o.daemon.Reload(t.Context(), o.load)
	must(t, err)
	wantCodes("401 200")
}
