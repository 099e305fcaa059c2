package openstack

// InRegion returns the login with its endpoints taken from another region. An empty one changes nothing.
func (l Login) InRegion(region string) Login {
	if region == "" {
		return l
	}
	routes := make(map[service]route, len(l.routes))
	for s, r := range l.routes {
		if r.region != "" && r.region != region {
			r.override = "" // it leads to the other region
		}
		r.region = region
		routes[s] = r
	}
	l.routes = routes
	return l
}

// LoadLoginIn is LoadLogin for a region, which the cloud's entry need not list.
// If it does, that region's own values apply.
func LoadLoginIn(cloud, region string, getenv func(string) string) (Login, error) {
	if region == "" {
		return LoadLogin(cloud, getenv)
	}
	asking := func(region string) func(string) string {
		return func(name string) string {
			if name == "OS_REGION_NAME" {
				return region
			}
			return getenv(name)
		}
	}
	l, err := LoadLogin(cloud, asking(region))
	if err != nil {
		l, err = LoadLogin(cloud, asking(""))
	}
	return l.InRegion(region), err
}
