package detect

import (
	"net/netip"
	"time"

	"lifeboat/internal/reason"
)

// reach counts the living hosts that answer on a vital network, and those that no longer do.
type reach struct{ answering, lost int }

// on says how a host's addresses in a network answer. With none known to work, it says neither.
func (h *Host) on(network netip.Prefix) (answering, lost bool) {
	for _, p := range h.Probes {
		if p.Seen && network.Contains(p.Addr) {
			answering, lost = answering || !p.silent(), true
		}
	}
	return answering, lost && !answering
}

func (f *fleet) countReach(h *Host) {
	if h.Dark() || h.Parked {
		return
	}
	for i, network := range f.policy.Vital.Networks {
		if answering, lost := h.on(network); answering {
			f.reach[i].answering++
		} else if lost {
			f.reach[i].lost++
		}
	}
}

// judgeVital judges a living host that is silent on a vital network.
func (f *fleet) judgeVital(h *Host, v *Verdict) {
	since := h.cutSince
	h.cutSince = time.Time{}
	if h.Dark() || h.signs.overdue {
		return
	}
	for i, network := range f.policy.Vital.Networks {
		if _, lost := h.on(network); !lost {
			continue
		}
		v.State, v.Cut = Degraded, true
		switch others, hold := f.reach[i], f.holdOn(h); {
		case h.Parked:
			v.Reason = reason.New("vital-lost", "it is silent on vital network %s, and is left alone because an admin took it out of service", network)
		case others.lost > 1 || others.answering == 0:
			v.Reason = reason.New("vital-shared", "it is silent on vital network %s, but not alone, so nothing is moved", network).
				Fix("check that network, and Lifeboat's own path to it")
		case !hold.IsZero():
			v.Reason = reason.New("vital-held", "it alone is silent on vital network %s, and nothing is moved: %s", network, hold.Text)
		default:
			if h.cutSince = since; since.IsZero() {
				h.cutSince = f.now
			}
			f.judgeCut(h, v, network)
			return
		}
	}
}

func (f *fleet) judgeCut(h *Host, v *Verdict, network netip.Prefix) {
	lostFor := f.policy.Vital.LostFor
	if v.CutOff = f.now.Sub(h.cutSince) >= lostFor; !v.CutOff {
		v.Reason = reason.New("vital-silent", "it alone is silent on vital network %s; after %s its servers are moved", network, lostFor).Fix("check its link to that network")
		return
	}
	v.Reason = reason.New("vital-lost", "it alone has been silent on vital network %s for %s", network, lostFor).Fix("mend its link to that network")
	if h.Doomed {
		v.State, v.Quiet = Failed, h.cutSince
	}
}
