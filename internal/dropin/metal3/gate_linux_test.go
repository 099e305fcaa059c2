//go:build e2e

package metal3

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/provision/gate"
	"lifeboat/internal/provision/netlab"
)

func TestMain(m *testing.M) {
	netlab.Enter()
	os.Exit(m.Run())
}

func TestAGateThatWasLeftBehindIsAnErrorWithARemedyThatWorks(t *testing.T) {
	sh := func(script string) string {
		out, err := netlab.Shell("%s", script)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	sh("ip link add eth1 up type veth peer name far; ip link set far up")
	log := slog.New(slog.DiscardHandler)
	for _, prefix := range []string{"198.19.78.3/24", "fd78::3/64"} {
		env := FromEnviron([]string{"PROVISIONING_IP=" + prefix, "PROVISIONING_INTERFACE=eth1"})
		g, err := gate.New()
		if err == nil {
			err = g.Open(gate.Subject{Address: netip.MustParsePrefix(prefix).Addr(), LinkName: "eth1"}, time.Time{})
		}
		if err != nil {
			t.Fatal(err)
		}
		g.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		_, err = SetStaticIP(ctx, env, log)
		for _, err := range []error{err, RefreshStaticIP(ctx, env, log)} {
			if err == nil || !strings.Contains(err.Error(), "nftables gate") || strings.Contains(sh("ip address"), prefix) {
				t.Fatalf("%s: %v", prefix, err)
			}
		}
		cancel()
		sh(strings.Split(err.Error(), "`")[1])
		if _, err := SetStaticIP(t.Context(), env, log); err != nil {
			t.Errorf("%s, after the remedy: %v", prefix, err)
		}
	}
}
