package openstack

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"lifeboat/internal/permit"
)

const (
	userAgent = "lifeboat"
	// maxReply leaves room for Placement's summary of some 20,000 nodes.
	maxReply = 64 << 20
	// warmConnections covers a full batch of moves and the polls beside it.
	warmConnections = 48
	connectTimeout  = 10 * time.Second
)

func newHTTPClient(config *tls.Config, transport http.RoundTripper) *http.Client {
	if transport == nil {
		transport = newTransport(config)
	}
	return &http.Client{
		Transport: boundedReplies{permit.Transport{Next: transport}},
		// A redirect would repeat a POST, and hand the token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func newTransport(config *tls.Config) *http.Transport {
	// Over HTTP/1 Go repeats a POST only if none of it was written. Over HTTP/2
	// it also does so after some stream resets.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	dialer := net.Dialer{
		Timeout: connectTimeout,
		// The API's address may move to another controller in the very failure
		// being recovered. Find the connections that died before they are needed.
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		Protocols:           &protocols,
		TLSClientConfig:     config.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: warmConnections,
		IdleConnTimeout:     90 * time.Second,
	}
}

type boundedReplies struct{ next http.RoundTripper }

func (b boundedReplies) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.next.RoundTrip(req)
	if err == nil && resp.Body != nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReply)
	}
	return resp, err
}

// connectionWatch tells whether a failed request can have left this machine.
type connectionWatch struct{ asked, got atomic.Bool }

func watchConnection(ctx context.Context) (context.Context, *connectionWatch) {
	w := &connectionWatch{}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { w.asked.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { w.got.Store(true) },
	}), w
}

// neverConnected needs positive evidence, since not every transport reports to a trace.
func (w *connectionWatch) neverConnected(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	return w.asked.Load() && !w.got.Load()
}
