package sim

import (
	"context"
	"fmt"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
)

// Loaded is a world made by Load. It answers the controller's large and frequent calls
// directly, as the adapter would: over HTTP, each list of 5,000 hosts would take longer than all the rest.
type Loaded struct{ World *World }

// Services returns Nova's service list.
func (l Loaded) Services(context.Context) (inventory.Services, error) {
	w := l.World
	defer w.enter()()
	return inventory.Services{SchedulersUp: pick(w.recent(&w.schedulerBeat), 1, 0), Compute: mapped(w.hosts, func(h *host) inventory.Service {
		row := inventory.Service{ID: h.serviceID, Host: h.name(), Zone: h.spec.Zone, Up: w.countsAsUp(h),
			Flags: inventory.Flags{ForcedDown: h.forcedDown, Disabled: h.disabled, DisabledReason: h.reason}}
		row.UpdatedAt = h.beat.written.Truncate(time.Second) // countsAsUp has brought it up to date
		return row
	})}, nil
}

// Hypervisors lists the compute nodes, with no addresses.
func (l Loaded) Hypervisors(context.Context) ([]inventory.Hypervisor, error) {
	defer l.World.enter()()
	return mapped(l.World.hosts, func(h *host) inventory.Hypervisor {
		return inventory.Hypervisor{ID: h.nodeID, Name: h.node(), Host: h.name()}
	}), nil
}

// Providers leaves out nodes with no free memory.
func (l Loaded) Providers(context.Context) ([]inventory.Provider, error) {
	defer l.World.enter()()
	providers := make([]inventory.Provider, 0, len(l.World.hosts))
	for _, h := range l.World.hosts {
		free := h.free()
		if free.ram <= 0 {
			continue
		}
		if h.summary == nil {
			h.summary = &inventory.Provider{ID: h.nodeID, Traits: h.traits, Free: make(inventory.Resources, len(h.classes))}
			for _, class := range h.classes {
				h.summary.Free[class] = free.of(class)
			}
		}
		providers = append(providers, *h.summary)
	}
	return providers, nil
}

func (s *server) row() inventory.Server {
	row := s.loaded.Server
	row.Host, row.State, row.Task, row.Power = s.host.name(), inventory.State(s.state), s.task, inventory.GuestPower(s.power)
	row.Locked, row.UpdatedAt = s.locked, s.updated.Truncate(time.Second)
	return row
}

// ServersOn lists the servers that were loaded, and that Nova now has on a host.
func (l Loaded) ServersOn(_ context.Context, name string) (rows []inventory.Server, err error) {
	err = l.World.onHost(name, func(h *host) { rows = mapped(h.servers, (*server).row) })
	return rows, err
}

// Changed lists the servers that were written at or after a time.
func (l Loaded) Changed(_ context.Context, since time.Time) (rows []inventory.Server, _ error) {
	defer l.World.enter()()
	for _, s := range l.World.servers {
		if !s.updated.Before(since) {
			rows = append(rows, s.row())
		}
	}
	return rows, nil
}

// Server fails with ErrNotFound for one that was not loaded.
func (l Loaded) Server(_ context.Context, id string) (inventory.Server, error) {
	defer l.World.enter()()
	s := l.World.serverBy[id]
	if s == nil {
		return inventory.Server{}, fmt.Errorf("server %s: %w", id, inventory.ErrNotFound)
	}
	return s.row(), nil
}

// Evacuate keeps the server's state. Requests of one instant are scheduled by their turn, whichever goroutine came first.
func (l Loaded) Evacuate(id, dest string, turn int) error {
	w := l.World
	return w.onServer(id, func(s *server) error {
		w.now = w.now.Add(time.Duration(turn))
		if err := w.evacuate(s, evacuation{named: w.hostByName[dest]}, w.callerFor(controller)); err != nil {
			return fmt.Errorf("%w: %w", err, inventory.ErrRefused)
		}
		return nil
	})
}

// Power reads a host's supply.
func (l Loaded) Power(name string) (state fence.Power, err error) {
	err = l.World.onHost(name, func(h *host) { state = pick(h.powered, fence.On, fence.Off) })
	return state, err
}

// Switch turns a host's supply on or off.
func (l Loaded) Switch(name string, on bool) error {
	d, err := l.World.device(kindBMC, name)
	if err == nil {
		d.SetPower(on)
	}
	return err
}
