//go:build e2e

package ipmi_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/ipmi"
)

// sim is OpenIPMI's ipmi_sim, which has suite 3 only and 63 sessions.
type sim struct {
	dir, address string
	port         int
	process      *os.Process
}

func startSim(t *testing.T) *sim {
	free := listen(t, "127.0.0.1")
	s := &sim{dir: t.TempDir(), address: free.LocalAddr().String(), port: free.LocalAddr().(*net.UDPAddr).Port}
	free.Close()
	for name, text := range map[string]string{
		"power":   "1\n",
		"chassis": "#!/bin/sh\nif [ \"$1\" = get ]; then echo \"power:$(cat power)\"; else echo \"$3\" >power; fi\n",
		"sim.emu": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x01 1 0 0x9f 0x000001 0x0001\nmc_enable 0x20\n",
		"lan.conf": fmt.Sprintf(`name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 00000000000000000000000000000001
endlan
chassis_control "./chassis"
user 2 true %q %q admin 63 md5
user 3 true "operator" %[3]q operator 63 md5
`, s.port, username, password),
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
	s.process = cmd.Process
	d := newDevice(t, ipmi.Config{Address: s.address, Cipher: 3})
	eventually(t, "ipmi_sim answer", func() bool {
		_, err := d.State(t.Context())
		return err == nil
	})
	return s
}

func (s *sim) powered() bool {
	text, _ := os.ReadFile(filepath.Join(s.dir, "power"))
	return strings.TrimSpace(string(text)) != "0"
}

// fill takes every free session, and counts them.
func (s *sim) fill(t *testing.T) (taken int) {
	for {
		c, err := client.NewClient("127.0.0.1", s.port, username, password)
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
	cycle(t, newDevice(t, ipmi.Config{Address: s.address}), s.powered)
	cycle(t, newDevice(t, ipmi.Config{Address: s.address, Username: "operator", Privilege: "operator"}), s.powered)
	wantError(t, newDevice(t, ipmi.Config{Address: s.address, Cipher: 17}).Off(t.Context()), "refused the cipher suite")
}

func TestSimRefusedLogin(t *testing.T) {
	s := startSim(t)
	for _, cfg := range []ipmi.Config{{Password: "wrong"}, {Username: "nobody"}} {
		cfg.Address = s.address
		d := newDevice(t, cfg)
		for range 100 {
			if err := d.Off(t.Context()); !errors.Is(err, fence.ErrLogin) || !s.powered() {
				t.Fatalf("as %q: Off = %v, want ErrLogin", cfg.Username, err)
			}
		}
	}
	s.wantSessionsFree(t)
}

func TestSimCancelledCalls(t *testing.T) {
	s := startSim(t)
	d := newDevice(t, ipmi.Config{Address: s.address})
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
	wantError(t, newDevice(t, ipmi.Config{Address: s.address}).Off(t.Context()), "no free session")
}

func TestSimSilent(t *testing.T) {
	s := startSim(t)
	d := newDevice(t, ipmi.Config{Address: s.address})
	if err := s.process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	_, err := fence.NewChain([]fence.Level{{d}}, fence.DefaultTimeout).Fence(t.Context())
	wantError(t, err, "no answer; check the BMC's power")
	if err := s.process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	cycle(t, d, s.powered)
}
