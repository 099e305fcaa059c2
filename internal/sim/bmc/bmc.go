// Package bmc simulates a Redfish BMC, with the habits of several vendors.
package bmc

import (
	"net/http"
	"sync"
	"time"
)

// Machine is what a BMC powers. The BMC holds no lock while it calls these.
type Machine interface {
	Powered() bool
	SetPower(on bool)
}

// Quirks is how a BMC departs from the standard. The zero value departs in nothing.
type Quirks struct {
	Vendor string // one of Vendors
	// A change is accepted at once and takes effect after its delay.
	OffDelay, OnDelay time.Duration
	RefuseOff         int           // answer off with this status and do nothing
	RefuseOnFor       time.Duration // after an off
	RequireETag       bool          // an action without If-Match gets 428
	SessionSlots      int           // 0 is no limit; Basic authentication takes none
	HidePower         bool          // leave PowerState out, as when a state service is down
}

// BMC is the Redfish service of one machine.
type BMC struct {
	machine            Machine
	username, password string
	routes             func() *http.ServeMux // made when first asked for: most BMCs of a large cloud never are

	mu          sync.Mutex
	quirks      Quirks
	told        Identity
	pending     *change // accepted and not yet in effect
	last        change  // the latest to take effect
	sessions    map[string]bool
	lastSession int
	tasks       []*refusal // how each ended; nil is well
}

type change struct {
	on bool
	at time.Time
}

// New returns a BMC without quirks.
func New(m Machine, username, password string) *BMC {
	b := &BMC{machine: m, username: username, password: password, sessions: map[string]bool{}}
	b.routes = sync.OnceValue(b.newRoutes)
	return b
}

// Set replaces the quirks. A change already accepted keeps its time.
// It panics on a vendor that is not one of Vendors.
func (b *BMC) Set(q Quirks) {
	if _, ok := vendors[q.Vendor]; !ok {
		panic("bmc: unknown vendor " + q.Vendor)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.quirks = q
}

// OpenSessions counts the logins that nobody has ended.
func (b *BMC) OpenSessions() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.sessions)
}

func (b *BMC) habits() (Quirks, vendor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.quirks, vendors[b.quirks.Vendor]
}

func (b *BMC) powerState() string {
	powered := b.machine.Powered()
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.pending; p != nil && p.on != powered && vendors[b.quirks.Vendor].showsTransitions {
		return "Powering" + stateName(p.on)
	}
	return stateName(powered)
}

func stateName(on bool) string {
	if on {
		return "On"
	}
	return "Off"
}

// switchPower starts a change, or says why not. The latest accepted one wins.
func (b *BMC) switchPower(on bool) *refusal {
	powered := b.machine.Powered()
	b.mu.Lock()
	if no := b.objection(on, powered); no != nil {
		b.mu.Unlock()
		return no
	}
	if b.pending != nil && b.pending.on == on {
		b.mu.Unlock()
		return nil
	}
	b.pending = nil
	if on == powered {
		b.mu.Unlock()
		return nil
	}
	delay := b.quirks.OffDelay
	if on {
		delay = b.quirks.OnDelay
	}
	c := &change{on: on, at: time.Now().Add(delay)}
	b.pending = c
	b.mu.Unlock()

	if delay > 0 {
		time.AfterFunc(delay, func() { b.apply(c) })
	} else {
		b.apply(c)
	}
	return nil
}

func (b *BMC) objection(on, powered bool) *refusal {
	v := vendors[b.quirks.Vendor]
	since := time.Since(b.last.at)
	switch {
	case on == powered && b.pending == nil:
		return v.already
	case since < v.busyFor:
		return v.busy
	case on && !b.last.on && since < max(b.quirks.RefuseOnFor, v.refuseOnFor):
		return v.busy
	}
	return nil
}

func (b *BMC) apply(c *change) {
	b.mu.Lock()
	current := b.pending == c
	if current {
		b.pending, b.last = nil, *c
	}
	b.mu.Unlock()
	if current {
		b.machine.SetPower(c.on)
	}
}
