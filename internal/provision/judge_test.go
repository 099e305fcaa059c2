package provision

import (
	"slices"
	"time"

	"lifeboat/internal/when"
)

// noGateWait is how much longer than its lease a node without nftables may answer.
const noGateWait = 3 * time.Second

// verdicts is what the judge remembers of the network.
type verdicts struct {
	tallied time.Time
	// landing is when the last request that is on its way will have arrived.
	landing   time.Time
	strangers int
	// strangerAlone is since when the stranger, if there is one, has had the address to itself.
	strangerAlone time.Time
	// server has served the address and DHCP without a break since serving.
	server  *box
	serving time.Time
}

// gated cuts a time short at the gate, and at the cable.
func (b *box) gated(until time.Time) time.Time {
	switch {
	case b.has("unplug"):
		return time.Time{}
	case b.table && b.gateUntil.Before(until):
		return b.gateUntil
	}
	return until
}

func (b *box) answersUntil() time.Time { return b.gated(b.addressUntil) }

func (b *box) runsUntil(kind string) time.Time {
	if b.running[kind] != nil {
		return b.keeperUntil
	}
	return time.Time{}
}

// tally judges the time since it last ran. It runs before each change, so in that time things have only run out.
func (l *lan) tally() {
	now, from := time.Now(), l.tallied
	if !now.After(from) {
		return
	}
	l.tallied = now
	var active, server *box
	for _, b := range l.boxes {
		// Without a gate, nothing but Lifeboat can take back an address that it added late, or that no probe can hear.
		if hidden := b.nftables && !b.table && b.has("unplug"); (b.overdue || hidden) && (b.process == nil || b.process.frozenUntil.After(from) || b.undroppable) {
			b.excused = true
		}
		answers, offers := b.answersUntil(), b.gated(b.runsUntil("dhcp"))
		if answers.After(from) && !b.excused && !b.heldAt.Before(b.gateUntil) {
			l.Fail("%s keeps an address that it added after its lease", b.name)
		}
		if answers.After(from) && (b.table || !b.excused) || offers.After(from) || b.runsUntil("command").After(from) {
			if active != nil {
				l.Fail("%s and %s have both been serving for %s", active.name, b.name, now.Sub(from))
			}
			active = b
		}
		if b.dirty && b.addressUntil.After(from) {
			l.strangerAlone = now
		}
		if !answers.Before(now) && !offers.Before(now) {
			server = b
		}
	}
	if server != l.server {
		l.server, l.serving = server, from
	}
}

func (p *process) judgeHold(deadline time.Time) {
	if !time.Now().Before(deadline) {
		return // it woke too late, and tally judges what comes of that
	}
	// A probe, or a release that stands in for one, may be this old.
	if stale := 3*p.settings.Lease + 2*noGateWait; p.strangers > 0 && time.Since(p.strangerAlone) > stale {
		p.Fail("%s takes the address from a stranger", p.name)
	}
	if i := slices.IndexFunc(p.boxes, func(b *box) bool { return b != p.box && b.dirty }); i >= 0 && p.settings.FencePrevious {
		p.Fail("%s takes the address, though %s has neither let go nor been powered off", p.name, p.boxes[i].name)
	}
}

func (p *process) judgeFence(target *box) {
	switch holder := p.lease().Node; {
	case target == p.box:
		p.Fail("%s powers itself off", p.name)
	case holder != p.name:
		p.Fail("%s powers %s off, though the lease is with %s", p.name, target.name, holder)
	}
}

// judgeRecovery begins when the last fault has ended, and sleeps.
func (l *lan) judgeRecovery() {
	lease := l.settings.Lease
	// A node that gave way stands back, a lease runs out, a fence is tried again, and a fenced node boots.
	var limit time.Time
	l.Do(func() {
		limit = when.Later(time.Now(), l.landing).Add(4*lease + 2*(noGateWait+fenceGrace) + retryFence + fencedFor)
	})
	for calm, done := time.Now(), false; !done; {
		time.Sleep(lease / 2)
		l.Do(func() {
			l.tally()
			if done = l.server != nil && time.Since(when.Later(l.serving, when.Later(calm, l.landing))) > 2*lease+commandGrace; done {
				return
			}
			if done = time.Now().After(limit) && (l.server == nil || l.serving.After(limit)); done {
				l.Fail("nobody serves for good, %s after the last fault", time.Since(calm))
			}
		})
	}
	l.Do(func() {
		if b := l.server; b != nil && b.process.role.Ready() != nil {
			l.Fail("%s serves, but is not ready: %v", b.name, b.process.role.Ready())
		}
	})
}
