package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

const (
	// lockWait bounds how long a command waits for Nova to show its lock.
	lockWait = 30 * time.Second
	maxNote  = 255
)

func (h *host) locked() bool { return h.lock != nil && !h.lock.Ending }

func (h *host) inMaintenance() bool { return h.locked() && h.lock.Maintenance }

func (h *host) maintenanceHold() reason.Reason {
	if !h.inMaintenance() {
		return reason.Reason{}
	}
	return reason.New("maintenance", "%s is in maintenance", h.Name).Fix("run `lifeboat host release %s`", h.Name)
}

// lockTrouble says why Nova does not agree with the host's lock.
func (h *host) lockTrouble() reason.Reason {
	if h.lock == nil || h.incident != nil || h.updating.err == nil || h.lock.Service(h.flags()) == nil {
		return reason.Reason{}
	}
	return reason.New("lock-failing", "cannot change the host's service in Nova, and keeps trying: %v", h.updating.err)
}

// setLock stores a host's lock, or with nil, its end.
func setLock(b *batch, h *host, lock *maintenance.Lock) {
	write := store.Record{Kind: kindLock, Key: h.Name}
	if lock != nil {
		write = encode(kindLock, h.Name, *lock)
	}
	b.add(func() { h.lock = lock }, write)
}

// tendLocks makes Nova agree with each lock, and takes up those that only Nova remembers.
func (c *Controller) tendLocks(now time.Time) {
	var b batch
	c.locked = nil
	for _, h := range c.sorted {
		if !h.Heartbeat.Known || h.lock == nil && !h.flags().Disabled {
			continue
		}
		if h.locked() && h.reports() {
			c.locked = append(c.locked, h.Name)
		}
		if marked, ok := maintenance.Marked(h.flags()); ok && h.lock == nil {
			marked.Host, marked.At = h.Name, now.UTC()
			setLock(&b, h, &marked)
		}
		if h.lock == nil || c.dryRun || h.updating.running() {
			continue
		}
		switch change := h.lock.Service(h.flags()); {
		case change == nil && h.lock.Ending && h.updating.err == nil, change == nil && h.lock.Ending && c.observed.After(h.wrote):
			setLock(&b, h, nil)
		// Nova blocks on a silent host that it takes for alive, and a recovery may need the service.
		case change != nil && (h.incident == nil || h.incident.Back && !h.flags().ForcedDown) && (h.reports() || !h.Heartbeat.Row.Up):
			c.update(now, h, *change)
		}
	}
	_ = c.flush(&b) // it is reported as a hold, and tried again
}

// awaitLock returns once Nova agrees with a host's lock, or with the lack of one.
func (c *Controller) awaitLock(ctx context.Context, h *host) (HostStatus, error) {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(tickEvery / 5) {
		var waits reason.Reason
		row, err := ask(ctx, c, func(now time.Time) (HostStatus, error) {
			if h.lock != nil && (h.lock.Ending || h.lock.Service(h.flags()) != nil) {
				waits = cmp.Or(h.lockTrouble(), h.Verdict.Reason, reason.New("slow", "Nova has not answered"))
			}
			c.show(now, h)
			return c.hostStatus(h), nil
		})
		if err != nil || waits.IsZero() {
			return row, err
		}
		if time.Now().After(deadline) {
			return row, fmt.Errorf("the change to %s is recorded, and takes effect as soon as it can, but Nova does not show it yet: %s", h.Name, waits)
		}
	}
}

// changeLock stores the lock that decide returns for a host, unless there are blockers, and waits for Nova to show it.
func (c *Controller) changeLock(ctx context.Context, name, what, by string, decide func(time.Time, *host) (*maintenance.Lock, []reason.Reason)) (HostStatus, error) {
	h, err := ask(ctx, c, func(now time.Time) (*host, error) {
		h, err := c.find(name)
		if err != nil {
			return nil, err
		}
		lock, stop := decide(now, h)
		if stop = append(blockers(c.dryRunBlocker(), c.novaTrouble(now)), stop...); len(stop) > 0 || lock == nil {
			return h, reason.Refuse(stop...)
		}
		var b batch
		setLock(&b, h, lock)
		b.add(func() { c.log.Info(what, "host", h.Name, "by", by) })
		return h, c.flush(&b)
	})
	if err != nil {
		return HostStatus{}, err
	}
	return c.awaitLock(ctx, h)
}

// lockFor returns the host's lock, or a new one. An operator takes over one that the daemon made.
func (h *host) lockFor(now time.Time, by string) maintenance.Lock {
	if !h.locked() {
		return maintenance.Lock{Host: h.Name, By: by, At: now.UTC()}
	}
	lock := *h.lock
	if lock.By == maintenance.Daemon {
		lock.By = by
	}
	return lock
}

func lockOf(row HostStatus, err error) (maintenance.Lock, error) {
	if err == nil && row.Lock == nil {
		err = fmt.Errorf("someone has unlocked %s meanwhile", row.Name)
	}
	if err != nil {
		return maintenance.Lock{}, err
	}
	return *row.Lock, nil
}

// Lock stops Nova from sending a host new servers. It returns once Nova shows that.
func (c *Controller) Lock(ctx context.Context, name, note, by string) (maintenance.Lock, error) {
	return lockOf(c.changeLock(ctx, name, "locked", by, func(now time.Time, h *host) (*maintenance.Lock, []reason.Reason) {
		if len(note) > maxNote {
			return nil, blockers(reason.New("bad-request", "the reason for locking %s is too long", h.Name).Fix("keep it to %d bytes", maxNote))
		}
		lock := h.lockFor(now, by)
		lock.Note = cmp.Or(note, lock.Note)
		return &lock, nil
	}))
}

// Unlock ends a lock, and returns the host's row. Someone else's disable stays.
func (c *Controller) Unlock(ctx context.Context, name, by string) (HostStatus, error) {
	return c.changeLock(ctx, name, "unlocked", by, func(_ time.Time, h *host) (*maintenance.Lock, []reason.Reason) {
		if !h.locked() {
			return nil, nil
		}
		stop := blockers(h.maintenanceHold(), c.drainBlocker(h))
		if n := len(h.lock.Stopped); n > 0 && !h.inMaintenance() {
			stop = append(stop, reason.New("has-stopped", "a drain of %s stopped %s, which an unlock would forget", h.Name, reason.Count(n, "server")).
				Fix("run `lifeboat host release %s`", h.Name))
		}
		lock := *h.lock
		lock.Ending = true
		return &lock, stop
	})
}

func (c *Controller) drainBlocker(h *host) reason.Reason {
	j := c.drainOf(h.Name)
	if j == nil {
		return reason.Reason{}
	}
	return reason.New("draining", "%s is being drained, at the request of %s", h.Name, j.By).Fix("wait for that, or run `lifeboat jobs cancel %s`", j.ID)
}

func (h *host) incidentBlocker() reason.Reason {
	if h.incident == nil {
		return reason.Reason{}
	}
	return reason.New("incident", "%s is being recovered (%s)", h.Name, h.incident.Phase).Fix("wait until `lifeboat status` shows that its incident has closed")
}

// Maintain puts a locked host with no running server into maintenance. A Release job ends that.
func (c *Controller) Maintain(ctx context.Context, name, by string) (maintenance.Lock, error) {
	var cloud Cloud
	var enabled bool
	h, err := ask(ctx, c, func(time.Time) (h *host, err error) {
		if h, err = c.find(name); err == nil {
			cloud, enabled = c.settings.Cloud, !h.flags().Disabled
		}
		return h, err
	})
	if err != nil {
		return maintenance.Lock{}, err
	}
	servers, unread := cloud.ServersOn(ctx, h.Name)
	return lockOf(c.changeLock(ctx, h.Name, "in maintenance", by, func(now time.Time, h *host) (*maintenance.Lock, []reason.Reason) {
		stop := blockers(c.drainBlocker(h), h.incidentBlocker(), runningBlocker(h.Name, servers))
		if !h.locked() || enabled {
			stop = append(stop, reason.New("not-locked", "%s is not locked, so it could be given servers", h.Name).Fix("run `lifeboat host lock %s`", h.Name))
		}
		if unread != nil || !h.Heartbeat.Known {
			stop = append(stop, reason.New("unknown", "cannot tell whether %s runs servers: %v", h.Name, cmp.Or(unread, errCellDown)).Fix("try again when Nova answers"))
		}
		if n := h.inbound + c.inboundJobs(h); n > 0 {
			stop = append(stop, reason.New("inbound", "%s may still land on %s", reason.Count(n, "server"), h.Name).Fix("wait for that, then drain it again"))
		}
		lock := h.lockFor(now, by)
		lock.Maintenance = true
		return &lock, stop
	}))
}

var errCellDown = errors.New("its cell does not answer")

func runningBlocker(host string, servers []inventory.Server) reason.Reason {
	var names []string
	for _, s := range servers {
		if move.Runs(s) {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 {
		return reason.Reason{}
	}
	slices.Sort(names)
	shown := strings.Join(names[:min(len(names), 5)], ", ")
	if len(names) > 5 {
		shown += ", ..."
	}
	return reason.New("has-servers", "%s runs %s: %s", host, reason.Count(len(names), "server"), shown).Fix("run `lifeboat host drain %s`", host)
}
