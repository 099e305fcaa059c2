package api

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"lifeboat/internal/fence/dial"
)

// Remote is a daemon's TCP listener, and how to reach it.
type Remote struct {
	URL   string
	Token string
	Roots *x509.CertPool // nil for the system's
	// PlainHTTP lets the token go in clear to an address other than loopback.
	PlainHTTP bool
}

// NewRemoteClient does not connect yet. Its errors quote nothing of the URL, where a token may have been put.
func NewRemoteClient(r Remote) (*Client, error) {
	u, err := url.Parse(strings.TrimSpace(r.URL))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("is not a web address; write https://HOST:PORT")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("must hold no login, query or fragment, since other users can see a command's arguments; write https://HOST:PORT")
	case u.Scheme == "http" && !r.PlainHTTP && !IsLoopback(u.Hostname()):
		return nil, errors.New("would send the token across the network in clear; write https, or add --api-plain-http if that network is trusted")
	}
	return &Client{where: strings.TrimRight(u.String(), "/"), token: r.Token, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial.New(10 * time.Second).DialContext,
			TLSClientConfig: &tls.Config{RootCAs: r.Roots}},
	}}, nil
}

// IsLoopback judges a host as it is written.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
