package compute

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// testable is a Fencer whose levels can be tried one by one.
type testable interface {
	Fencer
	Identifier
	// SwitchOff is Fence with one level only.
	SwitchOff(ctx context.Context, level int) error
	// Level names a level's devices, if there is such a level, and says how long they may take.
	Level(level int) (devices string, timeout time.Duration)
}

// FenceReport is what can be told of a host's fence devices without harm.
type FenceReport struct {
	Host   string        `json:"host"`
	Levels []LevelReport `json:"levels"`

	// held means that the devices were put out of use for what they tell, which a power-off test outweighs.
	held bool
}

// LevelReport is one level of a FenceReport.
type LevelReport struct {
	// Level counts from 1.
	Level      int              `json:"level"`
	Device     string           `json:"device"`
	Identities []fence.Identity `json:"identities,omitempty"`
	Power      fence.Power      `json:"power"`
	Outcome    Outcome          `json:"outcome"`
	// Others are the hosts that a foreign level belongs to.
	Others []string      `json:"others,omitempty"`
	Reason reason.Reason `json:"reason"`
	// Changed is set while the level's identity is not the pinned one.
	Changed reason.Reason `json:"changed,omitzero"`
	// Proof is the power-off test that these devices passed.
	Proof *FenceTest `json:"proof,omitempty"`

	powerErr error
}

// FenceTestRequest asks for a power-off test.
type FenceTestRequest struct {
	Host string `json:"host"`
	// Level counts from 1.
	Level int `json:"level"`
	// Device, if set, must still be the level's: it is what the operator agreed to switch off.
	Device string `json:"device,omitempty"`
}

func (c *Controller) fencerOf(ctx context.Context, name string) (h *host, f testable, err error) {
	type found struct {
		h *host
		f testable
	}
	got, err := ask(ctx, c, func(time.Time) (found, error) {
		h, err := c.find(name)
		if err != nil {
			return found{}, err
		}
		f, ok := h.fencer.(testable)
		if !ok {
			err = reason.Refuse(reason.New("no-device", "%s has no fence device", h.Name).Fix("add it under fencing, and reload"))
		}
		return found{h, f}, err
	})
	return got.h, got.f, err
}

// CompareFence compares what a host's fence devices say of themselves with what the hosts show. It switches nothing.
func (c *Controller) CompareFence(ctx context.Context, name string, neighbours Neighbours) (FenceReport, error) {
	report, err := c.compareOne(ctx, name, neighbours)
	for i, l := range report.Levels {
		if len(l.Others) != 1 {
			continue
		}
		// If the other host's devices cannot be read, the finding stands as it is.
		other, _ := c.compareOne(ctx, l.Others[0], neighbours)
		if slices.ContainsFunc(other.Levels, func(o LevelReport) bool { return slices.Contains(o.Others, report.Host) }) {
			report.Levels[i].Reason = swapped(report.Host, other.Host, l.Reason.Text)
		}
	}
	return report, err
}

func (c *Controller) compareOne(ctx context.Context, name string, neighbours Neighbours) (FenceReport, error) {
	h, fencer, err := c.fencerOf(ctx, name)
	if err != nil {
		return FenceReport{}, err
	}
	readings, macs := fencer.Identify(ctx), neighbours()
	powers, errs := make([]fence.Power, len(readings)), make([]error, len(readings))
	for i := range readings {
		powers[i], errs[i] = fencer.Read(ctx, i)
	}
	return ask(ctx, c, func(now time.Time) (FenceReport, error) {
		pins, err := c.loadPins(ctx)
		if err != nil {
			return FenceReport{}, err
		}
		report, pin, shows := FenceReport{Host: h.Name}, pins[h.Name].notice(now, h.Name, readings), c.shows(macs, pins)
		for i, r := range readings {
			r.Err = cmp.Or(r.Err, errs[i])
			l, pinned := shows.judge(h.Name, i, r), &pin.Levels[i]
			if l.Outcome == Own && powers[i] == fence.Off && h.Answering() {
				l.Outcome, l.Reason = Undecided, readsOff(h, r.Device)
			}
			if l.Outcome == Own {
				pinned.pass(now, r)
			}
			if l.Power, l.powerErr, l.Changed = powers[i], errs[i], pinned.Changed; pinned.Proved() {
				l.Proof = pinned.Test
			}
			report.Levels = append(report.Levels, l)
		}
		next := maps.Clone(pins)
		next[h.Name] = pin
		err = c.storePins(pins, next, macs)
		report.held = !next[h.Name].Held.Why.IsZero()
		return report, err
	})
}

// pass pins what was read in a test that passed.
func (l *PinnedLevel) pass(now time.Time, r fence.Reading) {
	if l.Test != nil && !l.Test.covers(r) {
		l.Test = nil
	}
	if len(r.Identities) > 0 {
		l.Identities, l.PinnedAt = r.Identities, now.UTC()
	}
	l.Changed = reason.Reason{}
}

func readsOff(h *host, device string) reason.Reason {
	return reason.New("reads-off", "%s reads off; if %s is running, it is another machine's", device, h.Name).Fix("power the host on, or else "+fixEntry, h.Name)
}

// PlanFenceTest refuses as StartFenceTest would, or returns what is known of the level that would be switched off.
func (c *Controller) PlanFenceTest(ctx context.Context, req FenceTestRequest, neighbours Neighbours) (FenceReport, error) {
	return admitFenceTest(ctx, c, req, neighbours, func(_ time.Time, h *host, l LevelReport) (FenceReport, error) {
		return FenceReport{Host: h.Name, Levels: []LevelReport{l}}, nil
	})
}

// StartFenceTest records a power-off test and returns. LatestFenceTest follows it.
func (c *Controller) StartFenceTest(ctx context.Context, req FenceTestRequest, neighbours Neighbours, by string) (FenceTest, error) {
	return admitFenceTest(ctx, c, req, neighbours, func(now time.Time, h *host, l LevelReport) (FenceTest, error) {
		test := FenceTest{Host: h.Name, Level: l.Level, Device: l.Device, Identities: l.Identities, By: by, Began: now.UTC(),
			Reason: reason.New(poweringOff, "switching off %s", l.Device)}
		return test, c.beginFenceTest(now, test)
	})
}

// LatestFenceTest returns the power-off test under way, or else the last. It is zero before the first.
func (c *Controller) LatestFenceTest(ctx context.Context) (FenceTest, error) {
	return ask(ctx, c, func(time.Time) (FenceTest, error) { return c.tester.test, c.loadFenceTest() })
}

// admitFenceTest calls then in the same turn of the loop in which it finds nothing against a test.
func admitFenceTest[T any](ctx context.Context, c *Controller, req FenceTestRequest, neighbours Neighbours, then func(time.Time, *host, LevelReport) (T, error)) (none T, _ error) {
	report, err := c.CompareFence(ctx, req.Host, neighbours)
	if err != nil {
		return none, err
	}
	if req.Level < 1 || req.Level > len(report.Levels) {
		return none, reason.Refuse(reason.New("bad-request", "%s has no fence level %d", report.Host, req.Level).Fix("give one from 1 to %d", len(report.Levels)))
	}
	level := report.Levels[req.Level-1]
	cloud, err := ask(ctx, c, func(time.Time) (Cloud, error) { return c.settings.Cloud, nil })
	if err != nil {
		return none, err
	}
	// Any of these may go off.
	exposed := append([]string{report.Host}, level.Others...)
	var loaded []reason.Reason
	for _, name := range exposed {
		servers, err := cloud.ServersOn(ctx, name)
		if loaded = append(loaded, runningBlocker(name, servers)); err != nil {
			loaded = append(loaded, reason.New("unknown", "cannot tell whether %s runs servers: %v", name, err).Fix("try again when Nova answers"))
		}
	}
	return ask(ctx, c, func(now time.Time) (T, error) {
		h, err := c.find(report.Host)
		if err = cmp.Or(err, c.loadFenceTest()); err != nil {
			return none, err
		}
		stop := slices.Concat(c.deviceBlockers(h, report, level, cmp.Or(req.Device, level.Device)), loaded,
			[]reason.Reason{c.dryRunBlocker(), c.novaTrouble(now), c.tester.busy()})
		for _, name := range exposed {
			stop = append(stop, c.exposedBlockers(name)...)
		}
		if stop = blockers(stop...); len(stop) == 0 {
			return then(now, h, level)
		}
		if level.Outcome == Foreign {
			stop = slices.Insert(stop, 0, level.Reason)
		}
		return none, reason.Refuse(stop...)
	})
}

// exposedBlockers say why a host must not lose its power, or why that would go unseen.
func (c *Controller) exposedBlockers(name string) []reason.Reason {
	h := c.hosts[name]
	if h == nil || h.node == nil || !h.Heartbeat.Known {
		return []reason.Reason{reason.New("unknown", "cannot tell whether %s runs servers: %v", name, errCellDown).Fix("try again when Nova answers")}
	}
	stop := []reason.Reason{c.selfHold(h), h.incidentBlocker()}
	if !h.inMaintenance() {
		stop = append(stop, reason.New("not-in-maintenance", "%s is not in maintenance", name).Fix("run `lifeboat host drain %[1]s`, then `lifeboat host maintain %[1]s`", name))
	}
	if !h.living() {
		stop = append(stop, reason.New("silent", "%s shows no life, so it could not be seen to fall silent", name).Fix("power it on, and wait for it to answer"))
	}
	return stop
}

func (h *host) living() bool { return !h.Dark() && (h.Answering() || h.reports()) }

func (c *Controller) deviceBlockers(h *host, report FenceReport, tested LevelReport, agreed string) (stop []reason.Reason) {
	if agreed != tested.Device || levelName(h.fencer, tested.Level) != agreed {
		stop = append(stop, reason.New("changed", "the entry of %s has changed meanwhile", h.Name).Fix("run the command again"))
	}
	if tested.Power == fence.Unknown {
		why := "it cannot tell"
		if tested.powerErr != nil {
			why = tested.powerErr.Error()
		}
		stop = append(stop, reason.New("unreadable", "the power of %s cannot be read: %s", tested.Device, why))
	}
	// The power-on goes through every level, and must not start a machine that someone keeps off.
	for _, l := range report.Levels {
		if l.Power == fence.Off {
			stop = append(stop, readsOff(h, l.Device))
		}
	}
	if tested.Level == 1 && h.Power.Wrong && tested.Outcome == Undecided && !report.held {
		stop = append(stop, detect.WrongDevice())
	}
	if slices.ContainsFunc(tested.Identities, c.isSelf) {
		stop = append(stop, reason.New("runs-lifeboat", "%s switches the machine that Lifeboat runs on", tested.Device).Fix(fixEntry, h.Name))
	}
	return stop
}

// isSelf needs the name too: only root can read the machine's UUID, and BMCs spell it in several ways.
func (c *Controller) isSelf(id fence.Identity) bool {
	named, _ := NewNames([]string{c.self.Name}).Find(id.HostName)
	return named != "" || id.UUID != "" && strings.EqualFold(id.UUID, c.self.ServerID)
}

// levelName counts from 1, and is empty if the fencer has no such level.
func levelName(f Fencer, level int) (name string) {
	if t, ok := f.(testable); ok {
		name, _ = t.Level(level - 1)
	}
	return name
}
