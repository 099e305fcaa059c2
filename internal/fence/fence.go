// Package fence powers a host off and proves it.
package fence

import (
	"context"
	"errors"
)

// ErrLogin is wrapped by a device whose credentials were refused.
var ErrLogin = errors.New("login refused")

// Power is what a device says of its host's supply.
type Power string

// Anything but a plain "on" or "off" from the device is Unknown.
const (
	Unknown Power = "unknown"
	On      Power = "on"
	Off     Power = "off"
)

// Device controls one host's supply. Errors name cause and remedy, and hold no secret.
type Device interface {
	// State reads the device afresh. With an error the answer is Unknown.
	State(ctx context.Context) (Power, error)
	// Off asks for a hard power-off and is safe to repeat. Nil means accepted;
	// only State proves off.
	Off(ctx context.Context) error
	// On is the reverse of Off, on the same terms.
	On(ctx context.Context) error
	// String names the device for people, such as "ipmi 10.1.0.11:623".
	String() string
}

// Tracker is a Device whose commands can fail after they were accepted.
type Tracker interface {
	// Failure says why the latest accepted command failed. Nil means not known to have.
	Failure(ctx context.Context) error
}

// Latch is a Device that keeps an off request until On withdraws it. A power-on
// sends it On whatever it reads.
type Latch interface{ Latch() }

// Blind is a Device that cannot see the power, and only repeats what it was
// told. Its reads end a fence or a power-on, and Chain.Read never passes them on.
type Blind interface{ Blind() }

// Proof says which level read off after an off command.
type Proof struct {
	Level  int    // index into the host's levels
	Device string // the level's devices, for people
	// Assumed means that every device of the level is Blind: no read will bear
	// the proof out, and only the host's silence can.
	Assumed bool
}
