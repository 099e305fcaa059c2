package config

import (
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/neutron"
)

func routerSection(r *Router) pairs {
	general := func(r *Router) pairs {
		return pairs{
			{"listen", text(r.Telemetry.Listen)}, {"allowed_peers", list(r.Telemetry.AllowedPeers)},
			{"keepalived_fifo", optional(r.KeepalivedFIFO)}, {"check_every", span(r.CheckEvery)},
		}
	}
	tls := r.Telemetry.TLS
	groups := &yaml.Node{Kind: yaml.SequenceNode}
	for _, g := range r.Groups {
		groups.Content = append(groups.Content, vrrpGroupPairs(g).node())
	}
	return slices.Concat(
		differ(general(r), general(DefaultRouter())),
		differ(pairs{{"cert_file", optional(tls.CertFile)}, {"key_file", optional(tls.KeyFile)}, {"client_ca_file", optional(tls.ClientCAFile)}}, nil).under("tls"),
		differ(pairs{{"endpoint", optional(r.AWS.Endpoint)}, {"region", optional(r.AWS.Region)}, {"instance_id", optional(r.AWS.InstanceID)}}, nil).under("aws"),
		differ(pairs{{"cloud", optional(r.Neutron.Cloud)}, {"region", optional(r.Neutron.Region)}}, nil).under("neutron"),
		pairs{{"groups", groups}},
	)
}

func vrrpGroupPairs(g router.Group) pairs {
	actions := &yaml.Node{Kind: yaml.SequenceNode}
	for _, a := range g.Actions {
		keys := differ(routerActionPairs(a), nil).node()
		keys.Style = yaml.FlowStyle
		actions.Content = append(actions.Content, pairs{{a.Traits().Kind, keys}}.node())
	}
	id := g.Session
	return differ(pairs{
		{"instance", optional(id.Instance)}, {"interface", optional(id.Interface)}, {"vrid", number(id.VRID)},
		{"family", either(id.IPv6, "ipv6", "ipv4")}, {"actions", actions},
	}, pairs{{"vrid", number(0)}, {"family", word("ipv4")}})
}

func routerActionPairs(action router.Action) pairs {
	address := func(a netip.Addr) *yaml.Node {
		if !a.IsValid() {
			return nil
		}
		return text(a.String())
	}
	target := func(i aws.Interface) pair {
		if i.ID != "" {
			return pair{"interface_id", text(i.ID)}
		}
		return pair{"device_index", number(i.DeviceIndex)}
	}
	switch a := action.(type) {
	case aws.VIP:
		return pairs{{"device_index", number(a.DeviceIndex)}, {"address", address(a.Address)}}
	case aws.Route:
		return pairs{{"route_table", text(a.Table)}, {"destination", text(a.Destination)}, target(a.Target)}
	case aws.ElasticIP:
		return pairs{{"allocation_id", text(a.Allocation)}, target(a.Target), {"private_address", address(a.Private)}}
	case neutron.FloatingIP:
		return pairs{{"id", text(a.ID)}, {"port", text(a.Port)}, {"fixed_address", address(a.Fixed)}}
	case neutron.Route:
		return pairs{{"router", text(a.Router)}, {"destination", text(a.Destination.String())}, {"next_hop", address(a.NextHop)}}
	}
	return nil
}
