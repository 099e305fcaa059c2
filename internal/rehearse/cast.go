package rehearse

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/snapshot"
)

// cast is the part of a snapshot that one failure involves.
type cast struct {
	*snapshot.Snapshot
	names compute.Names
	// nodes has the hosts that Lifeboat watches, and services the rows of all.
	nodes    map[string]inventory.Hypervisor
	services map[string]inventory.Service
	// failed is sorted.
	failed []string
	// victims are the servers of the failed hosts, and groups those that they are in.
	victims []inventory.Server
	groups  []inventory.Group
}

func newCast(s *snapshot.Snapshot, r Request) (*cast, error) {
	c := &cast{Snapshot: s, nodes: make(map[string]inventory.Hypervisor, len(s.Hypervisors)), services: make(map[string]inventory.Service, len(s.Services.Compute))}
	for _, row := range s.Services.Compute {
		c.services[row.Host] = row
	}
	for _, node := range s.Hypervisors {
		if row, listed := c.services[node.Host]; node.Ironic {
			delete(c.services, node.Host)
		} else if listed && !row.Unknown {
			c.nodes[node.Host] = node
		}
	}
	c.names = compute.NewNames(slices.Collect(maps.Keys(c.services)))
	if err := c.choose(r); err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, server := range s.Servers {
		if c.fails(server.Host) {
			c.victims, ids[server.ID] = append(c.victims, server), true
		}
	}
	for _, g := range s.Groups {
		if slices.ContainsFunc(g.Members, func(id string) bool { return ids[id] }) {
			c.groups = append(c.groups, g)
		}
	}
	return c, nil
}

func (c *cast) fails(host string) bool {
	_, found := slices.BinarySearch(c.failed, host)
	return found
}

func (c *cast) choose(r Request) error {
	var stop []reason.Reason
	for _, name := range r.Hosts {
		host, problem := c.names.Find(name)
		if _, watched := c.nodes[host]; problem.IsZero() && !watched {
			problem = reason.New("unknown", "Nova shows no hypervisor for %s, or its cell does not answer, so it is not watched", host).
				Fix("check the database of its cell, and nova-compute on the host")
		}
		if problem.IsZero() {
			c.failed = append(c.failed, host)
		} else if !slices.Contains(stop, problem) {
			stop = append(stop, problem)
		}
	}
	if r.Domain != "" {
		c.failed = append(c.failed, c.domain(r.Domain)...)
	}
	if len(c.failed)+len(stop) == 0 {
		stop = append(stop, reason.New("no-such-domain", "%q is not a fault domain, zone or aggregate with compute hosts", r.Domain).
			Fix("use a name that `openstack aggregate list` shows"))
	}
	slices.Sort(c.failed)
	c.failed = slices.Compact(c.failed)
	return reason.Refuse(stop...)
}

func (c *cast) domain(name string) (hosts []string) {
	for _, a := range c.Aggregates {
		if strings.EqualFold(a.Name, name) || strings.EqualFold(marks.FaultDomain(a), name) {
			hosts = append(hosts, a.Hosts...)
		}
	}
	for host, row := range c.services {
		if strings.EqualFold(row.Zone, name) {
			hosts = append(hosts, host)
		}
	}
	return slices.DeleteFunc(hosts, func(host string) bool { return c.nodes[host].Host == "" })
}

// inventory leaves out the servers that matter only as used room.
func (c *cast) inventory(dialect marks.Dialect) sim.Inventory {
	providers := make(map[string]inventory.Provider, len(c.Providers))
	pinning := false
	for _, p := range c.Providers {
		providers[p.ID], pinning = p, pinning || has(p.Free, pinnedCPU)
	}
	inv := sim.Inventory{SchedulersUp: c.Services.SchedulersUp, Groups: c.groups}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		row, p := c.services[name], providers[c.nodes[name].ID]
		// A host that is down already is rehearsed from the start.
		if c.fails(name) && !row.Up {
			if row.Up, row.ForcedDown = true, false; dialect.Read(row.Flags).Stage != marks.None {
				row.Flags = inventory.Flags{}
			}
		}
		inv.Hosts = append(inv.Hosts, sim.InventoryHost{Service: row, Free: p.Free, Traits: p.Traits})
	}
	members := map[string]bool{}
	for _, g := range c.groups {
		for _, id := range g.Members {
			members[id] = true
		}
	}
	for _, s := range c.Servers {
		if !members[s.ID] && !c.fails(s.Host) {
			continue
		}
		node, watched := c.nodes[s.Host]
		if !watched {
			continue
		}
		loaded := sim.InventoryServer{Server: s}
		// With no word from Placement, everything fits.
		if c.Unread.Providers == "" {
			need := placement.NeedOf(s)
			loaded.Resources, loaded.Traits = chargeCPUs(need.Resources, providers[node.ID].Free, pinning), need.Traits
		}
		inv.Servers = append(inv.Servers, loaded)
	}
	return inv
}

const (
	sharedCPU = "VCPU"
	pinnedCPU = "PCPU"
)

func has(free inventory.Resources, class string) bool {
	_, ok := free[class]
	return ok
}

// chargeCPUs goes by the class that the server's own host has, since the flavor does not always tell:
// an image can ask for pinned CPUs, and old hosts count those as shared. Pinning says that any host has pinned ones.
func chargeCPUs(need, own inventory.Resources, pinning bool) inventory.Resources {
	cpus := need[sharedCPU] + need[pinnedCPU]
	switch shared, pinned := has(own, sharedCPU), has(own, pinnedCPU); {
	case pinned && !shared:
		need[sharedCPU], need[pinnedCPU] = 0, cpus
	case shared && !pinned, !pinning:
		need[sharedCPU] = cpus
		delete(need, pinnedCPU)
	}
	return need
}

// daemon is empty for a snapshot that was taken without one.
func (c *cast) daemon() snapshot.Daemon { return *cmp.Or(c.Daemon, &snapshot.Daemon{}) }
