package config

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/neutron"
)

// shortActions are the usual abbreviations, which are spelt more like another action than like their own.
var shortActions = map[string]string{
	"aws_eip": "aws_elastic_ip", "eip": "aws_elastic_ip", "neutron_fip": "neutron_floating_ip", "fip": "neutron_floating_ip",
}

// routerAction returns nil if it has reported a problem.
func (d *decoder) routerAction(v value) (action router.Action) {
	before := len(d.problems)
	kinds := d.section(v, fields{
		"aws_vip":             func(v value) { action = d.awsVIP(v) },
		"aws_route":           func(v value) { action = d.awsRoute(v) },
		"aws_elastic_ip":      func(v value) { action = d.awsElasticIP(v) },
		"neutron_floating_ip": func(v value) { action = d.floatingIP(v) },
		"neutron_route":       func(v value) { action = d.neutronRoute(v) },
	})
	for i := before; i < len(d.problems); i++ {
		if meant, ok := shortActions[strings.TrimPrefix(d.problems[i].Key, v.key+".")]; ok {
			d.problems[i].Remedy = "did you mean " + meant + "?"
		}
	}
	if len(kinds) != 1 && len(d.problems) == before {
		d.fail(v, "must be exactly one action", "start each action with its own dash, as in `- aws_vip: {...}`")
	}
	if len(d.problems) > before {
		return nil
	}
	return action
}

// actionSection reads an action's keys, and returns a test of whether one was given.
func (d *decoder) actionSection(v value, known fields, needed ...string) (has func(string) bool) {
	read := d.section(v, known)
	has = func(name string) bool { return slices.ContainsFunc(read, func(e value) bool { return e.name == name }) }
	for _, name := range needed {
		if !has(name) && !d.failed[v.key] {
			d.note(v.key+"."+name, v.line, "is missing", "set it")
		}
	}
	return has
}

func (d *decoder) awsID(to *string, prefix, example string) field {
	return parsed(d, to, "one like "+example, func(s string) (string, bool) { return s, aws.IsIdentifier(s, prefix) })
}

func (d *decoder) deviceIndex(to *int) field {
	return parsed(d, to, "a whole number from 0", func(s string) (int, bool) {
		n, ok := parseInt(s)
		return n, ok && n >= 0
	})
}

func (d *decoder) unicast(to *netip.Addr) field {
	return parsed(d, to, "one IP address, with no prefix length", unicast)
}

func (d *decoder) onlyIPv4(to *netip.Addr) field {
	return parsed(d, to, "one IPv4 address", func(s string) (netip.Addr, bool) {
		a, ok := unicast(s)
		return a, ok && a.Is4()
	})
}

// awsTargeted reads an action that also names an interface, in one of two ways.
func (d *decoder) awsTargeted(v value, to *aws.Interface, known fields, needed ...string) {
	known["device_index"], known["interface_id"] = d.deviceIndex(&to.DeviceIndex), d.awsID(&to.ID, "eni-", "eni-0a1b2c3d")
	if has := d.actionSection(v, known, needed...); has("device_index") == has("interface_id") && !d.failed[v.key] {
		d.fail(v, "must name one interface", "set either device_index or interface_id")
	}
}

func (d *decoder) awsVIP(v value) (a aws.VIP) {
	d.actionSection(v, fields{"device_index": d.deviceIndex(&a.DeviceIndex), "address": d.unicast(&a.Address)}, "device_index", "address")
	return a
}

func (d *decoder) awsRoute(v value) (a aws.Route) {
	d.awsTargeted(v, &a.Target, fields{
		"route_table": d.awsID(&a.Table, "rtb-", "rtb-0a1b2c3d"),
		"destination": func(v value) {
			if a.Destination = fold(v.node.Value); !aws.IsIdentifier(a.Destination, "pl-") {
				var p netip.Prefix
				d.network(&p)(v)
				a.Destination = p.String()
			}
		},
	}, "route_table", "destination")
	return a
}

func (d *decoder) awsElasticIP(v value) (a aws.ElasticIP) {
	d.awsTargeted(v, &a.Target, fields{
		"allocation_id": d.awsID(&a.Allocation, "eipalloc-", "eipalloc-0a1b2c3d"), "private_address": d.onlyIPv4(&a.Private),
	}, "allocation_id")
	return a
}

var neutronID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (d *decoder) neutronID(to *string) field {
	return parsed(d, to, "its ID, which is a UUID, and not its name", func(s string) (string, bool) { return s, neutronID.MatchString(s) })
}

func (d *decoder) floatingIP(v value) (a neutron.FloatingIP) {
	d.actionSection(v, fields{"id": d.neutronID(&a.ID), "port": d.neutronID(&a.Port), "fixed_address": d.onlyIPv4(&a.Fixed)}, "id", "port")
	return a
}

func (d *decoder) neutronRoute(v value) (a neutron.Route) {
	d.actionSection(v, fields{"router": d.neutronID(&a.Router), "destination": d.network(&a.Destination), "next_hop": d.unicast(&a.NextHop)},
		"router", "destination", "next_hop")
	if a.Destination.IsValid() && a.NextHop.IsValid() && a.Destination.Addr().Is4() != a.NextHop.Is4() {
		d.fail(v, "mixes IPv4 and IPv6", "give a next_hop of the destination's family")
	}
	return a
}
