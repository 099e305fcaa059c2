package compute

import (
	"context"
	"errors"
	"hash/fnv"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
)

const (
	probeEvery   = 500 * time.Millisecond
	probeTimeout = 450 * time.Millisecond
	// probeStretch bounds how many times as long a round may take after others have failed. A busy machine
	// that cannot ask a large cloud in time then notices a failure later, and not never.
	probeStretch = 3
	// dueSoon is when the loop starts to get ready for a verdict.
	dueSoon = 2 * time.Second
	// idleReads bounds the routine BMC reads that run at once.
	idleReads = 32
	// idleReadRate bounds those begun in a second. Unbounded, a large cloud's handshakes at a start take the CPU that probes need.
	idleReadRate = 400
)

// pollServices reads every heartbeat in one request, paced by what that costs Nova.
func (c *Controller) pollServices(now time.Time) {
	t := &c.polling
	pause := max(time.Second, 4*t.usual())
	switch {
	case t.err != nil:
		pause = t.cost() + time.Second
	case c.urgent:
		pause = max(tickEvery, t.cost())
	}
	if !t.due(now, pause) {
		return
	}
	launch(c, t, c.settings.Cloud.Services, func(list inventory.Services, err error) {
		if err == nil {
			c.observeServices(list, t.began, t.ended)
		}
		if c.polled != nil {
			c.polled(t.cost(), err)
		}
	})
}

func (c *Controller) observeServices(list inventory.Services, began, ended time.Time) {
	changed := c.observed.IsZero()
	c.observed, c.pollCost, c.schedulersUp = ended, ended.Sub(began), list.SchedulersUp
	for _, row := range list.Compute {
		h := c.hosts[row.Host]
		if h == nil {
			h, changed = c.addHost(row.Host), true
			c.remap = c.topology != nil
		}
		h.listed = ended
		// A poll that overlapped our own update may show the row from before it.
		if !h.updating.running() && !began.Before(h.wrote) {
			h.Heartbeat.Observe(row, began, ended)
		}
	}
	c.unlisted = false
	for _, h := range c.hosts {
		if h.listed.IsZero() {
			h.listed = began.Add(-1)
		}
		if !h.listed.Equal(ended) {
			h.Heartbeat.Known, c.unlisted = false, true
		}
	}
	if changed {
		c.arrange()
	}
}

func (c *Controller) probe(now time.Time) {
	t, prober := &c.probing, c.settings.Prober
	if prober == nil || !t.due(now, probeEvery) {
		return
	}
	probes, addrs := c.probes, c.probed
	if len(addrs) == 0 {
		t.forgive()
		return
	}
	timeout := probeTimeout * time.Duration(min(1+t.failures, probeStretch))
	launch(c, t, func(ctx context.Context) ([]bool, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return prober.Probe(ctx, addrs)
	}, func(answered []bool, err error) {
		if err != nil {
			return
		}
		c.noNews = true
		for i, p := range probes {
			c.noNews = c.noNews && answered[i] && p.Answers()
			p.Observe(answered[i], t.began, t.ended)
		}
	})
}

func (c *Controller) takePackets() {
	if c.settings.Listener == nil || c.layout == nil {
		return
	}
	for _, p := range c.settings.Listener.Take() {
		name, problem := c.layout.names.Find(p.Host)
		switch {
		case !problem.IsZero():
			c.log.Debug("dropped a packet: " + problem.Text)
		case p.Kdump:
			c.hosts[name].Packets.Kdump = p.At
		default:
			c.hosts[name].Packets.Heartbeat = p.At
		}
	}
}

// readPause says how long after one read of a host's power the next is due, and whether it is routine.
func (h *host) readPause(now time.Time) (pause time.Duration, routine bool) {
	_, power := h.level()
	inc := h.incident
	switch {
	case errors.Is(h.reading.err, fence.ErrLogin):
		// Repeated bad passwords can lock the account.
		return 5 * time.Minute, true
	case power.Wrong:
		return 15 * time.Second, false
	case power.Doubted():
		return time.Second, false
	case inc != nil && inc.Proof != nil && inc.Proof.ByDevice():
		if move.Count(inc.Servers, move.Is(move.Moving))+move.Count(inc.Servers, move.Is(move.Queued)) > 0 {
			return time.Second, false
		}
		return 5 * time.Second, false
	case inc != nil && inc.Phase == recovery.Suspect && h.Verdict.Off && h.Verdict.State == detect.Failed:
		return 3 * time.Second, false
	case !h.Verdict.Quiet.IsZero():
		return min(max(now.Sub(h.Verdict.Quiet)/4, time.Second), time.Minute), false
	case power.State != fence.On:
		return 30 * time.Second, true
	}
	return 3*time.Minute + h.jitter, true
}

// jitter spreads routine reads over a minute.
func jitter(name string) time.Duration {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(name))
	return time.Duration(sum.Sum32()%60_000) * time.Millisecond
}

func (c *Controller) readPower(now time.Time, h *host) {
	if h.fencer == nil || h.node == nil || h.fencing.running() || h.switching.running() {
		return
	}
	pause, routine := h.readPause(now)
	if !h.reading.due(now, pause) || routine && c.routineReads >= idleReads {
		return
	}
	if routine {
		if c.clock == nil && !c.readRate.AllowN(now, 1) {
			return
		}
		c.routineReads++
	}
	fencer, t := h.fencer, &h.reading
	level, power := h.level()
	launch(c, t, func(ctx context.Context) (fence.Power, error) {
		if routine {
			defer c.post(func() {
				c.noNews = c.routineReads < idleReads // or another read waits for the turn
				c.routineReads--
			})
		}
		return fencer.Read(ctx, level)
	}, func(state fence.Power, err error) {
		c.noNews = routine && state == fence.On && power.State == fence.On && h.incident == nil
		power.Observe(state, err, t.began, t.ended)
		// Servers are moving on this device's word, so it gets no benefit of the doubt.
		if power.Wrong && h.incident != nil && h.incident.Proof != nil && h.incident.Proof.ByDevice() {
			h.Power.Wrong, h.Power.Condemned = true, true
		}
	})
}
