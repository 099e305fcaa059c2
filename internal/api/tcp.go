package api

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// ListenTCP listens with TLS if certificate is not nil. That is asked at each handshake, so a reload can renew it.
func ListenTCP(address string, certificate func() *tls.Certificate) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l = &limitedListener{Listener: l}
	if certificate == nil {
		return l, nil
	}
	return tls.NewListener(l, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil },
	}), nil
}

// NewTCPServer returns a server for peers that are not trusted. Its routes must ask a Gate who is calling.
func NewTCPServer(routes http.Handler) *http.Server {
	s := newHTTPServer(routes)
	s.ReadTimeout = 30 * time.Second
	s.ConnContext = withConnection
	return s
}
