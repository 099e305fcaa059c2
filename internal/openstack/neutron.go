package openstack

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

// FloatingIP is a floating IP, and the port and address that it maps to, if any.
type FloatingIP struct {
	ID    string `json:"id,omitempty"`
	Port  string `json:"port_id"`
	Fixed string `json:"fixed_ip_address,omitempty"`
}

// ExtraRoute is a static route of a Neutron router.
type ExtraRoute struct {
	Destination netip.Prefix `json:"destination"`
	NextHop     netip.Addr   `json:"nexthop"`
}

// Router is a Neutron router.
type Router struct {
	ID     string       `json:"id,omitempty"`
	Routes []ExtraRoute `json:"routes"`
}

// Port is a Neutron port.
type Port struct {
	ID string `json:"id"`
}

// byID lists those of ids that exist. With no ids it asks nothing, since no filter means everything.
func byID[T any](ctx context.Context, c *Client, what, collection string, ids []string, fields ...string) ([]T, error) {
	const perURL = 100
	var all []T
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), perURL) {
		r := request{what: what, service: neutron, method: http.MethodGet, path: "/" + collection, query: url.Values{"id": some, "fields": fields}}
		found, err := list[T](ctx, c, r, collection, nil)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// FloatingIPs returns those of ids that exist.
func (c *Client) FloatingIPs(ctx context.Context, ids []string) ([]FloatingIP, error) {
	return byID[FloatingIP](ctx, c, "list floating IPs", "floatingips", ids, "id", "port_id", "fixed_ip_address")
}

// Routers returns those of ids that exist.
func (c *Client) Routers(ctx context.Context, ids []string) ([]Router, error) {
	return byID[Router](ctx, c, "list routers", "routers", ids, "id", "routes")
}

// Ports returns those of ids that exist.
func (c *Client) Ports(ctx context.Context, ids []string) ([]Port, error) {
	return byID[Port](ctx, c, "list ports", "ports", ids, "id")
}

// MapFloatingIP points a floating IP at a port, wherever it was.
func (c *Client) MapFloatingIP(ctx context.Context, to FloatingIP) error {
	r := request{what: "move the floating IP", service: neutron, method: http.MethodPut, path: "/floatingips/" + url.PathEscape(to.ID),
		body: map[string]FloatingIP{"floatingip": {Port: to.Port, Fixed: to.Fixed}}}
	_, err := field[FloatingIP](ctx, c, r, "floatingip")
	return err
}

// AddRoutes adds those that a router lacks, and returns all that it then has.
func (c *Client) AddRoutes(ctx context.Context, router string, routes []ExtraRoute) ([]ExtraRoute, error) {
	return c.changeRoutes(ctx, "add routes", router, "add_extraroutes", routes)
}

// RemoveRoutes removes those that a router has.
func (c *Client) RemoveRoutes(ctx context.Context, router string, routes []ExtraRoute) error {
	_, err := c.changeRoutes(ctx, "remove routes", router, "remove_extraroutes", routes)
	return err
}

// changeRoutes uses extraroute-atomic. An update of the whole list would undo others' changes.
func (c *Client) changeRoutes(ctx context.Context, what, router, verb string, routes []ExtraRoute) ([]ExtraRoute, error) {
	r := request{what: what, service: neutron, method: http.MethodPut, path: "/routers/" + url.PathEscape(router) + "/" + verb,
		body: map[string]Router{"router": {Routes: routes}}}
	now, err := field[Router](ctx, c, r, "router")
	return now.Routes, err
}
