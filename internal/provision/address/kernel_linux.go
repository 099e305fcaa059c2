package address

import (
	"context"
	"encoding/binary"
	"net"
	"time"

	"github.com/mdlayher/socket"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var errInterrupted = netlink.ErrDumpInterrupted

// promoteSecondaries sets the sysctl over netlink, since /proc/sys is read-only in a container.
func promoteSecondaries(index int) error {
	const devconfPromoteSecondaries = 20 // linux/ip.h
	request := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
	link := nl.NewIfInfomsg(unix.AF_UNSPEC)
	link.Index = int32(index)
	request.AddData(link)
	families := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	families.AddRtAttr(unix.AF_INET, nil).AddRtAttr(unix.IFLA_INET_CONF, nil).AddRtAttr(devconfPromoteSecondaries, nl.Uint32Attr(1))
	request.AddData(families)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

type linkConn struct {
	conn  *socket.Conn
	index int
}

// openLink opens a packet socket that receives one EtherType, or nothing for zero.
func openLink(index int, etherType uint16) (*linkConn, error) {
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, "packet", nil)
	if err != nil {
		return nil, err
	}
	c := &linkConn{conn, index}
	if etherType == etherIPv6 {
		err = c.onlyICMPv6()
	}
	if err == nil && etherType != 0 {
		err = conn.Bind(&unix.SockaddrLinklayer{Protocol: networkOrder(etherType), Ifindex: index})
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// onlyICMPv6 keeps a busy link's other traffic from crowding an answer out.
func (c *linkConn) onlyICMPv6() error {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: icmpv6, SkipFalse: 1},
		bpf.RetConstant{Val: 128},
		bpf.RetConstant{},
	})
	if err != nil {
		return err
	}
	return c.conn.SetBPF(filter)
}

// close does not wait: the kernel takes tens of milliseconds over a packet socket.
func (c *linkConn) close() { go c.conn.Close() }

func (c *linkConn) send(ctx context.Context, f frame) error {
	to := &unix.SockaddrLinklayer{Protocol: networkOrder(f.etherType), Ifindex: c.index, Halen: uint8(len(f.to))}
	copy(to.Addr[:], f.to)
	return c.conn.Sendto(ctx, f.payload, 0, to)
}

// receive hands packets to take until that is done or wait is over.
func (c *linkConn) receive(ctx context.Context, wait time.Duration, take func(from net.HardwareAddr, packet []byte) (done bool)) error {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	packet := make([]byte, 128)
	for {
		n, from, err := c.conn.Recvfrom(waiting, packet, 0)
		if err != nil {
			if deadline, _ := waiting.Deadline(); ctx.Err() != nil || !time.Now().Before(deadline) {
				return ctx.Err()
			}
			return err
		}
		if sender, ok := from.(*unix.SockaddrLinklayer); ok && take(sender.Addr[:6], packet[:n]) {
			return nil
		}
	}
}

func networkOrder(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}
