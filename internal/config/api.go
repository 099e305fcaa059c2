package config

import (
	"crypto/tls"
	"fmt"
	"net"

	"lifeboat/internal/api"
)

// API configures the listener for commands and the web page over TCP.
type API struct {
	Listen    string // empty is off
	CertFile  string
	KeyFile   string
	TokenFile string
	// PlainHTTP allows an address other than loopback without TLS.
	PlainHTTP bool
}

func (d *decoder) api(v value) (a API) {
	d.section(v, fields{
		"listen":     d.text(&a.Listen),
		"cert_file":  d.path(&a.CertFile),
		"key_file":   d.path(&a.KeyFile),
		"token_file": d.path(&a.TokenFile),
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
	pair := b.certificate("api", tlsFiles{cert: a.CertFile, key: a.KeyFile})
	return &pair, b.Problems
}

// Tokens reads the token file, if there is one.
func (a API) Tokens() (api.Tokens, Problems) {
	if a.TokenFile == "" {
		return nil, nil
	}
	const key = "api.token_file"
	var b builder
	data, _ := b.read(key, a.TokenFile)
	tokens, faults := api.ParseTokens(data)
	for _, f := range faults {
		b.add(key, fmt.Sprintf("line %d of %s: %s", f.Line, a.TokenFile, f.Cause), f.Remedy)
	}
	return tokens, b.Problems
}

func (a API) hasTLS() bool { return a.CertFile != "" || a.KeyFile != "" }

func (ps *Problems) api(c Config) {
	a := c.API
	if a.Listen == "" {
		return
	}
	ps.listenAddress("api.listen", a.Listen, `127.0.0.1:9443, or "" for none`)
	_, problems := a.Certificate()
	_, tokenProblems := a.Tokens()
	*ps = append(append(*ps, problems...), tokenProblems...)
	if c.Compute == nil && a.TokenFile == "" {
		ps.add("api.listen", "would let nobody in, since only the compute role has a Keystone to check tokens", "set api.token_file")
	}
	host, port, err := net.SplitHostPort(a.Listen)
	other, otherPort, _ := net.SplitHostPort(c.Replicas.Listen)
	if c.Compute != nil && c.SharedStore() && port == otherPort && port != "0" && (host == other || host == "" || other == "") {
		ps.add("api.listen", "has the port of replicas.listen", "choose another, such as 9443")
	}
	switch {
	case a.hasTLS() && a.PlainHTTP:
		ps.add("api.plain_http", "is set together with a certificate", "keep one of the two")
	case err == nil && !api.IsLoopback(host) && !a.hasTLS() && !a.PlainHTTP:
		ps.add("api.listen", "would let tokens cross the network in clear",
			"set cert_file and key_file, listen on 127.0.0.1, or set plain_http: true if that network is trusted")
	}
}

func apiSection(a API) pairs {
	return differ(pairs{
		{"listen", optional(a.Listen)},
		{"cert_file", optional(a.CertFile)},
		{"key_file", optional(a.KeyFile)},
		{"token_file", optional(a.TokenFile)},
		{"plain_http", truth(a.PlainHTTP)},
	}, pairs{{"plain_http", truth(false)}})
}
