package instanceha

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
	"lifeboat/internal/userfile"
)

func shortName(host string) string {
	short, _, _ := strings.Cut(host, ".")
	return short
}

// readFencing translates each entry by itself, so that a bad one costs only its own host.
func (s *translation) readFencing(path string) error {
	s.Config.Fencing = map[string][]config.Level{}
	var hosts []entry
	var err error
	if !absent(path) {
		if hosts, err = s.readSection(path, "FencingConfig"); err != nil {
			return err
		}
	}
	if len(hosts) == 0 {
		s.warn(reason.New("no-fencing", "%s is missing or lists no host, so no host is protected", path).
			Fix("list the hosts under FencingConfig, or set %s", fencingPath))
	}
	sharing := map[string]int{}
	for _, host := range hosts {
		sharing[strings.ToLower(shortName(host.name))]++
	}
	for _, host := range hosts {
		if !userfile.IsName(host.name) {
			s.warn(reason.New("fence-entry", "%s: this key is not a host's name, so its entry is not used", host.place()).
				Fix("use plain spaces, with one after each colon"))
			continue
		}
		if twin := host.otherSpelling(); twin != nil {
			// InstanceHA tells them apart and Lifeboat does not, so the later one could be another machine's BMC.
			s.listed = append(s.listed, host.name, shortName(host.name), twin.Name, shortName(twin.Name))
			s.warn(reason.New("fence-entry", "%s: %s is not protected: line %d has the same name in another letter case", host.place(), host.name, twin.Line).
				Fix("keep one of the two"))
			continue
		}
		if host.replaces != nil {
			s.warn(reason.New("config-value", "%s: %s also has an entry on line %d, and the later one is used", host.place(), host.name, host.replaces.Line).Fix("remove one"))
		}
		// InstanceHA ignores domains, so one here need not be Nova's. It is kept where it tells two hosts apart.
		name := shortName(host.name)
		if sharing[strings.ToLower(name)] > 1 {
			name = host.name
		}
		s.listed = append(s.listed, name)
		device, err := s.device(host)
		if err != nil {
			s.warn(reason.New("fence-entry", "%s: %s is not protected: %v", host.place(), host.name, err).Fix("correct its entry"))
			continue
		}
		s.Config.Fencing[name] = []config.Level{{device}}
	}
	return nil
}

// fields reads one host's keys, and gathers what is wrong with them. No fault quotes a value.
type fields struct {
	byName map[string]entry
	faults []string
}

func (f *fields) fault(format string, args ...any) {
	f.faults = append(f.faults, fmt.Sprintf(format, args...))
}

func (f *fields) raw(name string, required bool) string {
	e, set := f.byName[name]
	if set && e.node.Tag != "!!null" {
		text, ok := e.text()
		if !ok {
			f.fault("%s must be plain text, in quotes if it holds punctuation", name)
			return ""
		}
		if text != "" {
			return text
		}
	}
	if required {
		f.fault("%s is missing or empty", name)
	}
	return ""
}

func (f *fields) optional(name string) string { return strings.TrimSpace(f.raw(name, false)) }
func (f *fields) required(name string) string { return strings.TrimSpace(f.raw(name, true)) }

// login reads what both kinds of BMC have, and returns the port.
func (f *fields) login(d *config.Device, defaultPort string) (port string) {
	d.Username, d.Password = f.required("login"), config.Secret(f.raw("passwd", true))
	if strings.ContainsAny(string(d.Password), "\r\n") {
		f.fault("passwd must be on one line")
	}
	port = cmp.Or(f.optional("ipport"), defaultPort)
	n, ok := parsePort(port)
	if !ok {
		f.fault("ipport must be a number from 1 to 65535")
	}
	host := f.required("ipaddr")
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		host = ip.String()
	} else if host != "" && !userfile.IsName(host) {
		f.fault("ipaddr must be an address alone, with the port in ipport")
	}
	d.Address = net.JoinHostPort(host, n)
	return n
}

func parsePort(text string) (port string, ok bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return strconv.FormatUint(n, 10), err == nil && n > 0
}

// agentFor takes the names of both versions of InstanceHA. The older matched substrings.
func agentFor(name string) string {
	switch name = strings.ToLower(name); {
	case name == "noop":
		return name
	case strings.Contains(name, "noop"):
		// The older took this for noop, so it says nothing of a real device either.
		return ""
	case name == "fence_metal3":
		return "bmh"
	}
	for _, agent := range []string{"ipmi", "redfish", "bmh"} {
		if strings.Contains(name, agent) {
			return agent
		}
	}
	return ""
}

func (s *translation) device(host entry) (config.Device, error) {
	if !host.isMapping() {
		return config.Device{}, errors.New("its entry must hold keys and values")
	}
	f := &fields{byName: map[string]entry{}}
	for _, e := range host.entries() {
		f.byName[strings.ToLower(e.name)] = e
		if e.replaces != nil && userfile.IsName(e.name) {
			// The usual cause is a lost host line, after which this host would get the next one's BMC.
			f.fault("%s is on both line %d and line %d", e.name, e.replaces.Line, e.line)
		}
	}
	name := f.required("agent")
	d := config.Device{Agent: agentFor(name)}
	switch d.Agent {
	case "ipmi":
		f.login(&d, "623")
	case "redfish":
		s.redfish(f, &d)
	case "bmh":
		d.Namespace, d.Name, d.Token = f.required("namespace"), f.required("host"), config.Secret(f.required("token"))
		d.Address, d.Annotation = s.apiServer, "iha"
	case "noop":
	default:
		if name != "" {
			f.fault("agent must be ipmi, redfish, bmh or noop")
		}
	}
	timeout := s.keys.fencingTimeout
	if text := f.optional("timeout"); text != "" {
		if objection := seconds("timeout", &timeout, int(timeout/time.Second), 5, 300).set(text); objection != "" {
			s.warn(reason.New("config-value", "%s: the timeout of %s %s", f.byName["timeout"].place(), host.name, objection).Fix("correct it"))
		}
	}
	if d.Agent != "noop" {
		// One timeout for the command and one to see it take effect, however many tries that is.
		d.Timeout = 2 * timeout
	}
	if len(f.faults) > 0 {
		return config.Device{}, errors.New(strings.Join(f.faults, "; "))
	}
	return d, nil
}

func (s *translation) redfish(f *fields, d *config.Device) {
	port := f.login(d, "443")
	d.System = cmp.Or(f.optional("uuid"), "System.Embedded.1")
	// InstanceHA's default, plain HTTP, cannot work on the port of HTTPS.
	secure, known := truth(cmp.Or(f.optional("tls"), strconv.FormatBool(port == "443")))
	if !known {
		f.fault("tls must be true or false")
	}
	if !secure {
		d.Address = "http://" + d.Address
		return
	}
	k := &s.keys
	d.Address, d.Insecure = "https://"+d.Address, !k.verify
	if k.verify {
		d.CAFile = k.caBundle
	}
	if k.cert != "" && k.certKey != "" {
		d.CertFile, d.KeyFile = k.cert, k.certKey
	}
}
