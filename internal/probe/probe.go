// Package probe asks kernels whether they are alive, by ICMP echo or TCP.
//
// Silence may get a host fenced, so it is reported only when the question
// really left this machine and an answer could have come back.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// Method is how to ask.
type Method string

// Auto is ICMP where this process may send it, and TCP elsewhere.
const (
	Auto Method = "auto"
	ICMP Method = "icmp"
	TCP  Method = "tcp"
)

var (
	errForbidden = errors.New("this process may not send ICMP")
	errClosed    = errors.New("the prober is closed")
	errLate      = errors.New("this machine was too slow to ask every address in time; give Lifeboat more CPU, or probe fewer addresses")
)

// asker is a method at work.
type asker interface {
	// ask marks who answers before ctx ends, and returns when the last question left.
	ask(ctx context.Context, addrs []netip.Addr, alive []bool) (asked time.Time, err error)
	close() error
}

// Prober is safe for concurrent use. Rounds take turns.
type Prober struct {
	method Method
	asker  asker
	turn   chan struct{}
	open   context.Context
	stop   context.CancelFunc
}

// New opens what the method needs. Only TCP uses port.
func New(method Method, port uint16) (*Prober, error) {
	p := &Prober{method: TCP, asker: dialer{port}, turn: make(chan struct{}, 1)}
	switch method {
	case Auto, ICMP:
		pinger, err := newPinger()
		switch {
		case err == nil:
			p.method, p.asker = ICMP, pinger
		case !errors.Is(err, errForbidden):
			return nil, fmt.Errorf("open an ICMP socket: %w", err)
		case method == ICMP:
			return nil, fmt.Errorf("%w; on Linux, grant CAP_NET_RAW or add its group to net.ipv4.ping_group_range, or else probe by tcp", err)
		}
	case TCP:
	default:
		return nil, fmt.Errorf("probe method %q is unknown; use auto, icmp or tcp", method)
	}
	if p.method == TCP && port == 0 {
		return nil, errors.New("probing by tcp needs a port; give one that the hosts' firewalls let through, such as 22")
	}
	p.open, p.stop = context.WithCancel(context.Background())
	return p, nil
}

// Method returns ICMP or TCP, whichever is in use.
func (p *Prober) Method() Method { return p.method }

// Probe asks every address once and says which had answered when all had, or
// when ctx ended. An error means that the round says nothing of any host.
func (p *Prober) Probe(ctx context.Context, addrs []netip.Addr) ([]bool, error) {
	if i := slices.IndexFunc(addrs, func(a netip.Addr) bool { return !a.IsValid() }); i >= 0 {
		return nil, fmt.Errorf("probe: address %d of %d is empty", i+1, len(addrs))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	alive, err := p.round(ctx, addrs)
	if p.open.Err() != nil {
		err = errClosed
	}
	if err != nil {
		return nil, fmt.Errorf("probe by %s: %w", p.method, err)
	}
	return alive, nil
}

func (p *Prober) round(ctx context.Context, addrs []netip.Addr) ([]bool, error) {
	began := time.Now()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
	}
	if p.open.Err() != nil {
		return nil, errClosed
	}
	if ctx.Err() != nil {
		return nil, errLate
	}
	alive := make([]bool, len(addrs))
	asked, err := p.asker.ask(ctx, addrs, alive)
	// The last address asked must have had a quarter of the round to answer.
	if err == nil && ctx.Err() != nil && slices.Contains(alive, false) && time.Since(asked) < time.Since(began)/4 {
		err = errLate
	}
	return alive, err
}

// Close fails any round under way, and every later one.
func (p *Prober) Close() error {
	p.stop()
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	return p.asker.close()
}

// unroutable asks the kernel whether it lacks a way to addr, and sends nothing.
// The error of a send does not tell: EINVAL, for one, is both a blackhole route
// and a full neighbour table.
func unroutable(addr netip.Addr) bool {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr.Unmap(), 9)))
	if err == nil {
		_ = conn.Close()
	}
	return isAny(err, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.EINVAL, syscall.EACCES, syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT)
}

func isAny(err error, errnos ...syscall.Errno) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(errnos, errno)
}
