package detect

import (
	"slices"
	"time"

	"lifeboat/internal/reason"
)

// together is how close two hosts' probes must fall silent to suggest one cause.
const together = 5 * time.Second

// fleet is what the other hosts add to the evidence on one.
type fleet struct {
	now    time.Time
	policy Policy
	pace   time.Duration
	hold   reason.Reason
	// Sorted times at which hosts not known to be off fell silent.
	lostProbes, lostBeats []time.Time
	// cuts are the lostProbes of hosts whose heartbeats go on.
	cuts      []time.Time
	answering int
	// senders counts the hosts that lately sent heartbeat packets, and stopped those that no longer do.
	senders, stopped int
	downIn           map[*Domain]int
	reach            []reach // by vital network
}

// Assess sets each host's Verdict. It takes the holds that the caller knows of,
// and returns them with those that the evidence adds.
func Assess(now time.Time, hosts []*Host, holds []reason.Reason, p Policy) []reason.Reason {
	f := fleet{now: now, policy: p, pace: typicalPace(hosts), downIn: map[*Domain]int{}, reach: make([]reach, len(p.Vital.Networks))}
	var total, down int
	for _, h := range hosts {
		h.read(now, f.pace)
		f.add(h)
		f.countReach(h)
		// Hosts that an admin took out say nothing about the cloud's health.
		if h.Heartbeat.Known && !h.Parked && !h.Unprotected {
			total++
			if h.signs.down() {
				down++
				for _, d := range h.Domains {
					f.downIn[d]++
				}
			}
		}
	}
	for _, times := range [][]time.Time{f.lostProbes, f.lostBeats, f.cuts} {
		slices.SortFunc(times, time.Time.Compare)
	}
	const remedy = "check the message bus, the conductors and the network; if the hosts are really dead, run `lifeboat host recover HOST` for each"
	if total >= 3 && down == total {
		holds = append(holds, reason.New("all-down", "all %d hosts are silent", total).Fix(remedy))
	} else if limit := p.MaxDown.Of(total); down > limit {
		holds = append(holds, reason.New("too-many-down", "%d of %d hosts in service or in recovery are silent, and max_down allows %d", down, total, limit).Fix(remedy))
	}
	if len(holds) > 0 {
		f.hold = holds[0]
	}
	for _, h := range hosts {
		if !f.holdOn(h).IsZero() || !h.Heartbeat.Known {
			h.CountAfresh(now)
		}
		h.Verdict = f.judge(h)
		switch {
		case !h.Heartbeat.Known || h.signs.down() || h.Heartbeat.Last().IsZero():
			h.steady = time.Time{}
		case h.steady.IsZero():
			h.steady = now
		}
	}
	return holds
}

func (f *fleet) holdOn(h *Host) reason.Reason {
	switch {
	case !f.hold.IsZero():
		return f.hold
	case !h.Hold.IsZero():
		return h.Hold
	case h.Power.Wrong && !h.signs.dumping:
		return WrongDevice()
	}
	for _, d := range h.Domains {
		if f.downIn[d] > d.MaxDown {
			hold := reason.New("aggregate-limit", "aggregate %s has %s silent, and its max_failures allows %d", d.Name, reason.Count(f.downIn[d], "host"), d.MaxDown).
				Fix("if the host is really dead, run `lifeboat host recover HOST`")
			hold.Subject = d.Name
			return hold
		}
	}
	return reason.Reason{}
}

func (f *fleet) add(h *Host) {
	s := &h.signs
	f.countSender(h)
	if s.answering {
		f.answering++
	}
	if s.off || s.dumping || h.Recovering {
		return
	}
	if s.overdue && h.Heartbeat.Known {
		f.lostBeats = append(f.lostBeats, h.Heartbeat.since)
	}
	if !s.lostAt.IsZero() {
		f.lostProbes = append(f.lostProbes, s.lostAt)
		if s.cut && s.networks == 0 && !s.overdue {
			f.cuts = append(f.cuts, s.lostAt)
		}
	}
}

// typicalPace is the median of the hosts' heartbeat intervals; zero until one is known.
func typicalPace(hosts []*Host) time.Duration {
	const sample = 101
	paces := make([]time.Duration, 0, sample)
	for _, h := range hosts {
		if h.Heartbeat.pace > 0 {
			if paces = append(paces, h.Heartbeat.pace); len(paces) == sample {
				break
			}
		}
	}
	if len(paces) == 0 {
		return 0
	}
	slices.Sort(paces)
	return paces[len(paces)/2]
}

// near counts the sorted times that lie within d of t.
func near(times []time.Time, t time.Time, d time.Duration) int {
	from, _ := slices.BinarySearchFunc(times, t.Add(-d), time.Time.Compare)
	to, _ := slices.BinarySearchFunc(times, t.Add(d+1), time.Time.Compare)
	return to - from
}

// shared reports that another powered-on host fell silent with this one.
func (f *fleet) shared(h *Host) bool {
	self := 1
	if h.Recovering {
		self = 0
	}
	// Heartbeats are out of step, so one cause stops them over a whole interval.
	return !h.signs.lostAt.IsZero() && near(f.lostProbes, h.signs.lostAt, together) > self ||
		h.signs.overdue && near(f.lostBeats, h.Heartbeat.since, f.pace+together) > self
}

// isolated reports that the silence of this host's probes is probably ours.
func (f *fleet) isolated(h *Host) bool {
	return !h.signs.lostAt.IsZero() && (f.answering == 0 && len(f.lostProbes) > 1 || near(f.cuts, h.signs.lostAt, together) > 0)
}
