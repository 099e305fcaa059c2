package compute

import (
	"log/slog"
	"net/netip"
	"slices"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// PinHold says why a host's devices were put out of use. It stays after an operator trusts them, so that they are held only once.
type PinHold struct {
	// Of is the devices, and what they told.
	Of  string        `json:"of"`
	Why reason.Reason `json:"why"`
}

// storePins stores what is new in next, and holds each host whose device is known to be another's as a failed test does.
func (c *Controller) storePins(pins, next map[string]Pin, macs map[netip.Addr]string) error {
	var b batch
	levels := c.presentLevels(next)
	suspects := sharedDevices(levels)
	shows := c.shows(macs, nil)
	for _, l := range levels {
		reading := fence.Reading{Device: l.Device, Identities: l.Tells}
		// Without pins, the only firm clues are MACs.
		if r := shows.judge(l.host, l.index, reading); !l.Proved() && r.Outcome == Foreign && len(shows.clues(l.host, reading).firm) > 0 {
			suspects[l.host] = r.Reason
		}
	}
	for name, pin := range next {
		if h := c.hosts[name]; h != nil {
			of := h.device
			for _, l := range pin.Levels {
				of += "; " + describeAll(l.Tells)
			}
			if why, suspect := suspects[name]; suspect && pin.Held.Of != of {
				// It does not wait for the store.
				pin.Held, h.Power.Trusted, h.Power.Wrong, h.Power.Condemned = PinHold{of, why}, false, true, true
				c.logReason(reason.New(why.Code, "it will not be fenced: %s", why.Text).Fix("%s", detect.WrongDevice().Remedy), slog.String("host", name))
			} else if pin.Held.Of != of {
				pin.Held = PinHold{}
			}
		}
		next[name] = pin
		setPin(&b, pins, pin)
	}
	return c.flush(&b)
}

// hostLevel is a pinned level that its host's entry still names.
type hostLevel struct {
	PinnedLevel
	host  string
	index int
}

func (c *Controller) presentLevels(pins map[string]Pin) (levels []hostLevel) {
	for _, h := range c.sorted {
		for i, l := range pins[h.Name].Levels {
			if len(l.Tells) > 0 && levelName(h.fencer, i+1) == l.Device {
				levels = append(levels, hostLevel{l, h.Name, i})
			}
		}
	}
	return levels
}

// sharedDevices finds the hosts that tell of one machine. A value counts only if two hosts tell it and a third
// does not: one that more tell, or all, is likelier to be firmware's placeholder. A host name never counts.
func sharedDevices(levels []hostLevel) map[string]reason.Reason {
	type claim struct {
		*hostLevel
		id fence.Identity
	}
	claims, hosts := map[string][]claim{}, map[string]bool{}
	var parts []string
	for i := range levels {
		l := &levels[i]
		for _, id := range l.Tells {
			for _, part := range append([]string{id.UUID, id.Serial, id.BMCMAC}, id.MACs...) {
				earlier := claims[part]
				if part == "" || len(earlier) > 0 && earlier[len(earlier)-1].host == l.host {
					continue
				}
				if claims[part], hosts[l.host] = append(earlier, claim{l, id}), true; len(earlier) == 1 {
					parts = append(parts, part)
				}
			}
		}
	}
	found := map[string]reason.Reason{}
	for _, part := range slices.DeleteFunc(parts, func(p string) bool { return len(claims[p]) > 2 || len(hosts) == 2 }) {
		for i, c := range claims[part] {
			twin := claims[part][1-i]
			if same, _ := c.id.Compare(twin.id); same && !c.Proved() {
				found[c.host] = reason.New("bmc-shared", "%s tells of the same machine as the device of %s: %s", c.Device, twin.host, c.id)
			}
		}
	}
	return found
}
