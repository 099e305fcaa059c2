package ipmi_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/types"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/ipmi"
)

const username, password = "admin", "s3cret-pw"

func newDevice(t *testing.T, cfg ipmi.Config) *ipmi.Device {
	t.Helper()
	if cfg.Username == "" {
		cfg.Username = username
	}
	if cfg.Password == "" {
		cfg.Password = password
	}
	d, err := ipmi.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), password) {
		t.Fatalf("error = %v, want one with %q and no password", err, part)
	}
}

func wantOn(t *testing.T, d *ipmi.Device) {
	t.Helper()
	if got, err := d.State(t.Context()); got != fence.On || err != nil {
		t.Fatalf("State = %s, %v; want on", got, err)
	}
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

// cycle powers a running host off and on, and checks each step with powered.
func cycle(t *testing.T, d *ipmi.Device, powered func() bool) {
	t.Helper()
	wantOn(t, d)
	c := fence.NewChain([]fence.Level{{d}}, fence.DefaultTimeout)
	for range 2 {
		if _, err := c.Fence(t.Context()); err != nil || powered() {
			t.Fatalf("Fence = %v with power %v", err, powered())
		}
	}
	if err := c.PowerOn(t.Context(), 0); err != nil || !powered() {
		t.Fatalf("PowerOn = %v with power %v", err, powered())
	}
}

func listen(t *testing.T, host string) net.PacketConn {
	t.Helper()
	conn, err := net.ListenPacket("udp", net.JoinHostPort(host, "0"))
	if err != nil && host == "::1" {
		t.Skip("this machine has no IPv6")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// tap lets a test turn each of a BMC's replies into any number of packets.
type tap struct {
	net.PacketConn
	mu    sync.Mutex
	alter func(reply []byte) [][]byte
}

func (c *tap) WriteTo(reply []byte, to net.Addr) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	packets := [][]byte{reply}
	if c.alter != nil {
		packets = c.alter(reply)
	}
	for _, p := range packets {
		if _, err := c.PacketConn.WriteTo(p, to); err != nil {
			return 0, err
		}
	}
	return len(reply), nil
}

func (c *tap) set(alter func(reply []byte) [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alter = alter
}

func is(reply []byte, kind types.PayloadType) bool {
	return reply[4] == byte(types.AuthTypeRMCPPlus) && reply[5]&0x3f == byte(kind)
}

// rig is the library's own server, on loopback, with its host on.
type rig struct {
	tap
	bmc     *bmc.BMC
	chassis *mock.Chassis
	address string
}

func newRig(t *testing.T, host string, options ...bmc.Option) *rig {
	hal := mock.New()
	r := &rig{tap: tap{PacketConn: listen(t, host)}, chassis: hal.Chassis().(*mock.Chassis)}
	r.chassis.On, r.address = true, r.LocalAddr().String()
	r.bmc = bmc.New(bmc.DeviceInfo{IPMIVersion: 0x20}, [16]byte{1}, hal, options...)
	for id, name := range map[uint8]string{2: username, 3: "operator"} {
		user, err := r.bmc.Users.Add(id, name)
		if err != nil {
			t.Fatal(err)
		}
		user.SetPassword([]byte(password))
		user.Enabled = true
		access := bmc.UserChannelAccess{MaxPrivilege: bmc.PrivilegeLevelAdministrator, Enabled: true}
		if name == "operator" {
			access.MaxPrivilege = bmc.PrivilegeLevelOperator
		}
		user.ChannelAccess[1] = access
	}
	s := server.NewServer(r.bmc, &r.tap)
	go func() { _ = s.Serve(t.Context()) }()
	t.Cleanup(func() { s.Close() })
	return r
}

func (r *rig) powered() bool {
	on, _ := r.chassis.PowerState(context.Background())
	return on
}

func (r *rig) wantNoSession(t *testing.T) {
	t.Helper()
	eventually(t, "every session closed", func() bool { return r.bmc.Sessions.Count() == 0 })
}

func only(suite types.CipherSuiteID) bmc.Option {
	return bmc.WithCipherSuites([]types.CipherSuiteID{suite})
}

func TestBadConfig(t *testing.T) {
	_, err := ipmi.New(ipmi.Config{Username: strings.Repeat("u", 17), Password: strings.Repeat(password, 3), Cipher: 1, Privilege: "user"})
	for _, part := range []string{"address is empty", "16 bytes", "20 bytes", "cipher 1", `privilege "user"`} {
		wantError(t, err, part)
	}
}

func TestPower(t *testing.T) {
	for name, tc := range map[string]struct {
		host  string
		suite types.CipherSuiteID
		cfg   ipmi.Config
	}{
		"suite 17": {"127.0.0.1", 17, ipmi.Config{}},
		"suite 3":  {"127.0.0.1", 3, ipmi.Config{Cipher: 3}},
		"IPv6":     {"::1", 17, ipmi.Config{}},
		"operator": {"127.0.0.1", 17, ipmi.Config{Username: "operator", Privilege: "Operator"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tc.host, only(tc.suite))
			tc.cfg.Address = r.address
			cycle(t, newDevice(t, tc.cfg), r.powered)
			r.wantNoSession(t)
		})
	}
}

func TestTheSuiteIsRemembered(t *testing.T) {
	r := newRig(t, "127.0.0.1", only(3))
	var opens atomic.Int32
	r.set(func(reply []byte) [][]byte {
		if is(reply, types.PayloadTypeRmcpOpenSessionResponse) {
			opens.Add(1)
		}
		return [][]byte{reply}
	})
	d := newDevice(t, ipmi.Config{Address: r.address})
	for range 3 {
		wantOn(t, d)
	}
	if opens.Load() != 4 {
		t.Errorf("three reads opened %d sessions, want one refused and three more", opens.Load())
	}
	r.bmc.SetCipherSuites([]types.CipherSuiteID{17})
	wantOn(t, d)
	wantError(t, newDevice(t, ipmi.Config{Address: r.address, Cipher: 3}).Off(t.Context()), "refused the cipher suite")
}

func TestRefusedLogin(t *testing.T) {
	for want, cfg := range map[string]ipmi.Config{
		`"admin"; correct the username and password`:  {Password: "wrong"},
		`"nobody"; correct the username and password`: {Username: "nobody"},
		"set privilege to operator":                   {Username: "operator"},
	} {
		r := newRig(t, "127.0.0.1")
		cfg.Address = r.address
		err := newDevice(t, cfg).Off(t.Context())
		if wantError(t, err, want); !errors.Is(err, fence.ErrLogin) || !r.powered() {
			t.Errorf("Off = %v with power %v, want ErrLogin", err, r.powered())
		}
		r.wantNoSession(t)
	}
	r := newRig(t, "127.0.0.1", bmc.WithKG([]byte("01234567890123456789")))
	wantError(t, newDevice(t, ipmi.Config{Address: r.address}).Off(t.Context()), "Kg key")
}

func TestRefusedCommand(t *testing.T) {
	r := newRig(t, "127.0.0.1")
	r.chassis.SetPowerHook = func(bool) error { return errors.New("stuck") }
	r.powered() // takes the chassis's lock, so that the server sees the hook
	wantError(t, newDevice(t, ipmi.Config{Address: r.address}).Off(t.Context()), "refused power-off")
}

func TestSilentBMC(t *testing.T) {
	t.Parallel()
	conn := listen(t, "127.0.0.1")
	power, err := newDevice(t, ipmi.Config{Address: conn.LocalAddr().String()}).State(t.Context())
	if wantError(t, err, "no answer"); power != fence.Unknown {
		t.Errorf("State = %s", power)
	}
}

func TestCancellationAtEveryStep(t *testing.T) {
	r := newRig(t, "127.0.0.1")
	d := newDevice(t, ipmi.Config{Address: r.address})
	const loginReplies = 5 // the command follows the last
	for i := range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		step, seen := 1+i%(loginReplies+1), 0
		r.set(func(reply []byte) [][]byte {
			if seen++; seen == step {
				cancel()
			}
			return [][]byte{reply}
		})
		var err error
		if step <= loginReplies {
			err = d.Off(ctx)
		} else {
			_, err = d.State(ctx)
		}
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled at reply %d: %v", step, err)
		}
		wantOn(t, d)
		r.wantNoSession(t)
	}
}

func TestRepeatedRepliesAreIgnored(t *testing.T) {
	r := newRig(t, "127.0.0.1")
	r.set(func(reply []byte) [][]byte { return [][]byte{reply, reply} })
	cycle(t, newDevice(t, ipmi.Config{Address: r.address}), r.powered)
}

func TestLastHandshakeReplyLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, "127.0.0.1")
	opens := 0
	r.set(func(reply []byte) [][]byte {
		if is(reply, types.PayloadTypeRmcpOpenSessionResponse) {
			opens++
		}
		if opens == 1 && is(reply, types.PayloadTypeRAKPMessage4) {
			return nil
		}
		return [][]byte{reply}
	})
	wantOn(t, newDevice(t, ipmi.Config{Address: r.address}))
}

func TestUnsignedOffIsIgnored(t *testing.T) {
	r := newRig(t, "127.0.0.1")
	r.set(func(reply []byte) [][]byte {
		var packets [][]byte
		if is(reply, types.PayloadTypeIPMI) {
			// A chassis status of "off" in the clear, for each sequence number it may need.
			for seq := range byte(8) {
				body := []byte{0x81, 0x04, 0x7b, 0x20, seq << 2, 0x01, 0, 0, 0, 0, -(0x21 + seq<<2)}
				packets = append(packets, append([]byte{6, 0, 0xff, 7, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, byte(len(body)), 0}, body...))
			}
		}
		return append(packets, reply)
	})
	wantOn(t, newDevice(t, ipmi.Config{Address: r.address}))
}
