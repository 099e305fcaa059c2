// Package dnsmasq says how to run dnsmasq for network boots from one address.
package dnsmasq

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Program is looked up in PATH.
const Program = "dnsmasq"

// Settings are the operator's choices. The lists hold values of dnsmasq's
// options dhcp-range, dhcp-host, dhcp-option and dhcp-ignore.
type Settings struct {
	Ranges, Hosts, Options, Ignore []string
	// Gateway and DNS are handed to clients. Without them clients get none.
	Gateway netip.Addr
	DNS     []netip.Addr
	// DNSPort makes dnsmasq answer DNS queries on the address. Zero is off.
	DNSPort  int
	Firmware Firmware
}

// Server is Settings at their place.
type Server struct {
	Settings
	Address   netip.Addr
	Interface string
	SharedDir string
	HTTPPort  int
}

// LeaseFile is in the shared folder, so that a successor knows every client.
func (s Server) LeaseFile() string { return filepath.Join(s.SharedDir, "dnsmasq", "leases") }

func (s Server) tftpRoot() string { return filepath.Join(s.SharedDir, "tftpboot") }

// Command returns the program and its arguments.
func (s Server) Command() []string {
	options := []string{
		"conf-file=/dev/null", "keep-in-foreground", "pid-file=", "log-facility=-", "no-hosts",
		// Under another user it could not be stopped without CAP_KILL.
		"user=", "group=",
		fmt.Sprint("port=", s.DNSPort), "bind-dynamic", "except-interface=lo",
		// This makes the address that moves the server's identity, and not the
		// node's own, so that a client renews with whoever holds it then.
		"listen-address=" + s.Address.String(),
		"dhcp-leasefile=" + s.LeaseFile(), "dhcp-lease-max=65000",
		"enable-tftp", "tftp-root=" + s.tftpRoot(),
	}
	if s.Address.Is4() {
		options = append(options, s.ipv4()...)
	} else {
		options = append(options, s.ipv6()...)
	}
	options = slices.Concat(options, each("dhcp-range=", s.Ranges), each("dhcp-host=", s.Hosts),
		each("dhcp-option=", s.Options), each("dhcp-ignore=", s.Ignore))
	return append([]string{Program}, each("--", options)...)
}

func each(prefix string, values []string) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = prefix + v
	}
	return all
}

func (s Server) script() string {
	return fmt.Sprintf("http://%s/%s", netip.AddrPortFrom(s.Address, uint16(s.HTTPPort)), Script)
}

// ipv4 sends firmware to iPXE, and iPXE to the script. The numbers are IANA's processor architecture types.
func (s Server) ipv4() []string {
	boot := func(tags, file string) string { return fmt.Sprintf("dhcp-boot=%s,%s,,%s", tags, file, s.Address) }
	return slices.Concat([]string{
		"dhcp-match=set:ipxe,175",
		"dhcp-match=set:efi,option:client-arch,7", "dhcp-match=set:efi,option:client-arch,9",
		"dhcp-match=set:efi-arm64,option:client-arch,11",
		boot("tag:ipxe", s.script()),
		boot("tag:!ipxe,tag:efi", uefiFile),
		boot("tag:!ipxe,tag:efi-arm64", arm64File),
		boot("tag:!ipxe,tag:!efi,tag:!efi-arm64", biosFile),
	}, s.offer("option:router", "3", s.Gateway), s.offer("option:dns-server", "6", s.DNS...))
}

func (s Server) ipv6() []string {
	boot := func(tags, url string) string { return fmt.Sprintf("dhcp-option=%s,option6:bootfile-url,%s", tags, url) }
	tftp := fmt.Sprintf("tftp://[%s]/", s.Address)
	return append([]string{
		// Advertisements go only to interfaces given by name. Lifetime 0 says that this is no router.
		"interface=" + s.Interface, "enable-ra", "ra-param=" + s.Interface + ",0,0",
		"dhcp-userclass=set:ipxe,iPXE", "dhcp-match=set:efi-arm64,option6:61,00:0b",
		boot("tag:ipxe", s.script()),
		boot("tag:!ipxe,tag:efi-arm64", tftp+arm64File),
		boot("tag:!ipxe,tag:!efi-arm64", tftp+uefiFile),
	}, s.offer("option6:dns-server", "option6:23", s.DNS...)...)
}

// offer sets an option unless the operator did. With no value it keeps dnsmasq from offering itself.
func (s Server) offer(name, number string, addresses ...netip.Addr) []string {
	if slices.ContainsFunc(s.Options, func(o string) bool {
		first, _, _ := strings.Cut(o, ",")
		return strings.EqualFold(first, name) || first == number
	}) {
		return nil
	}
	option := "dhcp-option=" + name
	for _, a := range addresses {
		if a.Is4() {
			option += "," + a.String()
		} else if a.Is6() {
			option += ",[" + a.String() + "]"
		}
	}
	return []string{option}
}

// Test has dnsmasq judge the settings, and serves nothing. It names the value at fault, which dnsmasq does not.
func (s Server) Test(ctx context.Context) error {
	err := test(ctx, s.Command()[1:]...)
	if err == nil {
		return nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("provision.dhcp needs dnsmasq: %w; install it (Debian: dnsmasq-base)", err)
	}
	for _, option := range slices.Concat(each("range=", s.Ranges), each("option=", s.Options), each("ignore=", s.Ignore), each("host=", s.Hosts)) {
		if err := test(ctx, "--conf-file=/dev/null", "--dhcp-"+option); err != nil && ctx.Err() == nil {
			return fmt.Errorf("provision.dhcp: dnsmasq refuses %q (%w); correct it as dnsmasq(8) says", "dhcp-"+option, err)
		}
	}
	return fmt.Errorf("provision.dhcp: dnsmasq refuses the settings (%w); correct them as dnsmasq(8) says", err)
}

func test(ctx context.Context, args ...string) error {
	out, err := exec.CommandContext(ctx, Program, append([]string{"--test"}, args...)...).CombinedOutput()
	if said := strings.Join(strings.Fields(string(out)), " "); err != nil && said != "" {
		return errors.New(said)
	}
	return err
}

// CheckRange finds what dnsmasq would accept and then never serve from subnet.
func CheckRange(value string, subnet netip.Prefix) error {
	var bounds []netip.Addr
	for field := range strings.SplitSeq(value, ",") {
		if a, err := netip.ParseAddr(strings.TrimSpace(field)); err == nil {
			bounds = append(bounds, a)
		}
	}
	// A range for a relay lies elsewhere, and must state its netmask or prefix length.
	relayed := len(bounds) > 2 || strings.Contains(value, "constructor:") ||
		slices.ContainsFunc(strings.Split(value, ","), func(f string) bool { return subnet.Addr().Is6() && strings.TrimSpace(f) == "64" })
	if len(bounds) == 2 && strings.HasPrefix(bounds[1].String(), "255.") {
		bounds, relayed = bounds[:1], true
	}
	bounds = bounds[:min(len(bounds), 2)]
	switch {
	case len(bounds) == 0:
		return errors.New("names no address")
	case slices.ContainsFunc(bounds, func(a netip.Addr) bool { return a.Is4() != subnet.Addr().Is4() }):
		return fmt.Errorf("is not of the same IP version as %s", subnet)
	case !relayed && slices.ContainsFunc(bounds, func(a netip.Addr) bool { return !subnet.Contains(a) }):
		return fmt.Errorf("lies outside %s", subnet.Masked())
	}
	return nil
}
