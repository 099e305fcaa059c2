//go:build linux

package simsite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	tunName = "hosts"
	// latency is the pause between batches. Without it the daemon would pay to wake this process for each packet.
	latency   = time.Millisecond
	batchSize = 1024

	// Offsets in an IPv4 packet without options that holds an ICMP message.
	atProtocol, atSource, atDestination, atType, atChecksum = 9, 12, 16, 20, 22
	echoRequest, echoReply                                  = 8, 0
)

// answerEchoes routes hostNet into a TUN device, and answers for the hosts that the simulator says would.
func (s *Site) answerEchoes() error {
	fd, err := openTUN(4 * len(s.Hosts))
	if err != nil {
		return fmt.Errorf("make a TUN device: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// Real hosts do not fall silent because this machine is busy. The thread ends with the goroutine.
		runtime.LockOSThread()
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20) // without it they are only slower
		buffers := make([][128]byte, batchSize)
		for ctx.Err() == nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 100) // the reads tell what there is
			time.Sleep(latency)
			s.answerBatch(fd, buffers)
		}
	}()
	s.closers = append(s.closers, func() error {
		cancel()
		<-ended
		return unix.Close(fd)
	})
	return nil
}

// openTUN makes a device that lasts until fd is closed.
func openTUN(queue int) (fd int, err error) {
	request, err := unix.NewIfreq(tunName)
	if err != nil {
		return 0, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
		return 0, err
	}
	err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	link, findErr := netlink.LinkByName(tunName)
	if err = errors.Join(err, findErr); err == nil {
		own := &netlink.Addr{IPNet: &net.IPNet{IP: net.IP{hostNet[0], hostNet[1], 255, 254}, Mask: net.CIDRMask(16, 32)}}
		err = errors.Join(netlink.LinkSetTxQLen(link, max(queue, batchSize)), netlink.AddrAdd(link, own), netlink.LinkSetUp(link))
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (s *Site) answerBatch(fd int, buffers [][128]byte) {
	var packets [][]byte
	var asked []netip.Addr
	for i := range buffers {
		n, err := unix.Read(fd, buffers[i][:])
		if err != nil {
			break
		}
		if p := buffers[i][:n]; n >= atChecksum+2 && p[0] == 0x45 && p[atProtocol] == unix.IPPROTO_ICMP && p[atType] == echoRequest {
			packets = append(packets, p)
			asked = append(asked, netip.AddrFrom4([4]byte{simulatedNet[0], simulatedNet[1], p[atDestination+2], p[atDestination+3]}))
		}
	}
	s.requests.add("icmp", len(packets))
	// With a context that has ended, Probe does not wait for the silent.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	answers, _ := s.World.Probe(ended, asked) // a closed world has none
	for i, alive := range answers {
		if alive {
			_, _ = unix.Write(fd, turnAround(packets[i])) // a network may lose a packet
		}
	}
}

// turnAround makes a request into its reply. Swapping the addresses keeps the header's checksum.
func turnAround(p []byte) []byte {
	source := [4]byte(p[atSource:])
	copy(p[atSource:], p[atDestination:atType])
	copy(p[atDestination:], source[:])
	p[atType] = echoReply
	sum := uint32(binary.BigEndian.Uint16(p[atChecksum:])) + (echoRequest-echoReply)<<8
	binary.BigEndian.PutUint16(p[atChecksum:], uint16(sum+sum>>16))
	return p
}
