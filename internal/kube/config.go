// Package kube is as much of a Kubernetes client as hosts' power, events and the store need.
package kube

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"lifeboat/internal/fence/dial"
	"lifeboat/internal/permit"
	"lifeboat/internal/userfile"
)

const (
	serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

	connectTimeout = 5 * time.Second
	requestTimeout = 10 * time.Second
	idleTimeout    = 10 * time.Second
	maxHeader      = 64 << 10
	maxFile        = 1 << 20
)

// Config says how to reach an API server.
type Config struct {
	// Server is an https URL, or host[:port]. Plain http is for loopback only.
	Server string
	// Token, if set, is used in place of TokenFile, which is read for each request
	// because Kubernetes rotates it. Without CAFile the machine's authorities count.
	Token, TokenFile, CAFile string
	Transport                http.RoundTripper // replaces the network, and CAFile with it
}

// InCluster returns the configuration of a pod's service account, or false outside a pod.
func InCluster(getenv func(string) string) (Config, bool) {
	host := strings.Trim(getenv("KUBERNETES_SERVICE_HOST"), "[] \t\r\n")
	if host == "" {
		return Config{}, false
	}
	port := cmp.Or(strings.TrimSpace(getenv("KUBERNETES_SERVICE_PORT")), "443")
	dir := cmp.Or(getenv("LIFEBOAT_SERVICE_ACCOUNT_DIR"), serviceAccountDir)
	return Config{
		Server:    "https://" + net.JoinHostPort(host, port),
		TokenFile: filepath.Join(dir, "token"),
		CAFile:    filepath.Join(dir, "ca.crt"),
	}, true
}

// New checks cfg and its files, and sends nothing.
func New(cfg Config) (*Client, error) {
	c := &Client{token: cfg.Token, tokenFile: cfg.TokenFile}
	var serverErr error
	c.server, serverErr = parseServer(cfg.Server)
	_, tokenErr := c.bearer()
	roots, caErr := readRoots(cfg.CAFile)
	if err := errors.Join(serverErr, tokenErr, caErr); err != nil {
		return nil, err
	}
	c.http, c.streams = newHTTPClient(cfg.Transport, roots, nil), newHTTPClient(cfg.Transport, roots, streamPings)
	c.http.Timeout = requestTimeout
	return c, nil
}

// streamPings go with HTTP/2, where ending a watch does not cost the connection. Other requests use
// HTTP/1, where one that times out does, so that its retry can find another server.
var streamPings = &http.HTTP2Config{SendPingTimeout: 3 * time.Second, PingTimeout: 3 * time.Second}

func newHTTPClient(transport http.RoundTripper, roots *x509.CertPool, http2 *http.HTTP2Config) *http.Client {
	if transport == nil {
		transport = &http.Transport{ // with no proxy, whatever the environment says
			DialContext:            dial.New(connectTimeout).DialContext,
			TLSClientConfig:        &tls.Config{RootCAs: roots},
			TLSHandshakeTimeout:    connectTimeout,
			IdleConnTimeout:        idleTimeout,
			MaxResponseHeaderBytes: maxHeader,
			ForceAttemptHTTP2:      http2 != nil,
			HTTP2:                  http2,
		}
	}
	return &http.Client{
		Transport:     permit.Transport{Next: transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func parseServer(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return nil, errors.New("server is empty; give the Kubernetes API's URL, or run in a pod")
	case strings.ContainsAny(text, "@?#"): // not quoted: it may hold a secret
		return nil, errors.New("server holds credentials or a query; leave them out, and give a token")
	case !strings.Contains(text, "://"):
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("server %q is not a URL; give https://HOST:PORT, with an IPv6 address in brackets", text)
	}
	if err := dial.Check(u.Hostname()); err != nil {
		return nil, fmt.Errorf("server %w", err)
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() {
		return nil, fmt.Errorf("server %q would get the token in the clear; use https", text)
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

func (c *Client) bearer() (string, error) {
	token, source := c.token, "token"
	if token == "" && c.tokenFile != "" {
		var err error
		if token, err = readText(c.tokenFile); err != nil {
			return "", fmt.Errorf("token_file cannot be read: %w; mount the service account's token, or correct the path", err)
		}
		source = "token_file " + c.tokenFile
	}
	switch token = strings.TrimSpace(token); {
	case token == "":
		return "", fmt.Errorf("%s is empty; give a service account's token", source)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s is not one word of ASCII; give the token alone, on one line", source)
	}
	return token, nil
}

func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("ca_file cannot be read: %w; mount the service account's ca.crt, or correct the path", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("ca_file %s holds no PEM certificate; give the cluster's CA in PEM form", path)
	}
	return roots, nil
}

func readText(path string) (string, error) {
	data, err := userfile.Read(path, maxFile)
	if errors.Is(err, userfile.ErrTooLarge) {
		return "", fmt.Errorf("%s is over %d MiB", path, maxFile>>20)
	}
	return string(data), err
}
