package api

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// maxConnections keeps strangers from using up the descriptors that a fence needs.
const maxConnections = 256

// limitedListener makes room for a new connection by closing a stranger's, so that strangers cannot keep operators out.
type limitedListener struct {
	net.Listener
	mu   sync.Mutex
	open []*connection // oldest first
}

type connection struct {
	net.Conn
	listener *limitedListener
	peer     string // without its port
	// vouched is set once an operator's token has come over it.
	vouched atomic.Bool
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, listener: l}
	c.peer, _, _ = net.SplitHostPort(conn.RemoteAddr().String()) // a TCP address has a port
	if surplus := l.admit(c); surplus != nil {
		_ = surplus.Close() // the server learns of it from its next read
	}
	return c, nil
}

// admit returns the connection that must go, if one must: the oldest stranger's of the peer that has most. It can be c itself.
func (l *limitedListener) admit(c *connection) (surplus *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open = append(l.open, c); len(l.open) <= maxConnections {
		return nil
	}
	strangers := slices.DeleteFunc(slices.Clone(l.open), func(c *connection) bool { return c.vouched.Load() })
	held := map[string]int{}
	for _, c := range strangers {
		held[c.peer]++
	}
	return slices.MaxFunc(strangers, func(a, b *connection) int { return held[a.peer] - held[b.peer] })
}

func (c *connection) Close() error {
	l := c.listener
	l.mu.Lock()
	l.open = slices.DeleteFunc(l.open, func(other *connection) bool { return other == c })
	l.mu.Unlock()
	return c.Conn.Close()
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

// vouch keeps a request's connection from being closed to make room.
func vouch(ctx context.Context) {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		c.vouched.Store(true)
	}
}
