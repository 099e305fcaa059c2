//go:build e2e

package agent_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/agent"
	"lifeboat/internal/fence/ipmi/ipmitest"
	"lifeboat/internal/sim/bmc"
)

type machine struct{ off atomic.Bool }

func (m *machine) Powered() bool    { return !m.off.Load() }
func (m *machine) SetPower(on bool) { m.off.Store(!on) }

// cycle fences a host and powers it on, and checks that no failure in between reads off.
func cycle(t *testing.T, cfg agent.Config, powered func() bool) {
	t.Helper()
	c := fence.NewChain([]fence.Level{{newDevice(t, cfg)}}, 0)
	if power, err := c.Read(t.Context(), 0); power != fence.On {
		t.Fatalf("Read = %s, %v", power, err)
	}
	for range 2 {
		if _, err := c.Fence(t.Context()); err != nil || powered() {
			t.Fatalf("Fence = %v with power = %v", err, powered())
		}
	}
	wrong, mistyped := cfg, cfg
	wrong.Password, mistyped.Options = "s3cret-wrong", options{"pasword": "s3cret-typo"}
	for want, bad := range map[string]agent.Config{"no power state": wrong, `ignores the option "pasword"`: mistyped} {
		power, err := newDevice(t, bad).State(t.Context())
		t.Log(err)
		if wantError(t, err, want); power != fence.Unknown {
			t.Errorf("%s: State = %s", want, power)
		}
	}
	if err := c.PowerOn(t.Context(), 0); err != nil || !powered() {
		t.Fatalf("PowerOn = %v with power = %v", err, powered())
	}
}

func redfish(t *testing.T, handler http.Handler, password string) agent.Config {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return agent.Config{Program: "fence_redfish", Address: server.Listener.Addr().String(), Username: "admin", Password: password, Options: options{"ssl_insecure": "1"}}
}

func TestFenceRedfish(t *testing.T) {
	const password = ` "s3cret=#" `
	m := &machine{}
	cycle(t, redfish(t, bmc.New(m, "admin", password), password), m.Powered)
}

func TestFenceRedfishOnASilentBMC(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cfg := redfish(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done() // when the agent's connection closes
	}), "s3cret")
	if power, err := newDevice(t, cfg).State(ctx); power != fence.Unknown || !errors.Is(err, context.Canceled) {
		t.Errorf("State = %s, %v", power, err)
	}
}

func TestFenceIPMILan(t *testing.T) {
	sim := ipmitest.Start(t, "admin", "s3cret")
	cycle(t, agent.Config{Program: "fence_ipmilan", Address: sim.Address, Username: "admin", Password: "s3cret",
		Options: options{"lanplus": "1", "cipher": "3"}}, sim.Powered)
}
