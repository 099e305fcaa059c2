package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
)

const (
	webID      = "0a1b2c3d-0000-4000-8000-000000000001"
	webPath    = "/v2.1/os-server-groups/" + webID
	lookalike  = "0a1b2c3d-0000-4000-8000-000000000002"
	renameBody = `{"server_group": {"name": "n"}}`
)

var tokenHolders = map[string]openstack.Caller{
	"admin":    {User: "root", Project: "ops", ProjectID: "0f", Admin: true},
	"owner":    {User: "ann", Project: "shop", ProjectID: "aa", Member: true},
	"reader":   {User: "rob", Project: "shop", ProjectID: "aa"},
	"stranger": {User: "eve", Project: "other", ProjectID: "bb", Member: true},
}

// oneGroup is a leader with one group, which is named like another ID.
type oneGroup struct {
	adminsOnly bool
	fails      error
	updated    string // "BY UPDATE", without the group
	log        bytes.Buffer
}

func (*oneGroup) Group(_ context.Context, name string) (groups.Report, error) {
	if name != webID && name != lookalike {
		return groups.Report{}, reason.Refuse(reason.New(groups.NoSuchGroup, "no such group"))
	}
	return groups.Report{ID: webID, ProjectID: "aa", UserID: "u", Members: []groups.Member{{ID: "s1", Host: "c1"}},
		GroupSpec: inventory.GroupSpec{Name: lookalike, Policy: inventory.AntiAffinity, MaxPerHost: 2}}, nil
}

func (g *oneGroup) UpdateGroup(ctx context.Context, u groups.Update) (groups.Report, error) {
	if g.fails != nil {
		return groups.Report{}, g.fails
	}
	data, _ := json.Marshal(u)
	g.updated = Caller(ctx) + " " + strings.Replace(string(data), `"group":"`+webID+`",`, "", 1)
	report, err := g.Group(ctx, u.Group)
	report.Name = "web"
	return report, err
}

// novaCall is by default an admin's rename at 2.64.
type novaCall struct{ method, path, token, version, body string }

func (g *oneGroup) send(c novaCall, headers ...string) *httptest.ResponseRecorder {
	log := slog.New(slog.NewTextHandler(&g.log, nil))
	gate := NewGate(func(_ context.Context, token string) (openstack.Caller, error) {
		if token == "unlucky" {
			return openstack.Caller{}, errors.New("no answer from inner-host")
		}
		if caller, ok := tokenHolders[token]; ok {
			return caller, nil
		}
		return openstack.Caller{}, openstack.ErrBadToken
	}, log)
	r := httptest.NewRequest(cmp.Or(c.method, http.MethodPut), cmp.Or(c.path, webPath), strings.NewReader(cmp.Or(c.body, renameBody)))
	r.Header.Set("X-Auth-Token", cmp.Or(c.token, "admin"))
	r.Header.Set(versionHeader, "compute "+cmp.Or(c.version, "2.64"))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	NovaGroups{gate, g, func() bool { return !g.adminsOnly }, log, nil}.ServeHTTP(w, r)
	return w
}

func groupBody(fields string) string { return `{"server_group": {` + fields + `}}` }

func TestPutPassesOnWhatWasAsked(t *testing.T) {
	const root, rename = "root (project ops) ", `{"name":"n"}`
	for c, want := range map[novaCall]string{
		{}:                                 root + rename,
		{token: "owner"}:                   "ann (project shop) " + rename,
		{path: "/compute" + webPath}:       root + rename,
		{body: "\r\n" + renameBody + "\n"}: root + rename,
		{path: "/v2.1/0f/os-server-groups/" + strings.ToUpper(webID)}:       root + rename,
		{body: groupBody(`"policy": "affinity", "force": true`)}:            root + `{"policy":"affinity","force":true}`,
		{body: groupBody(`"rules": {"max_server_per_host": "3"}`)}:          root + `{"max_server_per_host":3}`,
		{body: groupBody(`"rules": {}`)}:                                    root + `{"max_server_per_host":0}`,
		{version: "2.15", body: groupBody(`"policies": ["soft-affinity"]`)}: root + `{"policy":"soft-affinity"}`,
	} {
		var g oneGroup
		if w := g.send(c); w.Code != http.StatusOK || g.updated != want {
			t.Errorf("%+v: %d %s, and the leader got %s", c, w.Code, w.Body, g.updated)
		}
	}
}

func TestPutAnswersInTheVersionAsked(t *testing.T) {
	const (
		old   = `"policies":["anti-affinity"],"metadata":{},"members":["s1"]`
		owner = `,"project_id":"aa","user_id":"u"`
		rules = `"policy":"anti-affinity","rules":{"max_server_per_host":2},"members":["s1"]` + owner
	)
	for _, c := range []struct{ header, oldHeader, version, fields string }{
		{"", "", "2.1", old},
		{"volume 3.70", "2.13", "2.13", old + owner},
		{"compute 2.63", "2.64", "2.63", old + owner},
		{"volume 3.1, Compute 2.104", "", "2.104", rules},
		{"compute latest", "", "2.64", rules},
	} {
		w := new(oneGroup).send(novaCall{}, versionHeader, c.header, oldVersionHeader, c.oldHeader)
		want := `{"server_group":{"id":"` + webID + `","name":"web",` + c.fields + "}}\n"
		if w.Body.String() != want || w.Header().Get(versionHeader) != "compute "+c.version || w.Header().Get(oldVersionHeader) != c.version {
			t.Errorf("%+v: %v %s", c, w.Header(), w.Body)
		}
	}
}

func wantFault(t *testing.T, what any, w *httptest.ResponseRecorder, name string, code int) string {
	t.Helper()
	var faults map[string]fault
	if err := json.Unmarshal(w.Body.Bytes(), &faults); err != nil || w.Code != code || faults[name].Code != code {
		t.Errorf("%.200v: got %d %s, want %d %s", what, w.Code, w.Body, code, name)
	}
	return faults[name].Message
}

func TestRefusedPutChangesNothing(t *testing.T) {
	for _, c := range []struct {
		name  string
		code  int
		calls []novaCall
	}{
		{"error", 401, []novaCall{{token: "forged"}, {token: "forged", body: "{"}}},
		{"serviceUnavailable", 503, []novaCall{{token: "unlucky"}}},
		{"forbidden", 403, []novaCall{
			{token: "reader"}, {token: "stranger"}, {token: "stranger", path: "/v2.1/bb/os-server-groups/" + webID},
			{token: "owner", body: groupBody(`"policy": "affinity", "force": true`)},
		}},
		{"itemNotFound", 404, []novaCall{
			{path: "/v1/status"}, {path: "/v2.1/os-server-groups/web"}, {path: "/v2.1/os-server-groups/" + lookalike},
			{path: strings.Replace(webPath, "0a1b", "ffff", 1)},
		}},
		{"badMethod", 405, []novaCall{{method: http.MethodDelete}}},
		{"computeFault", 406, []novaCall{{version: "2.0"}, {version: "3.1"}}},
		{"overLimit", 413, []novaCall{{body: renameBody + strings.Repeat(" ", maxRequest)}}},
		{"badRequest", 400, []novaCall{
			{version: "2"}, {version: "2.x"}, {token: "stranger", path: "/v2.1/aa/os-server-groups/" + webID},
			{body: "{"}, {body: "null"}, {body: renameBody + "{}"}, {body: `{"name": "n"}`}, {body: strings.Repeat("[", 60000)},
			{body: groupBody(``)}, {body: groupBody(`"force": true`)}, {body: groupBody(`"Name": "n"`)},
			{body: groupBody(`"name": null, "policy": "affinity"`)}, {body: groupBody(`"name": 5`)},
			{body: groupBody(`"policies": ["affinity"]`)}, {body: groupBody(`"rules": null`)}, {body: groupBody(`"rules": {"most": 2}`)},
			{body: groupBody(`"rules": {"max_server_per_host": 0}`)}, {body: groupBody(`"rules": {"max_server_per_host": 1.5}`)},
			{body: groupBody(`"rules": {"max_server_per_host": 2, "lifeboat_policy": 1}`)},
			{version: "2.63", body: groupBody(`"policy": "affinity"`)}, {version: "2.63", body: groupBody(`"rules": {}`)},
			{version: "2.63", body: groupBody(`"policies": []`)}, {version: "2.14", body: groupBody(`"policies": ["soft-affinity"]`)},
		}},
	} {
		for _, call := range c.calls {
			var g oneGroup
			if message := wantFault(t, call, g.send(call), c.name, c.code); g.updated != "" || strings.Contains(message, "inner-host") {
				t.Errorf("%.200v: answered %q, and the leader got %s", call, message, g.updated)
			}
		}
	}
	strict := oneGroup{adminsOnly: true}
	wantFault(t, "admins only", strict.send(novaCall{token: "owner"}), "forbidden", 403)
}

func TestOnlyAdminsLearnOfHosts(t *testing.T) {
	refuse := func(code string) error { return reason.Refuse(reason.New(code, "cause on c1").Fix("remedy")) }
	for _, c := range []struct {
		err    error
		name   string
		code   int
		public bool
	}{
		{refuse(groups.BadUpdate), "badRequest", 400, true},
		{refuse(groups.NoDatabase), "notImplemented", 501, true},
		{refuse("moving"), "conflictingRequest", 409, true},
		{refuse("no-leader"), "conflictingRequest", 409, false},
		{errors.New("cause on c1; remedy"), "serviceUnavailable", 503, false},
	} {
		for token, told := range map[string]bool{"admin": true, "owner": c.public} {
			g := oneGroup{fails: c.err}
			message := wantFault(t, c.err, g.send(novaCall{token: token}), c.name, c.code)
			if strings.Contains(message, "cause on c1; remedy") != told || strings.Contains(g.log.String(), "cause on c1") != (c.code == 503) {
				t.Errorf("%s is told %q, and the log has %q", token, message, &g.log)
			}
		}
	}
}

func TestGateBoundsItsQuestionsToKeystone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		answers := make(chan struct{})
		gate := NewGate(func(context.Context, string) (openstack.Caller, error) {
			<-answers
			return openstack.Caller{}, errors.New("down")
		}, slog.New(slog.NewTextHandler(&log, nil)))
		identify := func() error {
			_, err := gate.Identify(t.Context(), "any")
			return err
		}
		for range maxChecks {
			go func() { _ = identify() }()
		}
		synctest.Wait()
		if err := identify(); !errors.Is(err, ErrBusy) {
			t.Errorf("when full: %v", err)
		}
		close(answers)
		synctest.Wait()
		if err := identify(); !errors.Is(err, errNoKeystone) || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("afterwards: %v, with the log:\n%s", err, &log)
		}
	})
}
