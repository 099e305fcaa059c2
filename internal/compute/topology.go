package compute

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
)

// novaPage is Nova's default max_limit.
const novaPage = 1000

// topology is the part of the cloud that changes slowly.
type topology struct {
	nodes      []inventory.Hypervisor
	nodesAt    time.Time
	aggregates []inventory.Aggregate
}

// layout is the topology joined with the settings. It is replaced, never
// changed, so that work off the loop can read it.
type layout struct {
	names      Names
	aggregates []inventory.Aggregate
	hostOf     map[string]string // by provider ID
	room       *sharedRoom
	pools      map[string][]string // by host
	tagged     map[string]bool     // the hosts of tagged aggregates
	places     map[string]move.Place
	domains    map[string]bool
	self       string // the host that runs Lifeboat, if any
	problems   []reason.Reason
}

func (c *Controller) readTopology(now time.Time) {
	t := &c.mapping
	pause := max(time.Minute, 50*t.usual())
	if c.remap || t.err != nil {
		pause = max(2*time.Second, 4*t.usual())
	}
	if !t.due(now, pause) {
		return
	}
	var top topology
	// Hypervisors come in pages, of which one is due each minute.
	if old := c.topology; old != nil && !c.remap && t.err == nil && len(old.nodes) >= novaPage &&
		now.Sub(old.nodesAt) < time.Duration(len(old.nodes)/novaPage+1)*time.Minute {
		top = *old
	}
	c.remap = false
	cloud := c.settings.Cloud
	launch(c, t, func(ctx context.Context) (topology, error) {
		g, ctx := errgroup.WithContext(ctx)
		if top.nodesAt.IsZero() {
			top.nodesAt = now
			g.Go(func() (err error) { top.nodes, err = cloud.Hypervisors(ctx); return err })
		}
		g.Go(func() (err error) { top.aggregates, err = cloud.Aggregates(ctx); return err })
		err := g.Wait()
		return top, err
	}, func(top topology, err error) {
		if err == nil {
			c.topology = &top
			c.arrange()
		}
	})
}

// arrange gives each host its node, fence device and addresses.
func (c *Controller) arrange() {
	if c.topology == nil || c.observed.IsZero() {
		return
	}
	l := &layout{aggregates: c.topology.aggregates, hostOf: map[string]string{}}
	// A host that the list leaves out keeps its node: its cell may be down.
	for _, node := range c.topology.nodes {
		if h := c.hosts[node.Host]; h != nil {
			h.node, h.ironic = &node, node.Ironic
			l.hostOf[node.ID] = node.Host
		}
	}
	c.sorted, c.evidence = c.sorted[:0], c.evidence[:0]
	var known []string
	for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
		if h := c.hosts[name]; !h.ironic {
			c.sorted, known = append(c.sorted, h), append(known, name)
			if h.node != nil {
				c.evidence = append(c.evidence, &h.Host)
			}
		}
	}
	l.names, l.room = NewNames(known), c.newSharedRoom(l.hostOf)
	fencers, problems := Assign(l.names, "fencing", c.settings.Fencers)
	extra, more := Assign(l.names, "compute.probe.addresses", c.settings.Addresses)
	senders, most := Assign(l.names, "compute.kdump.addresses", c.settings.KdumpAddresses)
	l.problems = slices.Concat(problems, more, most, l.findPools(c.settings.Policy.Move.SharedStorage))
	l.self, _ = l.names.Find(c.self.Name)
	for _, h := range c.sorted {
		h.setFencer(fencers[h.Name])
	}
	c.readAggregates(l)
	c.findPlaces(l)
	c.chooseAddresses(l, extra, senders)
	c.layout = l
}

// readAggregates applies the aggregates' tags and limits to their hosts.
func (c *Controller) readAggregates(l *layout) {
	policy := c.settings.Policy
	l.tagged = map[string]bool{}
	domains := map[string][]*detect.Domain{}
	for _, a := range l.aggregates {
		tagged := marks.Tagged(policy.Move.Tag, nil, a.Metadata)
		limit := policy.Dialect.Lookup(func(d marks.Dialect) string { return d.MaxFailures }, a.Metadata)
		var domain []*detect.Domain
		if n, err := strconv.Atoi(limit); err == nil && n >= 0 {
			domain = []*detect.Domain{{Name: a.Name, MaxDown: n}}
		} else if limit != "" {
			l.problems = append(l.problems, reason.New("bad-limit", "aggregate %s has max_failures %q, which is ignored", a.Name, limit).
				Fix("set it to a number of hosts"))
		}
		for _, host := range a.Hosts {
			l.tagged[host] = l.tagged[host] || tagged
			domains[host] = append(domains[host], domain...)
		}
	}
	for _, h := range c.sorted {
		h.Unprotected, h.Domains = policy.Move.Select.Aggregates && !l.tagged[h.Name], domains[h.Name]
	}
}

func (l *layout) findPools(shared []string) (problems []reason.Reason) {
	l.pools = map[string][]string{}
	for _, name := range shared {
		i := slices.IndexFunc(l.aggregates, func(a inventory.Aggregate) bool { return a.Name == name })
		if i >= 0 {
			for _, host := range l.aggregates[i].Hosts {
				l.pools[host] = append(l.pools[host], name)
			}
		} else if name != move.AllHosts {
			problems = append(problems, reason.New("no-such-aggregate", "shared_storage names %q, which is not an aggregate", name).
				Fix("use a name that `openstack aggregate list` shows"))
		}
	}
	return problems
}

// chooseAddresses leaves out those that several hosts share, and our own: they answer for the wrong machine.
func (c *Controller) chooseAddresses(l *layout, extra, senders map[string][]netip.Addr) {
	addrs := make(map[*host][]netip.Addr, len(c.sorted))
	users := map[netip.Addr]int{}
	for _, h := range c.sorted {
		if h.node == nil {
			continue
		}
		all := slices.Clone(extra[h.Name])
		if addr, err := netip.ParseAddr(h.node.Address); err == nil {
			all = append(all, addr.Unmap())
		}
		slices.SortFunc(all, netip.Addr.Compare)
		addrs[h] = slices.Compact(all)
		for _, addr := range addrs[h] {
			users[addr]++
		}
	}
	if c.settings.Listener != nil {
		for h, own := range addrs {
			senders[h.Name] = slices.Concat(own, senders[h.Name])
		}
		c.settings.Listener.Expect(senders)
	}
	c.probes, c.probed = nil, nil
	for _, h := range c.sorted {
		h.setAddresses(slices.DeleteFunc(addrs[h], func(addr netip.Addr) bool {
			own := c.self.Owns != nil && c.self.Owns(addr)
			if own && users[addr] == 1 && !addr.IsLoopback() && !addr.IsUnspecified() {
				l.self = h.Name
			}
			return own || users[addr] > 1 || c.settings.Prober == nil
		}))
		for _, p := range h.Probes {
			c.probes, c.probed = append(c.probes, p), append(c.probed, p.Addr)
		}
	}
}

// domain returns the hosts of a zone or aggregate.
func (c *Controller) domain(name string) []*host {
	var members []string
	for _, a := range c.layout.aggregates {
		if strings.EqualFold(a.Name, name) {
			members = append(members, a.Hosts...)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.sorted), func(h *host) bool {
		return !strings.EqualFold(h.Heartbeat.Row.Zone, name) && !slices.Contains(members, h.Name)
	})
}
