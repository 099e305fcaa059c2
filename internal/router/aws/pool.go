package aws

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

const (
	// maxAge is below the 350 s after which a VPC endpoint forgets an idle connection, and follows changes of DNS.
	maxAge = 4 * time.Minute
	// refillEvery bounds the handshakes spent on a server that closes connections at once.
	refillEvery = 250 * time.Millisecond
	renewEvery  = 2 * time.Second
	refillBatch = 32
	dialTimeout = 3 * time.Second
	maxReply    = 16 << 20
)

// pool keeps connections open, with TLS done, and without spending any API call on it.
type pool struct {
	transport       *http.Transport
	scheme, address string
	size            int
	lost            chan struct{} // signalled when a connection ends

	mu     sync.Mutex
	idle   []*connection // the last to be used or made comes last
	busy   int
	closed bool
}

type connection struct {
	*http.ClientConn
	born time.Time
	gate *gate
}

// gate is checked just before each write to the socket. Package http only closes the
// connection of a cancelled request, and may first send it.
type gate struct {
	net.Conn
	request atomic.Pointer[http.Request]
}

type gateKey struct{}

func (g *gate) Write(p []byte) (int, error) {
	if r := g.request.Load(); r != nil && r.Context().Err() != nil {
		return 0, r.Context().Err()
	}
	return g.Conn.Write(p)
}

// newPool takes only the proxy and the roots from like. The SDK also sets MaxConnsPerHost,
// under which closing a ClientConn panics.
func newPool(like *http.Transport, endpoint *url.URL, size int, dialer Dialer) *pool {
	transport := &http.Transport{
		Proxy: like.Proxy, Protocols: new(http.Protocols), DisableCompression: true,
		TLSClientConfig: &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(1)},
	}
	transport.Protocols.SetHTTP1(true)
	if like.TLSClientConfig != nil {
		transport.TLSClientConfig.RootCAs = like.TLSClientConfig.RootCAs
	}
	if dialer == nil {
		// Probes keep a NAT's entry, and find a connection that has died before it is needed.
		dialer = &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}}
	}
	transport.DialContext = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		g := ctx.Value(gateKey{}).(*gate)
		if g.Conn, err = dialer.DialContext(ctx, network, address); err != nil {
			return nil, err
		}
		return g, nil
	}
	port := cmp.Or(endpoint.Port(), map[string]string{"http": "80", "https": "443"}[endpoint.Scheme])
	return &pool{transport: transport, scheme: endpoint.Scheme, address: net.JoinHostPort(endpoint.Hostname(), port), size: size, lost: make(chan struct{}, 1)}
}

func (p *pool) dial(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	c := &connection{born: time.Now(), gate: &gate{}}
	var err error
	c.ClientConn, err = p.transport.NewClientConn(context.WithValue(ctx, gateKey{}, c.gate), p.scheme, p.address)
	if err != nil {
		return nil, err
	}
	c.SetStateHook(func(cc *http.ClientConn) {
		if cc.Err() != nil {
			p.wake()
		}
	})
	return c, nil
}

func (p *pool) wake() {
	select {
	case p.lost <- struct{}{}:
	default:
	}
}

// send returns the status and body of the answer.
func (p *pool) send(req *http.Request) (status int, body []byte, err error) {
	began := time.Now()
	c := p.get()
	defer func() { p.put(c, err == nil) }()
	if c == nil {
		if c, err = p.dial(req.Context()); err != nil {
			return 0, nil, err
		}
	}
	// What has silenced one connection has often silenced the others, and the next call is about to need one.
	suspicion := time.AfterFunc(patience*9/10, func() { p.retire(func(c *connection) bool { return c.born.Before(began) }) })
	defer suspicion.Stop()
	c.gate.request.Store(req)
	resp, err := c.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReply))
	return resp.StatusCode, body, err
}

// get returns nil if no connection is ready. Either way the caller owes a put.
func (p *pool) get() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy++
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; c.Err() == nil {
			return c
		}
	}
	return nil
}

func (p *pool) put(c *connection, sound bool) {
	p.mu.Lock()
	p.busy--
	keep := sound && !p.closed && len(p.idle) < 2*p.size
	if keep {
		c.gate.request.Store(nil)
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !keep && c != nil {
		c.Close()
	}
}

// retire closes the idle connections that are unwanted, and returns how many the pool then lacks.
func (p *pool) retire(unwanted func(*connection) bool) (lacking int) {
	var gone []*connection
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(c *connection) bool {
		if c.Err() == nil && !unwanted(c) {
			return false
		}
		gone = append(gone, c)
		return true
	})
	lacking = p.size - len(p.idle) - p.busy
	p.mu.Unlock()
	for _, c := range gone {
		c.Close()
	}
	return lacking
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.retire(func(*connection) bool { return true })
}

// keepWarm replaces connections as soon as they end, and old ones a few at a time.
func (p *pool) keepWarm(ctx context.Context) {
	defer p.close()
	// Connections made together end together, so a burst of rounds is allowed.
	rounds := rate.NewLimiter(rate.Every(refillEvery), 8)
	for tick, batch := time.Tick(renewEvery), refillBatch; rounds.Wait(ctx) == nil; {
		old := 0
		lacking := p.retire(func(c *connection) bool {
			if old == spareConnections/2 || time.Since(c.born) < maxAge {
				return false
			}
			old++
			return true
		})
		// The checks report an endpoint that is down. Until it is back, one dial is enough.
		if err := p.fill(ctx, min(lacking, batch)); err != nil {
			batch = 1
		} else if batch = refillBatch; lacking > 0 {
			continue
		}
		select {
		case <-ctx.Done():
		case <-tick:
		case <-p.lost:
		}
	}
}

func (p *pool) fill(ctx context.Context, n int) error {
	var dials errgroup.Group
	for range n {
		dials.Go(func() error {
			c, err := p.dial(ctx)
			if err == nil {
				p.mu.Lock()
				p.idle = append(p.idle, c)
				p.mu.Unlock()
			}
			return err
		})
	}
	return dials.Wait()
}
