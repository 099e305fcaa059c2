package sim

import "time"

// heartbeat is a service's reports, worked out from the time when somebody
// looks, so that an idle host costs nothing.
type heartbeat struct {
	due      time.Time // the next report
	flowing  bool      // reports reach the database
	lastSeen time.Time // the last that did, or when the service was created
	written  time.Time // the row's updated_at; zero before the first write
}

func (w *World) beatingSince(last time.Time) heartbeat {
	return heartbeat{due: last.Add(w.opt.ReportInterval), flowing: true, lastSeen: last, written: last}
}

// settle accounts for the reports that have fallen due.
func (w *World) settle(b *heartbeat) {
	if b.due.After(w.now) {
		return
	}
	last := w.now.Add(-(w.now.Sub(b.due) % w.opt.ReportInterval))
	b.due = last.Add(w.opt.ReportInterval)
	if b.flowing {
		b.lastSeen, b.written = last, last
	}
}

func (w *World) setFlowing(b *heartbeat, flowing bool) {
	w.settle(b)
	b.flowing = flowing
}

func (w *World) recent(b *heartbeat) bool {
	w.settle(b)
	return w.now.Sub(b.lastSeen) <= w.opt.ServiceDownTime
}

// firstReport is when a service that starts now first reports: Nova waits 5 s.
func (w *World) firstReport() time.Time {
	return w.now.Add(min(5*time.Second, w.opt.ReportInterval/2))
}

// countsAsUp is Nova's opinion of a host.
func (w *World) countsAsUp(h *host) bool { return w.recent(&h.beat) && !h.forcedDown }
