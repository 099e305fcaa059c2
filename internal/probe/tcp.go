package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// dialer asks by opening a TCP connection. A refusal takes a live kernel too.
type dialer struct{ port uint16 }

func (d dialer) close() error { return nil }

func (d dialer) ask(ctx context.Context, addrs []netip.Addr, alive []bool) (time.Time, error) {
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		asked  time.Time
		failed error
	)
	for i, addr := range addrs {
		wg.Go(func() {
			answered, at, err := d.dial(ctx, addr)
			alive[i] = answered
			mu.Lock()
			defer mu.Unlock()
			if at.After(asked) {
				asked = at
			}
			if failed == nil {
				failed = err
			}
		})
		runtime.Gosched() // let answered dials end, so that few sockets are open at once
	}
	wg.Wait()
	return asked, failed
}

func (d dialer) dial(ctx context.Context, addr netip.Addr) (alive bool, asked time.Time, err error) {
	dial := net.Dialer{KeepAlive: -1, Control: func(_, _ string, _ syscall.RawConn) error {
		asked = time.Now()
		return nil
	}}
	conn, err := dial.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr.Unmap(), d.port))
	if err == nil {
		_ = conn.SetLinger(0) // or ports run out in TIME_WAIT
		_ = conn.Close()
		return true, asked, nil
	}
	timeout, ok := errors.AsType[net.Error](err)
	outOfTime := ok && timeout.Timeout() || errors.Is(err, context.Canceled)
	switch {
	case isAny(err, syscall.ECONNREFUSED, syscall.ECONNRESET):
		return true, asked, nil
	case outOfTime && asked.IsZero():
		return false, asked, errLate
	case outOfTime, isAny(err, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EACCES), unroutable(addr):
		return false, asked, nil
	}
	return false, asked, fmt.Errorf("%w; check this machine's limits on open files and local ports, or probe by icmp", err)
}
