// Package provision holds the provisioning address on one node at a time, and
// runs the services that belong to it.
package provision

// Status is one node's view of the provisioning address.
type Status struct {
	// Address is the provisioning address with its prefix.
	Address string `json:"address"`
	// Holder is the node that holds the lease, or empty if none does.
	Holder string `json:"holder,omitempty"`
}
