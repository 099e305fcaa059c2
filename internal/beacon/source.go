package beacon

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/when"
)

const (
	// Each worker rests between sources, so DNS is asked about at most 16 a second.
	// With the times that answers are kept, that also bounds the cache.
	lookupWorkers = 4
	lookupPause   = 250 * time.Millisecond
	lookupTimeout = 5 * time.Second
	maxAsking     = 256
	// maxNames bounds the forward lookups for one source.
	maxNames = 4

	keepFound = 10 * time.Minute
	// keepUnknown is under the sender's 10 s, so that a failed lookup costs one packet.
	keepUnknown = 8 * time.Second
)

// Resolver is the part of *net.Resolver that names a kdump packet's source.
type Resolver interface {
	LookupAddr(ctx context.Context, addr string) ([]string, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// directory finds the expected hosts. What several share belongs to "".
type directory struct {
	byAddress map[netip.Addr]string
	byName    map[string]string
	byShort   map[string]string
}

func newDirectory(addresses map[string][]netip.Addr) directory {
	d := directory{map[netip.Addr]string{}, map[string]string{}, map[string]string{}}
	for host, addrs := range addresses {
		full, short := fold(host)
		claim(d.byName, full, host)
		claim(d.byShort, short, host)
		for _, addr := range addrs {
			claim(d.byAddress, plain(addr), host)
		}
	}
	return d
}

func claim[K comparable](owners map[K]string, k K, host string) {
	if owner, taken := owners[k]; taken && owner != host {
		host = ""
	}
	owners[k] = host
}

func fold(name string) (full, short string) {
	full = strings.ToLower(strings.TrimSuffix(name, "."))
	short, _, _ = strings.Cut(full, ".")
	return full, short
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// has reports that a folded name is a host's, in full or short.
func (d directory) has(name string) bool { return d.byName[name] != "" || d.byShort[name] != "" }

// named falls back on the short name, since each of a host's networks often has its own domain.
func (d directory) named(name string) string {
	full, short := fold(name)
	if host, exact := d.byName[full]; exact {
		return host
	}
	return d.byShort[short]
}

// held is the packets of one source that wait for its name.
type held struct {
	last  time.Time
	count uint64
}

type answer struct {
	host  string // empty if the source is nobody's
	until time.Time
}

func (l *Listener) kdump(data []byte, source netip.Addr, now time.Time) {
	source = plain(source)
	l.mu.Lock()
	defer l.mu.Unlock()
	host, expected := l.hosts.byAddress[source]
	cached := l.resolved[source]
	waiting, asked := l.asking[source]
	switch {
	case !isKdump(data):
		l.counts[Counter{Kdump, Malformed}]++
	case expected:
		l.settle(host, held{now, 1})
	case now.Before(cached.until):
		l.settle(cached.host, held{now, 1})
	case !asked && len(l.asking) >= maxAsking:
		l.counts[Counter{Kdump, Flood}]++
	default:
		l.asking[source] = held{now, waiting.count + 1}
		if !asked {
			l.queue <- source
		}
	}
}

func (l *Listener) settle(host string, packets held) {
	result := UnknownSource
	if host != "" {
		result = Accepted
		l.deliver(sender{Kdump, host}, arrival{at: packets.last})
	}
	l.counts[Counter{Kdump, result}] += packets.count
}

// lookUp names unknown sources until ctx ends.
func (l *Listener) lookUp(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case source := <-l.queue:
			l.answered(source, l.resolve(ctx, source))
			when.Sleep(ctx, lookupPause)
		}
	}
}

// resolve returns the one host that DNS gives a source to. Whoever owns an address
// can give it any name, so the name must also lead back to the address.
func (l *Listener) resolve(ctx context.Context, source netip.Addr) string {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	names, _ := l.resolver.LookupAddr(ctx, source.String()) // a failure names nobody
	l.mu.Lock()
	hosts := l.hosts
	l.mu.Unlock()
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return hosts.named(name) == "" })
	if slices.ContainsFunc(names, func(name string) bool { return hosts.named(name) != hosts.named(names[0]) }) {
		return ""
	}
	for _, name := range names[:min(len(names), maxNames)] {
		addrs, _ := l.resolver.LookupNetIP(ctx, "ip", name)
		if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return plain(addr) == source }) {
			return hosts.named(name)
		}
	}
	return ""
}

func (l *Listener) answered(source netip.Addr, host string) {
	keep := keepFound
	if host == "" {
		keep = keepUnknown
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resolved[source] = answer{host, time.Now().Add(keep)}
	if owner, expected := l.hosts.byAddress[source]; expected {
		host = owner // Expect has spoken meanwhile
	}
	l.settle(host, l.asking[source])
	delete(l.asking, source)
}
