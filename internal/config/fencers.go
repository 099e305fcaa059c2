package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/userfile"
)

const (
	maxSecretSize = 1 << 20
	// unread stands in for a password that is already reported, so that the agent does not report it again.
	unread = "-"
)

func levelKey(host string, level int) string { return fmt.Sprintf("fencing.%s[%d]", host, level) }

func deviceKey(host string, level, device int) string {
	return fmt.Sprintf("%s[%d]", levelKey(host, level), device)
}

// builder gathers problems while it builds. With any, what it built is thrown away.
type builder struct {
	Problems
	fencers map[string]compute.Fencer
	faults  map[string]Problems // by host
	claims  map[string][]claim  // by BMC
	// trust is shared by the hosts that name the same files, since a CA bundle can be large. Nil shares nothing.
	trust map[tlsFiles]*tls.Config
}

type claim struct{ host, system string }

type tlsFiles struct {
	ca, cert, key string
	insecure      bool
}

// Fencers builds each host's devices. It reads the secret and CA files afresh, and sends nothing.
func (c Config) Fencers() (map[string]compute.Fencer, Problems) {
	b := c.buildFencers()
	if len(b.Problems) > 0 {
		return nil, b.Problems
	}
	return b.fencers, nil
}

func (c Config) buildFencers() *builder {
	b := &builder{
		fencers: make(map[string]compute.Fencer, len(c.Fencing)), faults: map[string]Problems{},
		claims: map[string][]claim{}, trust: map[tlsFiles]*tls.Config{},
	}
	hosts := slices.Sorted(maps.Keys(c.Fencing))
	twins := sameHosts(hosts)
	for _, host := range hosts {
		before := len(b.Problems)
		if other := twins[host]; other != "" {
			b.sameHost("fencing", host, other)
			b.implicate(other, "it could be the same host as "+host)
		}
		b.fencers[host] = b.chain(host, c.Fencing[host])
		if own := b.Problems[before:]; len(own) > 0 {
			b.faults[host] = append(b.faults[host], own...)
		}
	}
	return b
}

// implicate spoils the other entry of a clash, which is listed only once as a problem.
func (b *builder) implicate(host, cause string) {
	if len(b.faults[host]) == 0 {
		b.faults[host] = Problems{{Cause: cause}}
	}
}

func (b *builder) chain(host string, levels []Level) *fence.Chain {
	if len(levels) == 0 {
		b.add("fencing."+host, "has no device", "give it a device or an address, or remove the host")
	}
	built := make([]fence.Level, len(levels))
	for l, level := range levels {
		if len(level) == 0 {
			b.add(levelKey(host, l), "is a level with no device", "give it a device, or remove the level")
		}
		for i, d := range level {
			if device := b.device(host, deviceKey(host, l, i), d); device != nil {
				built[l] = append(built[l], fence.WithTimeout(device, d.Timeout))
			}
		}
	}
	if len(b.Problems) > 0 {
		return nil
	}
	return fence.NewChain(built, fence.DefaultTimeout)
}

func (b *builder) device(host, key string, d Device) fence.Device {
	if d.Timeout != 0 {
		within(&b.Problems, key+".timeout", d.Timeout, time.Second, 10*time.Minute)
	}
	agent, known := agentNamed(d.Agent)
	if !known {
		b.add(key+".agent", "is missing", "set it to "+agentNames+", here or in fence_defaults")
		return nil
	}
	usable := false
	switch {
	case d.Address == "" && agent.isBMC:
		b.add(key+".address", "is missing", "give the BMC's address")
	case strings.Contains(d.Address, "@") || strings.ContainsFunc(d.Address, unicode.IsSpace):
		// Addresses are shown in logs and status, and this one may hold a password.
		b.add(key+".address", "holds more than an address", "give the login as username and password_file, and put a space after each colon of a key")
	default:
		usable = true
	}
	device, err := agent.build(b, key, d)
	if !usable {
		return nil
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			// An agent's message starts with the key at fault, which may be in fence_defaults.
			name, rest, _ := strings.Cut(line, " ")
			if name = cmp.Or(agent.renamed[name], name); agent.takes(name) {
				b.add(key+"."+name, rest, "")
			} else {
				b.add(key, line, "")
			}
		}
		return nil
	}
	if owner := b.claim(host, device.Identity()); owner != "" {
		if agent.isBMC {
			key += ".address"
		}
		b.add(key, fmt.Sprintf("%s is also the device of %s, so fencing one would power off the other", device, owner),
			"give each host its own device, or its own system or plug on one that has several")
		b.implicate(owner, fmt.Sprintf("%s is also the device of %s", device, host))
	}
	return device
}

// claim returns the other host that a device could switch, if there is one.
// An identity is BMC or BMC/SYSTEM, and the first could mean any of the second.
func (b *builder) claim(host, identity string) (other string) {
	if identity == "" {
		return ""
	}
	bmc, system, _ := strings.Cut(identity, "/")
	for _, c := range b.claims[bmc] {
		if c.host != host && (c.system == system || c.system == "" || system == "") {
			return c.host
		}
	}
	b.claims[bmc] = append(b.claims[bmc], claim{host, system})
	return ""
}

func (b *builder) read(key, path string) ([]byte, bool) {
	data, err := userfile.ReadRegular(path, maxSecretSize)
	if err != nil {
		b.add(key, fmt.Sprintf("cannot read %s: %v", path, err), "correct the path, and let this user read the file")
	}
	return data, err == nil
}

func (b *builder) password(key string, d Device) string {
	if d.PasswordFile == "" {
		return string(d.Password)
	}
	key += ".password_file"
	if d.Password != "" {
		b.add(key, "is set together with password", "keep one of the two")
	}
	return b.secretLine(key, d.PasswordFile, "password")
}

// secretLine reads a file that holds one secret, of which what is the name.
func (b *builder) secretLine(key, path, what string) string {
	data, ok := b.read(key, path)
	if !ok {
		return unread
	}
	secret := strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r")
	switch {
	case secret == "":
		b.add(key, path+" is empty", "write the "+what+" into it")
	case strings.ContainsAny(secret, "\x00\r\n"):
		// A guess at what was meant would fail only when a host has to be fenced.
		b.add(key, path+" is not one line of text", "save it as UTF-8, with the "+what+" alone and no blank lines")
	default:
		return secret
	}
	return unread
}

func (b *builder) tls(key string, files tlsFiles) *tls.Config {
	if shared := b.trust[files]; shared != nil {
		return shared
	}
	before := len(b.Problems)
	c := &tls.Config{InsecureSkipVerify: files.insecure}
	if files.ca != "" {
		if files.insecure {
			b.add(key+".insecure", "would make ca_file count for nothing", "keep one of the two")
		}
		c.RootCAs = x509.NewCertPool()
		if pem, ok := b.read(key+".ca_file", files.ca); ok && !c.RootCAs.AppendCertsFromPEM(pem) {
			b.add(key+".ca_file", files.ca+" holds no PEM certificate", "give the CA's certificate in PEM form")
		}
	}
	if files.cert != "" || files.key != "" {
		c.Certificates = []tls.Certificate{b.certificate(key, files)}
	}
	if b.trust != nil && len(b.Problems) == before {
		b.trust[files] = c
	}
	return c
}

func (b *builder) certificate(key string, files tlsFiles) (pair tls.Certificate) {
	switch {
	case files.key == "":
		b.add(key+".cert_file", "needs key_file", "set both, or neither")
	case files.cert == "":
		b.add(key+".key_file", "needs cert_file", "set both, or neither")
	default:
		cert, certOK := b.read(key+".cert_file", files.cert)
		private, keyOK := b.read(key+".key_file", files.key)
		var err error
		if pair, err = tls.X509KeyPair(cert, private); err != nil && certOK && keyOK {
			b.add(key+".cert_file", err.Error(), "give a PEM certificate, and its unencrypted key as key_file")
		}
	}
	return pair
}
