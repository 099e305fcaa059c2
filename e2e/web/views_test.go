//go:build e2e

package web

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/check"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/openstack"
	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/web"
)

const (
	token   = "lb_000000000000000000000000"
	hostile = `<img src=x onerror="document.title='hit'"></td><script>alert(1)</script>`
)

var now = time.Date(2030, 5, 6, 3, 0, 0, 0, time.UTC)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

// stage is the real API and page in front of roles with set answers.
type stage struct {
	url           string
	hung, revoked atomic.Bool
}

type report struct {
	api.Checker
	check.Report
}

func (r report) LastCheck(context.Context) (check.Report, error) { return r.Report, nil }

type reporter[S any] struct {
	role.Role
	status    S
	incidents []role.Incident
}

func (r reporter[S]) Status(context.Context) (S, error)                  { return r.status, nil }
func (r reporter[S]) Incidents(context.Context) ([]role.Incident, error) { return r.incidents, nil }

func newStage(t *testing.T, roles api.Roles, found check.Report) (*stage, *tab) {
	s := &stage{}
	tokens, _ := api.ParseTokens([]byte("wall read-only " + token))
	roles.Node, roles.More = "ctl-1", api.CheckRoutes(report{Report: found})
	noKeystone := func(context.Context, string) (openstack.Caller, error) {
		return openstack.Caller{}, openstack.ErrBadToken
	}
	front := api.Front{Roles: roles, Page: web.Handler(), Gate: api.NewGate(noKeystone, slog.Default()), Tokens: func() api.Tokens {
		if s.revoked.Load() {
			return nil
		}
		return tokens
	}}.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for s.hung.Load() && r.Context().Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
		front.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s, openTab(t, s.url)
}

// cloud has racks of 25 hosts, of which the first failed ones have 200 servers each to move.
func cloud(hosts, failed int) (*apitest.Compute, check.Report) {
	c := &apitest.Compute{View: compute.Status{At: now, Leader: "ctl-1", Armed: true, Observed: ago(1)}}
	found := check.Report{At: ago(240), Findings: []check.Finding{}, Compute: &check.Cloud{Tally: check.Tally{Protected: 20 * hosts}}}
	for i := range hosts {
		h := compute.HostStatus{Name: fmt.Sprintf("compute-%04d", i), Domain: fmt.Sprintf("rack-%d", i/25), State: compute.Healthy, Since: ago(86400),
			Protected: true, Witnesses: compute.Witnesses{Heartbeat: compute.Alive, Probe: compute.Alive, Power: fence.On}}
		if i < failed {
			h.State, h.Condition, h.Incident = compute.HostState(recovery.Moving), compute.Evacuating, fmt.Sprint("i-", i)
			h.Why = reason.New("moving", "200 servers are moving")
			for j := range 200 {
				h.Servers = append(h.Servers, move.Move{ServerID: fmt.Sprint(i, "-", j), Name: fmt.Sprint("web-", j), WasRunning: true,
					Status: move.Moving, Reason: reason.New("moving", "Nova is rebuilding it")})
			}
			c.History = append(c.History, recovery.Incident{ID: h.Incident, Host: h.Name, Phase: recovery.Moving, Opened: ago(95), Servers: h.Servers,
				Steps: []recovery.Step{{At: ago(95), Phase: recovery.Suspect}, {At: ago(75), Phase: recovery.Fencing},
					{At: ago(72), Phase: recovery.Fenced}, {At: ago(71), Phase: recovery.Moving}}})
		}
		c.View.Hosts = append(c.View.Hosts, h)
		found.Compute.Hosts = append(found.Compute.Hosts, check.Host{Name: h.Name, Domain: h.Domain,
			Free: inventory.Resources{"VCPU": int64(i * 7 % 64), "MEMORY_MB": int64(i*7%64) << 12}})
		if i%25 == 0 {
			found.Compute.Domains = append(found.Compute.Domains, check.Domain{Name: h.Domain, Stranded: i % 3})
		}
	}
	return c, found
}

func otherRoles() api.Roles {
	return api.Roles{
		Router: reporter[router.Status]{status: router.Status{At: now, Unlisted: []string{hostile}, Sessions: []router.SessionStatus{
			{Name: "Hu0/0/0/1 vrid 1", State: router.Master, Since: ago(400), Source: "xr-1",
				Actions: []router.ActionStatus{{Action: "address 10.0.2.100", Phase: router.Held, Here: true, Checked: ago(3)}}},
			{Name: "Hu0/0/0/2 vrid 2", State: router.Backup, Since: ago(9000), Source: "xr-1",
				Actions: []router.ActionStatus{{Action: "route 0.0.0.0/0", Phase: router.Idle, Holder: "eni-0b2", Checked: ago(3)}}},
		}}},
		Provision: reporter[provision.Status]{
			status:    provision.Status{At: now, Address: "172.22.0.3/24", Holder: "ctl-2", Term: 4, Node: "ctl-1", Interface: "eth1", State: provision.Standby, Since: ago(700)},
			incidents: []role.Incident{{ID: "p4", Role: role.Provision, Subject: "172.22.0.3", Opened: ago(705), Closed: ago(700), Outcome: "ctl-1 to ctl-2, released"}},
		},
	}
}

func TestTroubleOfEveryRoleWithHostileNames(t *testing.T) {
	t.Parallel()
	c, found := cloud(30, 1)
	h := &c.View.Hosts[0]
	h.Servers = h.Servers[:3]
	h.Servers[0].Name, h.Servers[1].Name, h.Servers[2].Name = hostile, "db\u202egnp\n", strings.Repeat("w", 255)
	h.Servers[0].Status, h.Servers[0].Reason = move.Waiting, reason.New("no-room", "no host has room").Fix("add capacity, or run `lifeboat host unlock HOST`")
	c.View.Hosts[1].Name, c.View.Hosts[1].Domain = hostile, hostile
	c.View.Hosts[2].State, c.View.Hosts[2].Why = compute.Degraded, reason.New("degraded", "nova-compute is silent").Fix("restart it")
	c.View.Pauses = []compute.Pause{{Host: "compute-0009", By: hostile, At: ago(600)}}
	c.View.Jobs = []maintenance.Job{{ID: "j-1", Kind: maintenance.Drain, Subject: "compute-0004", By: "ann", Opened: ago(40), Servers: []move.Move{
		{ServerID: "s1", Name: "cache-1", Status: move.Moved, Reason: reason.New("moved", "running on compute-0005")},
		{ServerID: "s2", Name: hostile, Status: move.Moving, Reason: reason.New("moving", "`lifeboat status; reboot` is migrating")}}}}
	found.Findings = []check.Finding{{Severity: check.Trouble, Text: "the BMC said " + hostile, Remedy: "correct its password",
		Kind: check.Hosts, Count: 1, Subjects: []check.Subject{{Name: hostile, Detail: hostile}}}}
	roles := otherRoles()
	roles.Compute = api.ComputeRoutes(c)
	s, b := newStage(t, roles, found)
	b.visit(s.url + "/#token=" + token)
	b.see("#verdict", "compute-0000 failed, and Lifeboat needs you", "3 servers down")
	b.see("#attention li", hostile+": no host has room", "Remedy add capacity")
	b.see("#incidents", hostile, `db\u{202e}gnp\u{a}`, "fencing +20s")
	b.see("#hosts", hostile, "compute-0000 moving evacuating", "compute-0002 degraded", "compute-0003 healthy 21 vCPU · 84 GiB")
	b.see("#incidents [aria-current]", "moving +24s")
	b.see("#findings", "the BMC said "+hostile)
	b.see("#jobs", "running drain compute-0004 by ann", "1 moving, 1 moved", "`lifeboat status; reboot`")
	b.see("#router", "master", "address 10.0.2.100 here", "at eni-0b2", hostile)
	b.see("#provision", "Holder ctl-2")
	b.see("#history", "ctl-1 to ctl-2, released")
	if n := eval[int](b, `document.querySelectorAll("main img, main script, [data-fault]").length`); n > 0 {
		t.Errorf("%d elements came from names, or can break a real cloud", n)
	}
	b.shoot("trouble", true)

	background := func() string { return eval[string](b, "getComputedStyle(document.body).backgroundColor") }
	light := background()
	b.prefer("dark")
	dark := background()
	b.click("#theme")
	if light == dark || background() != light {
		t.Errorf("backgrounds: light %s, dark %s, switched back %s", light, dark, background())
	}
	b.click("#theme")
	b.resize(390, 1500)
	b.shoot("phone", false)
}

func TestSignInStalenessAndRevocation(t *testing.T) {
	t.Parallel()
	s, b := newStage(t, otherRoles(), check.Report{Findings: []check.Finding{}})
	b.visit(s.url)
	b.await("the focus in the field", func() bool { return b.focused("#token") })
	b.press("lb_wrong\r")
	b.see("#gate", "unknown or expired")
	b.shoot("sign-in", false)
	b.tabTo("#token")
	b.press(" " + token + "\r")
	b.see("#verdict", "ctl-2 holds the provisioning address")
	b.visit(s.url)
	b.see("#fresh", "live")

	s.hung.Store(true)
	b.see("#stale", "No fresh data")
	s.hung.Store(false)
	b.see("#fresh", "live")

	s.revoked.Store(true)
	b.see("#gate", "unknown or expired")
	if page := b.text("body"); strings.Contains(page, "ctl-") || eval[int](b, "sessionStorage.length") > 0 {
		t.Errorf("the token or its data is still there: %s", page)
	}
}

// With -v it prints timings. It is not parallel, so that they are its own.
func TestFiveThousandHosts(t *testing.T) {
	c, found := cloud(5000, 25)
	s, b := newStage(t, api.Roles{Compute: api.ComputeRoutes(c)}, found)
	b.visit(s.url + "/#token=" + token)
	b.see("#verdict", "25 hosts failed", "4,975/5,000", "5,000 servers down")
	b.see("#hosts", "vCPU")
	loaded := eval[float64](b, "performance.now()")
	elements := eval[int](b, `document.querySelectorAll("*").length`)
	if elements > 3000 {
		t.Errorf("the page has %d elements", elements)
	}
	b.shoot("large", true)

	b.goToFilter()
	var keys []float64
	for _, key := range "compute-4999" {
		// The draw that a key causes, with its layout.
		keys = append(keys, eval[float64](b, `(() => {
			const field = document.activeElement, began = performance.now();
			field.value += "%c";
			field.dispatchEvent(new Event("input"));
			document.body.offsetHeight;
			return performance.now() - began;
		})()`, key))
	}
	b.see("#hosts", "1 host found", "rack-199", "compute-4999")
	slices.Sort(keys)
	size := eval[[]int](b, `(r => [r.encodedBodySize, r.decodedBodySize])(performance.getEntriesByType("resource").find((r) => r.name.endsWith("/status")))`)
	t.Logf("complete after %.0f ms, with %d elements; a key takes %.0f ms, at most %.0f; a status is %d KiB sent, %d KiB unpacked",
		loaded, elements, keys[len(keys)/2], keys[len(keys)-1], size[0]>>10, size[1]>>10)
}
