package openstack

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// service is one OpenStack API.
type service struct {
	name string // for people
	kind string // its type in the catalog
	// major is the path segment that its URLs need; a catalog may leave it out.
	major string
}

var (
	keystone  = service{"Keystone", "identity", "v3"}
	nova      = service{"Nova", "compute", "v2.1"}
	placement = service{"Placement", "placement", ""}
	glance    = service{"Glance", "image", "v2"}
	neutron   = service{"Neutron", "network", "v2.0"}
)

// versioned returns address with the major version and no final slash.
func (s service) versioned(address string) string {
	address = strings.TrimRight(address, "/")
	if s.major == "" || s.majorAt(address) >= 0 {
		return address
	}
	return address + "/" + s.major
}

// root cuts a versioned address after the major version.
func (s service) root(address string) string {
	return strings.Join(strings.Split(address, "/")[:s.majorAt(address)+1], "/")
}

func (s service) majorAt(address string) int {
	const pathStart = 3 // after the scheme, the gap in "//" and the host
	parts := strings.Split(address, "/")
	for i := len(parts) - 1; i >= pathStart; i-- {
		if parts[i] == s.major {
			return i
		}
	}
	return -1
}

func (s service) garbled(err error) error {
	return fmt.Errorf("the answer is not what %s sends (%w); check its endpoint and any proxy before it", s.name, err)
}

// route says which of a service's endpoints to use.
type route struct {
	region   string // empty for any
	iface    string
	override string
}

// endpoint returns the base of a service's URLs.
func (l Login) endpoint(catalog []tokens.CatalogEntry, s service) (string, error) {
	want := l.routes[s]
	if want.override != "" {
		return s.versioned(want.override), nil
	}
	var offered []string
	for _, entry := range catalog {
		if entry.Type != s.kind {
			continue
		}
		for _, e := range entry.Endpoints {
			if e.Interface == want.iface && slices.Contains([]string{"", e.Region, e.RegionID}, want.region) {
				if err := checkURL(e.URL); err != nil {
					return "", fmt.Errorf("the catalog's %s endpoint %w", s.kind, err)
				}
				return s.versioned(e.URL), nil
			}
			offered = append(offered, fmt.Sprintf("%s in %q", oneLine(e.Interface), e.Region))
		}
	}
	if len(offered) == 0 {
		return "", fmt.Errorf("the catalog has no %s service; log in to a project, or set %[1]s_endpoint_override in clouds.yaml", s.kind)
	}
	slices.Sort(offered)
	where := ""
	if want.region != "" {
		where = fmt.Sprintf(" in region %q", want.region)
	}
	return "", fmt.Errorf("the catalog has no %s %s endpoint%s, only %s; correct region_name or interface in clouds.yaml, or OS_REGION_NAME or OS_INTERFACE",
		want.iface, s.kind, where, strings.Join(offered, ", "))
}

// checkURL never quotes the address, which may hold a password.
func checkURL(address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil, u.Host == "", u.Scheme != "http" && u.Scheme != "https":
		return errors.New("is not a URL; write it as https://HOST:PORT/PATH")
	case u.User != nil, strings.ContainsAny(address, "?#"):
		return errors.New("holds a user, query or fragment; write it as https://HOST:PORT/PATH")
	}
	return nil
}
