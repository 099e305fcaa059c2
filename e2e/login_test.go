//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/openstack"
)

// tokenSpy notes the tokens that Keystone hands out.
type tokenSpy struct {
	mu     sync.Mutex
	tokens []string
}

func (s *tokenSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil && resp.Header.Get("X-Subject-Token") != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tokens = append(s.tokens, resp.Header.Get("X-Subject-Token"))
	}
	return resp, err
}

type env map[string]string

func client(t *testing.T, vars env, transport http.RoundTripper) *openstack.Client {
	t.Helper()
	login, err := openstack.LoadLogin("", func(name string) string { return vars[name] })
	check(t, err)
	c, err := openstack.New(login, transport)
	check(t, err)
	return c
}

// openrc is the admin's variables, with some changed.
func openrc(changes ...string) env {
	vars := env{
		"OS_AUTH_URL": strings.TrimSuffix(lab.AuthURL(), "/v3"), "OS_USERNAME": "admin", "OS_PASSWORD": lab.Password,
		"OS_PROJECT_NAME": "admin", "OS_USER_DOMAIN_NAME": "Default", "OS_PROJECT_DOMAIN_ID": "default",
		"OS_REGION_NAME": "regionOne", "OS_INTERFACE": "internal",
	}
	for i := 0; i < len(changes); i += 2 {
		vars[changes[i]] = changes[i+1]
	}
	return vars
}

func labFiles(cloud string) env {
	return env{
		"OS_CLOUD":              cloud,
		"OS_CLIENT_CONFIG_FILE": filepath.Join(lab.Dir, "clouds.yaml"),
		"OS_CLIENT_SECURE_FILE": filepath.Join(lab.Dir, "secure.yaml"),
	}
}

func newCredential(t *testing.T, rules ...applicationcredentials.AccessRule) *applicationcredentials.ApplicationCredential {
	t.Helper()
	user, err := tokens.Get(t.Context(), lab.Keystone, lab.Keystone.Token()).ExtractUser()
	check(t, err)
	credential, err := applicationcredentials.Create(t.Context(), lab.Keystone, user.ID, applicationcredentials.CreateOpts{
		Name: fmt.Sprint("e2e-", time.Now().UnixNano()), AccessRules: rules,
	}).Extract()
	check(t, err)
	return credential
}

// credentialFile is a clouds.yaml as Horizon offers it for download.
func credentialFile(t *testing.T, c *applicationcredentials.ApplicationCredential) env {
	t.Helper()
	path := filepath.Join(t.TempDir(), "clouds.yaml")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `clouds:
  openstack:
    auth:
      auth_url: %s
      application_credential_id: %q
      application_credential_secret: %q
    region_name: "regionOne"
    interface: "public"
    identity_api_version: 3
    auth_type: "v3applicationcredential"
`, lab.AuthURL(), c.ID, c.Secret), 0o600))
	return env{"OS_CLIENT_CONFIG_FILE": path, "OS_CLIENT_SECURE_FILE": os.DevNull}
}

func TestLogin(t *testing.T) {
	credential := newCredential(t)
	for name, vars := range map[string]env{
		"password in secure.yaml":      labFiles("overcloud"),
		"variables only":               openrc(),
		"application credential by ID": credentialFile(t, credential),
		"application credential by name": openrc("OS_AUTH_TYPE", "v3applicationcredential", "OS_PASSWORD", "",
			"OS_APPLICATION_CREDENTIAL_NAME", credential.Name, "OS_APPLICATION_CREDENTIAL_SECRET", credential.Secret),
	} {
		t.Run(name, func(t *testing.T) {
			c := client(t, vars, nil)
			services, err := c.Services(t.Context())
			check(t, err)
			providers, err := c.Providers(t.Context())
			check(t, err)
			if len(services.Compute) != len(lab.Hosts) || len(providers) == 0 {
				t.Errorf("got %d services and %d providers of %d hosts", len(services.Compute), len(providers), len(lab.Hosts))
			}
		})
	}
}

func TestLoginDenied(t *testing.T) {
	for name, c := range map[string]struct {
		vars env
		want string
	}{
		"wrong password": {openrc("OS_PASSWORD", "not-the-password"), `check the login of user "admin"`},
		"wrong region":   {openrc("OS_REGION_NAME", "RegionTwo"), `in region "RegionTwo", only internal in "regionOne"`},
		"not an admin":   {labFiles("demo"), "the admin role"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := client(t, c.vars, nil).Services(t.Context())
			if !errors.Is(err, inventory.ErrDenied) || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want ErrDenied with %q", err, c.want)
			}
			if text := err.Error(); strings.Contains(text, "not-the-password") || strings.Contains(text, lab.Password) {
				t.Errorf("the error shows the password: %s", text)
			}
		})
	}
}

func TestRevokedTokenIsReplaced(t *testing.T) {
	spy := &tokenSpy{}
	c := client(t, openrc(), spy)
	// Each service caches the tokens that it has seen, so Nova must not see this one first.
	_, err := c.Providers(t.Context())
	check(t, err)
	check(t, tokens.Revoke(t.Context(), lab.Keystone, spy.tokens[0]).Err)

	_, err = c.Services(t.Context())
	check(t, err)
	if len(spy.tokens) != 2 {
		t.Errorf("logged in %d times, want 2", len(spy.tokens))
	}
}

func TestAccessRulesCauseNoLoginStorm(t *testing.T) {
	spy := &tokenSpy{}
	rule := applicationcredentials.AccessRule{Service: "compute", Method: http.MethodGet, Path: "/v2.1/flavors"}
	c := client(t, credentialFile(t, newCredential(t, rule)), spy)
	for range 10 {
		if _, err := c.Services(t.Context()); !errors.Is(err, inventory.ErrDenied) {
			t.Fatalf("got %v, want ErrDenied", err)
		}
	}
	if len(spy.tokens) != 2 {
		t.Errorf("logged in %d times, want 2", len(spy.tokens))
	}
}
