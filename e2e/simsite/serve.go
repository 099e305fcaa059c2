//go:build linux

package simsite

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

const (
	cloudAddress = "127.0.0.1:5000"
	bmcPort      = 8443
)

// The first two bytes of each kind of address. The simulator keeps to loopback, which
// the daemon takes for its own, so hosts are shown on a net that is set aside for benchmarks.
var (
	simulatedNet = [2]byte{127, 18}
	hostNet      = [2]byte{198, 18}
	bmcNet       = [2]byte{127, 20}
)

// address returns that of the nth host, from 0.
func address(network [2]byte, n int) netip.Addr {
	return netip.AddrFrom4([4]byte{network[0], network[1], byte((n + 1) >> 8), byte(n + 1)})
}

// Requests counts requests by kind: a service with a method and a route, such as
// "compute GET /v2.1/os-services", or else "bmc" or "icmp". A list for one host ends in "?host".
type Requests map[string]int

// Of sums the kinds that begin with prefix.
func (r Requests) Of(prefix string) (sum int) {
	for kind, n := range r {
		if strings.HasPrefix(kind, prefix) {
			sum += n
		}
	}
	return sum
}

type counts struct {
	mu   sync.Mutex
	kind Requests
}

func (c *counts) add(kind string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kind == nil {
		c.kind = Requests{}
	}
	c.kind[kind] += n
}

// TakeRequests returns those that have ended since it was last called.
func (s *Site) TakeRequests() Requests {
	s.requests.mu.Lock()
	defer s.requests.mu.Unlock()
	defer clear(s.requests.kind)
	return maps.Clone(s.requests.kind)
}

func (s *Site) serve(l net.Listener, h http.HandlerFunc) {
	// A daemon that is killed leaves handshakes half done, which is not worth a line each.
	server := &http.Server{Handler: h, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	go func() { _ = server.Serve(l) }() // ends at Close
	s.closers = append(s.closers, server.Close)
}

func (s *Site) serveCloud() error {
	l, err := net.Listen("tcp", cloudAddress)
	if err != nil {
		return err
	}
	cloud := s.World.Handler()
	s.serve(l, func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			method, path, _ := strings.Cut(r.Pattern, " /")
			service, route, _ := strings.Cut(path, "/")
			if r.URL.Query().Has("host") {
				route += "?host"
			}
			s.requests.add(service+" "+method+" /"+route, 1)
		}()
		if strings.Contains(r.URL.Path, "/os-hypervisors/") {
			w = renumbered{w}
		}
		cloud.ServeHTTP(w, r)
	})
	return nil
}

// renumbered shows hosts on hostNet. The simulator writes each body in one piece.
type renumbered struct{ http.ResponseWriter }

func (r renumbered) Write(body []byte) (int, error) {
	start := func(network [2]byte) []byte { return fmt.Appendf(nil, `"%d.%d.`, network[0], network[1]) }
	return r.ResponseWriter.Write(bytes.ReplaceAll(body, start(simulatedNet), start(hostNet)))
}

// serveBMCs takes every BMC's connections on one socket, and tells them apart by the address called.
func (s *Site) serveBMCs() error {
	bmcs := map[netip.Addr]http.Handler{}
	for n, host := range s.Hosts {
		handler, err := s.World.BMCHandler(host)
		if err != nil {
			return err
		}
		bmcs[address(bmcNet, n)] = handler
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		return err
	}
	l, err := tls.Listen("tcp4", fmt.Sprint(":", bmcPort), &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	if err != nil {
		return err
	}
	s.serve(l, func(w http.ResponseWriter, r *http.Request) {
		defer s.requests.add("bmc", 1)
		called := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort().Addr().Unmap()
		if bmc := bmcs[called]; bmc != nil {
			bmc.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	return nil
}
