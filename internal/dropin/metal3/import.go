package metal3

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"lifeboat/internal/config"
	"lifeboat/internal/provision"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
	"lifeboat/internal/reason"
)

// Imported is the pod's variables as a lifeboat.yaml. It holds no secret.
type Imported struct {
	Config string `json:"config"`
	// Warnings need attention. Differences are what the same settings do otherwise here.
	Warnings    []reason.Reason `json:"warnings"`
	Differences []reason.Reason `json:"differences"`
}

// Import translates the variables of the three scripts, and those of ironic-image's
// dnsmasq and httpd containers. It looks at no interface and sends nothing.
func Import(e *Env) (Imported, error) {
	t := translation{Env: e, settings: provision.Defaults()}
	t.warn(reason.New("one-node", "the default store serves one node, so the address cannot move").
		Fix("for several nodes, set store to kubernetes://NAMESPACE/NAME or etcd://HOST:2379/PREFIX, and mount one shared_dir on all of them"))
	t.address()
	t.dhcp()
	t.http()
	t.images()
	t.unused()

	c := config.Default()
	c.Provision = &t.settings
	// The store and the socket are those of whoever runs the file.
	for _, p := range c.Validate() {
		key, _, _ := strings.Cut(p.Key, "[")
		if name, ok := variables[key]; ok {
			e.fail(name, p.Cause, cmp.Or(remedies[name], p.Remedy))
		}
	}
	if err := e.problems.Err(); err != nil {
		return Imported{}, err
	}
	return Imported{Config: string(config.Marshal(c)), Warnings: t.warnings, Differences: t.differences()}, nil
}

// variables names the source of each key that validation may refuse.
var variables = map[string]string{
	"provision.address":       "PROVISIONING_IP",
	"provision.interface":     "PROVISIONING_INTERFACE",
	"provision.shared_dir":    "SHARED_DIR",
	"provision.dhcp.range":    "DHCP_RANGE",
	"provision.dhcp.hosts":    "DHCP_HOSTS",
	"provision.dhcp.options":  "DHCP_OPTIONS",
	"provision.dhcp.ignore":   "DHCP_IGNORE",
	"provision.dhcp.gateway":  "GATEWAY_IP",
	"provision.dhcp.dns":      "DNS_IP",
	"provision.dhcp.dns_port": "DNS_PORT",
	"provision.http.port":     "HTTP_PORT",
}

// remedies replace those that speak of YAML.
var remedies = map[string]string{
	"PROVISIONING_INTERFACE": "set it, or PROVISIONING_MACS",
	"DHCP_RANGE":             "write it like 172.22.0.10,172.22.0.100, inside the subnet of PROVISIONING_IP; a range behind a relay also states its netmask",
}

type translation struct {
	*Env
	settings provision.Settings
	warnings []reason.Reason
}

func (t *translation) warn(r reason.Reason) { t.warnings = append(t.warnings, r) }

func (t *translation) address() {
	own := t.get("IRONIC_IP")
	ip := cmp.Or(t.get("PROVISIONING_IP"), own)
	// ironic-image takes a bare address.
	if bare, err := netip.ParseAddr(ip); err == nil {
		if ip += "/24"; bare.Is6() {
			ip = bare.String() + "/64"
		}
		t.warn(reason.New("prefix-assumed", "the address %s has no prefix length, so %s is assumed", bare, ip).Fix("check provision.address"))
	}
	target := t.target(ip)
	t.settings.Address, t.settings.Interface, t.settings.MACs = target.prefix, target.name, target.macs
	t.settings.SharedDir = t.sharedDir()
	own, _, _ = strings.Cut(own, "/")
	if other, err := netip.ParseAddr(own); err == nil && other != target.prefix.Addr() {
		t.warn(reason.New("ironic-ip", "IRONIC_IP is %s, but booting machines will be sent to %s", other, target.prefix.Addr()).Fix("make the two the same"))
	}
}

func (t *translation) dhcp() {
	s := &dnsmasq.Settings{Ranges: t.list("DHCP_RANGE", ";")}
	if len(s.Ranges) == 0 {
		t.warn(reason.New("no-dhcp", "DHCP_RANGE is not set, so there is no DHCP, TFTP or DNS").Fix("to boot machines from the network, set it"))
		return
	}
	t.settings.DHCP = s
	s.Hosts, s.Ignore = t.list("DHCP_HOSTS", ";"), t.list("DHCP_IGNORE", "")
	t.number("DNS_PORT", &s.DNSPort)
	if dns := t.get("DNS_IP"); strings.EqualFold(dns, "provisioning") {
		s.DNS = []netip.Addr{t.settings.Address.Addr()}
	} else {
		for _, item := range t.list("DNS_IP", ",") {
			s.DNS = append(s.DNS, t.ip("DNS_IP", item))
		}
	}
	// ironic-image reads these two for IPv4 only.
	if t.settings.Address.Addr().Is6() {
		t.notRead("ipv4-only", "as before on IPv6", "", "GATEWAY_IP", "DHCP_OPTIONS")
		return
	}
	s.Options = t.list("DHCP_OPTIONS", ";")
	if gateway := t.get("GATEWAY_IP"); gateway != "" {
		s.Gateway = t.ip("GATEWAY_IP", gateway)
	}
}

func (t *translation) http() {
	t.number("HTTP_PORT", &t.settings.HTTP.Port)
	// Lifeboat's server would show over plain HTTP what these keep from it.
	limits := slices.DeleteFunc([]string{"IRONIC_TLS_SETUP", "IRONIC_VMEDIA_TLS_SETUP", "IPXE_TLS_SETUP", "IRONIC_REVERSE_PROXY_SETUP"},
		func(name string) bool { return !t.isTrue(name) })
	limits = append(limits, t.present("VMEDIA_TLS_PORT")...)
	if strings.EqualFold(t.get("HTTPD_SERVE_NODE_IMAGES"), "false") {
		limits = append(limits, "HTTPD_SERVE_NODE_IMAGES")
	}
	if len(limits) > 0 {
		t.settings.HTTP.Serve = false
		t.warn(reason.New("keep-httpd", "Lifeboat's web server is off, because it has no equal of %s", strings.Join(limits, ", ")).
			Fix("keep ironic-image's httpd, such as by listing /bin/runhttpd under provision.commands"))
	}
	if t.isTrue("IPXE_TLS_SETUP") && t.settings.DHCP != nil {
		t.warn(reason.New("ipxe-tls", "DHCP will send iPXE to boot.ipxe over plain HTTP, which httpd refuses under IPXE_TLS_SETUP").
			Fix("name firmware with a built-in script under provision.dhcp.firmware"))
	}
}

func (t *translation) images() {
	image := t.image()
	t.settings.Images = []images.Image{image}
	if t.get("IPA_BASEURI") == "" {
		t.warn(reason.New("default-image", "IPA_BASEURI is not set, so the agent comes from its public site").
			Fix("if the pod had no downloader, remove provision.images"))
	}
	if image.SHA256 == "" {
		t.warn(reason.New("no-checksum", "the agent has no checksum, so any new file at its URL is used").Fix("to pin it, add sha256 to the image"))
	}
	if strings.ContainsAny(image.URL+image.Cache, "@?") {
		t.warn(reason.New("secret-url", "a URL with a login or a query is not printed, and the file does not load without it").Fix("fill it in under provision.images"))
	}
}

func (t *translation) unused() {
	t.notRead("firmware", "as Lifeboat finds iPXE by itself", "name your own builds under provision.dhcp.firmware", "IPXE_CUSTOM_FIRMWARE_DIR", "SNP_BASENAME")
	t.notRead("boot-urls", "as DHCP sends machines to the provisioning address", "", "IRONIC_HTTP_URL", "IRONIC_TFTP_URL")
	t.notRead("interfaces", "as Lifeboat serves on the provisioning address only", "", "DNSMASQ_EXCEPT_INTERFACE", "LISTEN_ALL_INTERFACES")
	if slices.ContainsFunc([]string{"HTTP_PROXY", "HTTPS_PROXY"}, func(name string) bool { return t.either(name) != "" }) {
		t.warn(reason.New("proxy", "the proxy is not part of the file").Fix("give `lifeboat run` the same HTTP_PROXY, HTTPS_PROXY and NO_PROXY"))
	}
}

func (t *translation) differences() []reason.Reason {
	all := []reason.Reason{
		reason.New("lease", "the address is held under a lease of %s, and services run only on its holder", t.settings.Lease).
			Fix("remove the containers that this file replaces, and list Ironic under provision.commands to make it move too"),
		reason.New("no-flush", "no other address is removed from the interface"),
	}
	if t.settings.DHCP != nil {
		all = append(all, reason.New("dhcp-leases", "DHCP leases are kept in shared_dir, and start empty"))
	}
	if t.settings.HTTP.Serve {
		all = append(all, reason.New("httpd", "Lifeboat serves %s/html and lists no folders. ironic-image's httpd also writes inspector.ipxe there, "+
			"and turns TLS on when it finds files under /certs", t.settings.SharedDir).
			Fix("to keep it, set provision.http.serve to false"))
	}
	return all
}

func (t *translation) present(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(t.values[name], func(s setting) bool { return s.value != "" })
	})
}

func (t *translation) notRead(code, why, remedy string, names ...string) {
	if set := t.present(names...); len(set) > 0 {
		t.warn(reason.New(code, "left out, %s: %s", why, strings.Join(set, ", ")).Fix("%s", remedy))
	}
}

func (t *translation) number(name string, to *int) {
	if text := t.get(name); text != "" {
		var err error
		if *to, err = strconv.Atoi(text); err != nil {
			t.fail(name, "it is not a whole number", "give a port, such as 6180")
		}
	}
}

func (t *translation) ip(name, text string) netip.Addr {
	ip, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil {
		t.fail(name, "it is not an IP address", "give one with no prefix length")
	}
	return ip
}
