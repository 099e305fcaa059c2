package probe_test

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/probe"
)

var _ compute.Prober = (*probe.Prober)(nil)

func parse(texts ...string) []netip.Addr {
	addrs := make([]netip.Addr, len(texts))
	for i, text := range texts {
		addrs[i] = netip.MustParseAddr(text)
	}
	return addrs
}

func newProber(t *testing.T, method probe.Method, port uint16) *probe.Prober {
	t.Helper()
	p, err := probe.New(method, port)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

func round(t *testing.T, p *probe.Prober, limit time.Duration, addrs []netip.Addr) ([]bool, error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return p.Probe(ctx, addrs)
}

func wantRound(t *testing.T, p *probe.Prober, limit time.Duration, addrs []netip.Addr, want ...bool) {
	t.Helper()
	if got, err := round(t, p, limit, addrs); err != nil || !slices.Equal(got, want) {
		t.Fatalf("Probe(%v) by %s = %v, %v; want %v", addrs, p.Method(), got, err, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("error = %v, want one with %q", err, part)
	}
}

func listen(t *testing.T) (net.Listener, uint16) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l, uint16(l.Addr().(*net.TCPAddr).Port)
}

func TestLoopbackAnswers(t *testing.T) {
	for _, method := range []probe.Method{probe.Auto, probe.TCP} {
		l, port := listen(t)
		p := newProber(t, method, port)
		addrs := parse("127.0.0.1", "127.0.0.1", "::ffff:127.0.0.1")
		wantRound(t, p, time.Minute, addrs, true, true, true)
		l.Close() // a refusal is life too
		wantRound(t, p, time.Minute, addrs, true, true, true)
		wantRound(t, p, time.Minute, nil)
	}
}

func TestARoundThatAskedNothingIsAnError(t *testing.T) {
	_, port := listen(t)
	for _, method := range []probe.Method{probe.Auto, probe.TCP} {
		p := newProber(t, method, port)
		_, err := round(t, p, 0, parse("127.0.0.1"))
		wantError(t, err, "too slow")
		_, err = round(t, p, time.Minute, []netip.Addr{{}})
		wantError(t, err, "is empty")
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		_, err = round(t, p, time.Minute, parse("127.0.0.1"))
		wantError(t, err, "closed")
	}
}

func TestBadSettings(t *testing.T) {
	_, err := probe.New("udp", 22)
	wantError(t, err, "use auto, icmp or tcp")
	_, err = probe.New(probe.TCP, 0)
	wantError(t, err, "needs a port")
}

func TestOwns(t *testing.T) {
	owns, err := probe.Owns()
	if err != nil {
		t.Fatal(err)
	}
	own := parse("127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.2", "0.0.0.0", "::")
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range interfaces {
		own = append(own, netip.MustParsePrefix(a.String()).Addr())
	}
	for _, addr := range own {
		if !owns(addr) {
			t.Errorf("%s is not owned", addr)
		}
	}
	if owns(netip.MustParseAddr("198.19.77.200")) {
		t.Error("a stranger's address is owned")
	}
}
