package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"lifeboat/internal/compute/inventory"
)

// Inventory is a real cloud, or as much of it as matters.
type Inventory struct {
	SchedulersUp int
	Hosts        []InventoryHost
	// Servers hold none of their hosts' room: Free is what is left beside them.
	Servers []InventoryServer
	Groups  []inventory.Group
}

// InventoryHost is a host with what Placement offers on it. One whose service is down is loaded as dead.
type InventoryHost struct {
	inventory.Service
	// Free is empty for a full host. Without disk, the host draws on a shared provider.
	Free   inventory.Resources
	Traits []string
}

// InventoryServer is a server with what it asks of Placement.
type InventoryServer struct {
	inventory.Server
	Resources inventory.Resources
	// Traits says of each that matters whether a host must have it, or lack it.
	Traits map[string]bool
}

type loadedServer struct {
	InventoryServer
	demand size
}

func (l *loadedServer) suits(h *host) bool {
	if l == nil {
		return true
	}
	for trait, wanted := range l.Traits {
		if slices.Contains(h.traits, trait) != wanted {
			return false
		}
	}
	return true
}

// Load returns a world in which servers and groups keep their IDs, and are found only by those.
// It knows neither storage pools nor tags, so its verdict on the third promise means nothing.
func Load(opt Options, inv Inventory) (Loaded, error) {
	w := New(opt)
	if inv.SchedulersUp == 0 {
		w.parts[Scheduler], w.schedulerBeat = Down, w.silentSince()
	}
	defer w.enter()()
	for _, h := range inv.Hosts {
		if err := w.loadHost(h); err != nil {
			return Loaded{}, err
		}
	}
	for _, s := range inv.Servers {
		if err := w.loadServer(s); err != nil {
			return Loaded{}, err
		}
	}
	for _, g := range inv.Groups {
		w.loadGroup(g)
	}
	for _, h := range inv.Hosts {
		if dead := w.hostByName[h.Host]; !h.Up {
			dead.wrecked = true
			w.powerOff(dead, "wreck")
			dead.beat = w.silentSince()
		}
	}
	return Loaded{w}, nil
}

func (w *World) silentSince() heartbeat {
	beat := w.beatingSince(w.now.Add(-longAgo))
	beat.flowing = false
	return beat
}

func (w *World) loadHost(from InventoryHost) error {
	if err := w.addHost(HostSpec{Name: from.Host, Zone: from.Zone}); err != nil {
		return err
	}
	h := w.hostByName[from.Host]
	h.forcedDown, h.disabled, h.disabledTrait, h.reason = from.ForcedDown, from.Disabled, from.Disabled, from.DisabledReason
	h.capacity, h.traits, h.classes = sizeOf(from.Free), from.Traits, slices.Collect(maps.Keys(from.Free))
	if _, own := from.Free[classDisk]; !own {
		h.capacity.disk = math.MaxInt64 / 2
	}
	return nil
}

func (w *World) loadServer(from InventoryServer) error {
	h, err := w.findHost(from.Host)
	if err != nil {
		return err
	}
	if w.serverBy[from.ID] != nil {
		return fmt.Errorf("server %q is listed twice", from.ID)
	}
	s := &server{
		spec: ServerSpec{Name: from.Name, Zone: from.PinnedZone, LockReason: from.LockReason, Flavor: Flavor{Specs: from.Flavor.Specs}},
		id:   from.ID, order: len(w.servers), loaded: &loadedServer{from, sizeOf(from.Resources)},
		state: State(from.State), task: from.Task, power: guestPower(from.Power), locked: from.Locked,
		updated: w.now.Add(-longAgo), allocations: []*host{h},
	}
	if from.Launched {
		s.launched = s.updated
	}
	s.setHost(h)
	s.define(h).power = s.power
	w.servers, w.serverBy[s.id] = append(w.servers, s), s
	return nil
}

func (w *World) loadGroup(from inventory.Group) {
	spec := from.Spec()
	g := &group{GroupSpec: GroupSpec{spec.Name, Policy(spec.Policy), spec.MaxPerHost}, id: from.ID, key: from.ID, owner: tenant}
	for _, id := range from.Members {
		if s := w.serverBy[id]; s != nil {
			s.group, g.members = g, append(g.members, s)
		}
	}
	w.groups, w.groupBy[g.id] = append(w.groups, g), g
}
