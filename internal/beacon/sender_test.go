//go:build e2e

package beacon

import (
	"fmt"
	"net/netip"
	"os/exec"
	"testing"
)

// TestRealKdumpSender needs Debian's fence-agents.
func TestRealKdumpSender(t *testing.T) {
	for family, address := range map[string]string{"ipv4": "127.0.0.1", "ipv6": "::1"} {
		t.Run(family, func(t *testing.T) {
			l := listen(t, "", map[string][]netip.Addr{"c1": {ip("127.0.0.9")}, "c2": {ip("127.0.0.2"), ip(address)}})
			got := await(t, l, func() {
				send := exec.CommandContext(t.Context(), "/usr/libexec/fence-agents/fence_kdump_send",
					"-f", family, "-p", fmt.Sprint(port(l, Kdump)), "-c", "1", "-i", "1", address)
				if out, err := send.CombinedOutput(); err != nil {
					t.Fatalf("fence_kdump_send, of the package fence-agents: %v\n%s", err, out)
				}
			})
			if got.Host != "c2" || !got.Kdump {
				t.Errorf("took %+v", got)
			}
		})
	}
}
