package probe

import (
	"net/netip"
	"testing"
)

func TestOnlyTheAskedAddressAnswersAndOnlyThisRound(t *testing.T) {
	asked, other := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	r := &round{token: [8]byte([]byte("this one")), addrs: []netip.Addr{asked}, alive: []bool{false}, awaited: 1}
	r.hear(other, []byte("this one\x00\x00\x00\x00"))
	for _, data := range []string{"last one\x00\x00\x00\x00", "this one\xff\xff\xff\xff", "this one", ""} {
		r.hear(asked, []byte(data))
	}
	if r.alive[0] {
		t.Fatal("a stray reply counted")
	}
	for range 2 {
		r.hear(asked, []byte("this one\x00\x00\x00\x00"))
	}
	if !r.alive[0] || r.awaited != 0 {
		t.Fatalf("after the answer and its copy: alive = %v, awaited = %d", r.alive[0], r.awaited)
	}
}
