package openstack

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
)

const validatePath = "GET /identity/v3/auth/tokens"

func TestValidateReadsRightsFromScopeAndRoles(t *testing.T) {
	const project = `"project": {"id": "p1", "name": "shop"}`
	for token, want := range map[string]Caller{
		project + `, "roles": [{"name": "Admin"}, {"name": "member"}]`:        {Project: "shop", ProjectID: "p1", Admin: true, Member: true},
		project + `, "roles": [{"name": "reader"}, {"name": "member"}]`:       {Project: "shop", ProjectID: "p1", Member: true},
		project + `, "roles": [{"name": "reader"}, {"name": "admins"}]`:       {Project: "shop", ProjectID: "p1"},
		project + `, "roles": [{"name": "admin"}], "is_admin_project": false`: {Project: "shop", ProjectID: "p1"},
		`"system": {"all": true}, "roles": [{"name": "admin"}]`:               {Admin: true},
		`"system": {"all": true}, "roles": [{"name": "member"}]`:              {},
		`"domain": {"id": "d"}, "roles": [{"name": "admin"}]`:                 {},
		`"methods": ["password"]`:                                             {},
	} {
		f, c := inMemory(t)
		f.HandleFunc(validatePath, func(w http.ResponseWriter, r *http.Request) {
			equal(t, r.Header.Get("X-Auth-Token")+" "+r.Header.Get("X-Subject-Token"), "abc abc")
			fmt.Fprintf(w, `{"token": {"user": {"name": "ann\nlee"}, %s}}`, token)
		})
		got, err := c.Validate(t.Context(), "abc")
		must(t, err)
		if want.User = "ann lee"; got != want || f.logins.Load() > 0 {
			t.Errorf("%s gives %#v, after %d logins", token, got, f.logins.Load())
		}
	}
}

func TestValidateTellsABadTokenFromABadKeystone(t *testing.T) {
	const token = "gAAAA-secret"
	quote := `{"error": {"message": "Could not find token: ` + token + `"}}`
	for name, c := range map[string]struct {
		token    string
		keystone http.HandlerFunc
		bad      bool
	}{
		"none":     {"", hang, true},
		"not text": {"a b\x00", hang, true},
		"expired":  {token, answer(401, quote), true},
		"access rules": {token, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Openstack-Request-Id", "req-1")
			answer(404, quote)(w, r)
		}, true},
		"proxy":    {token, answer(404, quote), false},
		"policy":   {token, answer(403, quote), false},
		"broken":   {token, answer(500, quote), false},
		"web page": {token, ok("<html>"), false},
		"empty":    {token, ok("{}"), false},
		"silent":   {token, hang, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, client := inMemory(t)
			f.HandleFunc(validatePath, c.keystone)
			_, err := client.Validate(t.Context(), c.token)
			if err == nil || errors.Is(err, ErrBadToken) != c.bad || strings.Contains(err.Error(), token) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestACallerIsNamedWithAnyDomainButTheDefault(t *testing.T) {
	for domain, want := range map[identityRow]string{{"default", "Default"}: "admin", {"9f", "acme"}: "admin@acme"} {
		var row tokenRow
		row.User.Name, row.User.Domain = "admin", domain
		if got := row.caller().User; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
