package fence

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// identifyTimeout bounds how long a device is kept from reads of its power.
	identifyTimeout = 20 * time.Second
	maxField        = 255
	// MaxMACs bounds the addresses kept of one machine.
	MaxMACs = 32
)

// Identity is what a device says of the machine that it switches. Any part may be missing.
type Identity struct {
	UUID   string `json:"uuid,omitempty"`
	Serial string `json:"serial,omitempty"`
	// HostName is what an operating system last told the BMC, and so may be stale.
	HostName string `json:"host_name,omitempty"`
	// BMCMAC is the device's own address, and MACs are the machine's.
	BMCMAC string   `json:"bmc_mac,omitempty"`
	MACs   []string `json:"macs,omitempty"`
}

// Identifier is a Device that can say which machine it switches, without changing anything.
type Identifier interface {
	Identify(ctx context.Context) (Identity, error)
}

// IsZero reports that nothing is known.
func (id Identity) IsZero() bool { return id.String() == "" }

func (id Identity) String() string {
	var parts []string
	for _, p := range [][2]string{{"host name", id.HostName}, {"serial", id.Serial}, {"UUID", id.UUID}, {"BMC MAC", id.BMCMAC}, {"MAC", strings.Join(id.MACs, " ")}} {
		if p[1] != "" {
			parts = append(parts, p[0]+" "+p[1])
		}
	}
	return strings.Join(parts, ", ")
}

// Compare says whether two identities are of one machine. If they have no part in
// common, it says neither. Network cards and names come and go, so they count only
// when nothing fixed can be compared.
func (id Identity) Compare(other Identity) (same, different bool) {
	for _, p := range [][2]string{{id.UUID, other.UUID}, {id.Serial, other.Serial}, {id.BMCMAC, other.BMCMAC}} {
		if p[0] != "" && p[1] != "" {
			same, different = true, different || p[0] != p[1]
		}
	}
	switch {
	case same:
		return !different, different
	case len(id.MACs) > 0 && len(other.MACs) > 0:
		same = slices.ContainsFunc(id.MACs, func(mac string) bool { return slices.Contains(other.MACs, mac) })
		return same, !same
	case id.HostName != "" && other.HostName != "":
		return id.HostName == other.HostName, id.HostName != other.HostName
	}
	return false, false
}

// placeholders are what firmware holds in a field that nobody filled in. Many machines share them.
var placeholders = []string{
	"to be filled by o.e.m.", "default string", "not specified", "not available", "system serial number", "n/a", "none", "unknown",
	"0123456789", "1234567890", "123456789", "03000200-0400-0500-0006-000700080009", "localhost", "localhost.localdomain",
}

func tidy(field string) string {
	field = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, field))
	lower := strings.ToLower(field)
	if len(field) > maxField || slices.Contains(placeholders, lower) || strings.Trim(lower, "0-:.") == "" || strings.Trim(lower, "f-:") == "" {
		return ""
	}
	return field
}

func tidyMAC(text string) string {
	mac, _ := net.ParseMAC(strings.TrimSpace(text)) // what is no MAC is left out
	return tidy(mac.String())
}

// tidy spells each part one way, and leaves out those that tell no machine from another.
func (id Identity) tidy() Identity {
	var macs []string
	for _, text := range id.MACs {
		if mac := tidyMAC(text); mac != "" && len(macs) < MaxMACs && !slices.Contains(macs, mac) {
			macs = append(macs, mac)
		}
	}
	slices.Sort(macs)
	return Identity{
		UUID: strings.ToLower(tidy(id.UUID)), Serial: tidy(id.Serial), HostName: strings.ToLower(tidy(id.HostName)),
		BMCMAC: tidyMAC(id.BMCMAC), MACs: macs,
	}
}

// Reading is what the devices of one level say of themselves.
type Reading struct {
	Device string
	// Identities has one for each device that told any.
	Identities []Identity
	Err        error
}

// Identify returns a reading for each level. It changes nothing, and gives way to a fence at once.
func (c *Chain) Identify(ctx context.Context) []Reading {
	ctx, end := c.yieldToFence(ctx, errors.New("the host is being fenced"))
	defer end()
	readings := make([]Reading, len(c.levels))
	for i, l := range c.levels {
		var failed failures
		for _, g := range l {
			if id, err := g.identify(ctx); err != nil {
				failed = append(failed, cmp.Or(context.Cause(ctx), err))
			} else if !id.IsZero() {
				readings[i].Identities = append(readings[i].Identities, id)
			}
		}
		readings[i].Device, readings[i].Err = l.String(), failed.orNil()
	}
	return readings
}

func (g *guarded) identify(ctx context.Context) (id Identity, err error) {
	if device, ok := g.device.(Identifier); ok {
		err = g.do(ctx, func(ctx context.Context) (err error) {
			ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
			defer cancel()
			id, err = device.Identify(ctx)
			return err
		})
	}
	return id.tidy(), err
}
