package aws

import (
	"fmt"
	"net/netip"
	"strings"

	"lifeboat/internal/router"
)

// Name is this cloud's key in a router.Setup.
const Name = "aws"

// Interface is a network interface: by ID, or else by its device index on this instance.
type Interface struct {
	ID          string
	DeviceIndex int
}

func (i Interface) String() string {
	if i.ID != "" {
		return i.ID
	}
	return fmt.Sprintf("device %d", i.DeviceIndex)
}

// VIP is a secondary address, IPv4 or IPv6, on one of this instance's interfaces.
type VIP struct {
	Address     netip.Addr
	DeviceIndex int
}

func (a VIP) target() Interface { return Interface{DeviceIndex: a.DeviceIndex} }

func (a VIP) String() string { return fmt.Sprintf("%s to %s", a.Address, a.target()) }

// Traits implements router.Action.
func (a VIP) Traits() router.Traits {
	call := assignIPv4
	if a.Address.Is6() {
		call = assignIPv6
	}
	return router.Traits{Cloud: Name, Kind: "aws_vip", Resource: a.Address.String(), Batch: call + " " + a.target().String(), Quota: call}
}

// Route is one route of a route table. It is created if it is missing.
type Route struct {
	Table string
	// Destination is a prefix as netip prints it, or the ID of a prefix list.
	Destination string
	Target      Interface
}

func (a Route) target() Interface { return a.Target }

func (a Route) String() string {
	return fmt.Sprintf("%s in %s to %s", a.Destination, a.Table, a.Target)
}

// Traits implements router.Action.
func (a Route) Traits() router.Traits {
	return router.Traits{Cloud: Name, Kind: "aws_route", Resource: a.Destination + " in " + a.Table, Quota: replaceRoute}
}

func (a Route) destinationKey() string {
	switch {
	case strings.HasPrefix(a.Destination, "pl-"):
		return "DestinationPrefixListId"
	case strings.Contains(a.Destination, ":"):
		return "DestinationIpv6CidrBlock"
	}
	return "DestinationCidrBlock"
}

// ElasticIP is an Elastic IP on an interface.
type ElasticIP struct {
	Allocation string
	Target     Interface
	// Private is the address that it maps to. If not valid, that is the interface's primary one.
	Private netip.Addr
}

func (a ElasticIP) target() Interface { return a.Target }

func (a ElasticIP) String() string { return fmt.Sprintf("%s to %s", a.Allocation, a.Target) }

// Traits implements router.Action.
func (a ElasticIP) Traits() router.Traits {
	return router.Traits{Cloud: Name, Kind: "aws_elastic_ip", Resource: a.Allocation, Quota: associateAddress}
}

// action is any of the above.
type action interface{ target() Interface }
