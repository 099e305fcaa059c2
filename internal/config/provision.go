package config

import (
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"lifeboat/internal/provision"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
)

// Provision configures the provision role. Start from provision.Defaults.
type Provision = provision.Settings

func (d *decoder) provision(v value) *Provision {
	p := provision.Defaults()
	d.section(v, fields{
		"address":        d.provisionAddress(&p.Address),
		"interface":      d.text(&p.Interface),
		"macs":           listOf(d, &p.MACs, d.mac),
		"other_subnets":  d.boolean(&p.OtherSubnets),
		"lease":          d.duration(&p.Lease),
		"shared_dir":     d.path(&p.SharedDir),
		"fence_previous": d.boolean(&p.FencePrevious),
		"dhcp":           func(v value) { p.DHCP = d.dhcp(v) },
		"http": d.nested(fields{
			"serve":     d.boolean(&p.HTTP.Serve),
			"port":      d.integer(&p.HTTP.Port),
			"tls_port":  d.integer(&p.HTTP.TLSPort),
			"cert_file": d.path(&p.HTTP.CertFile),
			"key_file":  d.path(&p.HTTP.KeyFile),
		}),
		"images":   listOf(d, &p.Images, d.bootImage),
		"commands": listOf(d, &p.Commands, d.holderCommand),
	})
	return &p
}

// listOf reads each item of a list, or a single value, with the field that read gives.
func listOf[T any](d *decoder, to *[]T, read func(*T) field) field {
	return func(v value) {
		for i, item := range d.items(v) {
			d.origins[v.key+"["+strconv.Itoa(i)+"]"] = origin{item.key, item.line}
			item.key = v.key + "[" + strconv.Itoa(i) + "]"
			var got T
			read(&got)(item)
			*to = append(*to, got)
		}
	}
}

func (d *decoder) provisionAddress(to *netip.Prefix) field {
	return parsed(d, to, "an address with its prefix length, such as 172.22.0.3/24", func(s string) (netip.Prefix, bool) {
		p, err := netip.ParsePrefix(s)
		return p, err == nil
	})
}

func (d *decoder) mac(to *net.HardwareAddr) field {
	return parsed(d, to, "one MAC address such as 52:54:00:12:34:56", func(s string) (net.HardwareAddr, bool) {
		mac, err := net.ParseMAC(s)
		return mac, err == nil && len(mac) == 6
	})
}

func (d *decoder) plainAddress(to *netip.Addr) field {
	return parsed(d, to, "one IP address", func(s string) (netip.Addr, bool) {
		a, err := netip.ParseAddr(s)
		return a, err == nil && a.Zone() == ""
	})
}

var spacedComma = regexp.MustCompile(`\s*,\s*`)

func (d *decoder) dhcp(v value) *dnsmasq.Settings {
	var s dnsmasq.Settings
	// Only an option's value can hold spaces that mean something.
	fieldList := func(to *string) field {
		return d.scalar("a value as dnsmasq takes it, in quotes", func(s string) bool {
			*to = spacedComma.ReplaceAllString(strings.TrimSpace(s), ",")
			return true
		})
	}
	d.section(v, fields{
		"range":    listOf(d, &s.Ranges, fieldList),
		"hosts":    listOf(d, &s.Hosts, fieldList),
		"ignore":   listOf(d, &s.Ignore, fieldList),
		"options":  listOf(d, &s.Options, d.text),
		"gateway":  d.plainAddress(&s.Gateway),
		"dns":      listOf(d, &s.DNS, d.plainAddress),
		"dns_port": d.integer(&s.DNSPort),
		"firmware": d.nested(fields{
			"bios":       d.path(&s.Firmware.BIOS),
			"uefi":       d.path(&s.Firmware.UEFI),
			"uefi_arm64": d.path(&s.Firmware.UEFIARM64),
		}),
	})
	return &s
}

var sizeUnits = map[string]int64{"mib": 1 << 20, "gib": 1 << 30, "mb": 1e6, "gb": 1e9, "b": 1}

func (d *decoder) bootImage(to *images.Image) field {
	return d.nested(fields{
		"url":      d.text(&to.URL),
		"sha256":   parsed(d, &to.SHA256, "64 hexadecimal digits", func(s string) (string, bool) { return s, s != "" }),
		"name":     d.text(&to.Name),
		"cache":    d.text(&to.Cache),
		"ca_file":  d.path(&to.CAFile),
		"insecure": d.boolean(&to.Insecure),
		"max_size": parsed(d, &to.MaxSize, "a size such as 800MiB or 8GiB", func(s string) (int64, bool) {
			digits := strings.TrimRightFunc(s, unicode.IsLetter)
			n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
			unit := sizeUnits[s[len(digits):]]
			return n * unit, err == nil && n > 0 && unit > 0 && n <= 1<<50/unit
		}),
	})
}

func (d *decoder) holderCommand(to *provision.Command) field {
	argument := func(to *string) field {
		return d.scalar("one argument", func(s string) bool { *to = s; return true })
	}
	return func(v value) {
		d.section(v, fields{"name": d.text(&to.Name), "run": listOf(d, &to.Run, argument)})
		if len(to.Run) == 0 {
			return
		}
		if strings.HasPrefix(to.Run[0], ".") {
			to.Run[0] = d.absolute(to.Run[0])
		}
		if to.Name == "" {
			to.Name = filepath.Base(to.Run[0])
		}
	}
}
