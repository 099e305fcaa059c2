package compute

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

// find returns the host that an operator means.
func (c *Controller) find(name string) (*host, error) {
	if c.layout == nil {
		return nil, reason.Refuse(c.blocked)
	}
	full, problem := c.layout.names.Find(name)
	if !problem.IsZero() {
		return nil, reason.Refuse(problem)
	}
	return c.hosts[full], nil
}

// paused returns the pause that covers a host.
func (c *Controller) paused(now time.Time, h *host) reason.Reason {
	for _, key := range []string{h.Name, allHosts} {
		if p, ok := c.pauses[key]; ok && (p.Until.IsZero() || now.Before(p.Until)) {
			if key == allHosts {
				return reason.New("paused", "all hosts are paused by %s", p.By).Fix("run `lifeboat resume`")
			}
			return reason.New("paused", "paused by %s", p.By).Fix("run `lifeboat resume %s`", key)
		}
	}
	return reason.Reason{}
}

func (c *Controller) pauseKey(name string) (string, error) {
	if _, paused := c.pauses[name]; name == "" || paused {
		return cmp.Or(name, allHosts), nil
	}
	h, err := c.find(name)
	if err != nil {
		return "", err
	}
	return h.Name, nil
}

// Pause leaves a host alone, or all hosts if host is empty, for d or, if d is zero, until Resume.
func (c *Controller) Pause(ctx context.Context, host string, d time.Duration, by string) (Pause, error) {
	return ask(ctx, c, func(now time.Time) (Pause, error) {
		key, err := c.pauseKey(host)
		if err != nil {
			return Pause{}, err
		}
		p := Pause{By: by, At: now.UTC()}
		if key != allHosts {
			p.Host = key
		}
		if d > 0 {
			p.Until = p.At.Add(d)
		}
		if err := c.write(encode(kindPause, key, p)); err != nil {
			return Pause{}, fmt.Errorf("the pause was not recorded: %w", err)
		}
		c.pauses[key] = p
		c.log.Warn("paused", "host", p.Host, "by", by, "for", d)
		return p, nil
	})
}

// Resume ends the pause of a host, or the pause of all hosts if host is empty.
func (c *Controller) Resume(ctx context.Context, host, by string) error {
	_, err := ask(ctx, c, func(now time.Time) (none struct{}, _ error) {
		key, err := c.pauseKey(host)
		if err != nil {
			return none, err
		}
		if _, paused := c.pauses[key]; !paused {
			return none, c.notPaused(key)
		}
		if err := c.write(store.Record{Kind: kindPause, Key: key}); err != nil {
			return none, fmt.Errorf("the pause still holds: %w", err)
		}
		delete(c.pauses, key)
		c.log.Info("resumed", "host", host, "by", by)
		return none, nil
	})
	return err
}

// notPaused refuses a resume only when it would leave in force a pause that the operator probably meant.
func (c *Controller) notPaused(key string) error {
	_, all := c.pauses[allHosts]
	switch {
	case all:
		return reason.Refuse(reason.New("not-paused", "%s has no pause of its own, but all hosts are paused", key).Fix("run `lifeboat resume`"))
	case key == allHosts && len(c.pauses) > 0:
		return reason.Refuse(reason.New("not-paused", "only single hosts are paused").Fix("run `lifeboat resume HOST` for each that `lifeboat status` lists"))
	}
	return nil
}

// blockers collects the reasons that are set.
func blockers(reasons ...reason.Reason) (set []reason.Reason) {
	for _, r := range reasons {
		if !r.IsZero() {
			set = append(set, r)
		}
	}
	return set
}

func (c *Controller) dryRunBlocker() reason.Reason {
	if !c.dryRun {
		return reason.Reason{}
	}
	return reason.New("dry-run", "the daemon is on a dry run, and changes nothing").Fix("restart it without --dry-run")
}

// recoveryBlockers are what stops any recovery of a host, whoever asks.
func (c *Controller) recoveryBlockers(h *host) []reason.Reason {
	var unknown reason.Reason
	if h.node == nil || !h.Heartbeat.Known {
		unknown = reason.New("unknown", "Nova does not say how %s is, so its servers could not be moved", h.Name).Fix("check the database of its cell")
	}
	self := c.selfHold(h)
	self.Text = h.Name + ": " + self.Text
	return blockers(unknown, self, h.maintenanceHold())
}

// showsLife says how a host shows that it runs, if it does.
func (h *host) showsLife() string {
	switch {
	case h.Answering():
		return "it answers probes"
	case !h.Dark():
		return "nova-compute has not missed a heartbeat"
	}
	return ""
}

// ordered returns a host's open incident, or a new one.
func (c *Controller) ordered(now time.Time, h *host, by string) recovery.Incident {
	if h.incident != nil {
		return *h.incident
	}
	inc := recovery.Open(now, cmp.Or(h.Verdict.Quiet, now), h.Name, cmp.Or(h.Verdict.Reason, reason.New("operator", "%s reports a failure", by)))
	inc.LastBeat = h.Heartbeat.Row.UpdatedAt
	return inc
}

// commit records operators' changes. The next tick decides on them.
func (c *Controller) commit(now time.Time, changes ...change) error {
	if err := c.record(now, changes); err != nil {
		return unrecorded(err)
	}
	for _, ch := range changes {
		ch.host.fencing.forgive()
		ch.host.tracked = false
	}
	return nil
}

// Recover treats a host as failed, whatever the holds. One that shows life needs force.
// On an open incident it gives failed servers new attempts.
func (c *Controller) Recover(ctx context.Context, name string, force bool, by string) (recovery.Incident, error) {
	return ask(ctx, c, func(now time.Time) (inc recovery.Incident, _ error) {
		h, err := c.find(name)
		if err != nil {
			return inc, err
		}
		stop := append(c.recoveryBlockers(h), blockers(c.dryRunBlocker(), c.paused(now, h), c.blocked)...)
		if h.incident == nil || h.incident.Proof == nil {
			if life := h.showsLife(); life != "" && !force {
				stop = append(stop, reason.New("alive", "%s shows life (%s), and recovery powers it off with its guests", h.Name, life).
					Fix("add --force if that is what you want"))
			}
			if h.fencer == nil {
				stop = append(stop, reason.New("no-device", "%s has no fence device", h.Name).
					Fix("power it off yourself, then run `lifeboat host confirm-off %s`", h.Name))
			} else if h.Power.Wrong {
				stop = append(stop, detect.WrongDevice())
			}
		}
		if len(stop) > 0 {
			return inc, reason.Refuse(stop...)
		}
		inc = c.ordered(now, h, by).Ordered(now, by, force)
		return inc, c.commit(now, change{host: h, incident: inc})
	})
}

// ConfirmOff takes an operator's word as proof that a host, or every host of a
// zone or aggregate, is off. Exactly one of host and domain is set. It returns the hosts.
func (c *Controller) ConfirmOff(ctx context.Context, name, domain, by string) ([]string, error) {
	return ask(ctx, c, func(now time.Time) ([]string, error) {
		hosts, err := c.targets(name, domain)
		if err != nil {
			return nil, err
		}
		stop := blockers(c.dryRunBlocker())
		var confirmed []string
		var changes []change
		for _, h := range hosts {
			stop = append(stop, c.recoveryBlockers(h)...)
			life := h.showsLife()
			if h.Power.State == fence.On && h.Power.Trusted && h.Power.Asked.After(h.Verdict.Quiet) {
				life = cmp.Or(life, "its fence device reads on")
				h.reading.began = time.Time{}
			}
			if life != "" {
				stop = append(stop, reason.New("alive", "%s is not off: %s", h.Name, life).
					Fix("check that you have the right machine; if you have only just switched it off, try again in a moment"))
			}
			confirmed = append(confirmed, h.Name)
			changes = append(changes, change{host: h, incident: c.ordered(now, h, by).Confirmed(now, by)})
		}
		if len(stop) > 0 {
			return nil, reason.Refuse(stop...)
		}
		return confirmed, c.commit(now, changes...)
	})
}

func (c *Controller) targets(name, domain string) ([]*host, error) {
	if domain == "" || c.layout == nil {
		h, err := c.find(name)
		return []*host{h}, err
	}
	hosts := c.domain(domain)
	if len(hosts) == 0 {
		return nil, reason.Refuse(reason.New("no-such-domain", "%q is not a zone or aggregate with compute hosts", domain).
			Fix("use a name that `openstack aggregate list` shows"))
	}
	return hosts, nil
}
