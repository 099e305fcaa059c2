package ec2test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

type eni struct {
	id, instance string
	device       int
	primary      string
}

var interfaces = []eni{
	{"eni-0a0", InstanceA, 0, "10.0.1.10"}, {InterfaceA, InstanceA, 1, "10.0.2.10"},
	{"eni-0b0", InstanceB, 0, "10.0.1.11"}, {InterfaceB, InstanceB, 1, "10.0.2.11"},
	{Stranger, "i-0c", 1, "10.0.2.12"},
}

// accepts reports an address of the interface's subnet that no interface has as its primary.
func (e eni) accepts(text string) bool {
	address, err := netip.ParseAddr(text)
	subnet := fmt.Sprintf("10.0.%d.0/24", e.device+1)
	if address.Is6() {
		subnet = fmt.Sprintf("2001:db8:%d::/64", e.device+1)
	}
	return err == nil && netip.MustParsePrefix(subnet).Contains(address) && !slices.ContainsFunc(interfaces, func(e eni) bool { return e.primary == text })
}

// vpc says which interface has each address, destination and Elastic IP. Their names cannot collide.
type vpc struct {
	holders map[string]string
	mapped  string // the private address of the Elastic IP
}

func newVPC() *vpc { return &vpc{holders: map[string]string{}} }

func (v *vpc) clone() *vpc { return &vpc{maps.Clone(v.holders), v.mapped} }

func bad(code string) *Fault { return &Fault{http.StatusBadRequest, code} }

// write changes all that a call names, or nothing.
func (v *vpc) write(call Request) *Fault {
	i := slices.IndexFunc(interfaces, func(e eni) bool { return e.id == call.Form.Get("NetworkInterfaceId") })
	if i < 0 {
		return bad("InvalidNetworkInterfaceID.NotFound")
	}
	to := interfaces[i]
	move := func(addresses []string, holder string, allowed func(now string) bool) *Fault {
		if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a string) bool { return !to.accepts(a) || !allowed(v.holders[a]) }) {
			return &invalid
		}
		for _, a := range addresses {
			v.holders[a] = holder
		}
		return nil
	}
	switch call.Action {
	case "AssignPrivateIpAddresses":
		return move(call.List("PrivateIpAddress"), to.id, func(now string) bool { return now == "" || call.Form.Get("AllowReassignment") == "true" })
	case "AssignIpv6Addresses":
		return move(call.List("Ipv6Addresses"), to.id, func(now string) bool { return now == "" })
	case "UnassignIpv6Addresses":
		return move(call.List("Ipv6Addresses"), "", func(now string) bool { return now == to.id })
	case "ReplaceRoute", "CreateRoute":
		return v.route(call, to)
	case "AssociateAddress":
		private := cmp.Or(call.Form.Get("PrivateIpAddress"), to.primary)
		switch {
		case call.Form.Get("AllocationId") != Allocation:
			return bad("InvalidAllocationID.NotFound")
		case private != to.primary && v.holders[private] != to.id:
			return &invalid
		case v.holders[Allocation] != "" && call.Form.Get("AllowReassociation") == "false":
			return bad("Resource.AlreadyAssociated")
		}
		v.holders[Allocation], v.mapped = to.id, private
		return nil
	}
	return bad("InvalidAction")
}

// destinationKey returns the name under which EC2 takes and gives a destination, or "" for another resource.
func destinationKey(resource string) string {
	switch prefix, err := netip.ParsePrefix(resource); {
	case strings.HasPrefix(resource, "pl-"):
		return "estinationPrefixListId"
	case err != nil:
		return ""
	case prefix.Addr().Is6():
		return "estinationIpv6CidrBlock"
	}
	return "estinationCidrBlock"
}

func (v *vpc) route(call Request, to eni) *Fault {
	destination := cmp.Or(call.Form.Get("DestinationCidrBlock"), call.Form.Get("DestinationIpv6CidrBlock"), call.Form.Get("DestinationPrefixListId"))
	switch exists := v.holders[destination] != ""; {
	case call.Form.Get("RouteTableId") != Table:
		return bad("InvalidRouteTableID.NotFound")
	case !call.Form.Has("D" + destinationKey(destination)), call.Action == "ReplaceRoute" && !exists:
		return &invalid
	case call.Action == "CreateRoute" && exists:
		return bad("RouteAlreadyExists")
	}
	v.holders[destination] = to.id
	return nil
}

func tag(name string, inside ...string) string {
	return "<" + name + ">" + strings.Join(inside, "") + "</" + name + ">"
}

// read takes the first filter, or a list of IDs, of which each must exist.
func (v *vpc) read(call Request) (string, *Fault) {
	filter, values := call.Form.Get("Filter.1.Name"), call.List("Filter.1.Value")
	var items []string
	switch call.Action {
	case "DescribeInstances":
		instance := call.Form.Get("InstanceId.1")
		for _, e := range interfaces {
			if e.instance == instance {
				items = append(items, v.describe(e))
			}
		}
		if items == nil {
			return "", bad("InvalidInstanceID.NotFound")
		}
		return tag("reservationSet", tag("item", tag("instancesSet", tag("item", tag("instanceId", instance), tag("networkInterfaceSet", items...))))), nil
	case "DescribeNetworkInterfaces":
		ids := call.List("NetworkInterfaceId")
		for _, e := range interfaces {
			if slices.Contains(ids, e.id) || filter == "network-interface-id" && slices.Contains(values, e.id) ||
				filter == "ipv6-addresses.ipv6-address" && slices.ContainsFunc(values, func(a string) bool { return v.holders[a] == e.id }) {
				items = append(items, v.describe(e))
			}
		}
		if len(items) < len(ids) {
			return "", bad("InvalidNetworkInterfaceID.NotFound")
		}
		return tag("networkInterfaceSet", items...), nil
	case "DescribeRouteTables":
		if id := call.Form.Get("RouteTableId.1"); id != "" && id != Table {
			return "", bad("InvalidRouteTableID.NotFound")
		} else if id == "" && (filter != "route-table-id" || !slices.Contains(values, Table)) {
			return tag("routeTableSet"), nil
		}
		for resource, holder := range v.holders {
			if key := destinationKey(resource); key != "" && holder != "" {
				items = append(items, tag("item", tag("d"+key, resource), tag("networkInterfaceId", holder), tag("state", "active")))
			}
		}
		return tag("routeTableSet", tag("item", tag("routeTableId", Table), tag("routeSet", items...))), nil
	case "DescribeAddresses":
		if filter == "allocation-id" && slices.Contains(values, Allocation) {
			items = append(items, tag("item", tag("allocationId", Allocation), tag("networkInterfaceId", v.holders[Allocation]), tag("privateIpAddress", v.mapped)))
		}
		return tag("addressesSet", items...), nil
	}
	return "", bad("InvalidAction")
}

func (v *vpc) describe(e eni) string {
	ipv4, ipv6 := []string{tag("item", tag("privateIpAddress", e.primary))}, []string(nil)
	for resource, holder := range v.holders {
		switch address, _ := netip.ParseAddr(resource); {
		case holder != e.id:
		case address.Is4():
			ipv4 = append(ipv4, tag("item", tag("privateIpAddress", resource)))
		case address.Is6():
			ipv6 = append(ipv6, tag("item", tag("ipv6Address", resource)))
		}
	}
	return tag("item", tag("networkInterfaceId", e.id), tag("subnetId", fmt.Sprint("subnet-0", e.device)),
		tag("attachment", tag("deviceIndex", fmt.Sprint(e.device))), tag("privateIpAddressesSet", ipv4...), tag("ipv6AddressesSet", ipv6...))
}
