package compute

import (
	"context"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

func running(servers []inventory.Server) (n int) {
	for _, s := range servers {
		if s.State != inventory.Stopped && s.Power != inventory.GuestShutdown {
			n++
		}
	}
	return n
}

// powerJob is an operator's power command, which runs off the loop.
type powerJob struct {
	host   *host
	fencer Fencer
	cloud  Cloud
	level  int
}

// Power reads or switches a host's supply and returns what it then reads, which
// can take minutes. Switching off a host with running servers needs force.
func (c *Controller) Power(ctx context.Context, name string, req PowerRequest, force bool, by string) (fence.Power, error) {
	job, err := ask(ctx, c, func(time.Time) (powerJob, error) {
		job, err := c.powerJob(name, req)
		if h := job.host; err == nil && req == PowerTrust {
			h.Power, h.feed, h.reading.began = detect.Power{}, detect.Power{}, time.Time{}
			c.log.Warn("an operator trusts the fence device again", "host", h.Name, "by", by)
		}
		return job, err
	})
	switch {
	case err != nil:
		return fence.Unknown, err
	case req == PowerStatus || req == PowerTrust:
		return job.fencer.Read(ctx, job.level)
	case req == PowerOff && !force:
		if err := job.checkEmpty(ctx); err != nil {
			return fence.Unknown, err
		}
	}
	// Checked again, in the same turn of the loop that freezes the host's recovery.
	job, err = ask(context.WithoutCancel(ctx), c, func(now time.Time) (powerJob, error) { return c.beginPower(now, name, req, by) })
	if err != nil {
		return fence.Unknown, err
	}
	state := fence.On
	if req == PowerOff {
		state = fence.Off
		_, err = job.fencer.Fence(ctx)
	} else {
		err = job.fencer.PowerOn(ctx, job.level)
	}
	if err != nil {
		state = fence.Unknown
	}
	_, _ = ask(context.WithoutCancel(ctx), c, func(now time.Time) (struct{}, error) {
		h := job.host
		h.manual--
		if err == nil {
			h.sawPower(state, now)
		} else if req == PowerOn && h.incident != nil && h.incident.Phase == recovery.Rejoining {
			// The wish stands, so the failure is reported and the loop tries again.
			inc := *h.incident
			inc.PowerOwed, h.incident, h.switching.err = true, &inc, err
		}
		return struct{}{}, nil
	})
	return state, err
}

func (c *Controller) powerJob(name string, req PowerRequest) (powerJob, error) {
	h, err := c.find(name)
	if err != nil {
		return powerJob{}, err
	}
	var stop []reason.Reason
	if h.fencer == nil {
		stop = append(stop, reason.New("no-device", "%s has no fence device", h.Name).Fix("add it under fencing, and reload"))
	}
	switch req {
	case PowerStatus, PowerTrust:
	case PowerOff:
		stop = append(stop, blockers(c.dryRunBlocker(), c.selfHold(h))...)
	case PowerOn:
		stop = append(stop, blockers(c.dryRunBlocker())...)
		if n := move.Count(h.moves(), move.Move.InFlight); n > 0 {
			stop = append(stop, reason.New("moving", "Nova is evacuating %s from %s, which its cleanup would destroy if it booted", reason.Count(n, "server"), h.Name).
				Fix("wait until `lifeboat status` shows that they have moved"))
		}
	default:
		stop = append(stop, reason.New("bad-request", "%q is not a power request", req).Fix("use status, on, off or trust"))
	}
	if req != PowerStatus && req != PowerTrust && h.Power.Wrong {
		stop = append(stop, detect.WrongDevice())
	}
	level, _ := h.level()
	return powerJob{host: h, fencer: h.fencer, cloud: c.settings.Cloud, level: level}, reason.Refuse(stop...)
}

func (j powerJob) checkEmpty(ctx context.Context) error {
	servers, err := j.cloud.ServersOn(ctx, j.host.Name)
	if err != nil {
		return reason.Refuse(reason.New("unknown", "cannot tell whether %s runs servers: %v", j.host.Name, err).Fix("add --force to power it off anyway"))
	}
	if n := running(servers); n > 0 {
		return reason.Refuse(reason.New("has-servers", "%s runs %s", j.host.Name, reason.Count(n, "server")).
			Fix("move them first, or add --force; unless the host is paused, Lifeboat then recovers it as after any power loss"))
	}
	return nil
}

func (c *Controller) beginPower(now time.Time, name string, req PowerRequest, by string) (powerJob, error) {
	job, err := c.powerJob(name, req)
	if err != nil {
		return job, err
	}
	h := job.host
	if inc := h.incident; inc != nil && req == PowerOn && inc.Phase != recovery.Suspect {
		if err := c.commit(now, change{host: h, incident: inc.Released(now, by)}); err != nil {
			return job, err
		}
	}
	h.manual++
	c.log.Warn("switching power for an operator", "host", h.Name, "to", string(req), "by", by)
	return job, nil
}
