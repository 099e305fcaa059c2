// Package inventory holds what the cloud says of hosts, servers and groups, as
// plain values. Times in it are on Nova's clock: compare them only with each other.
package inventory

import "time"

// Services is one reading of Nova's service list.
type Services struct {
	Compute      []Service
	SchedulersUp int
}

// Service is one host's nova-compute.
type Service struct {
	ID   string
	Host string
	Zone string
	// Unknown means that the host's cell did not answer. Only Host is set.
	Unknown bool
	Up      bool
	Flags
	// UpdatedAt moves with each heartbeat and each admin change. It is zero
	// before the first.
	UpdatedAt time.Time
}

// Flags are the parts of a service that an admin sets.
type Flags struct {
	ForcedDown     bool
	Disabled       bool
	DisabledReason string
}

// ServiceChange is one update of a service. Nil fields stay as they are.
type ServiceChange struct {
	ForcedDown *bool
	Disabled   *bool
	Reason     string // sent only when disabling
}

// Hypervisor is a compute node. Its name may differ from its service's host.
type Hypervisor struct {
	ID      string // also its resource provider's UUID
	Name    string
	Host    string // Service.Host
	Address string // host_ip
	Ironic  bool
}

// Aggregate is a named set of hosts.
type Aggregate struct {
	Name     string
	Zone     string
	Hosts    []string
	Metadata map[string]string
}

// Resources are amounts by Placement resource class, such as VCPU.
type Resources map[string]int64

// Provider is what Placement says of a compute node and the providers nested in it.
type Provider struct {
	ID     string // the root provider: Hypervisor.ID
	Free   Resources
	Traits []string
}
