package scenario

import (
	"net/netip"
	"sync"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/sim"
)

// The paces of the stock senders.
const (
	heartbeatEvery = 30 * time.Second
	kdumpEvery     = 10 * time.Second
)

// packets stands in for the UDP listener and for the senders on the hosts.
type packets struct {
	world *sim.World

	mu         sync.Mutex
	heartbeats bool
	dumping    map[string]bool
	sent       map[inventory.Packet]time.Time
}

func (p *packets) Expect(map[string][]netip.Addr) {}

func (p *packets) Take() (taken []inventory.Packet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.heartbeats && len(p.dumping) == 0 {
		return nil
	}
	send := func(packet inventory.Packet, every time.Duration) {
		if time.Since(p.sent[packet]) >= every {
			p.sent[packet] = time.Now()
			packet.At = time.Now()
			taken = append(taken, packet)
		}
	}
	for _, h := range p.world.Hosts() {
		if p.dumping[h.Name] = p.dumping[h.Name] && h.Powered; p.dumping[h.Name] {
			send(inventory.Packet{Host: h.Name, Kdump: true}, kdumpEvery)
		} else if p.heartbeats && h.Alive {
			send(inventory.Packet{Host: h.Name}, heartbeatEvery)
		}
	}
	return taken
}

// set turns a host's kdump packets, or without a host everyone's heartbeats, on or off.
func (p *packets) set(host string, on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if host == "" {
		p.heartbeats = on
	} else {
		p.dumping[host] = on
	}
}
