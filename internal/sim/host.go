package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
)

// HostSpec describes a compute host. Only Name is required.
type HostSpec struct {
	Name       string
	Hypervisor string // Name if empty
	Zone       string // "nova" if empty
	Cell       string // "cell1" if empty
	Aggregates []string
	VCPUs      int64 // 64 if zero; sizes are what Placement offers, ratios applied
	RAMMiB     int64 // 65536 if zero
	DiskGiB    int64 // 2000 if zero
	// Address is the hypervisor's host_ip, in 127.0.0.0/8. One is chosen if it is zero.
	Address       netip.Addr
	SecondAddress netip.Addr
	Ironic        bool
	Pool          string // hosts with the same pool share instance disks
	PDU           bool   // it has a second fence device
	Fresh         bool   // just installed: its service has never reported
}

const (
	defaultZone = "nova"
	defaultCell = "cell1"
	// longAgo is since when the hosts and servers that are added have been as they are.
	longAgo = 30 * 24 * time.Hour
)

type host struct {
	spec      HostSpec
	serviceID string
	nodeID    string

	// The machine.
	mains, powered, booted bool
	hung, wrecked, cut     bool
	failSpawns             bool
	boots                  int
	bootedAt               time.Time
	domains                []*domain
	arriving               []*transfer // live migrations that are copying to it
	bmc, pdu               *device

	// Its nova-compute.
	agent   agentState
	life    int         // changes when the process ends
	stalled []func()    // the process's own work, held up
	inbox   []func()    // its queue on the bus, which outlives it
	leaving []*transfer // its live migrations: the first is under way, the rest are queued

	// Nova's and Placement's rows.
	beat           heartbeat
	forcedDown     bool
	disabled       bool
	reason         string
	disabledTrait  bool
	capacity, used size
	traits         []string
	servers        []*server
	records        []*migration // moves from here, oldest first
	inbound        []*rebuild
	outbound       []*rebuild

	// A loaded host's resource classes, and its provider for as long as that stays the same.
	classes []string
	summary *inventory.Provider

	// What the promises are judged by.
	disabledByOther, disabledAlive bool
	disabledAt                     time.Time
	cameOnItself                   bool // the last time
	commanded                      bool // a fence device got a power command since the host last came on
	cameOnEarly                    bool // with moves open or waiting, and no guest has run since
	waived, orderedOff             bool
	offsUnderWay                   int // off commands that are still in the network
	silent                         bool
	silenceChanged, reconnected    time.Time
	changed                        time.Time // when somebody else last switched it on, or asked something of a server on it
}

func (h *host) name() string {
	if h == nil {
		return ""
	}
	return h.spec.Name
}

func (h *host) node() string {
	if h == nil {
		return ""
	}
	return h.spec.Hypervisor
}

func (h *host) free() size { return h.capacity.minus(h.used) }

// use counts an allocation, or with a sign of -1, its end.
func (h *host) use(amount size, sign int64) { h.used, h.summary = h.used.add(amount, sign), nil }

// alive reports that the kernel runs, and with it any guests.
func (h *host) alive() bool { return h.booted && !h.hung }

// AddHost adds a healthy host, at any time.
func (w *World) AddHost(spec HostSpec) error {
	defer w.enter()()
	return w.addHost(spec)
}

func (w *World) addHost(spec HostSpec) error {
	if spec.Name == "" || w.hostByName[spec.Name] != nil {
		return fmt.Errorf("host %q: give each host a name of its own", spec.Name)
	}
	n := len(w.hosts) + 1
	spec.Hypervisor = cmp.Or(spec.Hypervisor, spec.Name)
	spec.Zone, spec.Cell = cmp.Or(spec.Zone, defaultZone), cmp.Or(spec.Cell, defaultCell)
	spec.VCPUs, spec.RAMMiB, spec.DiskGiB = cmp.Or(spec.VCPUs, 64), cmp.Or(spec.RAMMiB, 65536), cmp.Or(spec.DiskGiB, 2000)
	spec.Address = cmp.Or(spec.Address, netip.AddrFrom4([4]byte{127, byte(1 + n>>16), byte(n >> 8), byte(n)}))
	spec.Aggregates = slices.Clone(spec.Aggregates)
	addrs := without([]netip.Addr{spec.Address, spec.SecondAddress}, netip.Addr{})
	for _, addr := range addrs {
		if !addr.Is4() || !addr.IsLoopback() {
			return fmt.Errorf("host %q: %s could be a real machine; use an address in 127.0.0.0/8", spec.Name, addr)
		}
	}

	h := &host{
		spec: spec, serviceID: uuid("service", spec.Name), nodeID: uuid("node", spec.Name),
		capacity: size{vcpus: spec.VCPUs, ram: spec.RAMMiB, disk: spec.DiskGiB},
		mains:    true, powered: true, booted: true, agent: agentRunning, bootedAt: w.now.Add(-longAgo),
	}
	// Multiples of the golden ratio spread any number of hosts over the interval.
	_, phase := math.Modf(float64(n) * math.Phi)
	h.beat = w.beatingSince(w.now.Add(-time.Duration(phase * float64(w.opt.ReportInterval))))
	if spec.Fresh {
		h.beat = heartbeat{due: w.firstReport(), lastSeen: w.now}
	}
	h.beat.flowing = w.responsive(h)
	w.addDevices(h)

	w.hosts = append(w.hosts, h)
	w.hostByName[spec.Name], w.hostByNode[h.nodeID] = h, h
	for _, addr := range addrs {
		w.hostsAt[addr] = append(w.hostsAt[addr], h)
	}
	if spec.Zone != defaultZone {
		zone := w.aggregate(spec.Zone)
		zone.metadata["availability_zone"] = spec.Zone
		zone.hosts = append(zone.hosts, spec.Name)
	}
	for _, name := range spec.Aggregates {
		if name != spec.Zone {
			a := w.aggregate(name)
			a.hosts = append(a.hosts, spec.Name)
		}
	}
	return nil
}

// AddRAM makes room on a host.
func (w *World) AddRAM(name string, mib int64) error {
	return w.onHost(name, func(h *host) { h.capacity.ram, h.summary = h.capacity.ram+mib, nil })
}

type aggregate struct {
	name     string
	hosts    []string
	metadata map[string]string
}

// aggregate finds or makes one.
func (w *World) aggregate(name string) *aggregate {
	if i := slices.IndexFunc(w.aggregates, func(a *aggregate) bool { return a.name == name }); i >= 0 {
		return w.aggregates[i]
	}
	a := &aggregate{name: name, metadata: map[string]string{}}
	w.aggregates = append(w.aggregates, a)
	return a
}

// LabelAggregate adds metadata to an aggregate, which it makes if need be.
func (w *World) LabelAggregate(name string, metadata map[string]string) {
	defer w.enter()()
	maps.Copy(w.aggregate(name).metadata, metadata)
}

func (w *World) findHost(name string) (*host, error) {
	if h := w.hostByName[name]; h != nil {
		return h, nil
	}
	return nil, fmt.Errorf("the simulated cloud has no host %q", name)
}

// onHost runs f under the lock.
func (w *World) onHost(name string, f func(*host)) error {
	defer w.enter()()
	h, err := w.findHost(name)
	if err == nil {
		f(h)
	}
	return err
}

// Host is a host as it is now.
type Host struct {
	HostSpec
	ServiceID string

	// The truth.
	Powered bool
	Alive   bool     // its kernel runs
	Agent   bool     // nova-compute runs and is not frozen
	Broken  bool     // it will not be well without Restore
	Guests  []string // the servers whose guests run here

	// What Nova says.
	Up         bool
	ForcedDown bool
	Disabled   bool
	Reason     string
	Servers    []string
}

// Host returns one host, if it exists.
func (w *World) Host(name string) (Host, bool) {
	var view Host
	err := w.onHost(name, func(h *host) { view = w.viewHost(h) })
	return view, err == nil
}

// Hosts returns all hosts in the order they were added.
func (w *World) Hosts() []Host {
	defer w.enter()()
	return mapped(w.hosts, w.viewHost)
}

func (w *World) viewHost(h *host) Host {
	view := Host{
		HostSpec: h.spec, ServiceID: h.serviceID,
		Powered: h.powered, Alive: h.alive(), Agent: h.alive() && h.agent == agentRunning,
		Broken: !h.powered || h.hung || h.wrecked || h.cut || h.booted && h.agent == agentDead,
		Up:     w.countsAsUp(h), ForcedDown: h.forcedDown, Disabled: h.disabled, Reason: h.reason,
		Servers: mapped(h.servers, func(s *server) string { return s.spec.Name }),
	}
	view.Aggregates = slices.Clone(view.Aggregates)
	for _, d := range h.domains {
		if d.runs() {
			view.Guests = append(view.Guests, d.server.spec.Name)
		}
	}
	return view
}

// mapped never returns nil, so that JSON shows an empty list.
func mapped[A, B any](list []A, f func(A) B) []B {
	out := make([]B, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}
