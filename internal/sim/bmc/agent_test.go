//go:build e2e

package bmc_test

import (
	"fmt"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"lifeboat/internal/sim/bmc"
)

// An independent client, from Debian's fence-agents, must understand the simulation.
func TestFenceRedfishAgent(t *testing.T) {
	for _, vendor := range bmc.Vendors() {
		t.Run("vendor="+vendor, func(t *testing.T) {
			m := &machine{}
			b := bmc.New(m, "admin", "pw")
			b.Set(bmc.Quirks{Vendor: vendor})
			server := httptest.NewTLSServer(b)
			defer server.Close()
			run := func(action, password string, want int) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), "fence_redfish")
				cmd.Env = append(cmd.Environ(), "no_proxy=*")
				cmd.Stdin = strings.NewReader(fmt.Sprintf("action=%s\nip=127.0.0.1\nipport=%d\nusername=admin\npassword=%s\nssl_insecure=1\n",
					action, server.Listener.Addr().(*net.TCPAddr).Port, password))
				if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
					t.Fatalf("%s: %v, want exit %d\n%s", action, err, want, out)
				}
			}
			run("off", "wrong", 1)
			run("status", "pw", 0)
			if run("off", "pw", 0); m.Powered() {
				t.Fatal("the machine is still on")
			}
			run("status", "pw", 2)
		})
	}
}
