// Package noop is a fence device that switches nothing and says that it did.
// With it, a host that is only cut off goes on writing to disks that its
// rebuilt servers use too.
package noop

import (
	"context"
	"sync"

	"lifeboat/internal/fence"
)

// Device repeats what it was last told. It is a fence.Blind and a fence.Latch.
type Device struct {
	mu    sync.Mutex
	power fence.Power
}

// New returns a device that reads Unknown.
func New() *Device { return &Device{power: fence.Unknown} }

// State says Off from Off until On, and then On once, which ends a power-on.
func (d *Device) State(context.Context) (fence.Power, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	power := d.power
	if power == fence.On {
		d.power = fence.Unknown
	}
	return power, nil
}

// Off leaves the host as it is.
func (d *Device) Off(context.Context) error { return d.set(fence.Off) }

// On leaves the host as it is.
func (d *Device) On(context.Context) error { return d.set(fence.On) }

func (d *Device) set(power fence.Power) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.power = power
	return nil
}

// Blind marks a fence.Blind.
func (*Device) Blind() {}

// Latch marks a fence.Latch.
func (*Device) Latch() {}

func (*Device) String() string { return "noop" }

// Identity is empty: any number of hosts may use noop.
func (*Device) Identity() string { return "" }
