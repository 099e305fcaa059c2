package openstack

// Region returns the region whose Nova is used, or "" for any.
func (l Login) Region() string { return l.routes[nova].region }
