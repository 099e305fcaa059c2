package router

import (
	"errors"
	"time"

	"lifeboat/internal/when"
)

// Phase is how far an action has come.
type Phase string

// The phases, in order.
const (
	Idle     Phase = "idle"     // the session is not master
	Writing  Phase = "writing"  // the cloud has not accepted the move
	Written  Phase = "written"  // it has, but does not show it yet
	Held     Phase = "held"     // it shows it
	Withheld Phase = "withheld" // a dry run sent nothing
)

const (
	firstRetry = 20 * time.Millisecond
	// An outage can end at any moment. A rejection seldom does.
	slowestRetry    = 2 * time.Second
	slowestRejected = 10 * time.Second
	// firstLook and settle allow for reads that lag behind writes.
	firstLook = 50 * time.Millisecond
	settle    = time.Second
	// believeReadsAfter is how many failed writes make a read the better witness: a full
	// interface refuses even an address that it already has.
	believeReadsAfter = 3
)

// followUps are the early checks after a failover. The old master's last request may land after ours.
var followUps = []time.Duration{time.Second, 3 * time.Second, 6 * time.Second}

// claim is one action of one session. Its methods are the decisions: they do no I/O, and take the time.
type claim struct {
	action  Action
	traits  Traits
	session *session

	phase     Phase
	takenAt   time.Time // when the session became master
	writeAt   time.Time // while Writing
	lookAt    time.Time // zero if the periodic check will do
	writtenAt time.Time
	latest    *call // the only one whose failure counts
	tries     int   // calls since the cloud last accepted one
	unheard   int   // of those, how many in a row are unanswered
	unshown   int   // accepted writes in a row that the cloud did not come to show
	alone     bool  // it may be what a batch was rejected for
	failure   error // of the last write
	seen      Sighting
	seenAt    time.Time
}

// take starts afresh, because the session became master.
func (c *claim) take(now time.Time) {
	c.release()
	c.takenAt = now
	c.write(now)
}

// elsewhere is false only if the last read showed it here.
func (c *claim) elsewhere() bool { return c.seen.Err != nil || !c.seen.Here }

func (c *claim) release() {
	c.phase, c.lookAt, c.latest, c.failure = Idle, time.Time{}, nil, nil
	c.tries, c.unheard, c.unshown = 0, 0, 0
}

func (c *claim) write(at time.Time) { c.phase, c.writeAt, c.lookAt = Writing, at, time.Time{} }

// sent plans the call that supersedes k if it hangs.
func (c *claim) sent(now time.Time, k *call, patience time.Duration) {
	c.latest, c.writeAt = k, now.Add(when.Doubled(patience, c.unheard, 4*patience))
	c.tries++
	c.unheard++
}

func (c *claim) accepted(now time.Time) {
	c.phase, c.writtenAt, c.lookAt = Written, now, now.Add(firstLook)
	c.latest, c.failure, c.alone, c.tries, c.unheard = nil, nil, false, 0, 0
}

// failed plans the next try after a call that carried together different actions.
func (c *claim) failed(now time.Time, err error, together int) {
	c.latest, c.failure, c.unheard = nil, err, 0
	_, limited := errors.AsType[Throttled](err)
	switch rejected := errors.Is(err, ErrRejected) || errors.Is(err, ErrNoSuchResource); {
	case limited:
		c.writeAt = now // its quota sets the pace
	case rejected && together > 1:
		c.alone, c.writeAt = true, now
	case rejected:
		c.writeAt = now.Add(when.Doubled(firstRetry, c.tries-1, slowestRejected))
	default:
		c.writeAt = now.Add(when.Doubled(firstRetry, c.tries-1, slowestRetry))
	}
}

// finding is what a read changed.
type finding int

const (
	nothingNew finding = iota
	confirmed
	taken    // it was held, and is not
	notShown // the cloud accepted a write, and time has passed without its showing
)

// sighted takes the result of a read that began at asked.
func (c *claim) sighted(now, asked time.Time, s Sighting, every time.Duration) finding {
	if c.phase != Idle && (asked.Before(c.writtenAt) || asked.Before(c.takenAt)) {
		return nothingNew
	}
	c.seen, c.seenAt = s, now
	waited := asked.Sub(c.writtenAt)
	switch here, absent := s.Err == nil && s.Here, s.Err == nil && !s.Here; {
	case here && (c.phase == Written || c.phase == Writing && c.failure != nil && c.tries >= believeReadsAfter):
		c.release()
		c.phase, c.lookAt = Held, c.followUp(asked)
		return confirmed
	case absent && c.phase == Held:
		c.write(now)
		return taken
	case absent && c.phase == Written && waited >= when.Doubled(settle, c.unshown, max(every, settle)):
		c.unshown++
		c.write(now)
		return notShown
	case c.phase == Written:
		c.lookAt = now.Add(min(max(waited/2, 2*firstLook), every))
	case c.phase == Held:
		c.lookAt = c.followUp(asked)
	}
	return nothingNew
}

func (c *claim) followUp(after time.Time) time.Time {
	for _, d := range followUps {
		if at := c.takenAt.Add(d); at.After(after) {
			return at
		}
	}
	return time.Time{}
}
