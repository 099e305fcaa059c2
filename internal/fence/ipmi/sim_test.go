//go:build e2e

package ipmi_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/fence/ipmi/ipmitest"
)

type sim struct{ *ipmitest.Sim }

func startSim(t *testing.T) *sim { return &sim{ipmitest.Start(t, username, password)} }

// fill takes every free session, and counts them.
func (s *sim) fill(t *testing.T) (taken int) {
	for {
		c, err := client.NewClient("127.0.0.1", s.Port, username, password)
		if err != nil {
			t.Fatal(err)
		}
		if c.WithCipherSuiteID(3).Connect(t.Context()) != nil {
			return taken
		}
		t.Cleanup(func() { _ = c.Close(t.Context()) })
		taken++
	}
}

// wantSessionsFree allows for the one that a device may still be closing.
func (s *sim) wantSessionsFree(t *testing.T) {
	t.Helper()
	if free, all := s.fill(t), startSim(t).fill(t); free < all-1 {
		t.Errorf("%d of %d sessions are free", free, all)
	}
}

func TestSimPower(t *testing.T) {
	s := startSim(t)
	cycle(t, newDevice(t, ipmi.Config{Address: s.Address}), s.Powered)
	cycle(t, newDevice(t, ipmi.Config{Address: s.Address, Username: "operator", Privilege: "operator"}), s.Powered)
	wantError(t, newDevice(t, ipmi.Config{Address: s.Address, Cipher: 17}).Off(t.Context()), "refused the cipher suite")
}

func TestSimRefusedLogin(t *testing.T) {
	s := startSim(t)
	for _, cfg := range []ipmi.Config{{Password: "wrong"}, {Username: "nobody"}} {
		cfg.Address = s.Address
		d := newDevice(t, cfg)
		for range 100 {
			if err := d.Off(t.Context()); !errors.Is(err, fence.ErrLogin) || !s.Powered() {
				t.Fatalf("as %q: Off = %v, want ErrLogin", cfg.Username, err)
			}
		}
	}
	s.wantSessionsFree(t)
}

func TestSimCancelledCalls(t *testing.T) {
	s := startSim(t)
	d := newDevice(t, ipmi.Config{Address: s.Address})
	for i, cancelled := 0, 0; cancelled < 100; i++ {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%50)*50*time.Microsecond)
		if _, err := d.State(ctx); err != nil {
			cancelled++
		}
		cancel()
		wantOn(t, d)
	}
	s.wantSessionsFree(t)
}

func TestSimOutOfSessions(t *testing.T) {
	s := startSim(t)
	s.fill(t)
	wantError(t, newDevice(t, ipmi.Config{Address: s.Address}).Off(t.Context()), "no free session")
}

func TestSimSilent(t *testing.T) {
	s := startSim(t)
	d := newDevice(t, ipmi.Config{Address: s.Address})
	if err := s.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	_, err := fence.NewChain([]fence.Level{{d}}, fence.DefaultTimeout).Fence(t.Context())
	wantError(t, err, "no answer; check the BMC's power")
	if err := s.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	cycle(t, d, s.Powered)
}
