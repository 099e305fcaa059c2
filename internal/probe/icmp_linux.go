package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	burst = 32 // questions between reads; their answers fit the smallest buffer
	// How long a wait for answers goes without a look at its context.
	pollMillis = 10
)

// pinger asks by ICMP echo. One goroutine sends and reads by turns, so a busy
// machine cannot keep asking while answers pile up.
type pinger struct {
	sockets []*socket // one for each family that this machine has
}

func newPinger() (asker, error) {
	p := &pinger{}
	for _, f := range []family{inet4, inet6} {
		s, err := openSocket(f)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		}
		if err != nil {
			return nil, errors.Join(err, p.close())
		}
		p.sockets = append(p.sockets, s)
	}
	return p, nil
}

func (p *pinger) close() error {
	var errs []error
	for _, s := range p.sockets {
		errs = append(errs, unix.Close(s.fd))
	}
	p.sockets = nil
	return errors.Join(errs...)
}

// round is one question to each address. An answer echoes the round's token and
// the address's index.
type round struct {
	token   [8]byte
	addrs   []netip.Addr
	alive   []bool
	awaited int
}

func (r *round) hear(from netip.Addr, data []byte) {
	index, ours := bytes.CutPrefix(data, r.token[:])
	if !ours || len(index) != 4 {
		return
	}
	i := binary.BigEndian.Uint32(index)
	if uint64(i) < uint64(len(r.addrs)) && !r.alive[i] && r.addrs[i].Unmap().WithZone("") == from {
		r.alive[i] = true
		r.awaited--
	}
}

func (p *pinger) ask(ctx context.Context, addrs []netip.Addr, alive []bool) (asked time.Time, err error) {
	r := &round{addrs: addrs, alive: alive}
	_, _ = rand.Read(r.token[:]) // never fails
	if err := p.collect(r); err != nil {
		return asked, err
	}
	before, err := p.drops()
	if err != nil {
		return asked, err
	}
	if err := p.sendAll(ctx, r); err != nil {
		return asked, err
	}
	asked = time.Now()
	if err := p.await(ctx, r); err != nil || r.awaited == 0 {
		return asked, err
	}
	after, err := p.drops()
	if err == nil && after != before {
		err = errors.New("this machine dropped answers for lack of buffer; raise net.core.rmem_max and restart Lifeboat")
	}
	return asked, err
}

func (p *pinger) sendAll(ctx context.Context, r *round) error {
	var data [len(r.token) + 4]byte
	copy(data[:], r.token[:])
	for i, addr := range r.addrs {
		if i%burst == 0 {
			if ctx.Err() != nil {
				return errLate
			}
			if err := p.collect(r); err != nil {
				return err
			}
		}
		binary.BigEndian.PutUint32(data[len(r.token):], uint32(i))
		for _, s := range p.sockets {
			if s.is4 != addr.Unmap().Is4() {
				continue
			}
			sent, err := s.send(addr.Unmap(), data[:])
			if err != nil {
				return err
			}
			if sent {
				r.awaited++
			}
		}
	}
	return nil
}

// await always reads last, so that answers count even if this process was stalled.
func (p *pinger) await(ctx context.Context, r *round) error {
	fds := make([]unix.PollFd, len(p.sockets))
	for i, s := range p.sockets {
		fds[i] = unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
	}
	for {
		over := ctx.Err() != nil
		if err := p.collect(r); err != nil || over || r.awaited == 0 {
			return err
		}
		if _, err := unix.Poll(fds, pollMillis); err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for answers: %w", err)
		}
	}
}

func (p *pinger) collect(r *round) error {
	for _, s := range p.sockets {
		if err := s.drain(r.hear); err != nil {
			return fmt.Errorf("read answers: %w", err)
		}
	}
	return nil
}

func (p *pinger) drops() (total uint32, err error) {
	for _, s := range p.sockets {
		n, err := s.drops()
		if err != nil {
			return 0, fmt.Errorf("count dropped answers: %w", err)
		}
		total += n
	}
	return total, nil
}
