package openstack

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute/inventory"
)

func atOnce(n int, call func()) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(call)
	}
	calls.Wait()
}

func start(t *testing.T, c *Client) {
	t.Helper()
	if err := c.Start(t.Context(), "s"); err != nil {
		t.Error(err)
	}
}

// rejecting accepts every token but one, slowly enough for calls to overlap.
func rejecting(token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Millisecond)
		if r.Header.Get("X-Auth-Token") == token {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func TestCallsShareOneLoginAndOneReplacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/", rejecting("token-1"))
		equal(t, f.logins.Load(), 0)
		atOnce(32, func() { start(t, c) })
		equal(t, f.logins.Load(), 2)
	})
}

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/", ok(""))
		start(t, c)
		time.Sleep(44 * time.Minute)
		start(t, c)
		equal(t, f.logins.Load(), 1)
		time.Sleep(2 * time.Minute)
		start(t, c)
		equal(t, f.logins.Load(), 2)
	})
}

func TestTokenOutlastsKeystone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/", ok(""))
		start(t, c)
		f.breakKeystone(hang)
		time.Sleep(50 * time.Minute)

		go start(t, c) // tries to renew
		synctest.Wait()
		began := time.Now()
		start(t, c)
		equal(t, time.Since(began), 0)
		time.Sleep(renewTimeout + time.Second)
		start(t, c)
		equal(t, f.logins.Load(), 2)

		time.Sleep(10 * time.Minute)
		wantError(t, c.Start(t.Context(), "s"), "no answer from Keystone at http://127.0.0.1:1/identity", inventory.ErrNotSent)
		f.trouble.Store(nil)
		time.Sleep(pauseAfterOutage)
		start(t, c)
	})
}

func TestFailedLoginIsNotHammered(t *testing.T) {
	for name, c := range map[string]struct {
		keystone http.HandlerFunc
		text     string
		meanings []error
		logins   int32 // in 20 s
	}{
		"wrong password": {answer(401, `{"error": {"message": "Authentication required."}}`), `check the login of user "admin" on project "admin"`,
			[]error{inventory.ErrDenied, inventory.ErrNotSent}, 2},
		"password quoted back": {answer(400, `{"error": {"message": "'hunter2' is too long"}}`), "400 Bad Request; check",
			[]error{inventory.ErrDenied, inventory.ErrNotSent}, 2},
		"outage":       {answer(503, "<html>"), "503 Service Unavailable", []error{inventory.ErrNotSent}, 20},
		"wrong path":   {answer(404, `{"itemNotFound": {}}`), "check that auth_url", []error{inventory.ErrNotSent}, 20},
		"not Keystone": {answer(201, `{}`), "not what Keystone sends", []error{inventory.ErrNotSent}, 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, client := inMemory(t)
				f.nova("/", ok(""))
				f.breakKeystone(c.keystone)
				for range 200 {
					wantError(t, client.Evacuate(t.Context(), "s", ""), c.text, c.meanings...)
					time.Sleep(time.Second / 10)
				}
				equal(t, f.logins.Load(), c.logins)
				equal(t, f.requests(), nil)

				f.trouble.Store(nil)
				time.Sleep(pauseAfterRefusal)
				start(t, client)
			})
		})
	}
}

func TestCancelledLoginFailsNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/", ok(""))
		f.breakKeystone(hang)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, c.Start(ctx, "s"), "Keystone", inventory.ErrNotSent)
		f.trouble.Store(nil)
		start(t, c)
	})
}

func TestAccessRuleCausesNoLoginStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/os-services", answer(http.StatusUnauthorized, ""))
		f.nova("/servers/", rejecting("token-2"))
		for range 50 {
			_, err := c.Services(t.Context())
			wantError(t, err, "access rules", inventory.ErrDenied)
			time.Sleep(time.Second)
		}
		equal(t, f.logins.Load(), 2)

		// Meanwhile a token that is really revoked is still replaced.
		start(t, c)
		equal(t, f.logins.Load(), 3)
	})
}

func TestCatalog(t *testing.T) {
	f := newFake()
	f.serve("/", ok(""))
	try := func(r route) error {
		l := f.login()
		l.routes[nova] = r
		c, err := New(l, f)
		must(t, err)
		return c.Start(t.Context(), "s")
	}
	wantError(t, try(route{region: "two", iface: "public"}),
		`no public compute endpoint in region "two", only internal in "one", public in "one"; correct region_name`, inventory.ErrDenied, inventory.ErrNotSent)
	wantError(t, try(route{iface: "admin"}), "no admin compute endpoint, only", inventory.ErrDenied, inventory.ErrNotSent)
	must(t, try(route{region: "one", iface: "internal"}))
	must(t, try(route{region: "two", override: f.url + "/mine/v2.1/"}))
	equal(t, f.requests(), []string{
		`POST /wrong/v2.1/servers/s/action [compute 2.87] {"os-start":null}`,
		`POST /mine/v2.1/servers/s/action [compute 2.87] {"os-start":null}`,
	})

	_, err := f.login().endpoint(nil, glance)
	wantError(t, err, "the catalog has no image service")
}
