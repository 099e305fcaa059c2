//go:build linux

package site

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// witnessMAC is not the bridge's, so that the answers teach this machine's own neighbour cache nothing.
var witnessMAC = []byte{2, 0, 0, 0, 0x80, 0xee}

// Tally is what a witness has seen.
type Tally struct {
	Questions int
	// Doubles are the questions that two machines answered.
	Doubles int
	// Answers are by MAC.
	Answers map[string]int
}

// Witness asks the whole network who has the address, every 2 ms, until stop is called.
func (s *Site) Witness() (stop func() Tally, err error) {
	bridge, err := net.InterfaceByName(Bridge)
	if err != nil {
		return nil, err
	}
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "witness", nil)
	if err != nil {
		return nil, err
	}
	// A socket does not see what it sends itself, so a second one asks.
	asker, err := socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "asker", nil)
	if err != nil {
		return nil, err
	}
	every := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	if err := conn.Bind(&unix.SockaddrLinklayer{Protocol: every, Ifindex: bridge.Index}); err != nil {
		return nil, err
	}
	if err := conn.SetReadBuffer(16 << 20); err != nil {
		return nil, err
	}
	question, isAnswer := whoHas(s.Address.Addr())
	ctx, cancel := context.WithCancel(context.Background())
	tally := Tally{Answers: map[string]int{}}
	var running sync.WaitGroup
	running.Go(func() {
		for ; asker.Sendto(ctx, question, 0, &unix.SockaddrLinklayer{Ifindex: bridge.Index}) == nil; time.Sleep(2 * time.Millisecond) {
		}
	})
	running.Go(func() {
		frame, answered := make([]byte, 128), ""
		for {
			n, _, err := conn.Recvfrom(ctx, frame, 0)
			switch from := net.HardwareAddr(frame[6:12]).String(); {
			case err != nil:
				return
			case bytes.Equal(frame[:n], question):
				tally.Questions, answered = tally.Questions+1, ""
			case bytes.Equal(frame[:6], witnessMAC) && isAnswer(frame[:n]):
				if tally.Answers[from]++; answered != "" && answered != from {
					tally.Doubles++
				}
				answered = from
			}
		}
	})
	return sync.OnceValue(func() Tally {
		cancel()
		running.Wait()
		conn.Close()
		asker.Close()
		return tally
	}), nil
}

// whoHas returns an ARP request or a neighbour solicitation, and what knows its answer.
func whoHas(ip netip.Addr) (frame []byte, isAnswer func([]byte) bool) {
	target := ip.AsSlice()
	from := append(slices.Clone(target[:len(target)-1]), 0xee)
	if ip.Is4() {
		return slices.Concat(bytes.Repeat([]byte{0xff}, 6), witnessMAC, []byte{8, 6, 0, 1, 8, 0, 6, 4, 0, 1}, witnessMAC, from, make([]byte, 6), target),
			func(f []byte) bool { return len(f) >= 42 && f[13] == 6 && f[21] == 2 && bytes.Equal(f[28:32], target) }
	}
	group := slices.Concat([]byte{0xff, 2, 11: 1, 0xff}, target[13:])
	message := icmp.Message{Type: ipv6.ICMPTypeNeighborSolicitation, Body: &icmp.RawBody{Data: slices.Concat(make([]byte, 4), target, []byte{1, 1}, witnessMAC)}}
	body, _ := message.Marshal(icmp.IPv6PseudoHeader(from, group))
	return slices.Concat([]byte{0x33, 0x33}, group[12:], witnessMAC, []byte{0x86, 0xdd, 0x60, 0, 0, 0, 0, byte(len(body)), 58, 255}, from, group, body),
		func(f []byte) bool {
			return len(f) >= 78 && f[20] == 58 && f[54] == 136 && bytes.Equal(f[62:78], target)
		}
}
