package config

import (
	"crypto/tls"
	"net"
	"strings"
)

// API configures the listener for commands over TCP.
type API struct {
	Listen   string // empty is off
	CertFile string
	KeyFile  string
	// PlainHTTP allows an address other than loopback without TLS.
	PlainHTTP bool
}

func (d *decoder) api(v value) (a API) {
	d.section(v, fields{
		"listen":     d.text(&a.Listen),
		"cert_file":  d.path(&a.CertFile),
		"key_file":   d.path(&a.KeyFile),
		"plain_http": d.boolean(&a.PlainHTTP),
	})
	return a
}

// Certificate reads the listener's certificate, which is nil if it has none.
func (a API) Certificate() (*tls.Certificate, Problems) {
	if !a.hasTLS() {
		return nil, nil
	}
	var b builder
	pair := b.certificate("api", Device{CertFile: a.CertFile, KeyFile: a.KeyFile})
	return &pair, b.Problems
}

func (a API) hasTLS() bool { return a.CertFile != "" || a.KeyFile != "" }

func (ps *Problems) api(c Config) {
	a := c.API
	if a.Listen == "" {
		return
	}
	ps.listenAddress("api.listen", a.Listen, `127.0.0.1:9751, or "" for none`)
	_, problems := a.Certificate()
	*ps = append(*ps, problems...)
	if c.Compute == nil {
		ps.add("api.listen", "needs the compute role, whose Keystone checks callers' tokens", "add a compute section, or remove the key")
	}
	host, _, err := net.SplitHostPort(a.Listen)
	loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	switch {
	case a.hasTLS() && a.PlainHTTP:
		ps.add("api.plain_http", "is set together with a certificate", "keep one of the two")
	case err == nil && !loopback && !a.hasTLS() && !a.PlainHTTP:
		ps.add("api.listen", "would let Keystone tokens cross the network in clear",
			"set cert_file and key_file, listen on 127.0.0.1, or set plain_http: true if that network is trusted")
	}
}

func apiSection(a API) pairs {
	return differ(pairs{
		{"listen", optional(a.Listen)},
		{"cert_file", optional(a.CertFile)},
		{"key_file", optional(a.KeyFile)},
		{"plain_http", truth(a.PlainHTTP)},
	}, pairs{{"plain_http", truth(false)}})
}
