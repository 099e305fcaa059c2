package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"lifeboat/internal/router"
)

// Write implements router.Cloud.
func (c *Cloud) Write(ctx context.Context, actions []router.Action) error {
	eni, err := c.resolve(ctx, actions[0].(action).target())
	if err != nil {
		return err
	}
	switch a := actions[0].(type) {
	case Route:
		return c.route(ctx, a, eni.ID)
	case ElasticIP:
		q := newQuery(associateAddress, "AllocationId", a.Allocation, "NetworkInterfaceId", eni.ID, "AllowReassociation", "true")
		if a.Private.IsValid() {
			q["PrivateIpAddress"] = []string{a.Private.String()}
		}
		return c.call(ctx, q, nil)
	}
	addresses := make([]netip.Addr, len(actions))
	for i, a := range actions {
		addresses[i] = a.(VIP).Address
	}
	if addresses[0].Is6() {
		return c.moveIPv6(ctx, addresses, eni)
	}
	return c.call(ctx, newQuery(assignIPv4, "NetworkInterfaceId", eni.ID, "AllowReassignment", "true").list("PrivateIpAddress", texts(addresses)), nil)
}

func texts(addresses []netip.Addr) []string {
	all := make([]string, len(addresses))
	for i, a := range addresses {
		all[i] = a.String()
	}
	return all
}

// resolve reads only if no check has yet.
func (c *Cloud) resolve(ctx context.Context, i Interface) (networkInterface, error) {
	if i.ID != "" {
		return networkInterface{ID: i.ID}, nil
	}
	c.mu.Lock()
	devices := c.devices
	c.mu.Unlock()
	if devices == nil {
		var err error
		if devices, err = c.readDevices(ctx); err != nil {
			return networkInterface{}, err
		}
	}
	return c.device(devices, i.DeviceIndex)
}

func (c *Cloud) device(devices map[int]networkInterface, index int) (networkInterface, error) {
	if eni, ok := devices[index]; ok {
		return eni, nil
	}
	return networkInterface{}, missing("instance %s has no interface with device index %d; attach one, or correct device_index", c.place.Load().instance, index)
}

func missing(format string, args ...any) error {
	return router.Mark(fmt.Errorf(format, args...), router.ErrNoSuchResource)
}

func (c *Cloud) route(ctx context.Context, r Route, eni string) error {
	send := func(call string) error {
		return c.call(ctx, newQuery(call, "RouteTableId", r.Table, r.destinationKey(), r.Destination, "NetworkInterfaceId", eni), nil)
	}
	// For a missing route EC2 documents the second code, and sends the first.
	if err := send(replaceRoute); codeOf(err) != "InvalidParameterValue" && codeOf(err) != "InvalidRoute.NotFound" {
		return err
	}
	if err := send(createRoute); codeOf(err) != "RouteAlreadyExists" {
		return err
	}
	return send(replaceRoute)
}

// moveIPv6 takes addresses from their holders first, since EC2 does not reassign IPv6.
// It goes by the last check, and reads only if that proves wrong.
func (c *Cloud) moveIPv6(ctx context.Context, addresses []netip.Addr, eni networkInterface) error {
	if err := c.reassignIPv6(ctx, addresses, eni.ID, false); !errors.Is(err, router.ErrRejected) {
		return err
	}
	subnets := map[netip.Addr]string{}
	for _, a := range addresses {
		subnets[a] = eni.Subnet
	}
	if _, err := c.readHolders(ctx, subnets); err != nil {
		return err
	}
	return c.reassignIPv6(ctx, addresses, eni.ID, true)
}

// reassignIPv6 leaves out addresses that are here already only if the view is fresh.
func (c *Cloud) reassignIPv6(ctx context.Context, addresses []netip.Addr, eni string, fresh bool) error {
	var wanted []string
	held := map[string][]string{}
	c.mu.Lock()
	for _, a := range addresses {
		holder := c.holders[a]
		if holder != eni && holder != "" {
			held[holder] = append(held[holder], a.String())
		}
		if holder != eni || !fresh {
			wanted = append(wanted, a.String())
		}
	}
	c.mu.Unlock()
	var kept error
	for holder, theirs := range held {
		// Reads lag, so a rejection may mean that an earlier try has freed them.
		err := c.call(ctx, newQuery(unassignIPv6, "NetworkInterfaceId", holder).list("Ipv6Addresses", theirs), nil)
		if err != nil && !errors.Is(err, router.ErrRejected) {
			return err
		}
		kept = cmp.Or(kept, err)
	}
	if len(wanted) == 0 {
		return nil
	}
	err := c.call(ctx, newQuery(assignIPv6, "NetworkInterfaceId", eni).list("Ipv6Addresses", wanted), nil)
	if errors.Is(err, router.ErrRejected) && kept != nil {
		return fmt.Errorf("%w (before that, %w)", err, kept)
	}
	return err
}
