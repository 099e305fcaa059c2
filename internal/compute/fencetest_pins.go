package compute

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

const kindPin = "compute-fence-pin"

// Identifier is a Fencer whose devices can say which machine they switch.
type Identifier interface {
	// Identify returns a reading for each level, and changes nothing.
	Identify(ctx context.Context) []fence.Reading
}

// Pin is what is remembered of a host's fence devices.
type Pin struct {
	Host   string        `json:"host"`
	Levels []PinnedLevel `json:"levels"`
	// Held is set once what the devices tell has put them out of use.
	Held PinHold `json:"held,omitzero"`
}

// PinnedLevel is one level of a Pin.
type PinnedLevel struct {
	// Device names the level's devices as they were last read.
	Device string `json:"device"`
	// Identities are those first read, or those of the latest test that passed.
	Identities []fence.Identity `json:"identities,omitempty"`
	PinnedAt   time.Time        `json:"pinned_at,omitzero"`
	// Tells is what these devices said last.
	Tells []fence.Identity `json:"tells,omitempty"`
	// Changed is set once the level has told of another machine, until it tells of the pinned one again or a test passes.
	Changed reason.Reason `json:"changed,omitzero"`
	// Test is the latest power-off test that showed whose the devices are. They may have been replaced since.
	Test *FenceTest `json:"test,omitempty"`
}

// FenceTest is one power-off test of one level.
type FenceTest struct {
	Host string `json:"host"`
	// Level counts from 1.
	Level      int              `json:"level"`
	Device     string           `json:"device"`
	Identities []fence.Identity `json:"identities,omitempty"`
	By         string           `json:"by"`
	Began      time.Time        `json:"began"`
	// Off says that the devices read off, and Silent which hosts fell silent.
	Off    bool     `json:"off"`
	Silent []string `json:"silent,omitempty"`
	// Astray says that the entry of another host which fell silent read on meanwhile.
	Astray bool `json:"astray,omitempty"`
	// CutShort says why the power was restored before anything was shown.
	CutShort reason.Reason `json:"cut_short,omitzero"`
	// Outcome is empty, and Ended is zero, until the power is back and the test is over.
	Outcome Outcome   `json:"outcome,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`
	// Reason is the step under way, and then the result.
	Reason reason.Reason `json:"reason"`
}

// Outcome says whose a fence device is.
type Outcome string

// Undecided is no pass.
const (
	Own       Outcome = "own"
	Foreign   Outcome = "foreign"
	Undecided Outcome = "undecided"
)

// Proved reports that a power-off test passed with the level's present devices.
func (l PinnedLevel) Proved() bool { return l.tested(Own) && l.Changed.IsZero() }

// Finding says what is known to be wrong with the level.
func (l PinnedLevel) Finding() reason.Reason {
	if l.tested(Foreign) {
		return l.Test.Reason
	}
	return l.Changed
}

func (l PinnedLevel) tested(o Outcome) bool {
	return l.Test != nil && l.Test.Outcome == o && l.Test.Device == l.Device
}

// compareAll reports whether two sets of identities share a machine, and whether the second has one that the first contradicts.
func compareAll(known, read []fence.Identity) (shared, changed bool) {
	for _, id := range read {
		var anySame, anyDifferent bool
		for _, k := range known {
			same, different := id.Compare(k)
			anySame, anyDifferent = anySame || same, anyDifferent || different
		}
		shared, changed = shared || anySame, changed || anyDifferent && !anySame
	}
	return shared, changed
}

func describeAll(ids []fence.Identity) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	return strings.Join(texts, "; ")
}

// notice returns the pin after a reading of each level.
func (p Pin) notice(now time.Time, host string, readings []fence.Reading) Pin {
	next := Pin{Host: host, Held: p.Held, Levels: make([]PinnedLevel, len(readings))}
	copy(next.Levels, p.Levels)
	for i, r := range readings {
		l := &next.Levels[i]
		if l.Device != r.Device || len(r.Identities) > 0 {
			l.Device, l.Tells = r.Device, r.Identities
		}
		if same, changed := compareAll(l.Identities, r.Identities); changed {
			l.Changed = reason.New("bmc-changed", "%s now tells of another machine (%s) than was pinned (%s)", r.Device, describeAll(r.Identities), describeAll(l.Identities)).
				Fix("check the host's entry under fencing; if the hardware was replaced, pass `lifeboat host fence-test %s --power-off`", host)
		} else if same && r.Err == nil {
			l.Changed = reason.Reason{}
		} else if len(l.Identities) == 0 && len(r.Identities) > 0 && r.Err == nil {
			l.Identities, l.PinnedAt = r.Identities, now.UTC()
		}
	}
	return next
}

func (c *Controller) loadPins(ctx context.Context) (map[string]Pin, error) {
	pins := map[string]Pin{}
	return pins, loadEach(ctx, c.store, kindPin, func(host string, p Pin) { pins[host] = p })
}

// Pins returns the pinned identities and the proofs, by host. A host whose devices were never read has none.
func (c *Controller) Pins(ctx context.Context) ([]Pin, error) {
	pins, err := c.loadPins(ctx)
	return sortedPins(pins), err
}

func sortedPins(pins map[string]Pin) []Pin {
	list := make([]Pin, 0, len(pins))
	for _, host := range slices.Sorted(maps.Keys(pins)) {
		list = append(list, pins[host])
	}
	return list
}

// Pin takes what Identify returned for hosts, by Nova's names, and returns all pins. It pins
// what is read for the first time, notes what has changed, and holds the hosts whose devices are another's.
// Call it once for many hosts.
func (c *Controller) Pin(ctx context.Context, readings map[string][]fence.Reading, neighbours Neighbours) ([]Pin, error) {
	macs := neighbours()
	return ask(ctx, c, func(now time.Time) ([]Pin, error) {
		pins, err := c.loadPins(ctx)
		if err != nil {
			return nil, err
		}
		next := maps.Clone(pins)
		for host, read := range readings {
			next[host] = pins[host].notice(now, host, read)
		}
		err = c.storePins(pins, next, macs)
		return sortedPins(pins), err
	})
}

// setPin stores a pin if it is new.
func setPin(b *batch, pins map[string]Pin, p Pin) {
	if !reflect.DeepEqual(pins[p.Host], p) {
		b.add(func() { pins[p.Host] = p }, encode(kindPin, p.Host, p))
	}
}
