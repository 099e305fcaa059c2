// Package neutron moves floating IPs and routers' routes in OpenStack.
package neutron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/openstack"
	"lifeboat/internal/router"
)

// Name is this cloud's key in a router.Setup.
const Name = "neutron"

// FloatingIP is a floating IP on a port.
type FloatingIP struct {
	ID, Port string
	// Fixed chooses among the port's addresses. It is not valid if the port has one.
	Fixed netip.Addr
}

func (a FloatingIP) String() string { return fmt.Sprintf("floating IP %s to port %s", a.ID, a.Port) }

// Traits implements router.Action.
func (a FloatingIP) Traits() router.Traits {
	return router.Traits{Cloud: Name, Kind: "neutron_floating_ip", Resource: "floating IP " + a.ID, Quota: Name}
}

// Route is a router's only route to a destination.
type Route struct {
	Router string
	openstack.ExtraRoute
}

func (a Route) String() string { return fmt.Sprintf("%s to %s", a.Traits().Resource, a.NextHop) }

// Traits implements router.Action.
func (a Route) Traits() router.Traits {
	return router.Traits{Cloud: Name, Kind: "neutron_route", Resource: fmt.Sprintf("%s in router %s", a.Destination, a.Router), Batch: "router " + a.Router, Quota: Name}
}

func (a Route) rivals(r openstack.ExtraRoute) bool {
	return r.Destination == a.Destination && r.NextHop != a.NextHop
}

// Cloud implements router.Cloud.
type Cloud struct{ Client *openstack.Client }

// Patience allows for Neutron's writes, which take a second or more on a busy control plane.
func (Cloud) Patience() time.Duration { return 3 * time.Second }

// KeepWarm has nothing to add: the checks renew the token and keep their connections open.
func (Cloud) KeepWarm(context.Context) {}

// Write implements router.Cloud.
func (c Cloud) Write(ctx context.Context, actions []router.Action) (err error) {
	if a, ok := actions[0].(FloatingIP); ok {
		to := openstack.FloatingIP{ID: a.ID, Port: a.Port}
		if a.Fixed.IsValid() {
			to.Fixed = a.Fixed.String()
		}
		err = c.Client.MapFloatingIP(ctx, to)
	} else {
		err = c.route(ctx, actions)
	}
	if errors.Is(err, inventory.ErrRefused) || errors.Is(err, inventory.ErrNotFound) {
		return router.Mark(err, router.ErrRejected)
	}
	return err
}

// route adds before it removes, so a destination is never without a route, and the
// answer to the first call says what the second must remove.
func (c Cloud) route(ctx context.Context, actions []router.Action) error {
	id := actions[0].(Route).Router
	var ours []openstack.ExtraRoute
	for _, a := range actions {
		ours = append(ours, a.(Route).ExtraRoute)
	}
	all, err := c.Client.AddRoutes(ctx, id, ours)
	rivals := slices.DeleteFunc(all, func(r openstack.ExtraRoute) bool {
		return !slices.ContainsFunc(actions, func(a router.Action) bool { return a.(Route).rivals(r) })
	})
	if err != nil || len(rivals) == 0 {
		return err
	}
	return c.Client.RemoveRoutes(ctx, id, rivals)
}

// view is one check.
type view struct {
	floating                          []openstack.FloatingIP
	ports                             []openstack.Port
	routers                           []openstack.Router
	floatingErr, portsErr, routersErr error
}

// Read implements router.Cloud, with one call for each kind of resource.
func (c Cloud) Read(ctx context.Context, actions []router.Action) []router.Sighting {
	var floating, ports, routers []string
	for _, a := range actions {
		if f, ok := a.(FloatingIP); ok {
			floating, ports = append(floating, f.ID), append(ports, f.Port)
		} else {
			routers = append(routers, a.(Route).Router)
		}
	}
	var v view
	var reads sync.WaitGroup
	reads.Go(func() { v.floating, v.floatingErr = c.Client.FloatingIPs(ctx, floating) })
	reads.Go(func() { v.ports, v.portsErr = c.Client.Ports(ctx, ports) })
	v.routers, v.routersErr = c.Client.Routers(ctx, routers)
	reads.Wait()
	seen := make([]router.Sighting, len(actions))
	for i, a := range actions {
		if f, ok := a.(FloatingIP); ok {
			seen[i] = v.floatingIP(f)
		} else {
			seen[i] = v.route(a.(Route))
		}
	}
	return seen
}

// missing is for what a listing left out, unless it failed.
func missing(failure error, kind, id string) router.Sighting {
	err := fmt.Errorf("this project sees no %s %s in Neutron; correct its ID, or router.neutron.cloud", kind, id)
	return router.Sighting{Err: cmp.Or(failure, router.Mark(err, router.ErrNoSuchResource))}
}

func (v *view) floatingIP(a FloatingIP) router.Sighting {
	i := slices.IndexFunc(v.floating, func(f openstack.FloatingIP) bool { return f.ID == a.ID })
	switch {
	case i < 0:
		return missing(v.floatingErr, "floating IP", a.ID)
	case !slices.Contains(v.ports, openstack.Port{ID: a.Port}):
		return missing(v.portsErr, "port", a.Port)
	}
	f := v.floating[i]
	return router.Sighting{Here: f.Port == a.Port && (!a.Fixed.IsValid() || f.Fixed == a.Fixed.String()), Holder: router.Printable(f.Port)}
}

func (v *view) route(a Route) router.Sighting {
	i := slices.IndexFunc(v.routers, func(r openstack.Router) bool { return r.ID == a.Router })
	if i < 0 {
		return missing(v.routersErr, "router", a.Router)
	}
	routes := v.routers[i].Routes
	if rival := slices.IndexFunc(routes, a.rivals); rival >= 0 {
		return router.Sighting{Holder: routes[rival].NextHop.String()}
	}
	return router.Sighting{Here: slices.Contains(routes, a.ExtraRoute)}
}
