package config

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"unicode"

	"lifeboat/internal/provision"
	"lifeboat/internal/provision/address"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
)

func (ps *Problems) provision(c Config) {
	p := c.Provision
	if !p.Address.IsValid() {
		ps.add("provision.address", "is missing", "give the address that moves, such as 172.22.0.3/24")
	} else if _, err := address.Parse(p.Address.String()); err != nil {
		ps.add("provision.address", err.Error(), "")
	}
	switch {
	case p.Interface == "" && len(p.MACs) == 0:
		ps.add("provision.interface", "is missing", "name the interface on the provisioning network, or list each node's MAC under macs")
	case p.Interface != "" && len(p.MACs) > 0:
		ps.add("provision.macs", "is set together with interface", "keep one of the two")
	}
	within(ps, "provision.lease", p.Lease, provision.MinLease, provision.MaxLease)
	if !filepath.IsAbs(p.SharedDir) || p.DHCP != nil && strings.Contains(p.SharedDir, ",") {
		ps.add("provision.shared_dir", "is not a path that the services can use", "give an absolute one with no comma")
	}
	if p.FencePrevious && len(c.Fencing) == 0 {
		ps.add("provision.fence_previous", "needs a fence device for each node", "list them under fencing, by the nodes' names")
	}
	if p.DHCP != nil {
		ps.dhcp(*p.DHCP, p.Address)
	}
	ps.bootServer(p.HTTP)
	ps.bootImages(p.Images)
	ps.holderCommands(p.Commands)
}

func (ps *Problems) dhcp(s dnsmasq.Settings, subnet netip.Prefix) {
	const key, example = "provision.dhcp.", `write each as one quoted value, such as "172.22.0.10,172.22.0.100"`
	if len(s.Ranges) == 0 {
		ps.add(key+"range", "is missing", example)
	}
	for i, r := range s.Ranges {
		// In YAML's brackets and braces, a comma that is not quoted ends the value.
		if err := dnsmasq.CheckRange(r, subnet); !strings.Contains(r, ",") {
			ps.add(fmt.Sprintf("%srange[%d]", key, i), "is not a first and a last address with a comma between", example)
		} else if err != nil && subnet.IsValid() {
			ps.add(fmt.Sprintf("%srange[%d]", key, i), err.Error(), "use addresses of that subnet; a range behind a relay also states its netmask")
		}
	}
	for _, list := range []struct {
		name   string
		values []string
	}{{"range", s.Ranges}, {"hosts", s.Hosts}, {"options", s.Options}, {"ignore", s.Ignore}} {
		for i, v := range list.values {
			if v == "" || strings.ContainsFunc(v, unicode.IsControl) || list.name != "options" && strings.Contains(v, ";") {
				ps.add(fmt.Sprintf("%s%s[%d]", key, list.name, i), "is not one value on one line", "make each value an item of the list")
			}
		}
	}
	switch {
	case !s.Gateway.IsValid() || !subnet.IsValid():
	case subnet.Addr().Is6():
		ps.add(key+"gateway", "cannot be handed out by DHCPv6", "remove it, and let the router advertise itself")
	case !subnet.Contains(s.Gateway):
		ps.add(key+"gateway", "lies outside "+subnet.Masked().String(), "give a router of that subnet, or set one for each range under options")
	}
	for i, a := range s.DNS {
		if subnet.IsValid() && a.Is4() != subnet.Addr().Is4() {
			ps.add(fmt.Sprintf("%sdns[%d]", key, i), "is not of the same IP version as "+subnet.String(), "give one that is")
		}
	}
	within(ps, key+"dns_port", s.DNSPort, 0, 65535)
}

func (ps *Problems) bootServer(h provision.HTTP) {
	const key = "provision.http"
	within(ps, key+".port", h.Port, 1, 65535)
	within(ps, key+".tls_port", h.TLSPort, 1, 65535)
	if h.CertFile == "" && h.KeyFile == "" {
		return
	}
	if h.Port == h.TLSPort {
		ps.add(key+".tls_port", "is also the plain port", "give each its own")
	}
	if !h.Serve {
		ps.add(key+".cert_file", "counts for nothing while serve is false", "remove one of the two")
	}
	var b builder
	b.certificate(key, tlsFiles{cert: h.CertFile, key: h.KeyFile})
	*ps = append(*ps, b.Problems...)
}

func (ps *Problems) bootImages(all []images.Image) {
	names := map[string]bool{}
	for i, image := range all {
		key := fmt.Sprintf("provision.images[%d]", i)
		if err := image.Check(); err != nil {
			ps.add(key, err.Error(), "")
		} else if names[image.LinkName()] {
			ps.add(key, "would be published as "+image.LinkName()+", like an earlier image", "give one of them another name")
		}
		names[image.LinkName()] = true
	}
}

func (ps *Problems) holderCommands(all []provision.Command) {
	names := map[string]bool{}
	for i, c := range all {
		key := fmt.Sprintf("provision.commands[%d]", i)
		switch {
		case len(c.Run) == 0 || c.Run[0] == "":
			ps.add(key+".run", "is missing", "list the program and its arguments")
		case len(c.Run) == 1 && strings.ContainsFunc(c.Run[0], unicode.IsSpace):
			ps.add(key+".run", "is read by no shell", `list the program and each argument, or write [sh, -c, "..."]`)
		case names[c.Name]:
			ps.add(key+".name", "is also that of an earlier command", "give each its own name")
		}
		names[c.Name] = true
	}
}
