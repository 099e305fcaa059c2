package check

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// The detector is asked what it would make of a failure, so that none of its rules is repeated here.

const (
	// reportInterval is Nova's default.
	reportInterval = 10 * time.Second
	step           = 500 * time.Millisecond
)

func answering(h compute.HostOutlook) (addrs []netip.Addr) {
	for _, p := range h.Probes {
		if p.Seen && h.Answering() {
			addrs = append(addrs, p.Addr)
		}
	}
	return addrs
}

func (a *analysis) timeToDetect(h compute.HostOutlook, w Witnesses) Detect {
	addrs := answering(h)
	key := fmt.Sprint(w, h.Parked)
	if len(addrs) > 1 {
		// It matters whether they are on one network.
		for _, addr := range addrs {
			key += netip.PrefixFrom(addr, addr.BitLen()-8).Masked().String()
		}
	}
	if _, known := a.timings[key]; !known {
		trial := trial{a.Outlook.Policy.Detect, w, addrs, h.Parked}
		a.timings[key] = Detect{PowerLoss: trial.run(fence.Off), Hang: trial.run(fence.On)}
	}
	return a.timings[key]
}

// trial is a host that lives for a while, and fails just after a heartbeat.
type trial struct {
	policy    detect.Policy
	witnesses Witnesses
	addrs     []netip.Addr
	parked    bool
}

// run returns how long the verdict takes when the BMC reads a state after the failure, or zero if none comes.
func (t trial) run(after fence.Power) time.Duration {
	p := t.policy
	p.MaxDown, p.Vital = detect.Limit{N: 1}, detect.Vital{}
	h := &detect.Host{Parked: t.parked}
	for _, addr := range t.addrs {
		h.Probes = append(h.Probes, &detect.Probe{Addr: addr})
	}
	failure, hosts := time.Unix(0, 0).Add(24*time.Hour), []*detect.Host{h}
	life := (4*reportInterval + p.Heartbeats.Timeout).Truncate(step)
	for since := -life; since <= max(p.SilentFor, p.UnsureFor, p.Heartbeats.Timeout)+time.Minute; since += step {
		now, alive, power := failure.Add(since), since <= 0, after
		h.Heartbeat.Observe(inventory.Service{Up: true, UpdatedAt: failure.Add(min(since, 0)).Truncate(reportInterval)}, now, now)
		for _, probe := range h.Probes {
			probe.Observe(alive, now, now)
		}
		if alive {
			power = fence.On
		}
		if alive && t.witnesses.Packets {
			h.Packets.Heartbeat = now
		}
		// A BMC is trusted once life follows a read of on.
		if t.witnesses.BMC && (since == -life || !alive) {
			h.Power.Observe(power, nil, now, now)
		}
		if detect.Assess(now, hosts, nil, p); h.Verdict.State == detect.Failed {
			return (since + step).Round(time.Second)
		}
	}
	return 0
}

// holdOn says why nothing would be fenced if some hosts fell silent, beside those that already have.
func (a *analysis) holdOn(gone func(host string) bool) reason.Reason {
	now := a.Outlook.Env.Now
	all, hosts := make([]detect.Host, len(a.sites)), make([]*detect.Host, 0, len(a.sites))
	for i := range a.sites {
		if s := &a.sites[i]; s.Watched && s.Heartbeat.Known {
			h := &all[i]
			h.Name, h.Parked, h.Unprotected, h.Domains = s.Name, s.Parked, s.Unprotected, s.Domains
			h.Heartbeat.Observe(inventory.Service{Up: s.Reports && !gone(s.Name)}, now, now)
			hosts = append(hosts, h)
		}
	}
	if holds := detect.Assess(now, hosts, nil, a.Outlook.Policy.Detect); len(holds) > 0 {
		return reason.New(holds[0].Code, "%s", strings.Replace(holds[0].Text, " are silent", " would be silent", 1))
	}
	for _, h := range hosts {
		if why := h.Verdict.Reason; h.Verdict.State == detect.Held && gone(h.Name) {
			return reason.New(why.Code, "aggregate %s would have more silent hosts than its max_failures allows", why.Subject)
		}
	}
	return reason.Reason{}
}
