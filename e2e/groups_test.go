//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/roles"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"

	"lifeboat/e2e/harness"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/novadb"
)

// groupUser calls Nova's server groups, at Nova or at a proxy.
type groupUser struct {
	address, token, id, project string
}

func logInWith(t *testing.T, options tokens.AuthOptions) groupUser {
	t.Helper()
	result := tokens.Create(t.Context(), &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: lab.Keystone.Endpoint}, &options)
	token, tokenErr := result.ExtractTokenID()
	user, userErr := result.ExtractUser()
	project, projectErr := result.ExtractProject()
	check(t, errors.Join(tokenErr, userErr, projectErr))
	return groupUser{lab.NovaAddress(), token, user.ID, project.ID}
}

func logInAs(t *testing.T, user, project string) groupUser {
	t.Helper()
	return logInWith(t, tokens.AuthOptions{Username: user, Password: lab.Password, DomainID: "default", Scope: tokens.Scope{ProjectName: project, DomainID: "default"}})
}

func (u groupUser) at(address string) groupUser {
	u.address = address
	return u
}

type groupReply struct {
	status   int
	versions string // both headers
	body     map[string]harness.JSON
}

func (u groupUser) call(t *testing.T, method, path, version, fields string) groupReply {
	t.Helper()
	// Cleanups call too, after the test's context has ended.
	req, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), method, "http://"+u.address+path, strings.NewReader(`{"server_group": {`+fields+`}}`))
	check(t, err)
	req.Header.Set("X-Auth-Token", u.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("OpenStack-API-Version", "compute "+version)
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	check(t, err)
	defer resp.Body.Close()
	reply := groupReply{status: resp.StatusCode, versions: resp.Header.Get("OpenStack-API-Version") + resp.Header.Get("X-OpenStack-Nova-API-Version")}
	if resp.StatusCode != http.StatusNoContent {
		check(t, json.NewDecoder(resp.Body).Decode(&reply.body))
	}
	return reply
}

const groupsPath = "/v2.1/os-server-groups"

func (u groupUser) create(t *testing.T, name, fields string) (id string) {
	t.Helper()
	reply := u.call(t, http.MethodPost, groupsPath, "2.64", fmt.Sprintf(`"name": %q, %s`, name, fields))
	id, ok := reply.body["server_group"]["id"].(string)
	if !ok {
		t.Fatalf("create a group: %+v", reply)
	}
	t.Cleanup(func() { u.call(t, http.MethodDelete, groupsPath+"/"+id, "2.64", "") })
	return id
}

// wantGroup checks what Nova shows, as "NAME POLICY map[RULES]".
func (u groupUser) wantGroup(t *testing.T, id, want string) {
	t.Helper()
	g := u.call(t, http.MethodGet, groupsPath+"/"+id, "2.64", "").body["server_group"]
	if got := fmt.Sprintf("%v %v %v", g["name"], g["policy"], g["rules"]); got != want {
		t.Errorf("Nova shows %s, want %s", got, want)
	}
}

func (u groupUser) wantPut(t *testing.T, id, fields string, status int) {
	t.Helper()
	if reply := u.call(t, http.MethodPut, groupsPath+"/"+id, "2.64", fields); reply.status != status {
		t.Errorf("PUT %s: %+v, want %d", fields, reply, status)
	}
}

func groupAccount(t *testing.T) (address novadb.Address, password string) {
	url, passwordFile := lab.GroupDatabase()
	address, err := novadb.ParseAddress(url)
	check(t, err)
	data, err := os.ReadFile(passwordFile)
	check(t, err)
	return address, strings.TrimSpace(string(data))
}

func TestGroupAccountCanDoNothingElse(t *testing.T) {
	address, password := groupAccount(t)
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", address.User, password, address.HostPort, address.Database))
	check(t, err)
	defer db.Close()
	_, err = db.Exec("UPDATE instance_group_policy SET rules = rules WHERE FALSE")
	check(t, err)
	for _, statement := range []string{
		"UPDATE instance_groups SET project_id = 'x' WHERE FALSE",
		"UPDATE instance_groups SET uuid = 'x' WHERE FALSE",
		"UPDATE instance_group_policy SET group_id = 0 WHERE FALSE",
		"INSERT INTO instance_group_policy SELECT * FROM instance_group_policy WHERE FALSE",
		"DELETE FROM instance_groups WHERE FALSE",
		"DELETE FROM instance_group_member WHERE FALSE",
		"SELECT 1 FROM cell_mappings", // it holds the cells' passwords
		"SELECT 1 FROM nova.instances",
		"SELECT 1 FROM mysql.user",
		"CREATE TEMPORARY TABLE t (n INT)",
	} {
		_, err := db.Exec(statement)
		if e, ok := errors.AsType[*mysql.MySQLError](err); !ok || !strings.Contains(e.Message, "denied") {
			t.Errorf("%s: %v, want it denied", statement, err)
		}
	}
}

// The note in a relaxed group's rules passes through Nova's API, scheduler and compute hosts.
func TestNovaWorksWithARelaxedGroup(t *testing.T) {
	ctx, host := t.Context(), lab.Hosts[0]
	check(t, lab.Reset(ctx))
	address, password := groupAccount(t)
	db, err := novadb.Open(address, password, nil)
	check(t, err)
	defer db.Close()
	admin := logInAs(t, "admin", "demo")
	id := admin.create(t, "relaxed", `"policy": "anti-affinity", "rules": {"max_server_per_host": 2}`)

	check(t, db.Relax(ctx, id))
	admin.wantGroup(t, id, "relaxed soft-anti-affinity map[]")
	_, err = lab.Boot(ctx, 2, host, "--group", id)
	check(t, err)
	third, err := lab.Boot(ctx, 1, lab.Hosts[1], "--group", id)
	check(t, err)
	check(t, lab.Act(ctx, third[0], "os-migrateLive", harness.JSON{"host": host, "block_migration": "auto"}))
	story{T: t, lab: lab}.awaitServers(third, "ACTIVE", func(at string) bool { return at == host })

	check(t, db.Restore(ctx, id))
	admin.wantGroup(t, id, "relaxed anti-affinity map[max_server_per_host:2]")
	if _, err := lab.Boot(ctx, 1, host, "--group", id); err == nil || !strings.Contains(err.Error(), " ERROR ") {
		t.Errorf("a boot against the restored policy: %v", err)
	}
}

// groupSite is Lifeboat with TLS, and HAProxy before it and Nova.
type groupSite struct {
	story
	lifeboat, proxy, caFile string
}

func beginBehindHAProxy(t *testing.T) groupSite {
	cert := apitest.NewCertificate(t)
	site := groupSite{caFile: cert.CertFile}
	site.story = prepare(t, lab, func(binary, dir string) (*harness.Daemon, error) { return lab.NewDaemon(binary, dir, harness.Config{}) })
	var err error
	site.lifeboat, err = harness.FreeAddress()
	check(t, err)
	check(t, site.daemon.UseGroupDatabase("allow_owners: true", fmt.Sprintf("listen: %q, cert_file: %s, key_file: %s", site.lifeboat, cert.CertFile, cert.KeyFile)))
	check(t, site.daemon.Start())
	site.await(func() error {
		_, err := site.daemon.Command(t.Context(), "server-group", "list")
		return err
	})
	site.proxy, err = harness.FreeAddress()
	check(t, err)
	haproxy := lab.HAProxy(t.TempDir(), site.proxy, site.lifeboat, cert.CertFile)
	check(t, haproxy.Start())
	t.Cleanup(haproxy.Kill)
	if err := harness.AwaitListener(t.Context(), site.proxy); err != nil {
		t.Fatalf("%v\n%s", err, haproxy.Log())
	}
	return site
}

func TestGroupUpdateBehindHAProxy(t *testing.T) {
	site := beginBehindHAProxy(t)
	admin, tenant := logInAs(t, "admin", "admin"), logInAs(t, "demo", "demo")
	name := "web-" + rand.Text()
	web, theirs := tenant.create(t, name, `"policy": "soft-anti-affinity"`), admin.create(t, "theirs", `"policy": "affinity"`)
	site.boot(2, lab.Hosts[0], "--group", web)

	t.Run("plugin", func(t *testing.T) { site.testPlugin(t, admin, web, name) })
	t.Run("answers are Nova's", func(t *testing.T) {
		path := "/v2.1/" + tenant.project + "/os-server-groups/" + web
		for _, c := range []struct {
			user          groupUser
			path, version string
		}{
			{tenant, path, "2.1"}, {tenant, path, "2.13"}, {tenant, path, "2.63"}, {tenant, path, "2.87"},
			{admin, groupsPath + "/00000000-0000-4000-8000-000000000000", "2.64"},
			{groupUser{token: "expired"}, path, "2.64"},
		} {
			user := c.user.at(site.proxy)
			put := user.call(t, http.MethodPut, c.path, c.version, `"name": "wéb `+c.version+`"`)
			get := user.call(t, http.MethodGet, c.path, c.version, "")
			for _, reply := range []groupReply{put, get} {
				members, _ := reply.body["server_group"]["members"].([]any)
				slices.SortFunc(members, func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
			}
			if !reflect.DeepEqual(put, get) {
				t.Errorf("%s at %s:\nLifeboat %+v\nNova     %+v", c.path, c.version, put, get)
			}
		}
	})
	t.Run("tenants", func(t *testing.T) {
		const soften = `"policy": "soft-affinity"`
		own := tenant.create(t, "own", `"policy": "affinity"`)
		tenant.at(site.proxy).wantPut(t, theirs, soften, http.StatusForbidden)
		readerOf(t, tenant).at(site.proxy).wantPut(t, own, soften, http.StatusForbidden)
		confined(t, tenant).at(site.proxy).wantPut(t, own, soften, http.StatusUnauthorized)
		tenant.at(site.proxy).wantPut(t, own, soften+`, "force": true`, http.StatusForbidden)
		for _, bad := range []string{`"policy": "near"`, `"rules": {"max_server_per_host": 2}`, `"name": ""`, `"name": "a\nb"`} {
			tenant.at(site.proxy).wantPut(t, own, bad, http.StatusBadRequest)
		}
		admin.wantGroup(t, theirs, "theirs affinity map[]")
		admin.wantGroup(t, own, "own affinity map[]")
	})
	_, password := groupAccount(t)
	log := site.daemon.Log()
	if strings.Contains(log, "gAAAA") || strings.Contains(log, password) || !strings.Contains(log, "demo (project demo)") {
		t.Error("the log should name who changed a group, and hold no token or password")
	}
}

func (site groupSite) testPlugin(t *testing.T, admin groupUser, id, name string) {
	client, err := lab.InstallPlugin(t.Context(), t.TempDir())
	check(t, err)
	nova := lab.NovaAddress()
	direct := []string{"--os-cacert", site.caFile, "--lifeboat-url", "https://" + site.lifeboat}
	for _, step := range []struct {
		cloud, via   string
		args         []string
		says, leaves string
	}{
		{"demo", nova, []string{name, "--name", "web"}, "Nova answered, and it cannot", name + " soft-anti-affinity map[]"},
		{"demo", site.proxy, []string{name, "--name", "web", "--policy", "anti-affinity", "--rule", "max_server_per_host=2"},
			"max_server_per_host='2'", "web anti-affinity map[max_server_per_host:2]"},
		{"overcloud", site.proxy, []string{id, "--no-rule"}, "(HTTP 409)", "web anti-affinity map[max_server_per_host:2]"},
		{"overcloud", nova, append(direct, id, "--no-rule", "--force"), "| anti-affinity ", "web anti-affinity map[]"},
	} {
		out, err := client.Run(t.Context(), step.cloud, step.via, append([]string{"server", "group", "update"}, step.args...)...)
		if !strings.Contains(fmt.Sprint(out, err), step.says) || (err != nil) != (out == "") {
			t.Errorf("%v: %s %v\nwant %q", step.args, out, err, step.says)
		}
		admin.wantGroup(t, id, step.leaves)
	}
}

// readerOf returns a new user with only the reader role on the tenant's project.
func readerOf(t *testing.T, tenant groupUser) groupUser {
	ctx := t.Context()
	user, err := users.Create(ctx, lab.Keystone, users.CreateOpts{Name: "reader-" + rand.Text(), Password: lab.Password, DomainID: "default"}).Extract()
	check(t, err)
	t.Cleanup(func() { check(t, users.Delete(context.Background(), lab.Keystone, user.ID).Err) })
	page, err := roles.List(lab.Keystone, roles.ListOpts{Name: "reader"}).AllPages(ctx)
	check(t, err)
	found, err := roles.ExtractRoles(page)
	check(t, err)
	check(t, roles.Assign(ctx, lab.Keystone, found[0].ID, roles.AssignOpts{UserID: user.ID, ProjectID: tenant.project}).Err)
	return logInAs(t, user.Name, "demo")
}

// confined returns the tenant by way of a credential whose access rules allow only listing servers and validating tokens.
func confined(t *testing.T, tenant groupUser) groupUser {
	keystone := &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{TokenID: tenant.token}, Endpoint: lab.Keystone.Endpoint}
	credential, err := applicationcredentials.Create(t.Context(), keystone, tenant.id, applicationcredentials.CreateOpts{
		Name: rand.Text(), AccessRules: []applicationcredentials.AccessRule{
			{Service: "compute", Method: http.MethodGet, Path: "/v2.1/servers"},
			{Service: "identity", Method: http.MethodGet, Path: "/v3/auth/tokens"},
		},
	}).Extract()
	check(t, err)
	t.Cleanup(func() {
		check(t, applicationcredentials.Delete(context.Background(), keystone, tenant.id, credential.ID).Err)
	})
	return logInWith(t, tokens.AuthOptions{ApplicationCredentialID: credential.ID, ApplicationCredentialSecret: credential.Secret})
}
