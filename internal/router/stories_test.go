package router_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/sim/seeded"
	"lifeboat/internal/sim/timed"
)

func TestRandomStories(t *testing.T) {
	seeded.Suite{Name: "router", Seeds: 400, Tell: tell, Play: play}.Run(t)
}

func TestKeptStories(t *testing.T) { timed.Replay(t, play) }

// tell writes a story for the routers r1 and r2. At its start r1 is master of the sessions s1 and s2.
func tell(r *rand.Rand) string {
	var names []string
	for _, i := range r.Perm(len(resources))[:1+r.IntN(len(resources))] {
		names = append(names, resources[i].name)
	}
	lines := []string{"moves " + strings.Join(names, " "), "check " + timed.Pick(r, "3s", "10s", "10s")}
	if r.IntN(10) == 0 { // which costs twenty times as much
		lines = append(lines, "adapter aws")
	}
	if r.IntN(2) == 0 {
		lines = append(lines, fmt.Sprint("lag ", timed.Span(r, 3*time.Second)))
	}
	verbs := timed.Theme(r, "both", "cut", "delay", "repeat", "contest", "steal", "kill", "reload", "reload",
		"fail", "reject", "throttle", "hang", "mute", "late", "slow", "dial")
	var at time.Duration
	for range 2 + r.IntN(14) {
		at += timed.Span(r, 6*time.Second)
		a := timed.Act{At: at, Who: timed.Pick(r, "r1", "r2"), For: timed.Span(r, 20*time.Second), Verb: timed.Pick(r, "master", timed.Pick(r, verbs...), timed.Pick(r, verbs...))}
		switch a.Verb {
		case "master":
			a.How, a.For = timed.Pick(r, "s1", "s2", ""), 0
		case "both":
			a.Who = timed.Pick(r, "s1", "s2")
		case "steal":
			a.Who, a.For = timed.Pick(r, names...), 0
		case "repeat", "contest":
			a.For = 0
		case "reload":
			a.How = timed.Pick(r, append([]string{""}, names...)...)
		case "delay", "late", "slow", "dial":
			a.How = timed.Span(r, longestDelay).String()
		}
		lines = append(lines, a.String())
	}
	return strings.Join(lines, "\n") + "\n"
}

func play(story string) []string {
	w := newWorld(timed.Read(story, "moves", "check", "adapter", "lag"))
	w.Play(w.begin)
	w.judgeRecovery()
	w.Do(func() {
		for _, s := range w.sites {
			s.kill()
		}
	})
	time.Sleep(time.Minute) // for what is still on its way
	return w.Failures()
}

func (w *world) begin(a timed.Act) (end func()) {
	if session := slices.Index(sessions[:], a.Who); a.Verb == "both" && session >= 0 {
		w.vrrp(func() { w.split[session]++ })
		return func() { w.vrrp(func() { w.split[session]-- }) }
	}
	if r := named(a.Who); a.Verb == "steal" && r != nil {
		w.give(r, ec2test.Stranger)
		return nil
	}
	i := slices.IndexFunc(w.sites[:], func(s *site) bool { return s.name == a.Who })
	if i < 0 {
		w.Malformed(a.String())
		return nil
	}
	s := w.sites[i]
	switch a.Verb {
	case "master": // of one session, or of all
		w.vrrp(func() {
			for session, name := range sessions {
				if a.How == "" || a.How == name {
					w.master[session] = s
				}
			}
		})
	case "repeat", "contest":
		s.sayAll(a.Verb == "contest")
	case "cut":
		s.hangUp()
		return s.suffer(a.Verb, s.dialOut)
	case "kill":
		s.kill()
		return s.suffer(a.Verb, s.start)
	case "reload": // without one resource, and later with it
		end = s.suffer("without "+a.How, s.reload)
		s.reload()
	case "delay", "late", "slow", "dial":
		s.delays[a.Verb] = min(w.Duration(a.How), longestDelay)
		end = s.suffer(a.Verb, func() {})
	case "fail", "reject", "throttle", "hang", "mute":
		end = s.suffer(a.Verb, func() {})
	default:
		w.Malformed(a.String())
	}
	return end
}

// refusals are the faults that the cloud answers with.
var refusals = []struct {
	verb string
	ec2test.Fault
}{{"fail", ec2test.Internal}, {"throttle", ec2test.Throttled}, {"reject", ec2test.Fault{Status: 400, Code: "PrivateIpAddressLimitExceeded"}}}
