// Package guests decides what to do for a guest that went down on a living host. It does no I/O.
package guests

import (
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// MaxRestarts is how often one run of crashes is answered.
	MaxRestarts = 5
	// firstWait doubles with each restart.
	firstWait = 2 * time.Second
	// startWait is how long a start may take to show, before it is sent again.
	startWait = 30 * time.Second
	maxSends  = 3
	// stableAfter is how long a guest must run for its crashes to be forgotten.
	stableAfter = time.Hour
	// recheckEvery finds that a guest which was given up has been deleted.
	recheckEvery = 10 * time.Minute
)

// Crash is the stored record of a guest that has crashed lately.
type Crash struct {
	ServerID string `json:"server_id"`
	Name     string `json:"name"`
	Host     string `json:"host"`
	// At is when its latest crash was noticed.
	At       time.Time     `json:"at"`
	Restarts int           `json:"restarts"`
	GaveUp   bool          `json:"gave_up,omitempty"`
	Why      reason.Reason `json:"why"`
	// Request is the newest in the server's actions at that crash, and Sends counts the starts sent for it.
	Request string `json:"request,omitempty"`
	Sends   int    `json:"sends,omitempty"`
	// Due is when the server is next looked at, even if Nova shows no change.
	Due time.Time `json:"due"`
}

// Down reports that the guest was not running when it was last looked at.
func (c Crash) Down() bool { return c.Why.Code != "running" }

// Reading is a fresh look at one server.
type Reading struct {
	inventory.Server
	Deleted bool
	// Actions is read only for a Doubtful server, and Runs only if that is active too.
	Actions []inventory.Action
	Runs    bool
}

// Doubtful reports that a server's guest may have gone down by itself.
func Doubtful(s inventory.Server) bool {
	gone := s.Power == inventory.GuestUnknown || s.Power == inventory.GuestShutdown || s.Power == inventory.GuestCrashed
	return s.Task == "" && s.Host != "" && (s.State == inventory.Stopped || s.State == inventory.Active && gone)
}

// latest returns the server's newest action. An old server's may have been purged.
func (r Reading) latest() inventory.Action {
	if len(r.Actions) == 0 {
		return inventory.Action{RequestID: "none"}
	}
	return r.Actions[0]
}

// Crashed reports that the guest is down, and that no user asked for that.
func (r Reading) Crashed() bool {
	switch {
	case !Doubtful(r.Server):
		return false
	case r.State == inventory.Active:
		return !r.Runs
	}
	return r.latest().Name == string(move.Stop) && !move.OwnerStopped(r.Actions)
}

// startFailed reports that the server is down because its latest start failed.
func (r Reading) startFailed() bool {
	return Doubtful(r.Server) && r.latest().Failed && r.latest().Name == string(move.Start)
}

// Decide returns a server's record, or nil if it needs none, and the request to send once that is stored.
// Wanted says that its crashes are to be answered.
func Decide(now time.Time, old *Crash, r Reading, wanted bool) (*Crash, move.Verb) {
	down := r.Crashed() || old != nil && r.startFailed()
	if r.Deleted || !wanted || old == nil && !down {
		return nil, ""
	}
	c := Crash{ServerID: r.ID}
	if old != nil {
		c = *old
	}
	c.Name, c.Host = r.Name, r.Host
	switch {
	case r.Task != "":
		c.Due = when.Later(c.Due, now.Add(firstWait))
	case r.State == inventory.Error && c.Sends > 0:
		c.giveUp(now, "its restart left it in ERROR")
	case !down:
		return c.running(now, r), ""
	case c.GaveUp && c.Request == r.latest().RequestID:
		c.Due = now.Add(recheckEvery)
	case c.Request != r.latest().RequestID:
		c.crashed(now, r)
	case now.Before(c.Due):
	case c.Sends >= maxSends:
		c.giveUp(now, "Nova does not take the request to start it")
	default:
		return &c, c.restart(now, r)
	}
	return &c, ""
}

func (c Crash) running(now time.Time, r Reading) *Crash {
	// Whoever stopped it, or started it after we had given up, has taken over.
	if r.State != inventory.Active || c.GaveUp || now.Sub(c.At) >= stableAfter {
		return nil
	}
	c.Sends, c.Due = 0, c.At.Add(stableAfter)
	c.Why = reason.New("running", "it runs again, after %s", reason.Count(c.Restarts, "restart"))
	return &c
}

func (c *Crash) crashed(now time.Time, r Reading) {
	if c.GaveUp {
		// Someone has started it since, which begins a new count.
		c.GaveUp, c.Restarts = false, 0
	}
	c.At, c.Request, c.Sends = now, r.latest().RequestID, 0
	if c.Restarts >= MaxRestarts {
		c.giveUp(now, "it went down again after "+reason.Count(c.Restarts, "restart"))
		return
	}
	wait := firstWait << c.Restarts
	c.Due, c.Why = now.Add(wait), reason.New("crashed", "its guest went down by itself; restart %d of %d comes in %s", c.Restarts+1, MaxRestarts, wait)
}

func (c *Crash) restart(now time.Time, r Reading) move.Verb {
	if c.Sends == 0 {
		c.Restarts++
	}
	c.Sends++
	c.Due, c.Why = now.Add(startWait), reason.New("restarting", "restart %d of %d", c.Restarts, MaxRestarts)
	if r.State == inventory.Active {
		return move.HardReboot
	}
	return move.Start
}

func (c *Crash) giveUp(now time.Time, cause string) {
	c.GaveUp, c.Due = true, now.Add(recheckEvery)
	c.Why = reason.New("keeps-crashing", "%s, so it is left down", cause).
		Fix("read `openstack console log show %[1]s`, mend the cause, then run `openstack server start %[1]s`", c.ServerID)
}
