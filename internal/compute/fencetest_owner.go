package compute

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// Neighbours returns the MAC that answers for each address on Lifeboat's own links.
type Neighbours func() map[netip.Addr]string

// clue is one sign that a device switches a host.
type clue struct{ host, why string }

// clues is all that can be known of a device's owner without harm.
type clues struct {
	// firm ones come from a power-off test or from the wire. A name in a BMC may be
	// stale, and a pin says only what an entry once reached.
	firm, named, pinned []clue
	// unknown is a test that switched off none of the hosts.
	unknown *FenceTest
}

// shows is what the hosts show of themselves.
type shows struct {
	hosts        map[string]bool
	byMAC        map[string]clue
	names, nodes Names
	hostOfNode   map[string]string
	pins         []Pin
}

func (c *Controller) shows(macs map[netip.Addr]string, pins map[string]Pin) shows {
	s := shows{hosts: map[string]bool{}, byMAC: map[string]clue{}, names: c.layout.names, hostOfNode: map[string]string{}, pins: sortedPins(pins)}
	var shared []string
	for _, h := range c.sorted {
		s.hosts[h.Name] = true
		if h.node == nil {
			continue
		}
		if h.node.Name != "" { // it would match every device that tells no name
			s.hostOfNode[h.node.Name] = h.Name
		}
		for _, p := range h.Probes {
			mac := macs[p.Addr]
			if other, seen := s.byMAC[mac]; seen && other.host != h.Name {
				shared = append(shared, mac) // a router answers for both
			}
			s.byMAC[mac] = clue{h.Name, fmt.Sprintf("its MAC %s answers for %s", mac, p.Addr)}
		}
	}
	for _, mac := range append(shared, "") {
		delete(s.byMAC, mac)
	}
	s.nodes = NewNames(slices.Collect(maps.Keys(s.hostOfNode)))
	return s
}

func (s shows) hostNamed(name string) string {
	service, _ := s.names.Find(name)
	node, _ := s.nodes.Find(name)
	return cmp.Or(service, s.hostOfNode[node])
}

func (s shows) clues(host string, r fence.Reading) (found clues) {
	for _, id := range r.Identities {
		for _, mac := range append([]string{id.BMCMAC}, id.MACs...) {
			if c, ok := s.byMAC[mac]; ok {
				found.firm = append(found.firm, c)
			}
		}
		// Some sites name a host after its serial.
		for _, part := range [][2]string{{"host name", id.HostName}, {"serial", id.Serial}} {
			if named := s.hostNamed(part[1]); named != "" {
				found.named = append(found.named, clue{named, fmt.Sprintf("its %s is %s", part[0], part[1])})
			}
		}
	}
	var last *FenceTest
	for _, p := range s.pins {
		for _, l := range p.Levels {
			if t := l.Test; t != nil && t.covers(r) && (last == nil || t.Began.After(last.Began)) {
				last = t
			}
			if same, _ := compareAll(l.Identities, r.Identities); same && p.Host != host && s.hosts[p.Host] && l.Finding().IsZero() {
				found.pinned = append(found.pinned, clue{p.Host, "the same machine is pinned for that host"})
			}
		}
	}
	if last == nil {
		return found
	}
	if len(last.Silent) == 0 {
		found.unknown = last
	}
	for _, silent := range last.Silent {
		if s.hosts[silent] {
			found.firm = append(found.firm, clue{silent, fmt.Sprintf("%s saw it switch that host off on %s", last.By, last.Began.Format(time.DateOnly))})
		}
	}
	return found
}

// covers reports that a test was of the devices now read, at this address or another.
func (t *FenceTest) covers(r fence.Reading) bool {
	same, changed := compareAll(t.Identities, r.Identities)
	return !changed && (t.Device == r.Device || same && len(r.Identities) == 1)
}

// weighed returns the strongest clues that there are.
func (c clues) weighed() []clue {
	switch {
	case len(c.firm) > 0:
		return c.firm
	case len(c.named) > 0:
		return c.named
	}
	return c.pinned
}

// judge says whose a level is. Among clues of one strength, any for another host wins.
func (s shows) judge(host string, level int, r fence.Reading) LevelReport {
	report := LevelReport{Level: level + 1, Device: r.Device, Identities: r.Identities, Outcome: Undecided}
	found := s.clues(host, r)
	var own, foreign []string
	for _, c := range found.weighed() {
		if c.host == host {
			own = append(own, c.why)
		} else if !slices.Contains(report.Others, c.host) {
			report.Others, foreign = append(report.Others, c.host), append(foreign, c.why)
		}
	}
	prove := fmt.Sprintf("drain the host, put it in maintenance, and run `lifeboat host fence-test %s --power-off --level %d`", host, level+1)
	switch {
	case len(foreign) > 0:
		report.Outcome = Foreign
		report.Reason = reason.New("foreign", "%s belongs to %s, not to %s: %s", r.Device, strings.Join(report.Others, " and "), host, strings.Join(foreign, "; ")).Fix(fixEntry, host)
	case r.Err != nil:
		report.Reason = reason.New("unreadable", "nothing could be compared: %v", r.Err)
	case found.unknown != nil:
		report.Reason = found.unknown.Reason
	case len(own) > 0:
		report.Outcome, report.Reason = Own, reason.New("matches", "%s belongs to %s: %s", r.Device, host, strings.Join(own, "; "))
	case len(r.Identities) == 0:
		report.Reason = reason.New("no-identity", "nothing could be compared: %s does not say which machine it switches", r.Device).Fix("%s", prove)
	default:
		report.Reason = reason.New("no-match", "nothing could be compared: %s tells no name or MAC that Lifeboat sees on any host", r.Device).Fix("%s", prove)
	}
	return report
}

const (
	fixEntry = "correct the entry of %s under fencing, reload, and test again"
	fixSwap  = "exchange them under fencing, reload, and run `lifeboat host fence-test %s --power-off`, then `lifeboat host fence-test %s --power-off`"
)

func swapped(a, b, how string) reason.Reason {
	return reason.New("swapped", "the entries of %s and %s are swapped: %s", a, b, how).Fix(fixSwap, a, b)
}
