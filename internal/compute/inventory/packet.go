package inventory

import "time"

// Packet is a message that a host sent by itself. At is on our clock.
type Packet struct {
	// Host is a name, short or full: the one in a heartbeat, or the one that a kdump packet's source belongs to.
	Host string
	// Kdump says that the host's kernel has crashed. Otherwise it says that the kernel is alive.
	Kdump bool
	At    time.Time
}
