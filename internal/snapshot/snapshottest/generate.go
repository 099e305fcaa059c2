// Package snapshottest makes inventories for tests and benchmarks.
package snapshottest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/snapshot"
)

// Shape describes a cloud. Hosts and Servers are required.
type Shape struct {
	Seed           uint64
	Hosts, Servers int
	// Zones is 3 if zero. They are named az1 and so on; a host also is in a rack of 40, named rack-001 and so on.
	Zones int
	// Full is the share of all memory that is in use: 0.7 if zero. A host that would be overfull is just full.
	Full float64
}

// The images of servers with a local disk. The first has the tag.
const (
	TaggedImage = "00000000-0000-4000-a000-000000000001"
	PlainImage  = "00000000-0000-4000-a000-000000000002"
)

const tag = "evacuable"

var flavors = []inventory.Flavor{
	{Name: "small", VCPUs: 1, RAMMiB: 2048, RootGiB: 20},
	{Name: "medium", VCPUs: 2, RAMMiB: 4096, RootGiB: 40},
	{Name: "large", VCPUs: 4, RAMMiB: 8192, RootGiB: 80},
	{Name: "xlarge", VCPUs: 8, RAMMiB: 16384, RootGiB: 160},
}

var tpmSpecs = map[string]string{"hw:tpm_version": "2.0"}

// Host names the nth host, from 0.
func Host(n int) string { return fmt.Sprintf("compute-%04d", n+1) }

func id(kind, n int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", kind, n) }

// Generate returns the same healthy cloud for the same shape. Most servers run from volumes. Of the rest,
// some have a local disk, a vTPM, a pin, a priority or a hard group, and some are stopped or paused.
func Generate(shape Shape) *snapshot.Snapshot {
	shape.Zones, shape.Full = cmp.Or(shape.Zones, 3), cmp.Or(shape.Full, 0.7)
	g := generator{Shape: shape, rand: rand.New(rand.NewPCG(shape.Seed, 0))} //nolint:gosec // it must repeat
	g.s = &snapshot.Snapshot{Taken: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Tag: tag, Pins: true,
		Images: []inventory.Image{{ID: TaggedImage, Tags: []string{tag}}}}
	g.addHosts()
	for len(g.s.Servers) < shape.Servers {
		g.addServers()
	}
	slices.SortFunc(g.s.Servers, func(a, b inventory.Server) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Name, b.Name))
	})
	g.addProviders()
	return g.s
}

type generator struct {
	Shape
	rand *rand.Rand
	s    *snapshot.Snapshot
}

func (g generator) addHosts() {
	s := g.s
	s.Services.SchedulersUp = 3
	for z := range g.Zones {
		name := "az" + strconv.Itoa(z+1)
		s.Aggregates = append(s.Aggregates, inventory.Aggregate{Name: name, Zone: name})
	}
	for n := range g.Hosts {
		if n%40 == 0 {
			s.Aggregates = append(s.Aggregates, inventory.Aggregate{Name: fmt.Sprintf("rack-%03d", n/40+1), Metadata: map[string]string{"lifeboat:fault_domain": "true"}})
		}
		host, zone, rack := Host(n), &s.Aggregates[n*g.Zones/g.Hosts], &s.Aggregates[len(s.Aggregates)-1]
		zone.Hosts, rack.Hosts = append(zone.Hosts, host), append(rack.Hosts, host)
		s.Services.Compute = append(s.Services.Compute, inventory.Service{ID: id(1, n), Host: host, Zone: zone.Zone, Up: true, UpdatedAt: s.Taken})
		s.Hypervisors = append(s.Hypervisors, inventory.Hypervisor{ID: id(2, n), Name: host, Host: host, Address: fmt.Sprintf("127.1.%d.%d", n/250, n%250+1)})
	}
}

// addServers adds one server, or one group of them.
func (g generator) addServers() {
	host, roll := g.rand.IntN(g.Hosts), g.rand.IntN(100)
	if roll >= 5 {
		g.addServer(host)
		return
	}
	n := len(g.s.Groups)
	group := inventory.Group{ID: id(4, n), Name: fmt.Sprintf("group-%d", n+1), Policy: inventory.AntiAffinity, MaxPerHost: 1}
	step := 1 + g.rand.IntN(max(1, g.Hosts/4))
	if roll == 0 {
		group.Policy, step = inventory.Affinity, 0
	}
	for i := range min(2+g.rand.IntN(3), g.Hosts, g.Servers-len(g.s.Servers)) {
		group.Members = append(group.Members, g.addServer((host+i*step)%g.Hosts))
	}
	g.s.Groups = append(g.s.Groups, group)
}

func (g generator) addServer(host int) string {
	n, service := len(g.s.Servers), g.s.Services.Compute[host]
	s := inventory.Server{ID: id(3, n), Name: fmt.Sprintf("vm-%06d", n+1), Host: service.Host, State: inventory.Active, Power: inventory.GuestRunning,
		Launched: true, Volumes: 1, Flavor: flavors[min(g.rand.IntN(len(flavors)), g.rand.IntN(len(flavors)))], UpdatedAt: g.s.Taken.Add(-time.Hour)}
	switch roll := g.rand.IntN(100); {
	case roll < 4:
		s.ImageID, s.Volumes = PlainImage, 0
	case roll < 8:
		s.ImageID, s.Volumes = TaggedImage, 0
	case roll < 12:
		s.State, s.Power = inventory.Stopped, inventory.GuestShutdown
	case roll < 13:
		s.State, s.Power = inventory.Paused, inventory.GuestPaused
	case roll < 14:
		s.Flavor.Name, s.Flavor.Specs = s.Flavor.Name+".tpm", tpmSpecs
	case roll < 24:
		s.PinnedZone = service.Zone
	}
	if g.rand.IntN(5) == 0 {
		s.Metadata = map[string]string{marks.Native().Priority: strconv.Itoa(100 * (1 + g.rand.IntN(9)))}
	}
	g.s.Servers = append(g.s.Servers, s)
	return s.ID
}

// addProviders makes memory the scarce resource.
func (g generator) addProviders() {
	used, total := map[string]int64{}, int64(0)
	for _, s := range g.s.Servers {
		used[s.Host] += s.Flavor.RAMMiB
		total += s.Flavor.RAMMiB
	}
	size := int64(float64(total) / g.Full / float64(g.Hosts))
	for _, node := range g.s.Hypervisors {
		if free := size - used[node.Host]; free > 0 {
			g.s.Providers = append(g.s.Providers, inventory.Provider{ID: node.ID, Traits: []string{"COMPUTE_NODE"},
				Free: inventory.Resources{"MEMORY_MB": free, "VCPU": free / 1024, "DISK_GB": free / 50}})
		}
	}
}
