// Package replica is the channel on which followers pass commands to the leader. It is mutual TLS with
// no secret to hand out: each replica makes a key at start, and trusts the fingerprints in the store.
package replica

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/fence/dial"
	"lifeboat/internal/store"
)

const (
	connectTimeout = 3 * time.Second
	callerHeader   = "Lifeboat-Caller"
)

// Channel is one replica's end.
type Channel struct {
	certificate tls.Certificate
	key         string
	keys        keyList
}

// New takes the name of the lease that the replicas compete for. It does no I/O.
func New(leases store.Leases, name string) (*Channel, error) {
	certificate, err := newCertificate()
	if err != nil {
		return nil, err
	}
	return &Channel{certificate: certificate, key: fingerprint(certificate.Certificate[0]), keys: keyList{leases: leases, name: name + "-keys"}}, nil
}

// Contact is what this replica's lease must say, if it is reached at address.
func (c *Channel) Contact(address string) string { return address + " " + c.key }

func (c *Channel) tls(admit func(key string) error) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.certificate}, SessionTicketsDisabled: true,
		// The fingerprint takes the place of authorities and names. TLS still proves that the peer has the key.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(s tls.ConnectionState) error { return admit(fingerprint(s.PeerCertificates[0].Raw)) },
	}
}

// Server returns a server of routes, and the listener that admits only replicas to it.
func (c *Channel) Server(routes http.Handler, l net.Listener) (*http.Server, net.Listener) {
	named := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := url.QueryUnescape(r.Header.Get(callerHeader)) // with none, commands are refused
		routes.ServeHTTP(w, r.WithContext(api.WithCaller(r.Context(), caller)))
	})
	return &http.Server{Handler: named, ReadHeaderTimeout: 2 * connectTimeout}, tls.NewListener(l, c.tls(c.keys.admit))
}

// Forward passes a request to the holder of a lease. It is sent once, on a connection of its own.
func (c *Channel) Forward(w http.ResponseWriter, r *http.Request, leader store.Lease) {
	publishing, cancel := context.WithTimeout(r.Context(), connectTimeout)
	defer cancel()
	if err := c.keys.publish(publishing, c.key); err != nil {
		api.Unavailable(w, fmt.Errorf("nothing was passed to the leader %s: %w", leader.Node, err))
		return
	}
	address, key, _ := strings.Cut(leader.Contact, " ")
	conn, err := c.connect(r.Context(), address, key)
	if err != nil {
		api.Unavailable(w, fmt.Errorf("cannot reach the leader %s at %s, so nothing was done: %w; try again in a few seconds, "+
			"and if it stays so, open that port to the other replicas or set replicas.advertise on %[1]s", leader.Node, address, err))
		return
	}
	defer conn.Close()
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(&url.URL{Scheme: "https", Host: "leader"})
			p.Out.Header.Set(callerHeader, url.QueryEscape(api.Caller(r.Context())))
		},
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialTLSContext:    func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			api.Unavailable(w, fmt.Errorf("no answer from the leader %s: %w; a command may have taken effect, so check `lifeboat status`", leader.Node, err))
		},
	}
	proxy.ServeHTTP(w, r)
}

func (c *Channel) connect(ctx context.Context, address, key string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dialer := tls.Dialer{NetDialer: dial.New(connectTimeout), Config: c.tls(func(shown string) error {
		if shown != key {
			return errors.New("what answers there does not have the leader's key")
		}
		return nil
	})}
	return dialer.DialContext(ctx, "tcp", address)
}
