package detect

import (
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

// KdumpGap is how long after its last packet a crash kernel is taken to have
// finished. It sends one every 10 s, so this allows for one that is lost.
const KdumpGap = 25 * time.Second

// Packets is when a host's own messages last arrived.
type Packets struct {
	// Heartbeat is signed, and says that the kernel is alive.
	Heartbeat time.Time
	// Kdump is unsigned, and says that the kernel has crashed.
	Kdump time.Time
}

// Heartbeats says how signed heartbeat packets count.
type Heartbeats struct {
	// Timeout is how long one packet vouches for a host. Zero turns them off.
	Timeout time.Duration
	// When CliffPercent of the senders, of at least three, stop together, the
	// fault is more likely on our side. Silence then fails no host, for CliffFor.
	CliffPercent int
	CliffFor     time.Duration
}

// dumping reports that kdump packets can be believed. Anyone can send one, so
// it counts only within an outage that the other witnesses saw begin. After
// that, probes are ignored, since a crash kernel answers them.
func (h *Host) dumping(now time.Time, s signs) bool {
	if !s.overdue {
		return false
	}
	alive := when.Later(h.Heartbeat.Last(), h.Packets.Heartbeat)
	probed := s.answering || s.cut || s.networks > 0
	return now.Sub(h.Packets.Kdump) <= KdumpGap && h.Packets.Kdump.After(alive) &&
		(!probed || h.Recovering || h.darkAt.After(alive) && h.Packets.Kdump.After(h.darkFrom))
}

// Dumping reports that the host's crash kernel is writing a dump.
func (h *Host) Dumping() bool { return h.signs.dumping }

// vouchedFor returns how much longer heartbeat packets speak for a host. A new
// listener gives every host a whole timeout to be heard.
func (f *fleet) vouchedFor(h *Host) time.Duration {
	if f.policy.Heartbeats.Timeout == 0 {
		return 0
	}
	return f.policy.Heartbeats.Timeout - f.now.Sub(when.Later(h.Packets.Heartbeat, h.watchedFrom))
}

func (f *fleet) countSender(h *Host) {
	p := f.policy.Heartbeats
	if p.Timeout <= 0 {
		return
	}
	if age := f.now.Sub(h.Packets.Heartbeat); age <= p.Timeout+p.CliffFor && !h.signs.off && !h.Recovering {
		f.senders++
		// Senders are out of step, so the drop is counted before the first of them times out.
		if age > p.Timeout/2 {
			f.stopped++
		}
	}
}

func (f *fleet) cliff() reason.Reason {
	if f.senders < 3 || f.stopped < 2 || f.stopped*100 < f.senders*f.policy.Heartbeats.CliffPercent {
		return reason.Reason{}
	}
	return reason.New("heartbeat-cliff", "heartbeat packets of %d of %d hosts stopped together, so Lifeboat may be the one cut off", f.stopped, f.senders).
		Fix("check the path to Lifeboat's heartbeat port, and the key")
}
