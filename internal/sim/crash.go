package sim

import (
	"fmt"
	"time"
)

// CrashGuest ends a running guest. Options.CrashNotice later Nova stops the
// server itself, in an action with no user. A poweroff inside the guest looks the same.
func (w *World) CrashGuest(name string) error {
	return w.onGuest(name, w.crashGuest)
}

// LoseGuest makes a running guest's domain vanish. Options.CrashNotice later
// its power_state is 0, and the server stays ACTIVE.
func (w *World) LoseGuest(name string) error {
	return w.onGuest(name, func(d *domain) {
		w.crashGuest(d)
		w.destroyGuest(d.server, d.host)
	})
}

// SetCrashAfter makes a guest crash that long after each start from now on. Zero undoes it.
func (w *World) SetCrashAfter(name string, after time.Duration) error {
	return w.onServer(name, func(s *server) error {
		s.spec.CrashAfter = after
		return nil
	})
}

func (w *World) onGuest(name string, f func(*domain)) error {
	return w.onServer(name, func(s *server) error {
		d := s.running()
		if d == nil {
			return fmt.Errorf("server %q has no running guest", name)
		}
		f(d)
		return nil
	})
}

func (w *World) crashGuest(d *domain) {
	s, h := d.server, d.host
	w.log(h, "guest-crash", s.spec.Name)
	d.power, s.crashed = guestShutdown, true
	var notice func()
	notice = func() {
		if s.host == h && !w.syncServer(h, s) {
			w.step(h, powerSyncInterval, notice)
		}
	}
	w.step(h, w.opt.CrashNotice, notice)
}

// planCrash follows each start of a guest.
func (w *World) planCrash(s *server) {
	s.crashed = false
	s.boots++
	if boot := s.boots; s.spec.CrashAfter > 0 {
		w.after(s.spec.CrashAfter, func() {
			if d := s.running(); d != nil && s.boots == boot && s.spec.CrashAfter > 0 {
				w.crashGuest(d)
			}
		})
	}
}
