package contract

import (
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/openstack"
	"lifeboat/internal/sim"
)

var stories = []struct {
	name string
	tell func(*testing.T, *cloud)
}{
	{"a dead host that counts as up", undetectedDeath},
	{"a healthy cloud", healthyCloud},
	{"an evacuation", evacuation},
	{"hosts that come and go mid-move", interruptedMoves},
	{"a bus outage", busOutage},
	{"migrations and a crashed guest", livingHosts},
}

// rig is what no API can do: fail machines and see their guests.
type rig interface {
	Crash(host string) error
	Hang(host string) error
	KillAgent(host string) error
	Restore(host string) error
	SetSpawn(id string, takes time.Duration, fail bool) error
	CrashGuest(id string) error
	// migration makes a server's live migrations fail, or last until something ends them.
	migration(id string, fate sim.Fate) error
	groups(t *testing.T) compute.GroupDatabase
	bus(up bool) error
	runsOn(id string) ([]string, error)
}

// pace is how fast the cloud under test runs.
type pace struct {
	poll, patience time.Duration
	report         time.Duration // between heartbeats
	slowSpawn      time.Duration // long enough to do a few things meanwhile
	rpcTimeout     time.Duration
}

type cloud struct {
	*openstack.Client
	rig
	pace
	admin, tenant api
	a, b, c       string // hosts
	flavor, image string
}

func newCloud(t *testing.T, r rig, p pace, authURL, password string, hosts []string) *cloud {
	client, err := openstack.New(openstack.PasswordLogin(authURL, "admin", password, "admin"), nil)
	check(t, err)
	c := &cloud{
		Client: client, rig: r, pace: p, a: hosts[0], b: hosts[1], c: hosts[2],
		admin: logIn(t, authURL, "admin", password), tenant: logIn(t, authURL, "demo", password),
	}
	type named struct{ ID, Name string }
	for _, f := range decode[struct{ Flavors []named }](t, c.admin.get(t, "/flavors")).Flavors {
		if f.Name == "small-ha" {
			c.flavor = f.ID
		}
	}
	images := send(t, http.MethodGet, c.admin.endpoints["image"]+"/v2/images?name=tiny-ha", http.Header{"X-Auth-Token": {c.admin.token}}, nil)
	c.image = decode[struct{ Images []named }](t, images).Images[0].ID
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must unwraps a call's result: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to hold %q", got, want)
	}
}

func fails(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func becomes[T any](t *testing.T, c *cloud, what string, read func() T, want T) {
	t.Helper()
	for deadline := time.Now().Add(c.patience); ; time.Sleep(c.poll) {
		got := read()
		if reflect.DeepEqual(got, want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: still %+v, want %+v", what, got, want)
		}
	}
}

// boot starts building a server. With an empty host Nova chooses.
func (c *cloud) boot(t *testing.T, host, group string, more object) string {
	t.Helper()
	server := object{"name": "contract", "flavorRef": c.flavor, "imageRef": c.image, "networks": "none"}
	maps.Copy(server, more)
	body, as := object{"server": server}, c.tenant
	if host != "" {
		server["host"], as = host, c.admin
	}
	if group != "" {
		body["os:scheduler_hints"] = object{"group": group}
	}
	return decode[struct{ Server struct{ ID string } }](t, as.nova(t, http.MethodPost, "/servers", body)).Server.ID
}

// running boots plain servers on a host, and waits for them.
func (c *cloud) running(t *testing.T, host string, ids ...*string) {
	t.Helper()
	for _, id := range ids {
		*id = c.boot(t, host, "", nil)
	}
	for _, id := range ids {
		c.rests(t, *id, inventory.Active, host)
	}
}

func (c *cloud) group(t *testing.T, spec object) string {
	t.Helper()
	spec["name"] = "contract"
	id := decode[struct {
		Group struct{ ID string } `json:"server_group"`
	}](t, c.admin.nova(t, http.MethodPost, "/os-server-groups", object{"server_group": spec})).Group.ID
	t.Cleanup(func() { c.admin.nova(t, http.MethodDelete, "/os-server-groups/"+id, nil).is(t, http.StatusNoContent) })
	return id
}

type whereabouts struct {
	State      inventory.State
	Task, Host string
}

func (c *cloud) server(t *testing.T, id string) inventory.Server {
	t.Helper()
	return must(c.Server(t.Context(), id))(t)
}

func (c *cloud) where(t *testing.T, id string) whereabouts {
	t.Helper()
	s := c.server(t, id)
	return whereabouts{s.State, s.Task, s.Host}
}

func (c *cloud) reaches(t *testing.T, id string, want whereabouts) {
	t.Helper()
	becomes(t, c, "server", func() whereabouts { return c.where(t, id) }, want)
}

func (c *cloud) rests(t *testing.T, id string, state inventory.State, host string) {
	t.Helper()
	c.reaches(t, id, whereabouts{state, "", host})
}

// shown is what the adapter leaves out of a server.
type shown struct {
	Status     string
	HostStatus string `json:"host_status"`
}

func (c *cloud) shown(t *testing.T, id string) shown {
	t.Helper()
	return decode[struct{ Server shown }](t, c.admin.get(t, "/servers/"+id)).Server
}

func (c *cloud) service(t *testing.T, host string) inventory.Service {
	t.Helper()
	all := must(c.Services(t.Context()))(t).Compute
	return all[slices.IndexFunc(all, func(s inventory.Service) bool { return s.Host == host })]
}

func (c *cloud) update(t *testing.T, host string, change inventory.ServiceChange) (inventory.Service, error) {
	t.Helper()
	return c.UpdateService(t.Context(), c.service(t, host).ID, change)
}

func (c *cloud) forceDown(t *testing.T, host string, down bool) error {
	t.Helper()
	_, err := c.update(t, host, inventory.ServiceChange{ForcedDown: &down})
	return err
}

func (c *cloud) fence(t *testing.T, host string) {
	t.Helper()
	check(t, c.Crash(host))
	check(t, c.forceDown(t, host, true))
}

func (c *cloud) awaitHeartbeat(t *testing.T, host string) {
	t.Helper()
	last := c.service(t, host).UpdatedAt
	becomes(t, c, "a heartbeat", func() bool { return c.service(t, host).UpdatedAt.After(last) }, true)
}

// records returns a server's evacuations from host a, oldest first.
func (c *cloud) records(t *testing.T, id string) []inventory.Migration {
	t.Helper()
	all := must(c.Evacuations(t.Context(), c.a, 0))(t)
	slices.Reverse(all)
	return slices.DeleteFunc(all, func(m inventory.Migration) bool { return m.ServerID != id })
}

func (c *cloud) recorded(t *testing.T, id string, want ...string) {
	t.Helper()
	becomes(t, c, "records", func() (statuses []string) {
		for _, m := range c.records(t, id) {
			statuses = append(statuses, m.Status)
		}
		return statuses
	}, want)
}

// holders returns the hosts on which Placement counts a server.
func (c *cloud) holders(t *testing.T, id string) (hosts []string) {
	t.Helper()
	providers := must(c.Allocations(t.Context(), id))(t)
	for _, h := range must(c.Hypervisors(t.Context()))(t) {
		if slices.Contains(providers, h.ID) {
			hosts = append(hosts, h.Host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

func (c *cloud) provider(t *testing.T, host string) inventory.Provider {
	t.Helper()
	nodes, providers := must(c.Hypervisors(t.Context()))(t), must(c.Providers(t.Context()))(t)
	id := nodes[slices.IndexFunc(nodes, func(h inventory.Hypervisor) bool { return h.Host == host })].ID
	i := slices.IndexFunc(providers, func(p inventory.Provider) bool { return p.ID == id })
	if i < 0 {
		t.Fatalf("Placement does not offer %s", host)
	}
	return providers[i]
}

func (c *cloud) guests(t *testing.T, id string) []string {
	t.Helper()
	hosts := must(c.runsOn(id))(t)
	slices.Sort(hosts)
	return hosts
}

func (c *cloud) lastAction(t *testing.T, id string) inventory.Action {
	t.Helper()
	return must(c.Actions(t.Context(), id))(t)[0]
}

// cause waits for the latest action to fail, which it does after the server's state has changed.
func (c *cloud) cause(t *testing.T, id string) string {
	t.Helper()
	becomes(t, c, "the action has failed", func() bool { return c.lastAction(t, id).Failed }, true)
	return must(c.Cause(t.Context(), id, c.lastAction(t, id).RequestID))(t)
}

func (c *cloud) evacuate(t *testing.T, id, dest string) {
	t.Helper()
	check(t, c.Evacuate(t.Context(), id, dest))
}

func (c *cloud) force(t *testing.T, id, dest string) {
	t.Helper()
	c.admin.at(t, "2.67", http.MethodPost, "/servers/"+id+"/action", object{"evacuate": object{"host": dest, "force": true}}).is(t, http.StatusOK)
}
