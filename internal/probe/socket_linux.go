package probe

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	// A question to a dead neighbour waits up to 3 s in the send buffer, so a dead
	// rack fills one of the default size. The kernel takes only what is in use.
	bufferSize = 32 << 20
	echoHeader = 8
	// A bound on one drain, against a flood; a full buffer holds fewer.
	maxReads = 1 << 18
)

type family struct {
	is4              bool
	domain, protocol int
	level, recvErr   int
	request          icmp.Type
	reply            byte
}

var (
	inet4 = family{true, unix.AF_INET, unix.IPPROTO_ICMP, unix.SOL_IP, unix.IP_RECVERR, ipv4.ICMPTypeEcho, byte(ipv4.ICMPTypeEchoReply)}
	inet6 = family{false, unix.AF_INET6, unix.IPPROTO_ICMPV6, unix.SOL_IPV6, unix.IPV6_RECVERR, ipv6.ICMPTypeEchoRequest, byte(ipv6.ICMPTypeEchoReply)}
)

// socket is a raw ICMP socket, or the ping socket of an unprivileged process. It never blocks.
type socket struct {
	family
	fd  int
	raw bool
	buf [128]byte
}

func openSocket(f family) (*socket, error) {
	const flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	fd, err := unix.Socket(f.domain, unix.SOCK_RAW|flags, f.protocol)
	raw := err == nil
	if isAny(err, unix.EPERM, unix.EACCES) {
		fd, err = unix.Socket(f.domain, unix.SOCK_DGRAM|flags, f.protocol)
	}
	if isAny(err, unix.EPERM, unix.EACCES, unix.EPROTONOSUPPORT) {
		return nil, errForbidden
	}
	if err != nil {
		return nil, err
	}
	s := &socket{family: f, fd: fd, raw: raw}
	// Without RECVERR, the kernel calls a packet that it dropped sent.
	if err := errors.Join(unix.SetsockoptInt(fd, f.level, f.recvErr, 1), s.filter(),
		s.grow(unix.SO_SNDBUFFORCE, unix.SO_SNDBUF), s.grow(unix.SO_RCVBUFFORCE, unix.SO_RCVBUF)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return s, nil
}

// filter keeps all but echo replies from a raw socket. A set bit blocks a type.
func (s *socket) filter() error {
	switch {
	case !s.raw:
		return nil
	case s.is4:
		return unix.SetsockoptInt(s.fd, unix.SOL_RAW, unix.ICMP_FILTER, ^(1 << s.reply))
	}
	var f unix.ICMPv6Filter
	for i := range f.Data {
		f.Data[i] = math.MaxUint32
	}
	f.Data[s.reply/32] &^= 1 << (s.reply % 32)
	return unix.SetsockoptICMPv6Filter(s.fd, unix.SOL_ICMPV6, unix.ICMPV6_FILTER, &f)
}

// grow passes the system's limit on a buffer if it may, and else goes up to it.
func (s *socket) grow(force, plain int) error {
	if unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, force, bufferSize) == nil {
		return nil
	}
	return unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, plain, bufferSize)
}

// send asks addr to echo data. With no route there, nothing is sent and nothing is wrong.
func (s *socket) send(addr netip.Addr, data []byte) (sent bool, err error) {
	packet, err := (&icmp.Message{Type: s.request, Body: &icmp.Echo{ID: s.fd, Data: data}}).Marshal(nil)
	if err != nil {
		return false, err
	}
	to, err := sockaddr(addr)
	if err != nil {
		return false, err
	}
	// An ICMP error about any earlier packet fails the next call, once. Only
	// failing again with no such error queued is about this packet.
	for unexplained := 0; unexplained < 2; {
		if err = unix.Sendto(s.fd, packet, 0, to); err == nil {
			return true, nil
		}
		if !s.discardErrors() {
			unexplained++
		} else if isAny(err, unix.ENOBUFS, unix.EAGAIN) || unroutable(addr) {
			break
		}
	}
	switch {
	case isAny(err, unix.ENOBUFS, unix.EAGAIN):
		return false, fmt.Errorf("this machine dropped the question to %s: %w; raise net.core.wmem_max and restart Lifeboat, or raise the neighbour table's gc_thresh3", addr, err)
	case unroutable(addr):
		return false, nil
	}
	return false, fmt.Errorf("cannot ask %s: %w; check this machine's firewall and its neighbour table", addr, err)
}

func sockaddr(addr netip.Addr) (unix.Sockaddr, error) {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4()}, nil
	}
	to := &unix.SockaddrInet6{Addr: addr.As16()}
	if zone := addr.Zone(); zone != "" {
		link, err := net.InterfaceByName(zone)
		if err != nil {
			return nil, fmt.Errorf("cannot ask %s: %w; name one of this machine's interfaces after the %%", addr, err)
		}
		to.ZoneId = uint32(link.Index)
	}
	return to, nil
}

// discardErrors empties the queue of ICMP errors, and reports whether it held any.
func (s *socket) discardErrors() (found bool) {
	for range maxReads {
		if _, _, err := unix.Recvfrom(s.fd, s.buf[:], unix.MSG_ERRQUEUE); err != nil {
			break
		}
		found = true
	}
	return found
}

// drain passes on every echo reply that has arrived.
func (s *socket) drain(hear func(from netip.Addr, data []byte)) error {
	s.discardErrors()
	for range maxReads {
		n, from, err := unix.Recvfrom(s.fd, s.buf[:], 0)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return nil
		case isAny(err, unix.EBADF, unix.ENOTSOCK, unix.ENOMEM):
			return err
		case err != nil: // an ICMP error, in one of its many guises
			s.discardErrors()
			continue
		}
		packet := s.buf[:n]
		if s.raw && s.is4 && n > 0 { // only these come with their IP header
			packet = packet[min(int(packet[0]&0x0f)*4, n):]
		}
		if len(packet) < echoHeader || packet[0] != s.reply {
			continue
		}
		switch from := from.(type) {
		case *unix.SockaddrInet4:
			hear(netip.AddrFrom4(from.Addr), packet[echoHeader:])
		case *unix.SockaddrInet6:
			hear(netip.AddrFrom16(from.Addr), packet[echoHeader:])
		}
	}
	return errors.New("this machine is flooded with ICMP; find the sender, or probe by tcp")
}

// drops counts the packets that the socket has ever had no room for.
func (s *socket) drops() (uint32, error) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return 0, errno
	}
	return info[unix.SK_MEMINFO_DROPS], nil
}
