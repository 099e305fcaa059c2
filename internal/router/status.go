package router

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat/internal/reason"
)

// Status is the router role's state, as the API shows it.
type Status struct {
	At       time.Time       `json:"at"`
	DryRun   bool            `json:"dry_run"`
	Sessions []SessionStatus `json:"sessions"`
	// Unlisted names sessions that a source reports and no group names.
	Unlisted []string `json:"unlisted"`
}

// SessionStatus is one group.
type SessionStatus struct {
	Name    string         `json:"name"`
	State   State          `json:"state"`
	Since   time.Time      `json:"since"`
	Source  string         `json:"source,omitempty"`
	Trouble reason.Reason  `json:"trouble,omitzero"`
	Actions []ActionStatus `json:"actions"`
}

// ActionStatus is one action of a group.
type ActionStatus struct {
	Kind   string `json:"kind"`
	Action string `json:"action"`
	Phase  Phase  `json:"phase"`
	// Here and Holder are what the cloud showed at Checked, which is zero if the last check failed.
	Here    bool          `json:"here"`
	Holder  string        `json:"holder,omitempty"`
	Checked time.Time     `json:"checked,omitzero"`
	Trouble reason.Reason `json:"trouble,omitzero"`
}

// Status returns the groups in the order of the configuration.
func (e *Engine) Status() Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	status := Status{At: time.Now().UTC(), DryRun: e.dryRun, Sessions: []SessionStatus{}, Unlisted: []string{}}
	for _, s := range e.listed {
		status.Sessions = append(status.Sessions, s.status())
	}
	for id, s := range e.sessions {
		if len(s.claims) == 0 && len(s.sources) > 0 && !s.unsaid {
			status.Unlisted = append(status.Unlisted, id.String())
		}
	}
	slices.Sort(status.Unlisted)
	return status
}

func (s *session) status() SessionStatus {
	status := SessionStatus{Name: s.id.String(), State: s.state, Since: s.since.UTC()}
	switch {
	case len(s.sources) > 0:
		status.Source = s.sources[0].Name
		if s.unsaid {
			status.Trouble = unsaid(s.id, s.sources[0])
		} else if s.state == Unknown {
			status.Trouble = reason.New("deleted", "the router has deleted this session").Fix("configure it there again, or remove the group")
		}
	case s.id.Instance != "":
		status.Trouble = reason.New("unreported", "keepalived is not reporting this instance, so nothing will move").
			Fix("start keepalived, and check this name and its vrrp_notify_fifo")
	default:
		status.Trouble = reason.New("unreported", "no router is reporting this session, so nothing will move").
			Fix("check the router's telemetry subscription, and that the interface has its long name here")
	}
	for _, c := range s.claims {
		a := ActionStatus{Kind: c.traits.Kind, Action: c.action.String(), Phase: c.phase, Trouble: c.trouble()}
		if c.seen.Err == nil {
			a.Here, a.Holder, a.Checked = c.seen.Here, c.seen.Holder, c.seenAt.UTC()
		}
		status.Actions = append(status.Actions, a)
	}
	return status
}

// unsaid has a remedy that causes no failover, which a restart of keepalived would.
func unsaid(id SessionID, keepalived *Source) reason.Reason {
	return reason.New(string(Unsaid), "keepalived runs, but Lifeboat has missed this instance's state, so nothing is moved or repaired until it changes").
		Fix("check the name; on the backup, reload keepalived; on the master, write the line `INSTANCE \"%s\" MASTER` to %s", id.Instance, keepalived.Path)
}

func (c *claim) trouble() reason.Reason {
	switch {
	case c.failure != nil:
		return reason.FromError(string(WriteFailed), c.failure)
	case c.seen.Err != nil:
		return reason.FromError(string(ReadFailed), c.seen.Err)
	case c.unshown > 0:
		return reason.New("not-shown", "the cloud accepts the move but does not show it").
			Fix("check whether the other router is master too, or something else moves it back")
	}
	return reason.Reason{}
}

// Live blocks if the engine is stuck, and is otherwise nil while it runs.
func (e *Engine) Live() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return errors.New("the router role has stopped")
	}
	return nil
}

// Ready fails while a cloud does. It does not ask for a router's stream, which
// could never arrive through a load balancer that waits for readiness.
func (e *Engine) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.claims {
		if trouble := c.trouble(); !trouble.IsZero() {
			return fmt.Errorf("router: %s: %s", c.action, trouble)
		}
		if c.seenAt.IsZero() {
			return errors.New("router: the cloud has not been read yet")
		}
	}
	return nil
}
