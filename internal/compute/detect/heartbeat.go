package detect

import (
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/when"
)

// novaDownTime is Nova's default service_down_time. It stands in for the pace
// of a forced-down host, whose state Nova no longer derives from heartbeats.
const novaDownTime = time.Minute

// Heartbeat follows one host's row in Nova's service list. It never compares
// Nova's clock with ours: a beat is a change of updated_at between two polls.
type Heartbeat struct {
	Row inventory.Service
	// Known is false before the first poll, and while the row is missing or its cell is down.
	Known bool

	polled time.Time    // when the latest poll began
	since  time.Time    // no beat has come after this
	beats  [2]time.Time // the latest two beats came after these, newest first
	stamp  time.Time    // updated_at of the latest beat, if nothing wrote the row since
	wrote  bool         // Row is the answer to our own write
	gaps   []time.Duration
	pace   time.Duration
}

// Observe takes the row from a poll that began and ended at the given times.
func (h *Heartbeat) Observe(row inventory.Service, began, ended time.Time) {
	switch {
	case row.Unknown:
		h.Known = false
		return
	case !h.Known:
		h.since, h.stamp = ended, time.Time{}
		if row.Up {
			h.stamp = row.UpdatedAt
		}
	case row.Flags != h.Row.Flags:
		// An admin's write moves updated_at too, and on a living host may hide a beat.
		if h.stamp = (time.Time{}); !h.overdue(0) {
			h.since = ended
		}
	case h.wrote && row.UpdatedAt.Sub(h.Row.UpdatedAt).Abs() <= time.Second:
		// Nova answers a write with a finer time than its database keeps.
	case !row.UpdatedAt.Equal(h.Row.UpdatedAt):
		h.learnPace(row.UpdatedAt)
		h.since, h.beats = ended, [2]time.Time{h.polled, h.beats[0]}
	}
	h.Row, h.Known, h.polled, h.wrote = row, true, began, false
}

func (h *Heartbeat) learnPace(stamp time.Time) {
	if gap := stamp.Sub(h.stamp); !h.stamp.IsZero() && gap > 0 {
		h.gaps = append(h.gaps[max(0, len(h.gaps)-2):], gap)
		// The median of three ignores one outage.
		h.pace = slices.Sorted(slices.Values(h.gaps))[len(h.gaps)/2]
	}
	h.stamp = stamp
}

// Last returns a time after which the latest beat came; zero if none was seen.
func (h *Heartbeat) Last() time.Time { return h.beats[0] }

// Asked returns when the poll that gave Row began.
func (h *Heartbeat) Asked() time.Time { return h.polled }

// silence is how long polls have shown no beat, counted from no earlier than from.
func (h *Heartbeat) silence(from time.Time) time.Duration {
	return h.polled.Sub(when.Later(h.since, from))
}

// overdue reports a missed beat. The pace is measured, because large clouds
// report far less often than Nova's default of 10 s.
func (h *Heartbeat) overdue(cloudPace time.Duration) bool {
	silence, pace := h.silence(time.Time{}), max(h.pace, cloudPace)
	saysDown := !h.Row.Up && !h.Row.ForcedDown
	switch {
	case saysDown && (h.Last().IsZero() || silence > novaDownTime):
		return true
	case pace == 0:
		return !h.Row.Up && silence > novaDownTime
	}
	// Nova keeps whole seconds, and a poll can be a second late.
	return silence > max(pace*3/2, pace+2*time.Second)
}
