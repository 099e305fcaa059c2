package scenario

import (
	"cmp"
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/sim"
)

const (
	// explainWithin is how long a server may be down before the daemon must say why:
	// long enough for the slowest heartbeat in any story to be missed.
	explainWithin = 100 * time.Second
	// lapse is how long it may then say nothing, as when a returned host is yet to be asked whether it rebooted.
	lapse = 30 * time.Second
)

// outage is one server's.
type outage struct{ since, unexplained time.Time }

// stranded returns the servers that are down, and that the daemon can know should run.
func (r *run) stranded() []string {
	d := r.daemon()
	return slices.DeleteFunc(r.world.Stranded(), func(name string) bool { return r.world.StartedJustBeforeBoot(name, d.unwatchedFrom, d.started) })
}

// checkExplained holds the daemon to promise 5: no server is down without a stated reason.
func (r *run) checkExplained() {
	now, down := time.Now(), map[string]*outage{}
	var overdue []string
	for _, name := range r.stranded() {
		down[name] = cmp.Or(r.down[name], &outage{since: now})
		if now.Sub(down[name].since) > explainWithin && now.Sub(r.daemon().started) > explainWithin {
			overdue = append(overdue, name)
		} else {
			down[name].unexplained = time.Time{}
		}
	}
	if r.down = down; len(overdue) == 0 {
		return
	}
	status, incidents, answered := r.opinion()
	for _, name := range overdue {
		s, _ := r.world.Server(name)
		host, m := row(status, s.Host), latestMove(incidents, s.ID)
		atWork := host.State != compute.Healthy && host.State != compute.Disabled && !host.Why.IsZero()
		stated := (m.Status == move.Left || m.Status == move.Failed) && m.Reason.Code != "still-running"
		stated = stated || slices.ContainsFunc(status.Jobs, func(j maintenance.Job) bool { return j.Kind == maintenance.Release })
		// A reboot that no witness saw shows only when Nova finds the guest gone.
		h, _ := r.world.Host(s.Host)
		unseen := h.Agent && s.State == sim.Active
		switch o := down[name]; {
		case unseen || !answered || len(status.Holds) > 0 || atWork || stated || r.forgot:
			o.unexplained = time.Time{}
		case o.unexplained.IsZero():
			o.unexplained = now
		case now.Sub(o.unexplained) > lapse:
			r.fail("promise 5: " + name + " is down, and Lifeboat does not say why")
			delete(down, name)
		}
	}
}
