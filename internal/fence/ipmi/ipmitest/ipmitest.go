// Package ipmitest runs OpenIPMI's ipmi_sim on loopback, for tests with the tag e2e.
package ipmitest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/fence/ipmi"
)

// fru gives the BMC a FRU whose product area holds only the serial "SN42".
const fru = "mc_add_fru_data 0x20 0 24 data 1 0 0 0 1 0 0 0xfe 1 2 0 0xc0 0xc0 0xc0 0xc0 0xc4 0x53 0x4e 0x34 0x32 0xc0 0xc0 0xc1 0xf1\n"

// Sim has suite 3 only, and 63 sessions. It stops with its test.
type Sim struct {
	Address string
	Port    int
	Process *os.Process

	dir string
}

// Start returns a BMC whose host is on. The user "operator" has the same password.
func Start(t *testing.T, username, password string) *Sim {
	t.Helper()
	free, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Sim{dir: t.TempDir(), Address: free.LocalAddr().String(), Port: free.LocalAddr().(*net.UDPAddr).Port}
	free.Close()
	for name, text := range map[string]string{
		"power":   "1\n",
		"chassis": "#!/bin/sh\nif [ \"$1\" = get ]; then echo \"power:$(cat power)\"; else echo \"$3\" >power; fi\n",
		"sim.emu": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x01 1 0 0x9f 0x000001 0x0001\n" + fru + "mc_enable 0x20\n",
		"lan.conf": fmt.Sprintf(`name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 000102030405060708090a0b0c0d0e0f
endlan
chassis_control "./chassis"
user 2 true %q %q admin 63 md5
user 3 true "operator" %[3]q operator 63 md5
`, s.Port, username, password),
	} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "ipmi_sim", "-n", "-c", "lan.conf", "-f", "sim.emu", "-s", s.dir)
	cmd.Dir = s.dir
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; install openipmi", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	s.Process = cmd.Process
	d, err := ipmi.New(ipmi.Config{Address: s.Address, Username: username, Password: password, Cipher: 3})
	if err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := d.State(t.Context()); err == nil {
			return s
		} else if time.Now().After(deadline) {
			t.Fatalf("ipmi_sim does not answer: %v", err)
		}
	}
}

// Powered reads the simulated host's supply, without IPMI.
func (s *Sim) Powered() bool {
	text, _ := os.ReadFile(filepath.Join(s.dir, "power"))
	return strings.TrimSpace(string(text)) != "0"
}
