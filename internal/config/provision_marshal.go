package config

import (
	"fmt"
	"net/url"
	"slices"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/provision"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
)

func provisionSection(p *Provision) pairs {
	base := provision.Defaults()
	section := differ(provisionPairs(*p), provisionPairs(base))
	if p.DHCP != nil {
		section = append(section, pair{"dhcp", differ(dhcpPairs(*p.DHCP), dhcpPairs(dnsmasq.Settings{})).node()})
	}
	return slices.Concat(section,
		differ(bootServerPairs(p.HTTP), bootServerPairs(base.HTTP)).under("http"),
		sectionList("images", p.Images, func(i images.Image) pairs { return differ(bootImagePairs(i), bootImagePairs(images.Image{})) }),
		sectionList("commands", p.Commands, func(c provision.Command) pairs {
			return differ(pairs{{"name", optional(c.Name)}, {"run", list(c.Run)}}, nil)
		}),
	)
}

func sectionList[T any](key string, items []T, section func(T) pairs) pairs {
	if len(items) == 0 {
		return nil
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		n.Content = append(n.Content, section(item).node())
	}
	return pairs{{key, n}}
}

func provisionPairs(p Provision) pairs {
	return pairs{
		{"address", text(p.Address.String())}, {"interface", optional(p.Interface)}, {"macs", list(p.MACs)},
		{"other_subnets", truth(p.OtherSubnets)}, {"lease", span(p.Lease)}, {"shared_dir", optional(p.SharedDir)},
		{"fence_previous", truth(p.FencePrevious)},
	}
}

func dhcpPairs(s dnsmasq.Settings) pairs {
	f := s.Firmware
	return append(pairs{
		{"range", list(s.Ranges)}, {"hosts", list(s.Hosts)}, {"options", list(s.Options)}, {"ignore", list(s.Ignore)},
		{"gateway", text(s.Gateway.String())}, {"dns", list(s.DNS)}, {"dns_port", number(s.DNSPort)},
	}, differ(pairs{{"bios", optional(f.BIOS)}, {"uefi", optional(f.UEFI)}, {"uefi_arm64", optional(f.UEFIARM64)}}, nil).under("firmware")...)
}

func bootServerPairs(h provision.HTTP) pairs {
	return pairs{
		{"serve", truth(h.Serve)}, {"port", number(h.Port)}, {"tls_port", number(h.TLSPort)},
		{"cert_file", optional(h.CertFile)}, {"key_file", optional(h.KeyFile)},
	}
}

func bootImagePairs(i images.Image) pairs {
	size := fmt.Sprint(i.MaxSize, "B")
	if i.MaxSize%(1<<20) == 0 {
		size = fmt.Sprint(i.MaxSize>>20, "MiB")
	}
	return pairs{
		{"url", publicURL(i.URL)}, {"sha256", optional(i.SHA256)}, {"name", optional(i.Name)}, {"cache", publicURL(i.Cache)},
		{"max_size", word(size)}, {"ca_file", optional(i.CAFile)}, {"insecure", truth(i.Insecure)},
	}
}

// publicURL gives no value for a URL with a login or a query, either of which may be a secret.
func publicURL(address string) *yaml.Node {
	u, err := url.Parse(address)
	if err == nil && u.User == nil && u.RawQuery == "" {
		return optional(address)
	}
	n := word("")
	n.LineComment = "left out, as it may hold a secret"
	return n
}
