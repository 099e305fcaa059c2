package sim

import (
	"slices"
	"time"
)

// The acts in this file are other people's: a tenant's on a server, an
// operator's on a host. They follow Nova's rules and return its refusals.

func (w *World) as(who actor, name string, act func(*server, caller) error) error {
	return w.onServer(name, func(s *server) error {
		if err := w.visible(s); err != nil {
			return err
		}
		return act(s, w.callerFor(who))
	})
}

// Stop stops a server.
func (w *World) Stop(server string) error { return w.as(tenant, server, w.stop) }

// Start starts a stopped server.
func (w *World) Start(server string) error { return w.as(tenant, server, w.start) }

// Pause pauses a server.
func (w *World) Pause(server string) error { return w.as(tenant, server, w.pause) }

// Delete deletes a server.
func (w *World) Delete(server string) error { return w.as(tenant, server, w.remove) }

// Lock locks or unlocks a server.
func (w *World) Lock(name string, locked bool) error {
	return w.as(tenant, name, func(s *server, by caller) error {
		w.setLock(s, by, locked)
		return nil
	})
}

// LockAsAdmin locks a server as an operator, with a reason that may be empty.
func (w *World) LockAsAdmin(name, reason string) error {
	return w.as(operator, name, func(s *server, by caller) error {
		s.spec.LockReason = reason
		w.setLock(s, by, true)
		return nil
	})
}

// ResetState sets a server's state and clears its task, as an operator.
func (w *World) ResetState(name string, state State) error {
	return w.as(operator, name, func(s *server, _ caller) error { w.save(s, state, ""); return nil })
}

// DestroyStrays removes a server's guests from every host but its own, as an operator at the hypervisor.
func (w *World) DestroyStrays(name string) error {
	return w.onServer(name, func(s *server) error {
		for _, d := range slices.Clone(s.domains) {
			if d.host != s.host {
				w.destroyGuest(s, d.host)
			}
		}
		return nil
	})
}

// LiveMigrate moves a server as an operator. With an empty dest Nova chooses.
func (w *World) LiveMigrate(name, dest string) error {
	return w.as(operator, name, func(s *server, by caller) error { return w.liveMigrate(s, dest, by) })
}

// ColdMigrate moves a server as an operator, and leaves the move unconfirmed.
func (w *World) ColdMigrate(name, dest string) error {
	return w.as(operator, name, func(s *server, by caller) error { return w.coldMigrate(s, dest, by) })
}

// SetMigration changes a server's MigrateTime and Migration, for the moves that have not begun to copy.
func (w *World) SetMigration(name string, takes time.Duration, fate Fate) error {
	return w.onServer(name, func(s *server) error {
		s.spec.MigrateTime, s.spec.Migration = takes, fate
		return nil
	})
}

// SetSpawn changes a server's SpawnTime and FailSpawn.
func (w *World) SetSpawn(name string, takes time.Duration, fail bool) error {
	return w.onServer(name, func(s *server) error {
		s.spec.SpawnTime, s.spec.FailSpawn = takes, fail
		return nil
	})
}

// asOperator does not wait for nova-compute, as the operator's own client would.
func (w *World) asOperator(name string, c serviceChange) error {
	defer w.enter()()
	h, err := w.findHost(name)
	if err != nil {
		return err
	}
	if err := w.updateService(h, c, w.callerFor(operator)); err != nil {
		return err
	}
	if c.disabled != nil && w.countsAsUp(h) && w.responsive(h) {
		h.syncTrait()
	}
	return nil
}

// Disable disables a host's service. The reason may be empty.
func (w *World) Disable(host, reason string) error {
	return w.asOperator(host, serviceChange{disabled: new(true), reason: reason})
}

// Enable enables a host's service.
func (w *World) Enable(host string) error {
	return w.asOperator(host, serviceChange{disabled: new(false)})
}

// ForceDown sets or clears a host's forced-down flag.
func (w *World) ForceDown(host string, down bool) error {
	return w.asOperator(host, serviceChange{forcedDown: &down})
}

// Rename changes a server's row and records no action, as PUT /servers/{id} does.
func (w *World) Rename(name string) error {
	return w.as(tenant, name, func(s *server, _ caller) error { s.updated = w.now; return nil })
}
