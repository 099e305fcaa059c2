package config

import (
	"net"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/provision"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
)

func TestEveryProvisionKeyHoweverTyped(t *testing.T) {
	want := &Provision{
		Address: netip.MustParsePrefix("172.22.0.3/24"), MACs: []net.HardwareAddr{{0x52, 0x54, 0, 0xaa, 0, 1}, {0x52, 0x54, 0, 0xaa, 0, 2}},
		OtherSubnets: true, Lease: 2 * time.Second, SharedDir: "/srv/boot",
		DHCP: &dnsmasq.Settings{
			Ranges: []string{"172.22.0.10,172.22.0.100"}, Hosts: []string{"52:54:00:00:00:09,172.22.0.9"},
			Options: []string{"option:ntp-server,172.22.0.1"}, Ignore: []string{"tag:!known"},
			Gateway: netip.MustParseAddr("172.22.0.1"), DNS: []netip.Addr{netip.MustParseAddr("172.22.0.3")}, DNSPort: 53,
			Firmware: dnsmasq.Firmware{BIOS: "/opt/bios.kpxe", UEFI: "/opt/x86.efi", UEFIARM64: "/opt/arm.efi"},
		},
		HTTP: provision.HTTP{Port: 6180, TLSPort: 6183},
		Images: []images.Image{
			{URL: "https://images.example.test/ipa.tar.gz", SHA256: strings.Repeat("ab", 32), Cache: "http://cache.example.test/images", MaxSize: 2 << 30, Insecure: true},
			{URL: "https://images.example.test/disk.qcow2", Name: "os.qcow2"},
		},
		Commands: []provision.Command{{Name: "runironic", Run: []string{"/bin/runironic", "--debug"}}},
	}
	data, err := os.ReadFile("testdata/provision.yaml")
	must(t, err)
	clean, dir := string(data), t.TempDir()
	for name, text := range map[string]string{
		"clean":   clean,
		"windows": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"typed":   strings.NewReplacer("52:54:00:aa:00:01", "52-54-00-AA-00-01", "abab", "ABAB", "0.10,", "0.10, ", "2GiB", "2048 mib", "6180", "'6180'").Replace(clean),
		"printed": string(Marshal(load(t, dir, clean))),
	} {
		if got := load(t, dir, text).Provision; !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v %+v\nwant %+v %+v", name, got, got.DHCP, want, want.DHCP)
		}
	}
}

func TestProvisionProblemsNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"lease: 500ms":                                               "provision.lease: 500ms is out of range",
		"macs: ['52:54:00:aa:00:01']":                                "provision.macs: is set together with interface",
		"fence_previous: true":                                       "needs a fence device",
		"dhcp: {range: [172.22.0.10,172.22.0.100]}":                  "one quoted value",
		"dhcp: {range: '10.0.0.10,10.0.0.100'}":                      "range: lies outside 172.22.0.0/24",
		"dhcp: {range: '172.22.0.10,172.22.0.20;x,y'}":               "make each value an item",
		`dhcp: {hosts: ["a\nport=53"]}`:                              "hosts[0]: is not one value on one line",
		"dhcp: {gateway: 10.0.0.1}":                                  "gateway: lies outside",
		"dhcp: {dns: '::1'}":                                         "dns: is not of the same IP version",
		"http: {cert_file: /none}":                                   "needs key_file",
		"images: [{url: 'http://h/a.tar', sha256: abc}]":             "provision.images[0]: ",
		"images: [{url: 'http://h/a', max_size: 8}]":                 "a size such as",
		"images: [{url: 'http://h/a.tar'}, {url: 'http://h/b.tar'}]": "images[1]: would be published as ironic-python-agent",
		"commands: [{run: ironic --debug}]":                          "is read by no shell",
		"commands: [{run: [a]}, {run: [/bin/a]}]":                    "earlier command",
	} {
		_, err := Load(write(t, t.TempDir(), "lifeboat.yaml", "provision:\n  address: 172.22.0.3/24\n  interface: eth1\n  "+line+"\n"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "lifeboat.yaml:4: ") {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

func TestPrintedImageURLHoldsNoSecret(t *testing.T) {
	c := load(t, t.TempDir(), "provision: {address: 172.22.0.3/24, interface: eth1, images: [{url: 'https://u:hunter@h/a.tar?sig=hunter'}]}")
	if out := string(Marshal(c)); strings.Contains(out, "hunter") || !strings.Contains(out, "url:") {
		t.Error(out)
	}
}
