package dnsmasq

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCheckRange(t *testing.T) {
	for _, c := range [][3]string{
		{"172.22.0.3/24", "172.22.0.10,172.22.0.100,12h", ""},
		{"172.22.0.3/24", "172.22.0.0,static", ""},
		{"172.22.0.3/24", "set:rack2,172.23.0.10,172.23.0.100,255.255.255.0", ""},
		{"172.22.0.3/24", "172.23.0.0,static,255.255.255.0", ""},
		{"172.22.0.3/24", "172.22.0.10,172.23.0.100", "outside"},
		{"172.22.0.3/24", "fd00::10,fd00::ff", "IP version"},
		{"172.22.0.3/24", "first,last", "no address"},
		{"fd00::3/64", "fd00::10,fd00::ff,64", ""},
		{"fd00::3/64", "fd01::10,fd01::ff", "outside"},
	} {
		err := CheckRange(c[1], netip.MustParsePrefix(c[0]))
		if (err == nil) != (c[2] == "") || err != nil && !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v gives %v", c, err)
		}
	}
}

func TestClientsGetNoRouterUnlessOneIsNamed(t *testing.T) {
	for want, settings := range map[string]Settings{
		"option:router":            {},
		"option:router,172.22.0.1": {Gateway: netip.MustParseAddr("172.22.0.1")},
		"3,172.22.0.9":             {Options: []string{"3,172.22.0.9"}},
	} {
		got := slices.DeleteFunc(Server{Settings: settings, Address: netip.MustParseAddr("172.22.0.3")}.Command(), func(arg string) bool {
			return !strings.HasPrefix(arg, "--dhcp-option=") || strings.Contains(arg, "dns-server")
		})
		if !slices.Equal(got, []string{"--dhcp-option=" + want}) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestPrepareKeepsFirmwareUnlessOneIsChosen(t *testing.T) {
	s := Server{SharedDir: t.TempDir()}
	s.Firmware.BIOS = filepath.Join(s.SharedDir, "mine")
	for name, content := range map[string]string{
		"mine": "chosen", "tftpboot/" + biosFile: "old", "tftpboot/" + uefiFile: "kept", "custom_ipxe_firmware/" + arm64File: "custom",
	} {
		path := filepath.Join(s.SharedDir, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	if missing, err := s.Prepare(); err != nil || missing != nil {
		t.Fatal(missing, err)
	}
	for name, want := range map[string]string{biosFile: "chosen", uefiFile: "kept", arm64File: "custom"} {
		if got, _ := os.ReadFile(filepath.Join(s.tftpRoot(), name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}
