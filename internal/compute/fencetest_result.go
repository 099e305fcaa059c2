package compute

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// judge says what a finished test showed, given the hosts that did not return.
func (t *FenceTest) judge(missing []string) (Outcome, reason.Reason) {
	outcome, why := Undecided, t.CutShort
	others := strings.Join(t.others(), " and ")
	switch {
	case !why.IsZero():
	case t.hit() && others != "":
		why = reason.New("not-alone", "%s fell silent, but so did %s", t.Host, others).
			Fix("check whether %s feeds them all, or whether a network failed just then", t.Device)
	case t.hit() && len(missing) > 0:
		return Undecided, reason.New("no-return", "%s went off as it should, but has not returned %s after the power came on", t.Host, bootWithin).
			Fix("look at its console; after a power loss it may not start by itself")
	case t.hit():
		return Own, reason.New("proved", "%s switched off %s alone, and switched it on again", t.Device, t.Host)
	case !t.Off && (others == "" || len(missing) > 0):
		why = reason.New("disturbed", "%s fell silent before the power read off, and may have failed by itself", others).Fix("run the test again when it is back")
	case others == "":
		outcome, why = Foreign, reason.New("foreign", "%s read off while %s lived on, so it switches a machine that is no compute host, or nothing", t.Device, t.Host).
			Fix("find the machine that has just restarted; then "+fixEntry, t.Host)
	case t.Astray && len(t.Silent) == 1:
		outcome, why = Foreign, reason.New("swapped", "the entries of %[1]s and %[2]s look swapped: that of %[1]s switched off %[2]s, whose own entry read on meanwhile", t.Host, others).
			Fix(fixSwap, t.Host, others)
	default:
		outcome, why = Foreign, reason.New("foreign", "%s switched off %s, not %s", t.Device, others, t.Host).Fix(fixEntry, t.Host)
	}
	if len(missing) > 0 {
		why.Text += "; " + strings.Join(missing, " and ") + " did not return"
	}
	return outcome, why
}

// endFenceTest stores the result, with the pin. If that fails, the next tick tries again.
func (c *Controller) endFenceTest(now time.Time, outcome Outcome, why reason.Reason) {
	t := &c.tester
	pins, err := c.loadPins(c.ctx)
	if err != nil {
		return
	}
	test := t.test
	test.Outcome, test.Reason, test.Ended = outcome, why, now.UTC()
	if outcome == Foreign && len(test.Silent) == 1 && slices.ContainsFunc(pins[test.Silent[0]].Levels, func(l PinnedLevel) bool {
		return l.tested(Foreign) && slices.Contains(l.Test.Silent, test.Host)
	}) {
		test.Reason = swapped(test.Host, test.Silent[0], "each switched off the other host")
	}
	var b batch
	if pin := pins[test.Host]; outcome != Undecided && test.Level <= len(pin.Levels) {
		pin.Levels = slices.Clone(pin.Levels)
		l := &pin.Levels[test.Level-1]
		if outcome == Own {
			l.pass(now, fence.Reading{Device: test.Device, Identities: test.Identities})
		}
		l.Test = &test
		if test.Level == 1 && outcome == Own {
			// From here on the test decides, but a later level that is still suspect is held again.
			pin.Held = PinHold{}
		}
		setPin(&b, pins, pin)
	}
	b.add(func() {
		t.test, t.stored, t.watched = test, test, nil
		c.logReason(test.Reason, slog.String("host", test.Host), slog.String("by", test.By))
		// A recovery must not use a device that is known to be another machine's.
		if h := c.hosts[test.Host]; h != nil && outcome != Undecided && levelName(h.fencer, test.Level) == test.Device {
			wrong := outcome == Foreign || slices.ContainsFunc(pins[test.Host].Levels, func(l PinnedLevel) bool { return l.tested(Foreign) })
			// A later level that passes says nothing of the first.
			if wrong || test.Level == 1 {
				h.Power, h.reading.began = detect.Power{Wrong: wrong, Condemned: wrong}, time.Time{}
			}
		}
	}, encode(kindFenceTest, "latest", test))
	_ = c.flush(&b) // it is reported as a hold
}
