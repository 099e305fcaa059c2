package sim

import "slices"

// domain is a server's guest as one hypervisor knows it. It outlives a loss of power.
type domain struct {
	server *server
	host   *host
	power  guestPower
}

// inMemory reports that the guest could write to its disks, if only after a thaw.
func (d *domain) inMemory() bool { return d.power == guestRunning || d.power == guestPaused }

func (d *domain) runs() bool { return d.inMemory() && d.host.alive() }

func (s *server) runs() bool { return s.running() != nil }

func (s *server) running() *domain {
	if i := slices.IndexFunc(s.domains, (*domain).runs); i >= 0 {
		return s.domains[i]
	}
	return nil
}

func (s *server) domainOn(h *host) *domain {
	if i := slices.IndexFunc(s.domains, func(d *domain) bool { return d.host == h }); i >= 0 {
		return s.domains[i]
	}
	return nil
}

func (s *server) powerOn(h *host) guestPower {
	if d := s.domainOn(h); d != nil {
		return d.power
	}
	return guestMissing
}

// define finds the domain, or makes one that is shut down.
func (s *server) define(h *host) *domain {
	d := s.domainOn(h)
	if d == nil {
		d = &domain{s, h, guestShutdown}
		s.domains, h.domains = append(s.domains, d), append(h.domains, d)
	}
	return d
}

func (w *World) startGuest(s *server, h *host, cause string) {
	w.checkGuestStart(s, h)
	s.define(h).power = guestRunning
	h.cameOnEarly = false
	w.planCrash(s)
	w.log(h, "guest-start", s.spec.Name+" "+cause)
}

func (w *World) stopGuest(d *domain) {
	if d.inMemory() {
		w.log(d.host, "guest-stop", d.server.spec.Name)
	}
	d.power = guestShutdown
}

func (w *World) destroyGuest(s *server, h *host) {
	if d := s.domainOn(h); d != nil {
		s.domains, h.domains = without(s.domains, d), without(h.domains, d)
		w.log(h, "guest-destroy", s.spec.Name)
	}
}
