package config

import (
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/openstack"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/neutron"
	"lifeboat/internal/router/telemetry"
)

func TestRouterEveryKeyHoweverTyped(t *testing.T) {
	data, err := os.ReadFile("testdata/router.yaml")
	must(t, err)
	ip, prefix, id := netip.MustParseAddr, netip.MustParsePrefix, "0000000a-0000-4000-8000-00000000000"
	device1 := aws.Interface{DeviceIndex: 1}
	want := &Router{
		Telemetry:      telemetry.Config{Listen: "127.0.0.1:57500", AllowedPeers: []netip.Prefix{prefix("127.0.0.1/32"), prefix("2001:db8::/64")}},
		KeepalivedFIFO: "/run/keepalived.fifo", CheckEvery: 5 * time.Second,
		AWS: aws.Config{Endpoint: "http://127.0.0.1:9", Region: "eu-west-1", InstanceID: "i-0a"}, Neutron: Neutron{"edge", "one"},
		Groups: []router.Group{
			{Session: router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 1}, Actions: []router.Action{
				aws.VIP{Address: ip("10.0.2.100"), DeviceIndex: 1},
				aws.Route{Table: "rtb-01", Destination: "192.0.2.0/24", Target: aws.Interface{ID: "eni-0a1"}},
				aws.Route{Table: "rtb-01", Destination: "pl-01"},
				aws.ElasticIP{Allocation: "eipalloc-01", Target: device1, Private: ip("10.0.2.100")},
			}},
			{Session: router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 1, IPv6: true}, Actions: []router.Action{
				aws.Route{Table: "rtb-01", Destination: "2001:db8::/48", Target: device1},
			}},
			{Session: router.SessionID{Instance: "VI_1"}, Actions: []router.Action{
				neutron.FloatingIP{ID: id + "1", Port: id + "2", Fixed: ip("10.0.0.5")},
				neutron.Route{Router: id + "3", ExtraRoute: openstack.ExtraRoute{Destination: prefix("0.0.0.0/0"), NextHop: ip("10.0.0.5")}},
			}},
		},
	}
	typed := strings.NewReplacer("\n", "\r\n\r\n", "vrid: 1", `VRID: "1"`, "ipv6", "IPv6", "rtb-01", `" RTB-01 "`, "0000000a", "0000000A", "db8", "DB8", "aws_vip", "AWS_VIP")
	dir := t.TempDir()
	for _, text := range []string{string(data), "\uFEFF" + typed.Replace(string(data))} {
		c := load(t, dir, text)
		if !reflect.DeepEqual(c.Router, want) || c.NeedsStore() {
			t.Errorf("got %+v\nwant %+v", c.Router, want)
		}
		wantRoundTrip(t, dir, c)
	}
}

func TestRouterProblems(t *testing.T) {
	const vip = "{aws_vip: {device_index: 1, address: 10.0.2.100}}"
	group := func(session, actions string) string { return fmt.Sprintf("{%s, actions: [%s]}", session, actions) }
	acts := func(actions string) string { return "groups: " + group("interface: e0, vrid: 1", actions) }
	for keys, want := range map[string]string{
		"":                                   "router.groups: is empty",
		"check_every: 10, " + acts(vip):      "router.check_every: a bare number needs a unit",
		"listen: 50051, " + acts(vip):        "router.listen: is not an address",
		"allowed_peers: [], " + acts(vip):    "router.allowed_peers: is empty",
		"tls: {key_file: k}, " + acts(vip):   "router.tls: needs a certificate",
		"aws: {endpoint: ec2}, " + acts(vip): "router.aws.endpoint: is not a URL",

		"tls: {cert_file: c, key_file: k}, " + acts(vip):                "router.tls: cannot read",
		"groups: " + group("interface: e0", vip):                        "groups[0].vrid: 0 is out of range",
		"groups: " + group("interface: e0, vrid: x", vip):               "groups[0].vrid: is not a valid value",
		"groups: " + group("interface: Gig 0/1, vrid: 1", vip):          "groups[0].interface: has a space",
		"groups: " + group("vrid: 1", vip):                              "groups[0]: names no session",
		"groups: " + group("instance: a, vrid: 1", vip):                 "groups[0]: names both kinds",
		"groups: " + group("instance: a", vip):                          "set router.keepalived_fifo",
		"groups: [&g " + group("interface: e0, vrid: 1", vip) + ", *g]": "groups[1]: repeats a session",

		acts(""):               "groups[0].actions: is empty",
		acts("{}"):             "actions[0]: must be exactly one action",
		acts("{aws_vipp: {}}"): "did you mean aws_vip?",
		acts(vip + ", " + vip): "another action moves 10.0.2.100",

		acts("{aws_vip: {address: 10.0.2.100}}"):                                                  "aws_vip.device_index: is missing",
		acts("{aws_vip: {device_index: 1, address: 10.0.2.100/24}}"):                              "aws_vip.address: is not a valid value",
		acts("{aws_route: {route_table: rtb-1, destination: 10.0.0.0/8}}"):                        "aws_route: must name one interface",
		acts("{aws_route: {route_table: rtb-1, destination: 10.0.0.1/8, device_index: 1}}"):       "no host bits",
		acts("{aws_route: {route_table: 'rtb-1&a=b', destination: pl-1, device_index: 1}}"):       "route_table: is not a valid value",
		acts("{neutron_floating_ip: {id: 10.0.0.1, port: 0000000a-0000-4000-8000-000000000001}}"): "which is a UUID",
	} {
		_, err := Load(write(t, t.TempDir(), "lifeboat.yaml", "\nrouter: {"+keys+"}"))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, "lifeboat.yaml:2: ") || strings.Contains(got, "\n") {
			t.Errorf("%s\ngave %s\nwant only %q", keys, got, want)
		}
	}
}
