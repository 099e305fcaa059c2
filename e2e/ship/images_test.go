//go:build e2e

package ship

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/provision/images/imagestest"
	"lifeboat/internal/provision/netlab"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry/xrtest"
	"lifeboat/internal/sim"
)

func TestImages(t *testing.T) {
	if !*apart {
		t.Parallel()
		self, err := os.Executable()
		check(t, err)
		contains(t, run(t, self, "-apart", "-work", *work, "-test.v", "-test.run=^TestImages$"), "--- PASS: TestImages ")
		return
	}
	t.Run("lifeboat", plainImage)
	t.Run("instanceha", instanceHAImage)
	t.Run("xrd-ha-app", xrdImage)
	t.Run("provision", provisionImage)
	t.Run("provision-without-rights", provisionImageWithoutRights)
	t.Run("set-static-ip", setStaticIP)
	t.Run("refresh-static-ip", refreshStaticIP)
	t.Run("get-resource", getResource)
}

func curl(url string) []string {
	return []string{"curl", "--silent", "--fail", "--noproxy", "*", "--max-time", "5", url}
}

// cloud serves a simulated one with the host c1, and returns its clouds.yaml and its certificate.
func cloud(t *testing.T) (clouds, ca string) {
	world := sim.New(sim.Options{ReportInterval: time.Second})
	t.Cleanup(world.Close)
	check(t, world.AddHost(sim.HostSpec{Name: "c1"}))
	server := httptest.NewTLSServer(world.Handler())
	t.Cleanup(server.Close)
	return fmt.Sprintf(`clouds: {overcloud: {region_name: regionOne, auth: {auth_url: "%s", username: %s, password: %s,
  project_name: admin, user_domain_name: Default, project_domain_name: Default}}}`, server.URL+sim.AuthPath, sim.Username, sim.Password),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func plainImage(t *testing.T) {
	clouds, ca := cloud(t)
	c := pod{image: "lifeboat", volumes: []string{"/var/lib/lifeboat"}, files: map[string]string{
		"/etc/lifeboat/lifeboat.yaml": "compute: {cloud: overcloud}", "/etc/openstack/clouds.yaml": clouds, "/etc/ssl/certs/own.pem": ca,
	}}.start(t)
	awaitOutput(t, curl("http://127.0.0.1:9750/readyz"))
	awaitOutput(t, c.status(), "c1")
}

func instanceHAImage(t *testing.T) {
	clouds, ca := cloud(t)
	c := pod{
		image: "lifeboat-instanceha", command: strings.Fields("/usr/bin/python3 -u /var/lib/instanceha/instanceha.py"),
		user: "1000680000:0", volumes: []string{"/tmp"}, files: map[string]string{
			"/var/lib/instanceha/instanceha.py":                 "raise SystemExit(1)",
			"/var/lib/instanceha/config.yaml":                   "config: {SHARED_STORAGE: all}",
			"/home/cloud-admin/.config/openstack/clouds.yaml":   clouds,
			"/home/cloud-admin/.config/openstack/secure.yaml":   "clouds: {overcloud: {auth: {password: " + sim.Password + "}}}",
			"/secrets/fencing.yaml":                             "FencingConfig: {c1: {agent: noop}}",
			"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": ca,
		},
	}.start(t)
	awaitOutput(t, curl("http://127.0.0.1:8080/healthz"), "ok")
	awaitOutput(t, c.status(), "c1")
}

func xrdImage(t *testing.T) {
	ec2, vip := ec2test.New(ec2test.Options{}), ec2test.VIP(1).String()
	ec2.Give(vip, ec2test.InterfaceB)
	server := httptest.NewServer(ec2)
	t.Cleanup(server.Close)
	// Its chart gives no command and no volume but the config.
	pod{image: "lifeboat-xrd-ha-app", user: "1000:0", env: ec2test.Environment(server.URL), files: map[string]string{
		"/etc/ha_app/config.yaml": fmt.Sprintf("global: {aws: {ec2_private_endpoint_url: '%s'}}\n"+
			"groups: [{xr_interface: Hu0, vrid: 1, action: {type: aws_activate_vip, device_index: 1, vip: %s}}]", server.URL, vip),
	}}.start(t)
	awaitOutput(t, []string{"ss", "-ltn"}, ":50051 ")
	xr, err := xrtest.Dial(t.Context(), "127.0.0.1:50051", "xr")
	check(t, err)
	defer xr.Close()
	check(t, xr.Report(router.Master, router.SessionID{Interface: "Hu0", VRID: 1}))
	await(t, func() error { return lacks(ec2.Holder(vip), []string{ec2test.InterfaceA}) })
}

var showLink = []string{"ip", "address", "show", "eth1"}

// cable joins eth1 to a machine that is to boot, in the namespace client.
func cable(t *testing.T) {
	_, err := netlab.Shell(`ip netns add client; ip link add eth1 up type veth peer eth0 netns client
		ip -n client address add 198.19.90.50/24 dev eth0; ip -n client link set eth0 up`)
	check(t, err)
	t.Cleanup(func() { run(t, "sh", "-ec", "ip link delete eth1; ip netns delete client") })
}

func provisionPod(capabilities ...string) pod {
	return pod{image: "lifeboat-provision", capabilities: capabilities, volumes: []string{"/var/lib/lifeboat", "/shared"},
		files: map[string]string{"/etc/lifeboat/lifeboat.yaml": provisionConfig}}
}

func provisionImage(t *testing.T) {
	cable(t)
	c := provisionPod("CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_SYS_ADMIN").start(t)
	awaitOutput(t, showLink, "198.19.90.3/24")
	for served, packaged := range map[string]string{"undionly.kpxe": "undionly.kpxe", "snponly-x86_64.efi": "snponly.efi"} {
		got := filepath.Join(t.TempDir(), served)
		awaitOutput(t, append([]string{"ip", "netns", "exec", "client"}, append(curl("tftp://198.19.90.3/"+served), "--output", got)...))
		run(t, "cmp", got, filepath.Join(debianRoot(), "usr/lib/ipxe", packaged))
	}
	awaitOutput(t, c.status(), "holding")
	contains(t, run(t, "ss", "-lutn"), ":67 ", "198.19.90.3:80 ")
	// Of what the container has, only those three are taken.
	for _, name := range []string{"lifeboat", "dnsmasq"} {
		contains(t, run(t, "sh", "-ec", `cat $(grep -l "^Name:.$0$" /proc/[0-9]*/status)`, name), provisionRights, "Uid:\t65532")
	}
	run(t, c.runc("kill", c.id, "TERM")...)
	awaitOutput(t, []string{"sh", "-c", "! ip address show eth1 | grep 198.19.90.3"})
}

// The launcher gives nothing that the container was not granted.
func provisionImageWithoutRights(t *testing.T) {
	cable(t)
	said, _ := try(append([]string{"timeout", "60"}, provisionPod().prepare(t).run()...)...)
	contains(t, said, "lifeboat: ", "permission denied")
}

var staticIP = []string{"PROVISIONING_IP=198.19.90.3/24", "PROVISIONING_INTERFACE=eth1"}

// Metal3's pod asks only for NET_ADMIN.
func setStaticIP(t *testing.T) {
	cable(t)
	run(t, pod{image: "lifeboat-provision", command: []string{"/set-static-ip"}, env: staticIP, capabilities: []string{"CAP_NET_ADMIN"}}.prepare(t).run()...)
	contains(t, run(t, showLink...), "198.19.90.3/24")
}

func refreshStaticIP(t *testing.T) {
	cable(t)
	pod{image: "lifeboat-provision", command: []string{"/refresh-static-ip"}, env: staticIP, capabilities: []string{"CAP_NET_ADMIN", "CAP_NET_RAW"}}.start(t)
	awaitOutput(t, showLink, "198.19.90.3/24")
}

func getResource(t *testing.T) {
	origin := imagestest.NewOrigin(t, imagestest.Agent(t, "ipa", "1"))
	run(t, pod{image: "lifeboat-provision", command: []string{"/usr/local/bin/get-resource.sh"}, volumes: []string{"/shared"},
		env: []string{"IPA_BASEURI=" + origin.URL, "IPA_FILENAME=ipa.tar.gz"}}.prepare(t).run()...)
	if requests, _ := origin.Count(); requests == 0 {
		t.Error("the origin was not asked")
	}
}
