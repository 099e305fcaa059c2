package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"lifeboat/internal/router"
)

const (
	// maxFilterValues is EC2's limit for one request.
	maxFilterValues = 200
	maxPages        = 32
)

type networkInterface struct {
	ID     string       `xml:"networkInterfaceId"`
	Subnet string       `xml:"subnetId"`
	Device int          `xml:"attachment>deviceIndex"`
	Card   int          `xml:"attachment>networkCardIndex"`
	IPv4   []netip.Addr `xml:"privateIpAddressesSet>item>privateIpAddress"`
	IPv6   []netip.Addr `xml:"ipv6AddressesSet>item>ipv6Address"`
}

type routeTable struct {
	ID     string `xml:"routeTableId"`
	Routes []struct {
		IPv4      string `xml:"destinationCidrBlock"`
		IPv6      string `xml:"destinationIpv6CidrBlock"`
		List      string `xml:"destinationPrefixListId"`
		Interface string `xml:"networkInterfaceId"`
		Gateway   string `xml:"gatewayId"`
	} `xml:"routeSet>item"`
}

type elasticAddress struct {
	Allocation string `xml:"allocationId"`
	Interface  string `xml:"networkInterfaceId"`
	Private    string `xml:"privateIpAddress"`
}

// listing is the answer to any read with a filter.
type listing struct {
	Interfaces []networkInterface `xml:"networkInterfaceSet>item"`
	Tables     []routeTable       `xml:"routeTableSet>item"`
	Addresses  []elasticAddress   `xml:"addressesSet>item"`
	Next       string             `xml:"nextToken"`
}

func (c *Cloud) list(ctx context.Context, call, filter string, values []string) (listing, error) {
	var all listing // decoding appends
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(values))), maxFilterValues) {
		q := newQuery(call).filter(filter, some)
		for page := 0; page == 0 || all.Next != ""; page++ {
			if page == maxPages {
				return all, fmt.Errorf("the answer to %s has more than %d pages; check the endpoint", call, maxPages)
			}
			all.Next = ""
			if err := c.call(ctx, q, &all); err != nil {
				return all, err
			}
			q["NextToken"] = []string{all.Next}
		}
	}
	return all, nil
}

// readDevices returns this instance's interfaces with their addresses, by device index.
func (c *Cloud) readDevices(ctx context.Context) (map[int]networkInterface, error) {
	p, err := c.locate(ctx)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Interfaces []networkInterface `xml:"reservationSet>item>instancesSet>item>networkInterfaceSet>item"`
	}
	if err = c.call(ctx, newQuery("DescribeInstances", "InstanceId.1", p.instance), &reply); strings.HasPrefix(codeOf(err), "InvalidInstanceID.") {
		return nil, missing("EC2 has no instance %s in %s; correct router.aws, or the endpoint", p.instance, p.region)
	} else if err != nil {
		return nil, err
	}
	devices := map[int]networkInterface{}
	for _, eni := range reply.Interfaces {
		if other, taken := devices[eni.Device]; !taken || eni.Card < other.Card {
			devices[eni.Device] = eni
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.devices = devices
	return devices, nil
}

// readHolders finds the interface that has each IPv6 address in its subnet. Private ranges repeat across VPCs.
func (c *Cloud) readHolders(ctx context.Context, subnets map[netip.Addr]string) (map[netip.Addr]string, error) {
	found, err := c.list(ctx, "DescribeNetworkInterfaces", "ipv6-addresses.ipv6-address", texts(slices.Collect(maps.Keys(subnets))))
	if err != nil {
		return nil, err
	}
	holders := map[netip.Addr]string{}
	for address, subnet := range subnets {
		holders[address] = ""
		for _, eni := range found.Interfaces {
			if eni.Subnet == subnet && slices.Contains(eni.IPv6, address) {
				holders[address] = eni.ID
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.holders, holders)
	return holders, nil
}

// view is one check. Each part has its own error, so that one denied call blinds only what needs it.
type view struct {
	devices                                                 map[int]networkInterface
	holders                                                 map[netip.Addr]string
	named, tables, elastic                                  listing
	devicesErr, holdersErr, namedErr, tablesErr, elasticErr error
}

// Read implements router.Cloud, with one call for each kind of resource.
func (c *Cloud) Read(ctx context.Context, actions []router.Action) []router.Sighting {
	var named, tables, allocations []string
	var ipv6 []VIP
	indexed := false
	for _, a := range actions {
		if id := a.(action).target().ID; id != "" {
			named = append(named, id)
		} else {
			indexed = true
		}
		switch a := a.(type) {
		case VIP:
			if a.Address.Is6() {
				ipv6 = append(ipv6, a)
			}
		case Route:
			tables = append(tables, a.Table)
		case ElasticIP:
			allocations = append(allocations, a.Allocation)
		}
	}
	if _, err := c.locate(ctx); err != nil {
		return slices.Repeat([]router.Sighting{{Err: err}}, len(actions))
	}
	var v view
	var reads sync.WaitGroup
	reads.Go(func() { v.named, v.namedErr = c.list(ctx, "DescribeNetworkInterfaces", "network-interface-id", named) })
	reads.Go(func() { v.tables, v.tablesErr = c.list(ctx, "DescribeRouteTables", "route-table-id", tables) })
	reads.Go(func() { v.elastic, v.elasticErr = c.list(ctx, "DescribeAddresses", "allocation-id", allocations) })
	if indexed {
		v.devices, v.devicesErr = c.readDevices(ctx)
	}
	if v.devicesErr == nil {
		subnets := map[netip.Addr]string{}
		for _, a := range ipv6 {
			subnets[a.Address] = v.devices[a.DeviceIndex].Subnet
		}
		v.holders, v.holdersErr = c.readHolders(ctx, subnets)
	}
	reads.Wait()
	seen := make([]router.Sighting, len(actions))
	for i, a := range actions {
		seen[i] = c.sight(&v, a.(action))
		seen[i].Holder = router.Printable(seen[i].Holder)
	}
	return seen
}

func (c *Cloud) target(v *view, i Interface) (networkInterface, error) {
	switch {
	case i.ID == "" && v.devicesErr != nil:
		return networkInterface{}, v.devicesErr
	case i.ID == "":
		return c.device(v.devices, i.DeviceIndex)
	// If the read failed, the ID is still all that a check needs.
	case v.namedErr == nil && !slices.ContainsFunc(v.named.Interfaces, func(eni networkInterface) bool { return eni.ID == i.ID }):
		return networkInterface{}, missing("EC2 has no network interface %q in %s; correct its ID", i.ID, c.place.Load().region)
	}
	return networkInterface{ID: i.ID}, nil
}

func (c *Cloud) sight(v *view, a action) router.Sighting {
	eni, err := c.target(v, a.target())
	if err != nil {
		return router.Sighting{Err: err}
	}
	switch a := a.(type) {
	case Route:
		i := slices.IndexFunc(v.tables.Tables, func(t routeTable) bool { return t.ID == a.Table })
		if i < 0 {
			return router.Sighting{Err: cmp.Or(v.tablesErr, missing("EC2 has no route table %q in %s; correct its ID", a.Table, c.place.Load().region))}
		}
		return v.tables.Tables[i].sight(a.Destination, eni.ID)
	case ElasticIP:
		i := slices.IndexFunc(v.elastic.Addresses, func(e elasticAddress) bool { return e.Allocation == a.Allocation })
		if i < 0 {
			return router.Sighting{Err: cmp.Or(v.elasticErr, missing("EC2 has no Elastic IP %q in %s; correct its allocation ID", a.Allocation, c.place.Load().region))}
		}
		e := v.elastic.Addresses[i]
		return router.Sighting{Here: e.Interface == eni.ID && (!a.Private.IsValid() || e.Private == a.Private.String()), Holder: e.Interface}
	}
	address := a.(VIP).Address
	switch {
	case slices.Contains(eni.IPv4, address), slices.Contains(eni.IPv6, address):
		return router.Sighting{Here: true, Holder: eni.ID}
	case address.Is6() && v.holders[address] != eni.ID:
		return router.Sighting{Holder: v.holders[address], Err: v.holdersErr}
	}
	return router.Sighting{}
}

// sight looks past a propagated route, which can share a destination with ours.
func (t routeTable) sight(destination, eni string) (s router.Sighting) {
	for _, r := range t.Routes {
		theirs := cmp.Or(r.List, r.IPv4, r.IPv6)
		if prefix, err := netip.ParsePrefix(theirs); err == nil {
			theirs = prefix.String()
		}
		if theirs == destination && !s.Here {
			s = router.Sighting{Here: r.Interface == eni, Holder: cmp.Or(r.Interface, r.Gateway)}
		}
	}
	return s
}
