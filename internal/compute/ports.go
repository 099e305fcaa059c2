package compute

import (
	"context"
	"net/netip"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
)

// Cloud is OpenStack. Calls are safe to make at once, each ends within a
// bounded time, and no write is ever repeated inside one. Errors name cause
// and remedy, and wrap the errors of package inventory where those apply.
type Cloud interface {
	Migrator

	Services(ctx context.Context) (inventory.Services, error)
	// UpdateService makes the whole change in one request and returns the new row.
	UpdateService(ctx context.Context, id string, change inventory.ServiceChange) (inventory.Service, error)
	Hypervisors(ctx context.Context) ([]inventory.Hypervisor, error)
	Aggregates(ctx context.Context) ([]inventory.Aggregate, error)
	Groups(ctx context.Context) ([]inventory.Group, error)
	Image(ctx context.Context, id string) (inventory.Image, error)
	// Flavors and Images list all that exist, private ones too.
	Flavors(ctx context.Context) ([]inventory.Flavor, error)
	Images(ctx context.Context) ([]inventory.Image, error)

	// Providers leaves out nodes with no free memory.
	Providers(ctx context.Context) ([]inventory.Provider, error)
	// Allocations returns the providers on which a server holds resources.
	Allocations(ctx context.Context, serverID string) ([]string, error)

	// ServersOn lists every project's servers. A down cell makes it empty.
	ServersOn(ctx context.Context, host string) ([]inventory.Server, error)
	// Server fails, but not with ErrNotFound, when the server's cell is down.
	Server(ctx context.Context, id string) (inventory.Server, error)
	// GuestRuns asks the hypervisor itself, whose host must be up. A missing
	// or stopped domain is false with no error.
	GuestRuns(ctx context.Context, id string) (bool, error)
	// Actions returns a server's latest actions, newest first.
	Actions(ctx context.Context, serverID string) ([]inventory.Action, error)
	// Cause says in one line why an action failed, or nothing if Nova does not tell.
	Cause(ctx context.Context, serverID, requestID string) (string, error)
	// Dispatched reports that an evacuate request has been scheduled and passed on to its destination.
	Dispatched(ctx context.Context, serverID, requestID string) (bool, error)
	// Evacuations returns the records from a source whose ID is above after, newest first.
	Evacuations(ctx context.Context, source string, after int64) ([]inventory.Migration, error)

	// Evacuate is not idempotent. The server keeps its state, running or
	// stopped. With an empty dest Nova chooses; a named one is never forced.
	Evacuate(ctx context.Context, id, dest string) error
	Start(ctx context.Context, id string) error
	Stop(ctx context.Context, id string) error
	HardReboot(ctx context.Context, id string) error
	Unlock(ctx context.Context, id string) error
}

// Migrator is the part of Cloud that deals with living hosts.
type Migrator interface {
	// Changed lists every project's servers that were written at or after a time on Nova's clock, less deleted ones.
	Changed(ctx context.Context, since time.Time) ([]inventory.Server, error)
	// ServersNamed lists every project's servers that have exactly this name.
	ServersNamed(ctx context.Context, name string) ([]inventory.Server, error)
	Group(ctx context.Context, id string) (inventory.Group, error)
	// Uptime asks a hypervisor, whose host must be up, how long ago it booted, rounded down
	// to a minute. It fails with ErrRefused where the driver cannot tell.
	Uptime(ctx context.Context, hypervisorID string) (time.Duration, error)
	// Migrations returns the records of live and cold migrations from a source whose ID is above after, newest first.
	Migrations(ctx context.Context, source string, after int64) ([]inventory.Migration, error)

	// LiveMigrate and ColdMigrate return before scheduling, with the server's task set.
	// With an empty dest Nova chooses; a named one is never forced.
	LiveMigrate(ctx context.Context, id, dest string) error
	ColdMigrate(ctx context.Context, id, dest string) error
	// ConfirmMigration ends a cold migration that has landed.
	ConfirmMigration(ctx context.Context, id string) error
	// AbortMigration asks Nova to give up a live migration.
	AbortMigration(ctx context.Context, id string, migration int64) error
}

// GroupDatabase is the server groups in Nova's API database, where alone a policy can be changed.
// Each call is one transaction, ends within a bounded time, and fails with ErrNotFound for an unknown group.
type GroupDatabase interface {
	// Read returns what the rows hold now.
	Read(ctx context.Context, id string) (inventory.GroupSpec, error)
	// Update fails with ErrRefused, and changes nothing, if the group is no longer old, or is relaxed.
	Update(ctx context.Context, id string, old, next inventory.GroupSpec) error
	// Relax turns a hard policy into its soft twin, and notes the original in the same row,
	// so that it can be restored with no record of ours. It leaves a relaxed or soft group as it is.
	Relax(ctx context.Context, id string) error
	// Restore puts back exactly what Relax found. It leaves a group that is not relaxed as it is.
	Restore(ctx context.Context, id string) error
	// Relaxed returns the originals of all relaxed groups, by ID.
	Relaxed(ctx context.Context) (map[string]inventory.GroupSpec, error)
}

// Listener receives the packets that hosts send by themselves. Its methods never block.
type Listener interface {
	// Expect says which addresses belong to each host, by Nova's names. It replaces what was said before.
	Expect(addresses map[string][]netip.Addr)
	// Take returns the latest packet of each kind from each host since it was last called.
	Take() []inventory.Packet
}

// Prober asks kernels whether they are alive.
type Prober interface {
	// Probe asks every address once and says which had answered when all had,
	// or when ctx ended. An error means that the round says nothing of any host.
	Probe(ctx context.Context, addrs []netip.Addr) ([]bool, error)
}

// Fencer is one host's fence devices, in levels. Calls are safe to make at once.
type Fencer interface {
	// Fence tries the levels in order until one reads off after an off command.
	Fence(ctx context.Context) (fence.Proof, error)
	// Read says Off only if every device of the level does, and On if any does.
	Read(ctx context.Context, level int) (fence.Power, error)
	// PowerOn undoes a fence that ended at level, retrying until a read says on.
	PowerOn(ctx context.Context, level int) error
	// Withdraw takes back whatever a fence left in place, on a host that is running.
	Withdraw(ctx context.Context) error
	// String names the devices. A change of it means other devices.
	String() string
}
