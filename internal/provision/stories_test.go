package provision

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/sim/seeded"
	"lifeboat/internal/sim/timed"
	"lifeboat/internal/when"
)

func TestRandomStories(t *testing.T) {
	seeded.Suite{Name: "provision", Seeds: 400, Tell: tell, Play: play}.Run(t)
}

func TestKeptStories(t *testing.T) { timed.Replay(t, play) }

// calls are where a kill or a freeze can lie in wait.
var calls = []string{"fit", "request", "answer", "probe", "fence", "hold", "drop"}

// tell writes a story for the nodes n1 to n3. An act befalls one of them, the lease's holder, the others or all.
func tell(r *rand.Rand) string {
	lease, nodes := timed.Pick(r, time.Second, 2*time.Second, 5*time.Second, 5*time.Second, MaxLease), []string{"n1", "n2", "n3"}[:2+r.IntN(2)]
	lines := []string{"nodes " + strings.Join(nodes, " "), fmt.Sprint("lease ", lease)}
	for _, setting := range []string{"fence_previous true", "no-nftables " + timed.Pick(r, "n1", "n2", "n1 n2 n3"), "command " + timed.Span(r, 4*time.Second).String()} {
		if r.IntN(3) == 0 {
			lines = append(lines, setting)
		}
	}
	verbs := timed.Theme(r, "kill", "kill", "freeze", "freeze", "stop", "stop", "reboot", "reload", "cut", "refuse", "deaf", "slow", "late",
		"readonly", "mount", "unplug", "unplug", "dnsmasq", "kernel", "flush", "bmc", "stranger")
	var at time.Duration
	for range 2 + r.IntN(9) {
		at += timed.Span(r, 3*lease)
		a := timed.Act{At: at, Who: timed.Pick(r, append([]string{"holder", "holder", "holder", "others", "all"}, nodes...)...), For: timed.Span(r, 8*lease), Verb: timed.Pick(r, verbs...)}
		switch a.Verb {
		case "kill", "freeze":
			a.How = timed.Pick(r, "", timed.Pick(r, calls...))
		case "slow", "late":
			a.How = timed.Span(r, 2*lease).String()
		case "stranger":
			a.Who, a.For = "all", a.For+timed.Pick(r, 0, 10*lease)
		case "reload", "flush":
			a.For = 0
		case "dnsmasq", "bmc":
			a.For += timed.Pick(r, 0, 0, 2*firstPatience)
		}
		lines = append(lines, a.String())
	}
	return strings.Join(lines, "\n") + "\n"
}

func play(story string) []string {
	l := newLAN(timed.Read(story, "nodes", "lease", "fence_previous", "no-nftables", "command"))
	l.Play(l.begin)
	l.judgeRecovery()
	l.Do(func() {
		l.over = true
		for _, b := range l.boxes {
			b.powerOff()
		}
	})
	time.Sleep(5 * time.Minute) // for what is still on its way
	return l.Failures()
}

func (l *lan) begin(a timed.Act) (end func()) {
	l.tally()
	if a.Verb == "stranger" {
		if l.strangers++; l.strangers == 1 {
			l.strangerAlone = time.Now()
		}
		return func() { l.tally(); l.strangers-- }
	}
	if !slices.Contains([]string{"n1", "n2", "n3", "holder", "others", "all"}, a.Who) {
		l.Malformed(a.String())
	}
	var ends []func()
	holder := l.lease().Node
	for _, b := range l.boxes {
		if a.Who == b.name || a.Who == "all" || a.Who == map[bool]string{true: "holder", false: "others"}[b.name == holder] {
			ends = append(ends, b.suffer(a))
		}
	}
	return func() {
		l.tally()
		for _, end := range ends {
			end()
		}
	}
}

func (b *box) suffer(a timed.Act) (end func()) {
	fault, ends, p := a.Verb, time.Now().Add(a.For), b.process
	switch a.Verb {
	case "kill", "freeze":
		if a.How != "" && !slices.Contains(calls, a.How) {
			b.Malformed(a.String())
		}
		strike := func(p *process) { p.frozenUntil = when.Later(p.frozenUntil, ends) }
		if a.Verb == "kill" {
			strike = func(p *process) { p.kill(); b.restartAt(ends) }
		}
		if a.How != "" {
			b.traps[a.How] = trap{strike, ends}
		} else if p != nil {
			strike(p)
		}
	case "stop":
		if p != nil {
			b.downUntil = when.Later(b.downUntil, ends)
			p.signal(p.cancel)
		}
	case "reboot":
		b.powerOff()
		b.restartAt(ends)
	case "reload":
		if p != nil {
			p.signal(p.reload)
		}
	case "flush":
		// Behind a gate that has shut, an address may have seconds left that its successor could not hear.
		b.excused, b.table = b.excused || b.table && !b.gateUntil.After(time.Now()), false
	case "slow", "late":
		b.delays[fault] = min(b.Duration(a.How), 2*MaxLease)
	case "cut", "refuse", "deaf", "readonly", "mount", "unplug", "dnsmasq", "kernel", "bmc":
	default:
		b.Malformed(a.String())
	}
	b.changeFault(fault, +1)
	return func() { b.changeFault(fault, -1) }
}
