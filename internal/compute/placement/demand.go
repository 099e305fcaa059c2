package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"lifeboat/internal/compute/inventory"
)

// The resource classes that every server uses.
const (
	vcpu   = "VCPU"
	pcpu   = "PCPU"
	memory = "MEMORY_MB"
	disk   = "DISK_GB"
)

// Need is what a server asks of a host.
type Need struct {
	Resources inventory.Resources
	// Traits maps each trait that matters to whether the host must have it, or lack it.
	Traits map[string]bool
	// Zone is Nova's pin.
	Zone string
	// Group applies a hard group's policy, as Nova's scheduler does. Nil allows all.
	Group func(host string) bool
	// Within is a rule that Nova does not know, so it takes a named destination. Nil allows all.
	Within func(host string) bool
	// Target is named as the destination if the server fits there.
	Target string
	// Only, if set, is the one host allowed. Not is the host that it is leaving.
	Only, Not string
	// Named asks for a destination even where Nova could choose.
	Named bool
	// Home is its fault domain, which it leaves only for want of room, and if Strict, never.
	Home   string
	Strict bool
	// Unbound leaves the choice to Nova even if there is room at Home.
	Unbound bool
	// Near is the zone, and Kind the aggregates, preferred when a destination is named.
	// Nova's filters are likely to pass a host like the one that the server is on.
	Near, Kind string
	// Crowd counts the members of its group on each host. The least crowded is named.
	Crowd map[string]int
	// Tried are hosts on which the server has failed. They are named last.
	Tried []string
}

// NeedOf reads a server's flavor the way Nova does when it asks Placement.
func NeedOf(s inventory.Server) Need {
	f := s.Flavor
	n := Need{Zone: s.PinnedZone, Resources: inventory.Resources{
		memory: f.RAMMiB,
		disk:   f.EphemeralGB + (f.SwapMiB+1023)/1024,
	}}
	if s.ImageID != "" {
		n.Resources[disk] += f.RootGiB
	}
	if f.Specs["hw:cpu_policy"] == "dedicated" || f.Specs["resources:"+pcpu] != "" {
		n.Resources[pcpu] = f.VCPUs
	} else {
		n.Resources[vcpu] = f.VCPUs
	}
	for key, value := range f.Specs {
		if class, ok := strings.CutPrefix(key, "resources:"); ok {
			if amount, err := strconv.ParseInt(value, 10, 64); err == nil {
				n.Resources[class] = amount
			}
		} else if trait, ok := strings.CutPrefix(key, "trait:"); ok {
			if n.Traits == nil {
				n.Traits = map[string]bool{}
			}
			n.Traits[trait] = value == "required"
		}
	}
	return n
}

// With returns what the server and another ask of one host.
func (n Need) With(other Need) Need {
	resources, traits := maps.Clone(n.Resources), map[string]bool{}
	for class, amount := range other.Resources {
		resources[class] += amount
	}
	maps.Copy(traits, n.Traits)
	maps.Copy(traits, other.Traits)
	n.Resources, n.Traits, n.Zone = resources, traits, cmp.Or(n.Zone, other.Zone)
	if n.Within == nil {
		n.Within = other.Within
	}
	return n
}

// classOn returns the class that a host would charge for one that is asked.
// Where Nova might find a way, the estimate must too, or a server that could
// move would wait for ever: an image can ask for pinned CPUs, old hosts count
// those as VCPU, and disk can come from a shared provider.
func classOn(free inventory.Resources, class string) (charged string, counted bool) {
	if _, ok := free[class]; ok {
		return class, true
	}
	switch class {
	case vcpu:
		return pcpu, true
	case pcpu:
		return vcpu, true
	}
	return class, class != disk
}

// size is resources as a list, which is quicker than a map to set against thousands of hosts.
type size []amount

type amount struct {
	class  string
	column int // in columns, or -1
	n      int64
}

// columns are the classes that Host.Index copies.
var columns = [...]string{memory, vcpu, pcpu, disk}

// Index makes the host quicker to look at. Free must not change afterwards.
func (h *Host) Index() {
	if h.indexed = h.Free != nil; h.indexed {
		for i, class := range columns {
			h.index[i] = has(h.Free, class)
		}
	}
}

// has returns how much of a class can be asked for. With no estimate, there is no limit.
func has(free inventory.Resources, class string) int64 {
	if n, listed := free[class]; listed {
		return n
	}
	if charged, counted := classOn(free, class); counted && free != nil {
		return free[charged]
	}
	return math.MaxInt64
}

func (h *Host) freeMemory() int64 {
	if h.indexed {
		return h.index[0]
	}
	return h.Free[memory]
}

func sizeOf(resources inventory.Resources) size {
	s := make(size, 0, len(resources))
	for class, n := range resources {
		if n > 0 {
			s = append(s, amount{class, slices.Index(columns[:], class), n})
		}
	}
	return s
}

// slots says how many servers of the size fit on a host, up to most.
func (s size) slots(h *Host, most int) int {
	n := int64(most)
	for _, a := range s {
		var free int64
		if h.indexed && a.column >= 0 {
			free = h.index[a.column]
		} else {
			free = has(h.Free, a.class)
		}
		if free < a.n {
			return 0
		} else if n > 1 {
			n = min(n, free/a.n)
		}
	}
	return int(n)
}
