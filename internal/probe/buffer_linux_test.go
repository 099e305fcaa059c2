//go:build e2e

package probe

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestReceiveBuffer(t *testing.T) {
	p, err := New(ICMP, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	probe := func(buffer int, limit time.Duration, n int) ([]bool, error) {
		if err := unix.SetsockoptInt(p.asker.(*pinger).sockets[0].fd, unix.SOL_SOCKET, unix.SO_RCVBUF, buffer); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return p.Probe(ctx, slices.Repeat([]netip.Addr{netip.MustParseAddr("127.0.0.1")}, n))
	}
	if alive, err := probe(106_496, time.Minute, 10_000); err != nil || slices.Contains(alive, false) {
		t.Errorf("a buffer of the kernel's default size lost answers: %v", err)
	}
	if _, err := probe(1, time.Second, 100); err == nil || !strings.Contains(err.Error(), "dropped answers") {
		t.Errorf("an overflowing buffer gave %v", err)
	}
}
