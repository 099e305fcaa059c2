package redfish

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/permit"
)

const (
	systemsPath = "/redfish/v1/Systems"

	connectTimeout = 5 * time.Second
	requestTimeout = 15 * time.Second
	// A connection outlasts the pause between reads of a fence, and little more:
	// a BMC has few to give.
	idleTimeout = 5 * time.Second
)

// The paths that an address may end in. The groups are a system and a final slash.
var addressPath = regexp.MustCompile(`^(?i:/redfish(?:/v1(?:/Systems(?:/([^/]+))?)?)?)?(/?)$`)

// Config says how to reach a BMC.
type Config struct {
	// Address is host[:port], meaning https, or an http(s) URL, which may end
	// in /redfish/v1/Systems/ID.
	Address            string
	Username, Password string
	System             string            // may be empty if the BMC has only one
	TLS                *tls.Config       // must not change afterwards
	Transport          http.RoundTripper // replaces the network, and TLS with it
}

// New checks cfg without any I/O.
func New(cfg Config) (*Device, error) {
	d := &Device{username: cfg.Username, password: cfg.Password}
	problems := []error{d.locate(cfg.Address, cfg.System)}
	hasCertificate := cfg.TLS != nil && (len(cfg.TLS.Certificates) > 0 || cfg.TLS.GetClientCertificate != nil)
	if cfg.Username == "" && !hasCertificate {
		problems = append(problems, errors.New("username is empty; give one, or a client certificate with cert_file and key_file"))
	}
	if strings.Contains(cfg.Username, ":") {
		problems = append(problems, errors.New("username holds a colon, which Basic authentication cannot carry; use another account"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	transport := cfg.Transport
	if transport == nil {
		transport = sharedTransport(cfg.TLS)
	}
	d.client = &http.Client{
		Transport:     permit.Transport{Next: transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return d, nil
}

// locate sets where the service and the system are.
func (d *Device) locate(address, system string) error {
	address = strings.TrimSpace(address)
	// Checked first, so that no later message quotes a secret.
	if strings.ContainsAny(address, "@?#") {
		return errors.New("address holds credentials or a query; leave them out, and set username and password")
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "https", address
	}
	d.scheme = strings.ToLower(scheme)
	if defaultPorts[d.scheme] == 0 {
		return fmt.Errorf("address %q is neither https nor http; give host[:port] or a URL", address)
	}
	host, _, _ := strings.Cut(rest, "/")
	var err error
	if d.address, err = fence.ParseAddress(strings.Replace(host, "%25", "%", 1), defaultPorts[d.scheme]); err != nil {
		return err
	}
	path, err := url.PathUnescape(rest[len(host):])
	inPath := addressPath.FindStringSubmatch(path)
	if err != nil || inPath == nil {
		return fmt.Errorf("address %q has an unknown path; end it at the host, or in %s/ID", address, systemsPath)
	}
	d.slash = inPath[2]
	if path == "/" {
		d.slash = ""
	}

	system = strings.TrimSpace(system)
	if asPath := addressPath.FindStringSubmatch(system); asPath != nil && asPath[1] != "" {
		system = asPath[1]
	}
	switch {
	case system == "":
		system = inPath[1]
	case inPath[1] != "" && inPath[1] != system:
		return fmt.Errorf("address names system %q but system is %q; remove one of them", inPath[1], system)
	}
	if strings.Contains(system, "/") || system == "." || system == ".." {
		return fmt.Errorf("system %q is not an id; give the last part of %s/ID", system, systemsPath)
	}
	d.system = system
	return nil
}

var defaultPorts = map[string]uint16{"https": 443, "http": 80}
