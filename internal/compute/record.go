package compute

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

// record stores the changes in one write. Only if that succeeds do they become the loop's state.
func (c *Controller) record(now time.Time, changes []change) error {
	var writes []store.Record
	history := c.history
	var news []change
	for _, ch := range changes {
		h, inc := ch.host, ch.incident
		if !inc.FencedAt.IsZero() && inc.Adopted.IsZero() && !slices.ContainsFunc(h.failures, inc.FencedAt.Equal) && now.Sub(inc.FencedAt) < time.Hour {
			h.failures = append(slices.Clip(h.recentFailures(now)), inc.FencedAt)
		}
		switch {
		case !inc.Closed.IsZero():
			h.recovered = now
			var more []store.Record
			more, history = archive(history, kindIncident, encode(kindHistory, inc.ID, inc))
			writes, news = append(writes, more...), append(news, ch)
		case h.stored == nil || !reflect.DeepEqual(*h.stored, inc):
			writes, news = append(writes, encode(kindIncident, inc.ID, inc)), append(news, ch)
		}
	}
	var homes batch
	for _, ch := range news {
		var before []move.Move
		if ch.host.stored != nil {
			before = ch.host.stored.Servers
		}
		c.noteLandings(&homes, now, before, ch.incident.Servers)
	}
	writes = append(writes, homes.writes...)
	memos := map[*host]memo{}
	for _, h := range c.sorted {
		if m, changed := h.newMemo(now); changed && h.node != nil {
			memos[h] = m
			writes = append(writes, encode(kindHost, h.Name, m))
		}
	}
	if len(writes) == 0 && (c.storeErr != nil || store.Fault(c.store) != nil) {
		// Something must be written to learn that the store works again, or that it no longer does.
		writes = append(writes, store.Record{Kind: kindPause, Key: "-"})
	}
	if err := c.write(writes...); err != nil {
		for _, ch := range changes {
			c.fenceUnrecorded(now, ch)
		}
		return err
	}
	c.history = history
	homes.apply()
	for h, m := range memos {
		h.memo = m
	}
	for _, ch := range news {
		c.announce(ch.host.stored, ch.incident)
	}
	for _, ch := range changes {
		h := ch.host
		h.incident, h.stored, h.unopened = &ch.incident, &ch.incident, nil
		if !ch.incident.Closed.IsZero() {
			h.incident, h.stored, h.survey, h.proofHeld, h.forcedAt = nil, nil, nil, time.Time{}, time.Time{}
			h.decision.Incident.Servers, h.decision.Incident.Steps = nil, nil // or each host would keep its last in memory
		}
	}
	return nil
}

// fenceUnrecorded does what cannot wait for the store. A fence that has lost its reason stops. A source that has
// come on under its moves is switched off again, which the stored record, with the first fence, already allows for.
func (c *Controller) fenceUnrecorded(now time.Time, ch change) {
	h, order := ch.host, ch.incident.Order
	if !h.decision.Fence {
		h.fencing.stop()
		return
	}
	if order == nil || order.By != "" || h.stored == nil || !h.stored.OffSent || move.Count(ch.incident.Servers, move.Move.InFlight) == 0 {
		return
	}
	h.incident = &ch.incident
	if h.fenceReady(now) && !h.switching.running() && c.now().Sub(now) <= actWithin {
		c.log.Warn("the host came on while its servers were moving; fencing it again, though that cannot be recorded", "host", h.Name, "code", "came-on")
		c.fence(h)
	}
}

func (c *Controller) write(records ...store.Record) error {
	if len(records) > 0 {
		c.storeErr = c.store.Write(c.ctx, records)
	}
	return c.storeErr
}

// batch is writes that belong together, and the changes to the loop's state that follow once they are stored.
type batch struct {
	writes []store.Record
	then   []func()
}

func (b *batch) add(then func(), writes ...store.Record) {
	b.writes, b.then = append(b.writes, writes...), append(b.then, then)
}

func (b *batch) apply() {
	for _, f := range b.then {
		f()
	}
}

// unrecorded is for a write that failed. One that timed out may have landed, until the next undoes it.
func unrecorded(err error) error {
	return fmt.Errorf("nothing was done, because it could not be recorded: %w; if Lifeboat restarts or another replica takes over "+
		"before the store works again, it may yet be carried out, so check `lifeboat status` then", err)
}

func (c *Controller) flush(b *batch) error {
	if err := c.write(b.writes...); err != nil {
		return unrecorded(err)
	}
	b.apply()
	return nil
}

// forget drops hosts that Nova has long stopped listing, and pauses that have run out.
func (c *Controller) forget(now time.Time) {
	for key, p := range c.pauses {
		if !p.Until.IsZero() && now.After(p.Until) && c.write(store.Record{Kind: kindPause, Key: key}) == nil {
			delete(c.pauses, key)
			c.log.Info("pause ended", "host", p.Host)
		}
	}
	if !c.unlisted {
		return
	}
	dropped := false
	for name, h := range c.hosts {
		if !h.Heartbeat.Known && h.incident == nil && c.observed.Sub(h.listed) > forgetAfter &&
			c.write(store.Record{Kind: kindHost, Key: name}, store.Record{Kind: kindLock, Key: name}, store.Record{Kind: kindPin, Key: name}) == nil {
			delete(c.hosts, name)
			dropped = true
		}
	}
	if dropped {
		c.arrange()
	}
}

// announce logs and passes on what is new in an incident.
func (c *Controller) announce(old *recovery.Incident, inc recovery.Incident) {
	if old == nil {
		old = &recovery.Incident{}
	}
	emit := func(e Event) {
		e.Incident, e.Host, e.Opened, e.Servers = inc.ID, inc.Host, inc.Opened, inc.Servers
		attrs := []slog.Attr{slog.String("host", inc.Host), slog.String("incident", inc.ID), slog.String("phase", string(e.Step.Phase))}
		if m := e.Server; m != nil {
			attrs = append(attrs, slog.String("server", m.ServerID), slog.String("name", m.Name), slog.String("status", string(m.Status)))
		}
		c.logReason(e.Step.Reason, attrs...)
		if c.notify != nil {
			c.notify(e)
		}
	}
	phase := old.Phase
	fresh := len(inc.Steps) + inc.StepsDropped - len(old.Steps) - old.StepsDropped
	steps := inc.Steps[len(inc.Steps)-min(fresh, len(inc.Steps)):]
	emitSteps := func() {
		for _, step := range steps {
			emit(Event{Step: step, Entered: step.Phase != phase})
			phase = step.Phase
		}
	}
	// Servers that came to rest are the cause of a new step; those that set off are its effect.
	before := byServer(old.Servers)
	emitServers := func(match func(move.Move) bool) {
		for _, m := range inc.Servers {
			was := before[m.ServerID]
			if match(m) && newsworthy(was, m) {
				emit(Event{Step: recovery.Step{At: c.now(), Phase: phase, Reason: m.Reason}, Server: &m, Entered: was.Status != m.Status})
			}
		}
	}
	cause := func(m move.Move) bool {
		return old.ID != "" && m.Status != move.Moving && m.Status != move.Restarting
	}
	emitServers(cause)
	emitSteps()
	emitServers(func(m move.Move) bool { return !cause(m) })
}

func byServer(moves []move.Move) map[string]move.Move {
	index := make(map[string]move.Move, len(moves))
	for _, m := range moves {
		index[m.ServerID] = m
	}
	return index
}

func newsworthy(was, m move.Move) bool {
	return (was.Status != m.Status || was.Reason.Code != m.Reason.Code) && m.Reason.Code != "queued"
}

// logReason warns when there is something for an operator to do.
func (c *Controller) logReason(r reason.Reason, attrs ...slog.Attr) {
	level := slog.LevelInfo
	attrs = append(attrs, slog.String("code", r.Code))
	if r.Remedy != "" {
		level, attrs = slog.LevelWarn, append(attrs, slog.String("remedy", r.Remedy))
	}
	c.log.LogAttrs(context.Background(), level, r.Text, attrs...)
}

func (c *Controller) logHolds(holds []reason.Reason) {
	lacks := func(list []reason.Reason, r reason.Reason) bool {
		return r.Code != "starting" && !slices.ContainsFunc(list, func(other reason.Reason) bool { return other.Code == r.Code })
	}
	for _, hold := range holds {
		if lacks(c.holds, hold) {
			c.log.Warn("fencing is held: "+hold.String(), "code", hold.Code)
		}
	}
	for _, hold := range c.holds {
		if lacks(holds, hold) {
			c.log.Info("hold cleared; silence is counted afresh", "code", hold.Code)
		}
	}
}
