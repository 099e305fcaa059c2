// Package beacon receives the UDP packets that hosts send by themselves: those
// of a crash kernel's fence_kdump_send, and signed heartbeats.
//
// Anyone can send to these ports. So a packet costs no log line, no wait and no
// unbounded memory, and no limit is shared between junk and a known host's packets.
package beacon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// upkeepEvery is how often the key files are read, and old entries forgotten.
	upkeepEvery = 2 * time.Second
	// forgetAfter outlasts the time in which a heartbeat could be replayed.
	forgetAfter = maxAhead + maxAge + time.Minute
	// maxSenders bounds the names remembered, beyond those of expected hosts.
	maxSenders = 16384
	// socketBuffer lets the kernel hold a burst. It grants no more than net.core.rmem_max.
	socketBuffer = 4 << 20
)

// Config says what to listen for. An address with no host takes IPv4 and IPv6, and an empty one is off.
type Config struct {
	Kdump     string
	Heartbeat string
	Keys      KeyFiles
	Resolver  Resolver     // nil is the system's
	Log       *slog.Logger // nil discards
}

// Listener implements compute.Listener. Its methods are safe to call at once.
type Listener struct {
	conns    map[Kind]*net.UDPConn
	keys     keyring
	resolver Resolver
	queue    chan netip.Addr // the keys of asking that no worker has taken
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu       sync.Mutex
	counts   Counts
	hosts    directory
	latest   map[sender]arrival
	untaken  map[sender]bool
	asking   map[netip.Addr]held
	resolved map[netip.Addr]answer
}

type sender struct {
	kind Kind
	host string
}

type arrival struct {
	at   time.Time
	sent int64 // a heartbeat's own date
}

// Listen binds the addresses. Bad key files are no error, but a Warning.
func Listen(c Config) (*Listener, error) {
	conns := map[Kind]*net.UDPConn{}
	for kind, address := range map[Kind]string{Kdump: c.Kdump, Heartbeat: c.Heartbeat} {
		if address == "" {
			continue
		}
		conn, err := net.ListenPacket("udp", address)
		if err != nil {
			for _, conn := range conns {
				conn.Close()
			}
			return nil, fmt.Errorf("cannot listen for %s packets: %w; stop what holds the port, or choose a free address of this machine", kind, err)
		}
		conns[kind] = conn.(*net.UDPConn)
		_ = conns[kind].SetReadBuffer(socketBuffer) // the default size works too
	}
	l := start(c)
	l.conns = conns
	for kind, conn := range conns {
		l.workers.Go(func() { l.read(kind, conn) })
	}
	return l, nil
}

// start runs all but the sockets.
func start(c Config) *Listener {
	ctx, stop := context.WithCancel(context.Background())
	l := &Listener{
		resolver: cmp.Or[Resolver](c.Resolver, net.DefaultResolver), queue: make(chan netip.Addr, maxAsking), stop: stop,
		counts: Counts{}, latest: map[sender]arrival{}, untaken: map[sender]bool{},
		asking: map[netip.Addr]held{}, resolved: map[netip.Addr]answer{},
	}
	l.keys.log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	l.keys.state.Store(&keyState{})
	if c.Kdump != "" {
		l.counts.begin(Kdump)
		for range lookupWorkers {
			l.workers.Go(func() { l.lookUp(ctx) })
		}
	}
	if c.Heartbeat != "" {
		l.counts.begin(Heartbeat)
		l.keys.use(c.Keys)
		// Close does not wait for this one, which a dead disk can hang.
		go every(ctx, l.keys.reread)
	}
	l.workers.Go(func() { every(ctx, l.forget) })
	return l
}

func every(ctx context.Context, f func()) {
	for when.Sleep(ctx, upkeepEvery) {
		f()
	}
}

func (l *Listener) read(kind Kind, conn *net.UDPConn) {
	buffer := make([]byte, maxHeartbeat+1)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(10 * time.Millisecond) // the kernel is short of memory
		case kind == Kdump:
			l.kdump(buffer[:n], from.Addr(), time.Now())
		default:
			l.heartbeat(buffer[:n], time.Now())
		}
	}
}

func (l *Listener) heartbeat(data []byte, now time.Time) {
	b, result := parseHeartbeat(data, l.keys.state.Load().keys, now)
	from := sender{Heartbeat, b.host}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch last, heard := l.latest[from]; {
	case result != Accepted:
	case heard && b.sent <= last.sent:
		result = Replayed
	case !heard && len(l.latest) >= maxSenders && !l.hosts.has(b.host):
		result = Flood
	default:
		l.deliver(from, arrival{at: now, sent: b.sent})
	}
	l.counts[Counter{Heartbeat, result}]++
}

// deliver never turns a sender's time back, which a packet that waited for DNS could.
func (l *Listener) deliver(from sender, a arrival) {
	if !a.at.Before(l.latest[from].at) {
		l.latest[from], l.untaken[from] = a, true
	}
}

func (l *Listener) forget() {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for from, last := range l.latest {
		if now.Sub(last.at) > forgetAfter {
			delete(l.latest, from)
			delete(l.untaken, from)
		}
	}
	maps.DeleteFunc(l.resolved, func(_ netip.Addr, a answer) bool { return now.After(a.until) })
}

// Expect says which addresses belong to each host. It replaces what was said before.
func (l *Listener) Expect(addresses map[string][]netip.Addr) {
	hosts := newDirectory(addresses)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts = hosts
}

// Take returns the latest packet of each kind from each host since it was last called, oldest first.
func (l *Listener) Take() []inventory.Packet {
	l.mu.Lock()
	defer l.mu.Unlock()
	var packets []inventory.Packet
	for from := range l.untaken {
		packets = append(packets, inventory.Packet{Host: from.host, Kdump: from.kind == Kdump, At: l.latest[from].at})
	}
	clear(l.untaken)
	slices.SortFunc(packets, func(a, b inventory.Packet) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Host, b.Host)) })
	return packets
}

// UseKeys follows other key files from now on.
func (l *Listener) UseKeys(files KeyFiles) { l.keys.use(files) }

// Warning says what is wrong with the key files, if anything.
func (l *Listener) Warning() reason.Reason { return l.keys.state.Load().warning }

// Counts returns what became of the packets of the kinds that are on.
func (l *Listener) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.counts)
}

// Address returns where a kind is heard, or "".
func (l *Listener) Address(kind Kind) string {
	if l.conns[kind] == nil {
		return ""
	}
	return l.conns[kind].LocalAddr().String()
}

// Close frees the ports.
func (l *Listener) Close() error {
	l.stop()
	var err error
	for _, conn := range l.conns {
		err = errors.Join(err, conn.Close())
	}
	l.workers.Wait()
	return err
}
