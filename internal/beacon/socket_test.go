package beacon

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute/inventory"
)

// listen returns a listener on free ports of host.
func listen(t *testing.T, host string, expect map[string][]netip.Addr) *Listener {
	l, err := Listen(Config{Kdump: host + ":0", Heartbeat: host + ":0", Keys: keyFiles(t), Resolver: &dns{}})
	must(t, err)
	t.Cleanup(func() { l.Close() })
	l.Expect(expect)
	return l
}

func port(l *Listener, kind Kind) uint16 { return netip.MustParseAddrPort(l.Address(kind)).Port() }

func dial(t *testing.T, from, to string, port uint16) *net.UDPConn {
	conn, err := net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(from)}, &net.UDPAddr{IP: net.ParseIP(to), Port: int(port)})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// await sends until a packet is taken, as a real sender does.
func await(t *testing.T, l *Listener, send func()) inventory.Packet {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		send()
		time.Sleep(10 * time.Millisecond)
		if got := l.Take(); len(got) > 0 {
			return got[0]
		}
	}
	t.Fatalf("no packet was taken; counts are %v", l.Counts())
	return inventory.Packet{}
}

func TestKdumpFromAHostsSecondAddress(t *testing.T) {
	for _, c := range [][2]string{{"127.0.1.2", "127.0.0.1"}, {"::1", "::1"}} {
		t.Run(c[0], func(t *testing.T) {
			if conn, err := net.ListenPacket("udp", net.JoinHostPort(c[0], "0")); err != nil {
				t.Skipf("this machine lacks the address: %v", err)
			} else {
				conn.Close()
			}
			l := listen(t, "", map[string][]netip.Addr{"c1": {ip("127.0.0.1")}, "c2": {ip("127.0.0.2"), ip(c[0])}})
			conn, before := dial(t, c[0], c[1], port(l, Kdump)), time.Now()
			if got := await(t, l, func() { _, _ = conn.Write(crash) }); got.Host != "c2" || !got.Kdump || got.At.Before(before) {
				t.Errorf("took %+v", got)
			}
		})
	}
}

func TestHeartbeatAmongJunk(t *testing.T) {
	l := listen(t, "127.0.0.1", nil)
	conn := dial(t, "127.0.0.1", "127.0.0.1", port(l, Heartbeat))
	got := await(t, l, func() {
		for range 20 {
			for _, junk := range [][]byte{nil, crash, make([]byte, 9000), signed(keyB, time.Now().Unix(), "c2")} {
				_, _ = conn.Write(junk)
			}
		}
		_, _ = conn.Write(signed(keyA, time.Now().Unix(), "c1"))
	})
	if c := l.Counts(); got.Host != "c1" || got.Kdump || c[Counter{Heartbeat, Malformed}] == 0 || c[Counter{Heartbeat, Unsigned}] == 0 {
		t.Errorf("took %+v, and counted %v", got, c)
	}
}

func TestTakenPortIsAnError(t *testing.T) {
	first := listen(t, "127.0.0.1", nil)
	c := Config{Kdump: "127.0.0.1:0", Heartbeat: first.Address(Heartbeat), Resolver: &dns{}}
	if _, err := Listen(c); err == nil || !strings.Contains(err.Error(), "cannot listen for heartbeat packets") {
		t.Fatalf("error = %v", err)
	}
	must(t, first.Close())
	second, err := Listen(c)
	must(t, err)
	must(t, second.Close())
}
