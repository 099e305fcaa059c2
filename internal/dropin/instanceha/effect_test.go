package instanceha

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

// effect is one story, told twice: with the key left out, and with it set.
type effect struct {
	key, value string
	with       []string // other keys, the same both times
	story      func(*trial) string
	// without and once set are how the world ends.
	without, set string
	// onSockets stories need real TLS, so they run in real time.
	onSockets bool
}

// TestEveryKeyHasItsEffect runs the real controller from real files. Times count from the fault, rounded to 5 s.
func TestEveryKeyHasItsEffect(t *testing.T) {
	for _, k := range new(keys).table() {
		if !slices.ContainsFunc(effects, func(e effect) bool { return e.key == k.name }) {
			t.Errorf("%s has no row", k.name)
		}
	}
	for _, e := range effects {
		// Moves are always tracked, and its row shows that.
		if (e.without == e.set) != (e.key == "SMART_EVACUATION") {
			t.Errorf("%s: %q without it, and %q with it", e.key, e.without, e.set)
		}
		for _, run := range []struct{ name, line, want string }{{"unset", "", e.without}, {e.value, fmt.Sprintf("%s: %q", e.key, e.value), e.set}} {
			tell := func(t *testing.T) {
				r := newTrial(t)
				r.keys(append(slices.Clip(e.with), strings.ReplaceAll(run.line, "$DIR", r.dir))...)
				if got := e.story(r); got != run.want {
					t.Errorf("got  %s\nwant %s", got, run.want)
				}
				// Those stories ask for a host to be switched off while its guests run.
				if broken := r.world.Violations(); len(broken) > 0 && !e.onSockets && !strings.Contains(fmt.Sprint(e.key, e.with), "SPARE_REACHABLE") {
					t.Error(broken)
				}
			}
			t.Run(e.key+"="+run.name, func(t *testing.T) {
				t.Parallel()
				if e.onSockets {
					tell(t)
				} else {
					synctest.Test(t, tell)
				}
			})
		}
	}
}

const (
	heartbeats = "CHECK_HEARTBEAT: true"
	spares     = "RESERVED_HOSTS: true"
)

var effects = []effect{
	{key: "POLL", value: "20", with: []string{"MAX_HOSTS_PER_CYCLE: 1"}, story: twoCrash, without: "evacuate 0s 45s", set: "evacuate 0s 20s"},
	{key: "POLL", value: "15", with: []string{heartbeats}, story: cliff, without: "power-off 4m15s", set: "power-off 2m45s"},
	{key: "DELTA", value: "90", story: hang, without: "power-off 30s", set: "power-off 1m30s"},
	{key: "DELTA", value: "12", story: hangTogether, without: "power-off 30s 30s", set: "power-off 15s 15s"},
	{key: "THRESHOLD", value: "33", story: twoCrash, without: "evacuate 0s 0s", set: "evacuate none"},
	{key: "THRESHOLD", value: "0", story: crash, without: "evacuate 0s", set: "evacuate none"},
	{key: "WORKERS", value: "32", story: threeMoves, without: "evacuate 0s 0s 0s", set: "evacuate 0s 20s 40s"},
	{key: "DELAY", value: "25", story: crash, without: "evacuate 0s", set: "evacuate 25s"},
	{key: "LOGLEVEL", value: "warning", story: logs, without: "steps true, warnings true", set: "steps false, warnings true"},
	{key: "DISABLED", value: "true", story: crashBesideReturn, without: "moved a; c2 enabled", set: "moved none; c2 enabled"},
	{key: "EVACUABLE_TAG", value: "gold", story: twoTags, without: "moved a", set: "moved b"},
	{key: "TAGGED_IMAGES", value: "false", story: tagged, without: "moved by-flavor by-image", set: "moved by-flavor"},
	{key: "TAGGED_FLAVORS", value: "false", story: tagged, without: "moved by-flavor by-image", set: "moved by-image"},
	{key: "TAGGED_AGGREGATES", value: "false", story: twoTags, without: "moved a", set: "moved a b"},
	{key: "SMART_EVACUATION", value: "true", story: slowMove, without: "landed 40s; power-on 40s", set: "landed 40s; power-on 40s"},
	{key: "RESERVED_HOSTS", value: "true", story: noRoom, without: "moved none; a on c1", set: "moved a; a on in-aggregate"},
	{key: "TAGGED_AGGREGATES", value: "false", with: []string{spares}, story: noRoom, without: "moved a; a on in-aggregate", set: "moved a; a on in-zone"},
	{key: "FORCE_RESERVED_HOST_EVACUATION", value: "true", with: []string{spares}, story: smallSpare,
		without: "on the spare false; spare disabled, reserved", set: "on the spare true; spare enabled"},
	{key: "LEAVE_DISABLED", value: "true", story: returns, without: "c1 enabled", set: "c1 forced down, instanceha evacuation complete"},
	{key: "FORCE_ENABLE", value: "true", story: rejoinTime, without: "enabled 1m45s", set: "enabled 1m15s"},
	{key: "CHECK_KDUMP", value: "true", story: kdump, without: "power-off 30s; moved a", set: "power-off none; moved a"},
	{key: "KDUMP_TIMEOUT", value: "10", with: []string{"CHECK_KDUMP: true"}, story: kdump, without: "power-off none; moved a", set: "power-off 40s; moved a"},
	{key: "FENCING_TIMEOUT", value: "5", story: slowBMC, without: "fence failed false; moved a", set: "fence failed true; moved a"},
	{key: "SSL_VERIFY", value: "false", story: overTLS(tls.NoClientCert), onSockets: true, without: "on", set: "off"},
	{key: "SSL_CA_BUNDLE", value: "$DIR/bmc.crt", story: overTLS(tls.NoClientCert), onSockets: true, without: "on", set: "off"},
	{key: "SSL_CERT_PATH", value: "$DIR/client.crt", story: withVariable("SSL_KEY_PATH", "client.key"), onSockets: true, without: "on", set: "off"},
	{key: "SSL_KEY_PATH", value: "$DIR/client.key", story: withVariable("SSL_CERT_PATH", "client.crt"), onSockets: true, without: "on", set: "off"},
	{key: "HASH_INTERVAL", value: "30", story: hashes, without: "3 hashes", set: "5 hashes"},
	{key: "CHECK_HEARTBEAT", value: "true", with: []string{"SPARE_REACHABLE: false"}, story: agentDies, without: "power-off 25s", set: "power-off none"},
	{key: "HEARTBEAT_TIMEOUT", value: "60", with: []string{heartbeats}, story: hang, without: "power-off 2m0s", set: "power-off 1m0s"},
	{key: "HEARTBEAT_CLIFF_THRESHOLD", value: "80", with: []string{heartbeats}, story: cliff, without: "power-off 4m15s", set: "power-off 2m0s"},
	{key: "HEARTBEAT_CLIFF_MAX_CYCLES", value: "1", with: []string{heartbeats}, story: cliff, without: "power-off 4m15s", set: "power-off 2m45s"},
	{key: "MAX_HOSTS_PER_CYCLE", value: "1", story: twoCrash, without: "evacuate 0s 0s", set: "evacuate 0s 45s"},
	{key: "K8S_API_CHECK_INTERVAL", value: "5", story: podCutOff, without: "power-off 30s", set: "power-off none"},
	{key: "ORCHESTRATED_RESTART", value: "true", story: threeMoves, without: "evacuate 0s 0s 0s", set: "evacuate 0s 0s 20s"},
	{key: "SKIP_SERVERS_WITH_NAME", value: "test-*, scratch[", story: named, without: "moved test-1 Test-2 scratch[ db", set: "moved Test-2 db"},
	{key: "EVACUATION_MAX_THREADS", value: "8", story: threeMoves, without: "evacuate 0s 0s 0s", set: "evacuate 0s 0s 20s"},
	{key: "EVACUATION_MAX_THREADS", value: "1", story: twoCrash, without: "evacuate 0s 0s", set: "evacuate 0s 20s"},
	{key: "EVACUATION_RETRIES", value: "2", story: failingMove, without: "5 requests; c1 forced down, instanceha evacuation FAILED", set: "2 requests; c1 forced down, instanceha evacuation FAILED"},
	{key: "EVACUATION_STAGGER", value: "10", story: threeMoves, without: "evacuate 0s 0s 0s", set: "evacuate 0s 10s 20s"},
	{key: "EVACUATION_TIMEOUT", value: "60", story: stuckMove, without: "stuck false; evacuate 0s", set: "stuck true; evacuate 0s"},
	{key: "SPARE_REACHABLE", value: "false", story: agentDies, without: "power-off none", set: "power-off 25s"},
	{key: "SHARED_STORAGE", value: "other, ceph", story: sharedDisk, without: "moved none", set: "moved a"},
}

func crash(r *trial) string {
	r.servers("c1", "a")
	r.fail(r.world.Crash, 40*time.Second, "c1")
	return r.times("evacuate")
}

func twoCrash(r *trial) string {
	r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: 18 * time.Second})
	r.server(sim.ServerSpec{Name: "b", Host: "c2", SpawnTime: 18 * time.Second})
	r.fail(r.world.Crash, time.Minute, "c1", "c2")
	return r.times("evacuate")
}

func hang(r *trial) string {
	r.servers("c1", "a")
	r.fail(r.world.Hang, 130*time.Second, "c1")
	return r.times("power-off")
}

// hangTogether is weak evidence, for which the native default would wait five minutes.
func hangTogether(r *trial) string {
	r.servers("c1", "a")
	r.servers("c2", "b")
	r.fail(r.world.Hang, time.Minute, "c1", "c2")
	return r.times("power-off")
}

func agentDies(r *trial) string {
	r.servers("c1", "a")
	r.start()
	time.Sleep(2 * time.Minute) // until only real packets vouch
	r.fail(r.world.KillAgent, 3*time.Minute, "c1")
	return r.times("power-off")
}

// cliff loses the heartbeats of half the hosts when one of them hangs.
func cliff(r *trial) string {
	r.servers("c1", "a")
	r.start()
	r.set(func() { r.muted = []string{"c2", "c3"} })
	r.fail(r.world.Hang, 270*time.Second, "c1")
	return r.times("power-off")
}

// threeMoves has a restart group of two, and a third server.
func threeMoves(r *trial) string {
	for name, group := range map[string]string{"a": "db", "b": "db", "c": ""} {
		r.server(sim.ServerSpec{Name: name, Host: "c1", SpawnTime: 18 * time.Second,
			Metadata: map[string]string{"instanceha:restart_group": group, "instanceha:restart_priority": map[string]string{"a": "900"}[name]}})
	}
	r.fail(r.world.Crash, 50*time.Second, "c1")
	return r.times("evacuate")
}

func logs(r *trial) string {
	crash(r)
	return fmt.Sprintf("steps %t, warnings %t", r.logged("code=evacuating") > 0, r.logged("SHARED_STORAGE is not set") > 0)
}

// crashBesideReturn has a host that InstanceHA recovered, and that only waits to be enabled.
func crashBesideReturn(r *trial) string {
	must(r.t, r.world.Disable("c2", "instanceha evacuation complete: 2000-01-01T00:00:00.000000+00:00"))
	must(r.t, r.world.ForceDown("c2", true))
	crash(r)
	return r.moved() + "; " + r.flags("c2")
}

func twoTags(r *trial) string {
	for _, name := range []string{"g1", "g2"} {
		r.host(sim.HostSpec{Name: name, Aggregates: []string{"premium"}})
	}
	r.world.LabelAggregate("premium", map[string]string{"gold": "true"})
	r.servers("c1", "a")
	r.servers("g1", "b")
	r.fail(r.world.Crash, 30*time.Second, "c1", "g1")
	return r.moved()
}

func tagged(r *trial) string {
	flavor := sim.Flavor{Name: "ha", VCPUs: 1, RAMMiB: 1024, Specs: map[string]string{"evacuable": "true"}, Private: true}
	r.world.AddFlavor(flavor)
	r.world.AddImage(sim.Image{Name: "ha", Tags: []string{"evacuable"}})
	r.server(sim.ServerSpec{Name: "by-flavor", Host: "c1", Flavor: flavor})
	r.server(sim.ServerSpec{Name: "by-image", Host: "c1", LocalDisk: true, Image: "ha"})
	r.servers("c1", "untagged")
	r.fail(r.world.Crash, 30*time.Second, "c1")
	return r.moved()
}

func named(r *trial) string {
	r.servers("c1", "test-1", "Test-2", "scratch[", "db")
	r.fail(r.world.Crash, 30*time.Second, "c1")
	return r.moved()
}

func sharedDisk(r *trial) string {
	for _, name := range []string{"p1", "p2"} {
		r.host(sim.HostSpec{Name: name, Aggregates: []string{"ha", "ceph"}, Pool: "ceph"})
	}
	r.server(sim.ServerSpec{Name: "a", Host: "p1", LocalDisk: true})
	r.fail(r.world.Crash, 30*time.Second, "p1")
	return r.moved()
}

func slowMove(r *trial) string {
	r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: 38 * time.Second})
	r.fail(r.world.Crash, time.Minute, "c1")
	return r.times("landed") + "; " + r.times("power-on")
}

func stuckMove(r *trial) string {
	r.server(sim.ServerSpec{Name: "a", Host: "c1", SpawnTime: time.Hour})
	r.fail(r.world.Crash, 90*time.Second, "c1")
	return fmt.Sprintf("stuck %t; %s", r.logged("code=stuck") > 0, r.times("evacuate"))
}

func failingMove(r *trial) string {
	r.server(sim.ServerSpec{Name: "a", Host: "c1", FailSpawn: true})
	r.fail(r.world.Wreck, 2*time.Minute, "c1")
	a, _ := r.world.Server("a")
	return fmt.Sprintf("%d requests; %s", a.Evacuates, r.flags("c1"))
}

func (r *trial) spare(spec sim.HostSpec) {
	r.host(spec)
	must(r.t, r.world.Disable(spec.Name, "reserved"))
}

// noRoom has one spare in the failed host's aggregate and one in its zone, and room on no other host.
func noRoom(r *trial) string {
	r.spare(sim.HostSpec{Name: "in-aggregate", Zone: "far", Aggregates: []string{"ha"}})
	r.spare(sim.HostSpec{Name: "in-zone"})
	for i, name := range []string{"a", "b", "c", "d", "e", "f"} {
		r.server(sim.ServerSpec{Name: name, Host: fmt.Sprint("c", i+1), Flavor: sim.Flavor{Name: "big", VCPUs: 1, RAMMiB: 60 << 10}})
	}
	r.fail(r.world.Crash, 30*time.Second, "c1")
	a, _ := r.world.Server("a")
	return r.moved() + "; a on " + a.Host
}

// smallSpare is one that Nova would not choose.
func smallSpare(r *trial) string {
	r.spare(sim.HostSpec{Name: "spare", Aggregates: []string{"ha"}, RAMMiB: 4096})
	crash(r)
	a, _ := r.world.Server("a")
	return fmt.Sprintf("on the spare %t; %s", a.Host == "spare", r.flags("spare"))
}

func returns(r *trial) string {
	crash(r)
	time.Sleep(2 * time.Minute)
	return r.flags("c1")
}

func rejoinTime(r *trial) string {
	returns(r)
	return r.times("enabled")
}

// kdump has a crash kernel that takes 50 s to reach the network.
func kdump(r *trial) string {
	r.servers("c1", "a")
	r.fail(func(host string) error { return errors.Join(r.world.Wreck(host), r.world.PowerOn(host)) }, 50*time.Second, "c1")
	r.set(func() { r.dumping = "c1" })
	time.Sleep(30 * time.Second)
	return r.times("power-off") + "; " + r.moved()
}

func slowBMC(r *trial) string {
	device, err := r.world.BMC("c1")
	must(r.t, err)
	device.Set(bmc.Quirks{OffDelay: 45 * time.Second})
	hang(r)
	return fmt.Sprintf("fence failed %t; %s", slices.Contains(r.told(), "Warning FencingFailed [c1]"), r.moved())
}

func podCutOff(r *trial) string {
	r.start()
	r.set(func() { r.apiDown = true })
	return hang(r)
}

func hashes(r *trial) string {
	r.start()
	seen := map[string]bool{}
	for range 120 {
		_, hash := r.get("/")
		seen[hash] = true
		time.Sleep(time.Second)
	}
	return fmt.Sprintf("%d hashes", len(seen))
}

// withVariable gives the other half of a client certificate, and the CA, as variables.
func withVariable(name, file string) func(*trial) string {
	return func(r *trial) string {
		r.env[name], r.env["SSL_CA_BUNDLE"] = r.dir+"/"+file, r.dir+"/bmc.crt"
		return overTLS(tls.RequireAnyClientCert)(r)
	}
}

// overTLS fences c1 through a BMC with a certificate of its own making.
func overTLS(clients tls.ClientAuthType) func(*trial) string {
	return func(r *trial) string {
		handler, err := r.world.BMCHandler("c1")
		must(r.t, err)
		server := httptest.NewUnstartedServer(handler)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{r.certificate("bmc")}, ClientAuth: clients}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		r.certificate("client")
		r.write("fencing.yaml", fmt.Sprintf("FencingConfig:\n  c1: {agent: redfish, ipaddr: 127.0.0.1, ipport: %d, tls: true, login: %s, passwd: %s, uuid: %s}\n",
			server.Listener.Addr().(*net.TCPAddr).Port, sim.Username, sim.Password, bmcSystem))
		fencers, problems := r.translate().Config.Fencers()
		must(r.t, problems.Err())
		// A fence would retry a failed handshake until its timeout.
		if _, err := fencers["c1"].Read(r.t.Context(), 0); err == nil {
			_, err = fencers["c1"].Fence(r.t.Context())
			must(r.t, err)
		}
		if h, _ := r.world.Host("c1"); h.Powered {
			return "on"
		}
		return "off"
	}
}
