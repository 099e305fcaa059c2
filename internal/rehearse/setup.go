package rehearse

import (
	"time"

	"lifeboat/internal/compute"
)

// Setup is the part of the configuration that decides a recovery. It holds nothing that could reach a real machine.
type Setup struct {
	Policy compute.Policy
	// Devices has the entries under fencing, by their names as written.
	Devices map[string]Device
	// GroupDatabase says that Lifeboat has an account with which to relax a group's policy.
	GroupDatabase bool
}

// Device describes a host's entry under fencing.
type Device struct {
	Name string
	// Blind means that the first level cannot see the power, and Backed that there is another.
	Blind, Backed bool
}

// chain is a fencer that can describe itself.
type chain interface {
	Blind() bool
	Levels() int
}

// Describe returns a Device for each fencer, and asks none of them anything.
func Describe(fencers map[string]compute.Fencer) map[string]Device {
	devices := make(map[string]Device, len(fencers))
	for name, f := range fencers {
		d := Device{Name: f.String()}
		if c, ok := f.(chain); ok {
			d.Blind, d.Backed = c.Blind(), c.Levels() > 1
		}
		devices[name] = d
	}
	return devices
}

// longestWait replaces longer ones, which cost steps and change no outcome: the hosts never return.
const longestWait = 3 * stepTime

// policy returns the operator's, with its waits cut short and no work on living hosts.
func (s Setup) policy() compute.Policy {
	p := s.Policy
	for _, wait := range []*time.Duration{
		&p.Detect.SilentFor, &p.Detect.UnsureFor, &p.Recover.WaitForReturn, &p.Recover.KdumpWait, &p.Recover.FenceWindow,
		&p.Recover.Delay, &p.Move.Stagger, &p.Move.LateRequests,
	} {
		*wait = min(*wait, longestWait)
	}
	p.HealGroups, p.RestartCrashed, p.Move.Domains.ReturnHome = false, false, false
	return p
}
