package compute

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

const kindFenceTest = "compute-fence-test"

// The steps of a power-off test.
const (
	poweringOff = "powering-off"
	listening   = "listening"
	poweringOn  = "powering-on"
	returning   = "returning"
)

const (
	// stayOff lets a second host that lost its power miss its probes too.
	stayOff = 3 * time.Second
	// lingerFor is how long a host may show life after its device read off.
	lingerFor = 5 * time.Second
	// silentWithin outlasts a slow heartbeat, for a host that has no probe.
	silentWithin = 2 * time.Minute
	// noticeWithin is the time in which a host with no probe misses a usual heartbeat.
	noticeWithin = 30 * time.Second
	// bootWithin bounds the wait for a host to return, and spareFor how long one that was hit is kept from recovery meanwhile.
	bootWithin = 15 * time.Minute
	spareFor   = 5 * time.Minute
	recheckOn  = 5 * time.Second
)

// tester runs the power-off test. There is one at a time, or a silence could not be put down to it.
type tester struct {
	loaded       bool
	test, stored FenceTest

	fencer  testable
	off, on task
	// watched were living at the start, and spared are kept from recovery.
	watched, spared []*host
	// The times are this process's own, and zero until each has happened.
	offAt, silentAt, restoring, onAt time.Time
}

func (t *tester) open() bool { return t.test.Host != "" && t.test.Ended.IsZero() }

func (t *tester) busy() reason.Reason {
	if !t.open() && !t.off.running() && !t.on.running() {
		return reason.Reason{}
	}
	return reason.New("testing", "%s is testing %s (%s)", t.test.By, t.test.Host, t.test.Reason.Text).Fix("wait for that test to end")
}

// warning tells those who do not follow the test that a machine may be staying off.
func (t *tester) warning() reason.Reason {
	if !t.open() || t.on.err == nil {
		return reason.Reason{}
	}
	return reason.New("test-left-off", "the fence test of %s by %s cannot switch %s on again, and keeps trying: %v", t.test.Host, t.test.By, t.test.Device, t.on.err).
		Fix("mend that, or power the machine on by hand")
}

// others returns the hosts that fell silent, but for the one under test.
func (t *FenceTest) others() []string {
	return slices.DeleteFunc(slices.Clone(t.Silent), func(name string) bool { return name == t.Host })
}

func (t *FenceTest) hit() bool { return slices.Contains(t.Silent, t.Host) }

// loadFenceTest takes up a test that an earlier process left. It only ever powers on.
func (c *Controller) loadFenceTest() error {
	t := &c.tester
	if t.loaded {
		return nil
	}
	err := loadEach(c.ctx, c.store, kindFenceTest, func(_ string, test FenceTest) { t.test, t.stored = test, test })
	if t.loaded = err == nil; t.open() {
		if step := t.test.Reason.Code; step == poweringOff || step == listening {
			t.test.CutShort = reason.New("interrupted", "Lifeboat was restarted during the test").Fix("run it again")
		}
		t.restore(c.now())
	}
	return err
}

func (c *Controller) beginFenceTest(now time.Time, test FenceTest) error {
	t, fencer := &c.tester, c.hosts[test.Host].fencer.(testable)
	var b batch
	b.add(func() {
		*t = tester{loaded: true, test: test, stored: test, fencer: fencer, watched: slices.DeleteFunc(slices.Clone(c.sorted), func(h *host) bool { return !h.living() })}
		c.log.Warn("testing a fence device by powering off", "host", test.Host, "device", test.Device, "by", test.By)
		if c.now().Sub(now) > actWithin {
			t.cutShort(now, reason.New("slow-store", "the store took too long to record the test").Fix("run it again"))
			return
		}
		launch(c, &t.off, func(ctx context.Context) (struct{}, error) { return struct{}{}, fencer.SwitchOff(ctx, test.Level-1) }, func(_ struct{}, err error) {
			if err != nil {
				t.cutShort(c.now(), reason.New("not-off", "the power was not seen to go off: %v", err))
				return
			}
			t.test.Off, t.offAt = true, t.off.ended
			t.test.Reason = reason.New(listening, "it reads off; waiting for %s to fall silent", test.Host)
		})
	}, encode(kindFenceTest, "latest", test))
	return c.flush(&b)
}

func (t *tester) cutShort(now time.Time, why reason.Reason) {
	t.test.CutShort = why
	t.restore(now)
}

func (t *tester) restore(now time.Time) {
	t.off.stop()
	t.restoring, t.test.Reason = now, reason.New(poweringOn, "switching on %s", t.test.Device)
}

// tendFenceTest needs neither Nova nor the store to power on: a wrong entry may have switched off either.
func (c *Controller) tendFenceTest(now time.Time) {
	t := &c.tester
	if c.loadFenceTest() != nil || !t.open() || c.dryRun {
		return
	}
	c.listen(now)
	if t.restoring.IsZero() {
		c.watchOff(now)
	}
	if !t.restoring.IsZero() {
		c.bringBack(now)
	}
	c.spare(now)
	if t.open() && !reflect.DeepEqual(t.test, t.stored) && c.write(encode(kindFenceTest, "latest", t.test)) == nil {
		if t.test.Reason != t.stored.Reason {
			c.logReason(t.test.Reason, slog.String("host", t.test.Host))
		}
		t.stored = t.test
	}
}

// offMayLand reports that an off command that was not seen to take effect may yet do so at a time.
func (t *tester) offMayLand(at time.Time) bool {
	_, timeout := t.fencer.Level(t.test.Level - 1)
	return !t.test.Off && at.Before(t.restoring.Add(timeout))
}

// listen notes the hosts that fell silent while the power was off.
func (c *Controller) listen(now time.Time) {
	t := &c.tester
	for _, h := range t.watched {
		late := !t.onAt.IsZero() && h.Verdict.Quiet.After(t.onAt)
		if !h.Dark() || late && !t.offMayLand(h.Verdict.Quiet) {
			continue
		}
		if !slices.Contains(t.test.Silent, h.Name) {
			t.test.Silent, t.silentAt = append(slices.Clip(t.test.Silent), h.Name), now
			if late {
				t.onAt = time.Time{} // the power is owed again
			}
		}
		if h.Name != t.test.Host && t.test.Off && t.restoring.IsZero() && h.Power.State == fence.On && h.Power.Asked.After(t.offAt) {
			t.test.Astray = true
		}
	}
}

// watchOff ends the time without power as soon as there is no more to learn, or there is harm.
func (c *Controller) watchOff(now time.Time) {
	t := &c.tester
	h := c.hosts[t.test.Host]
	harmed := slices.ContainsFunc(t.test.others(), func(name string) bool { return c.hosts[name] == nil || !c.hosts[name].inMaintenance() })
	switch {
	case harmed:
		t.restore(now)
	case h == nil || !h.inMaintenance():
		t.cutShort(now, reason.New("released", "%s was taken out of maintenance during the test", t.test.Host).Fix("run it again"))
	case !t.test.Off:
	case len(t.test.Silent) > 0:
		if now.Sub(t.silentAt) >= stayOff && now.Sub(t.offAt) >= stayOff {
			t.restore(now)
		}
	case h.Life().After(t.offAt.Add(lingerFor)):
		t.restore(now)
	case now.Sub(t.offAt) >= silentWithin:
		t.cutShort(now, reason.New("unseen", "no witness said whether %s went off", h.Name).Fix("check Nova and the probes, and run it again"))
	}
}

// spare keeps a host that the test switched off from being recovered while it boots. Its own
// entry may be wrong too, and a host must not come on while its servers are being moved.
func (c *Controller) spare(now time.Time) {
	t := &c.tester
	for _, h := range t.spared {
		h.manual--
	}
	t.spared = nil
	if !t.open() || !t.restoring.IsZero() && now.Sub(t.restoring) > spareFor {
		return
	}
	for _, name := range t.test.others() {
		h := c.hosts[name]
		// One that stays off when the tested device is on again has failed by itself.
		if h != nil && (t.onAt.IsZero() || h.Dark() && (!h.Verdict.Off || h.Power.Asked.Before(t.onAt))) {
			h.manual++
			t.spared = append(t.spared, h)
		}
	}
}

// testedFencer finds the devices by name, since the entry may have been mended, or given to another host.
func (c *Controller) testedFencer() testable {
	t := &c.tester
	for _, f := range c.settings.Fencers {
		if levelName(f, t.test.Level) == t.test.Device {
			t.fencer = f.(testable)
		}
	}
	return t.fencer
}

func (c *Controller) bringBack(now time.Time) {
	t := &c.tester
	if t.on.running() || t.off.running() {
		return
	}
	fencer := c.testedFencer()
	if fencer == nil {
		c.endFenceTest(now, Undecided, reason.New("entry-gone", "%s is no longer under fencing, and the test may have left it off", t.test.Device).Fix("power it on by hand"))
		return
	}
	if t.onAt.IsZero() || t.on.err != nil || t.offMayLand(t.on.began) {
		if t.on.due(now, recheckOn) && t.on.ready(now, recheckOn, 30*time.Second) {
			c.switchOnAgain(fencer)
		}
		return
	}
	var missing []string
	for _, name := range append(t.test.others(), t.test.Host) {
		if h := c.hosts[name]; h == nil || h.Dark() || !h.Life().After(t.on.ended) && !h.Heartbeat.Last().After(t.on.ended) {
			missing = append(missing, name)
		}
	}
	since := now.Sub(t.onAt)
	if len(missing) > 0 && since < bootWithin || len(t.test.Silent) == 0 && since < noticeWithin {
		t.test.Reason = reason.New(returning, "the power is on again; waiting for whatever went off to return")
		return
	}
	outcome, why := t.test.judge(missing)
	c.endFenceTest(now, outcome, why)
}

func (c *Controller) switchOnAgain(fencer testable) {
	t := &c.tester
	for _, h := range c.sorted {
		// After a restart, it is not known which host went off.
		mayBeIt := slices.Contains(t.test.Silent, h.Name) || t.watched == nil && !t.test.hit()
		if mayBeIt && move.Count(h.moves(), move.Move.InFlight) > 0 {
			t.test.Reason = reason.New(poweringOn, "%s stays as it is while servers are moved from %s, which it may switch", t.test.Device, h.Name)
			return
		}
	}
	level := t.test.Level - 1
	launch(c, &t.on, func(ctx context.Context) (struct{}, error) { return struct{}{}, fencer.PowerOn(ctx, level) }, func(_ struct{}, err error) {
		if err != nil {
			t.test.Reason = reason.New(poweringOn, "cannot switch the power on again, and keeps trying: %v", err).Fix("mend that, or power the machine on by hand")
			return
		}
		if t.onAt.IsZero() {
			t.onAt = t.on.ended
		}
		if !t.test.Off {
			t.test.Reason = reason.New(returning, "the power is on; watching for a while in case the off command takes effect late")
		}
	})
}
