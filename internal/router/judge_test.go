package router_test

import (
	"slices"
	"strings"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
)

const (
	// Each message or reload earns a burst of calls. Beyond that, calls for one resource keep to
	// the rate at which EC2 gives them back, and reads to its rate for reads.
	burst           = 12
	writesPerSecond = 5
	readsPerSecond  = 10
	// promptly is how soon a master whose machine has had no fault for untroubled sends its requests.
	promptly   = 5 * time.Millisecond
	untroubled = 15 * time.Second
)

// allowance is a bucket of calls.
type allowance struct {
	spent float64
	at    time.Time
}

func (a *allowance) grant(calls float64) { a.spent = max(a.spent-calls, 0) }

func (a *allowance) spend(calls, perSecond float64) bool {
	a.grant(time.Since(a.at).Seconds() * perSecond)
	a.spent, a.at = a.spent+calls, time.Now()
	return a.spent <= burst
}

// entry is what one Lifeboat has been told of one resource, and what it has sent.
type entry struct {
	due             bool // configured, and its router's last word was master
	since, lastSent time.Time
	writes          allowance
}

// review follows each change of what Lifeboat has been told.
func (b *boat) review() {
	for _, r := range resources {
		e := b.ledger[r]
		e.writes.grant(burst)
		due := slices.Contains(b.wants, r) && b.heard[r.session] == router.Master
		if due == e.due {
			continue
		}
		since := time.Now()
		if e.due, e.since = due, since; !due {
			continue
		}
		wait := promptly
		if b.adapter { // which may first have to take IPv6 addresses from two holders
			wait += 4 * oneWay
		}
		b.after(wait, func() {
			if b.boat == b && e.due && e.since.Equal(since) && e.lastSent.Before(since) && len(b.faults) == 0 && time.Since(b.troubled) > untroubled {
				b.Fail("%s is master, and has not asked for %s", b.name, r.name)
			}
		})
	}
}

// judgeWrite lets pass a request that left in the very instant of a report.
func (b *boat) judgeWrite(r *resource) {
	e := b.ledger[r]
	switch e.lastSent = time.Now(); {
	case e.due || e.since.Equal(e.lastSent):
	case slices.Contains(b.wants, r):
		b.Fail("%s asks for %s, though it is not master", b.name, r.name)
	default:
		b.Fail("%s asks for %s, which is not in its configuration", b.name, r.name)
	}
	if !e.writes.spend(b.share(), writesPerSecond) {
		b.Fail("%s floods the cloud with writes of %s", b.name, r.name)
	}
}

func (b *boat) judgeRead() {
	if !b.reads.spend(b.share(), readsPerSecond) {
		b.Fail("%s floods the cloud with reads", b.name)
	}
}

// share is the part of a call that one request is. The adapter needs up to four for a read or a write.
func (b *boat) share() float64 {
	if b.adapter {
		return 0.25
	}
	return 1
}

func (b *boat) judgeCall(call ec2test.Request) {
	if !call.IsWrite() {
		b.judgeRead()
		return
	}
	if to := call.Form.Get("NetworkInterfaceId"); (to == b.eni) == strings.HasPrefix(call.Action, "Unassign") {
		b.Fail("%s sends %s for %s", b.name, call.Action, to)
	}
	for _, id := range slices.Concat(call.List("PrivateIpAddress"), call.List("Ipv6Addresses"), call.Form["DestinationCidrBlock"], call.Form["AllocationId"]) {
		if r := find(func(r *resource) bool { return r.id == id }); r != nil {
			b.judgeWrite(r)
		} else {
			b.Fail("%s asks for %s, which nobody configured", b.name, id)
		}
	}
}

// judgeRecovery begins when the last fault has ended, and sleeps.
func (w *world) judgeRecovery() {
	for wait := time.Millisecond; wait > 0; w.Do(func() { wait = time.Until(w.landing) }) {
		time.Sleep(wait)
	}
	// The slowest retry, or a read that hangs and then one check; and reads lag before and after the write.
	time.Sleep(max(10*time.Second, 5*time.Second+w.check) + 2*w.lag + time.Second)
	w.Do(func() {
		for _, r := range w.moves {
			if master := w.master[r.session]; w.ec2.Holder(r.id) != master.eni {
				w.Fail("%s has not come to its master %s", r.name, master.name)
			}
		}
	})
	time.Sleep(w.check + w.lag)
	quiet := time.Now()
	time.Sleep(w.check + time.Second)
	w.Do(func() {
		for _, s := range w.sites {
			for _, r := range w.moves {
				if s.boat.ledger[r].lastSent.After(quiet) {
					w.Fail("%s goes on asking for %s", s.name, r.name)
				}
			}
			if err := s.boat.engine.Ready(); err != nil {
				w.Fail("%s is not ready: %v", s.name, err)
			}
			for _, i := range s.boat.engine.Incidents() {
				if i.Closed.IsZero() {
					w.Fail("%s has left a failover of %s open", s.name, i.Subject)
				}
			}
		}
	})
}
