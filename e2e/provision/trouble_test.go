//go:build e2e

package provision

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"lifeboat/e2e/provision/site"
	"lifeboat/internal/sim/bmc"
)

const plain = "  lease: 2s\n  interface: eth1\n"

func TestUnfitHolderStepsDown(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	holder := start(t, s, plain, s.Nodes[:2]...)
	witness(t, s)
	for _, c := range []struct{ fault, cure, says string }{
		// Opening a FIFO for writing blocks in the kernel, as a dead mount does.
		{"mkfifo fifo; mv fifo .lifeboat-$n", "mv .lifeboat-$n fifo; timeout 5 cat fifo; rm fifo", "hangs"},
		{"ln -sf /dev/full .lifeboat-$n", "rm .lifeboat-$n", "takes no writes"},
		{"ip link set $n-boot down", "ip link set $n-boot up", "no carrier"},
	} {
		old := holder
		sh(t, "cd %s; n=%s; %s", s.Shared, old.Name, c.fault)
		holder = successor(t, s, old)
		awaitOutput(t, old, "status", "Problem: ", c.says, "standby", "lost the address")
		awaitOutput(t, old, "/readyz", c.says)
		awaitOutput(t, old, "/healthz", "ok")
		sh(t, "cd %s; n=%s; %s", s.Shared, old.Name, c.cure)
		must(t, old.AwaitReady())
	}
}

func TestHolderRepairsWhatOthersBreak(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	a := s.Nodes[0]
	must(t, a.Configure(plain+dhcpConfig(s)))
	// No more than the documented capabilities.
	must(t, a.Start("setpriv", "--inh-caps=-all", "--bounding-set=-all,+net_admin,+net_raw,+net_bind_service", *binary, "run"))
	must(t, a.AwaitReady())
	sh(t, `ip netns exec a nft flush ruleset; ip -n a address delete %s dev eth1
		for p in $(ip netns pids a); do if [ "$(cat /proc/$p/comm)" = dnsmasq ]; then kill -9 $p; fi; done`, s.Address)
	awaitOutput(t, a, "/metrics", `service_restarts_total{kind="dhcp",name="dnsmasq"} 1`)
	newDHCPClient(t, s).offer(t, 0, true)
	successor(t, s, nil)
	sh(t, "ip netns exec a nft list ruleset | grep -q 'meta time'")
}

func TestHolderWhoseCommandKeepsFailingGivesWay(t *testing.T) {
	if !*long {
		t.Skip("it waits half a minute; pass -long")
	}
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	config := plain + "  commands: [{name: ironic, run: [sh, -c, 'test $NODE_NAME = b && exec sleep 1000']}]\n"
	a, b := s.Nodes[0], s.Nodes[1]
	for _, n := range []*site.Node{a, b} {
		must(t, n.Configure(config))
		must(t, n.Run())
		successor(t, s, nil)
	}
	must(t, site.Await(3*patience, "b to serve", func() bool { return strings.Contains(b.Log(), "holding the provisioning address") }))
	awaitOutput(t, b, "incidents", "a stepped down: ironic ended", "a to b, released")
}

func TestLifetimeEndsAFrozenHolderWithoutItsGate(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	old := start(t, s, plain+dhcpConfig(s), s.Nodes[:2]...)
	witness(t, s)
	client := newDHCPClient(t, s)
	client.keepAsking(t)
	must(t, old.Suffer(site.Freeze))
	sh(t, "sleep 0.1; ip netns exec %s nft flush ruleset", old.Name)
	successor(t, s, old)
	client.offer(t, 0, true)
	sh(t, "! ip -n %s address | grep %s", old.Name, s.Address)
}

func TestBadInputChangesNothing(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	a := s.Nodes[0]
	state := func() string {
		return sh(t, "ip -n a -4 -o address; ip netns exec a nft list ruleset; ls -A %s", s.Shared)
	}
	refused := func(config, want string, wrapper ...string) {
		t.Helper()
		before := state()
		must(t, a.Configure(config))
		must(t, a.Start(append(wrapper, *binary, "run")...))
		status, err := a.Wait()
		if err != nil || status == 0 || !strings.Contains(a.Log(), want) || state() != before {
			t.Errorf("%s: exit %d, %v; want %q; now:\n%s", config, status, err, want, state())
		}
	}
	refused(plain, "the capabilities NET_ADMIN", "setpriv", "--inh-caps=-all", "--bounding-set=-net_admin")
	refused("  interface: eth7", `no interface "eth7"`)
	refused("  interface: eth0", "seems to be on another network")
	refused(plain+"  commands: [{run: no-such-program}]", "no-such-program cannot be run")
	refused(plain+`  dhcp: {range: "198.19.80.100,198.19.80.200", options: ["option:nonsense,1"]}`, "dhcp-option=option:nonsense,1")
	sh(t, "ip -n a address add %s dev eth1", s.Address)
	refused(plain, "is in use")

	b := s.Nodes[1]
	must(t, b.Configure(plain))
	must(t, b.Run())
	awaitOutput(t, b, "status", "claiming", a.MAC+" answers for it")
	awaitOutput(t, b, "incidents", "open", "b waits")
	sh(t, "! ip -n b address | grep %s", s.Address)
	sh(t, "ip -n a address delete %s dev eth1", s.Address)
	successor(t, s, nil)
}

func TestDryRunTouchesNothing(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	a := s.Nodes[0]
	must(t, a.Configure(plain+dhcpConfig(s)))
	must(t, a.Run("--dry-run"))
	awaitOutput(t, a, "status", "leased to nobody", "it would take the address")
	if got := sh(t, "ip netns exec a nft list ruleset; ip -n a address | grep %s || true; ls -A %s", s.Address, s.Shared); got != "html\n" {
		t.Errorf("found:\n%s", got)
	}
	start(t, s, plain, s.Nodes[1])
	awaitOutput(t, a, "status", "leased to b in term 1", "it would stand by")
}

// beside serves on the store's network, where the nodes reach it.
func beside(t *testing.T, s *site.Site, h http.Handler) *httptest.Server {
	l, err := net.Listen("tcp", s.Hub.String()+":0")
	must(t, err)
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: h}}
	t.Cleanup(server.Close)
	return server
}

func TestImagesAreFetchedOnceAndServedOverTLS(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	const content = "0123456789"
	var requests atomic.Int32
	origin := beside(t, s, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, content)
	}))
	origin.Start()
	secure := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	secure.Close()
	key, err := x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey)
	must(t, err)
	pair := filepath.Join(s.Dir, "pair.pem")
	must(t, os.WriteFile(pair, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	secure.Client().Transport.(*http.Transport).TLSClientConfig.ServerName = "example.com"
	config := func(of string) string {
		return fmt.Sprintf("%s  http: {cert_file: %s, key_file: %[2]s}\n  images: [{url: '%s/disk.img', sha256: '%x'}]", plain, pair, origin.URL, sha256.Sum256([]byte(of)))
	}
	expect := func(url, want string) {
		t.Helper()
		request, err := http.NewRequest(http.MethodGet, url, nil)
		must(t, err)
		request.Header.Set("Range", "bytes=2-4")
		response, err := secure.Client().Do(request)
		must(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), want) {
			t.Errorf("%s: %s, %q", url, response.Status, body)
		}
	}
	publish(t, s, "redfish/boot.iso", content)
	publish(t, s, "large", strings.Repeat(content, 4<<20))
	old := start(t, s, config(content), s.Nodes[:2]...)
	download, err := http.Get(s.URL("/large"))
	must(t, err)
	defer download.Body.Close()
	must(t, old.Suffer(site.Term))
	holder := successor(t, s, old)
	if _, err := io.Copy(io.Discard, download.Body); err == nil {
		t.Error("a download outlived its server")
	}
	must(t, holder.AwaitReady())
	expect(s.URL("/images/disk.img"), "234")
	expect("https://"+s.Address.Addr().String()+":8083/redfish/boot.iso", "234")
	expect(s.URL("/redfish/boot.iso"), "only over TLS")
	if requests.Load() != 1 {
		t.Errorf("the origin got %d requests", requests.Load())
	}

	must(t, holder.Configure(config("something else")))
	must(t, holder.Signal(syscall.SIGHUP))
	awaitOutput(t, holder, "/metrics", `problems{code="image-bad-checksum"} 1`)
	awaitOutput(t, holder, "status", "Warning: ")
	expect(s.URL("/images/disk.img"), "234")
}

type supply struct {
	off  atomic.Bool
	node *site.Node
}

func (p *supply) Powered() bool { return !p.off.Load() }

func (p *supply) SetPower(on bool) {
	if p.off.Store(!on); !on {
		_ = p.node.Signal(syscall.SIGKILL)
	}
}

func TestOnlyAHolderThatDidNotReleaseIsFenced(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	supplies, config := map[*site.Node]*supply{}, plain+"  fence_previous: true\nfencing:\n"
	for _, n := range s.Nodes {
		supplies[n] = &supply{node: n}
		server := beside(t, s, bmc.New(supplies[n], "admin", "secret"))
		server.StartTLS()
		config += fmt.Sprintf("  %s.example.test: {agent: redfish, address: '%s', insecure: true, username: admin, password: secret}\n", n.Name, server.URL)
	}
	first := start(t, s, config, s.Nodes...)
	must(t, first.Suffer(site.Term))
	second := successor(t, s, first)
	must(t, second.Suffer(site.Freeze))
	third := successor(t, s, second)
	if !supplies[first].Powered() || supplies[second].Powered() || !supplies[third].Powered() {
		t.Error("only the frozen node should be off by now")
	}
	awaitOutput(t, third, "incidents "+s.Address.Addr().String(), "powering "+second.Name+" off", "reads off", "announced it")
}
