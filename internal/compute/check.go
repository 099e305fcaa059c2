package compute

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// Reading is the cloud as a check has just read it.
type Reading struct {
	Services    inventory.Services
	Hypervisors []inventory.Hypervisor
	Aggregates  []inventory.Aggregate
	Servers     []inventory.Server
	Providers   []inventory.Provider
	// Blind means that Placement may not be read.
	Blind bool
}

// Outlook is all that the loop would go by if a host failed now. It shares nothing that the loop changes.
type Outlook struct {
	Policy Policy
	Env    move.Env
	DryRun bool
	// Probing is false when probes are off.
	Probing bool
	// Holds stop all fencing, and Problems are settings that do not match the cloud.
	Holds, Problems []reason.Reason
	// Hosts is sorted by name.
	Hosts []HostOutlook
	// Destinations are the hosts that Nova would schedule to, and the spares.
	Destinations []placement.Host
	// Originals are the policies of the groups that are relaxed just now.
	Originals map[string]inventory.GroupSpec

	copy   *Controller
	spares []*host
}

// HostOutlook is one host's part of an Outlook.
type HostOutlook struct {
	detect.Host
	State HostState
	Why   reason.Reason
	// Watched is false if Nova shows no hypervisor for it.
	Watched bool
	// Reports says that nova-compute does, and Spare that the host waits to stand in for another.
	Reports, Spare bool
	Fencer         Fencer // nil without an entry
	// Device says why it could not be fenced, Self that it runs Lifeboat, and Excused that an operator has it left alone.
	Device, Self, Excused reason.Reason
	// PausedByName means that it has a pause of its own, beside any of all hosts.
	PausedByName bool
}

// Activity is what a check waits for.
type Activity struct {
	// Starting means that some witness has not been asked since the start or a reload.
	Starting bool
	// Recovering means that a host is suspect, or that fences or evacuations are under way.
	Recovering bool
}

// Activity says what the loop is busy with.
func (c *Controller) Activity(ctx context.Context) (Activity, error) {
	return ask(ctx, c, func(time.Time) (Activity, error) {
		c.noNews = true
		a := Activity{Starting: c.layout == nil && c.polling.err == nil && c.mapping.err == nil, Recovering: c.flying > 0}
		for _, h := range c.sorted {
			unread := h.reading.began.IsZero() || h.reading.running() && h.Power.State != fence.On
			a.Starting = a.Starting || h.fencer != nil && h.node != nil && unread || len(h.Probes) > 0 && c.probing.ended.IsZero()
			// An incident that is held, or a dry run's, can stay open for days with nothing being done.
			queued := h.incident != nil && h.shown != Held && !c.dryRun && move.Count(h.moves(), move.Is(move.Queued)) > 0
			a.Recovering = a.Recovering || h.shown == Suspect || h.fencing.running() || queued
		}
		return a, nil
	})
}

// Outlook joins a reading with what the loop has learned. It asks no witness, and holds the loop up only to copy its hosts.
func (c *Controller) Outlook(ctx context.Context, r Reading) (Outlook, error) {
	o, err := ask(ctx, c, func(now time.Time) (Outlook, error) {
		return Outlook{copy: c.detach(), Originals: c.overrides.originals()}, nil
	})
	if err != nil {
		return o, err
	}
	if o.copy.layout == nil {
		return Outlook{}, reason.Refuse(o.copy.holds...)
	}
	// The loop's own topology can be a minute old.
	o.copy.topology = &topology{nodes: r.Hypervisors, aggregates: r.Aggregates}
	o.copy.arrange()
	o.fill(r)
	return o, nil
}

// detach returns a controller that never runs, with a copy of what this one knows.
func (c *Controller) detach() *Controller {
	d := &Controller{self: c.self, dryRun: c.dryRun, clock: c.clock, settings: c.settings, layout: c.layout, observed: c.observed, catalog: c.catalog,
		holds: slices.Clone(c.holds), pauses: maps.Clone(c.pauses), displaced: maps.Clone(c.displaced), claimed: maps.Clone(c.claimed),
		hosts: make(map[string]*host, len(c.hosts))}
	d.settings.Listener = nil
	for name, h := range c.hosts {
		twin := &host{Host: h.Host, node: h.node, ironic: h.ironic, fencer: h.fencer, device: h.device, feed: h.feed, memo: h.memo,
			incident: clone(h.incident), lock: clone(h.lock), shown: h.shown, why: h.why}
		twin.Probes = make([]*detect.Probe, len(h.Probes))
		for i, p := range h.Probes {
			twin.Probes[i] = clone(p)
		}
		d.hosts[name] = twin
	}
	return d
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Inspect is Outlook without a loop. It probes each host and reads its BMC, and only reads the store.
func Inspect(ctx context.Context, options Options, r Reading) (Outlook, error) {
	options.Log = slog.New(slog.DiscardHandler)
	c, err := New(ctx, options)
	if err != nil {
		return Outlook{}, err
	}
	c.topology = &topology{nodes: r.Hypervisors, aggregates: r.Aggregates}
	c.observeServices(r.Services, c.started, c.started)
	if policy := c.settings.Policy.Move; policy.Select.NeedsCatalog() {
		c.catalog.Tagged, c.catalog.Err = anyTagged(ctx, c.settings.Cloud, policy)
		c.catalog.Read = c.catalog.Err == nil
	}
	// A wrong BMC shows as life between two reads of off.
	c.readBMCs(ctx, func(*host) bool { return true })
	c.probeAll(ctx)
	_ = c.assess(c.now()) // its error is among the holds
	c.readBMCs(ctx, func(h *host) bool { return h.Power.Doubted() })
	_ = c.assess(c.now())
	for _, h := range c.sorted {
		h.shown, h.why = h.state()
	}
	o := Outlook{copy: c, Originals: c.overrides.originals()}
	o.fill(r)
	return o, ctx.Err()
}

func (c *Controller) readBMCs(ctx context.Context, wanted func(*host) bool) {
	var reads errgroup.Group
	reads.SetLimit(idleReads)
	for _, h := range c.sorted {
		if h.fencer != nil && h.node != nil && wanted(h) {
			reads.Go(func() error {
				began := c.now()
				state, err := h.fencer.Read(ctx, 0)
				h.Power.Observe(state, err, began, c.now())
				return nil
			})
		}
	}
	_ = reads.Wait()
}

// probeAll asks again those that did not answer, since one lost packet is no news.
func (c *Controller) probeAll(ctx context.Context) {
	const rounds = 3
	probes := c.probes
	for round := 0; round < rounds && len(probes) > 0; round++ {
		addrs := make([]netip.Addr, len(probes))
		for i, p := range probes {
			addrs[i] = p.Addr
		}
		began := c.now()
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		answered, err := c.settings.Prober.Probe(ctx, addrs)
		cancel()
		if err != nil {
			c.probing = task{err: err, failures: rounds}
			return
		}
		var silent []*detect.Probe
		for i, p := range probes {
			if p.Observe(answered[i], began, c.now()); !answered[i] {
				silent = append(silent, p)
			}
		}
		probes = silent
	}
}

func (o *Outlook) fill(r Reading) {
	c, now := o.copy, o.copy.now()
	o.Policy, o.Env, o.DryRun, o.Probing = c.settings.Policy, c.moveEnv(now), c.dryRun, c.settings.Prober != nil
	o.Holds, o.Problems = c.holds, c.layout.problems
	for _, s := range r.Servers {
		if h := c.hosts[s.Host]; s.ID == c.self.ServerID && h != nil {
			h.survey = &move.Survey{Servers: map[string]inventory.Server{s.ID: s}}
		}
	}
	enabled := Controller{layout: c.layout}
	o.Hosts = slices.Grow(o.Hosts, len(c.sorted))
	for _, h := range c.sorted {
		spare := o.Policy.Recover.Spares != recovery.NoSpares && marks.Reserved(h.flags())
		_, paused := c.pauses[h.Name]
		o.Hosts = append(o.Hosts, HostOutlook{PausedByName: paused, Host: h.Host, State: h.shown, Why: h.why, Watched: h.node != nil, Reports: h.reports(), Spare: spare,
			Fencer: h.fencer, Device: h.deviceTrouble(), Self: c.selfHold(h), Excused: cmp.Or(c.paused(now, h), h.maintenanceHold())})
		if spare {
			o.spares, h = append(o.spares, h), clone(h)
			h.Heartbeat.Row.Disabled = false
		}
		enabled.sorted = append(enabled.sorted, h)
	}
	var room move.Room
	if !r.Blind {
		room.Providers = byHost(r.Providers, c.layout.hostOf)
	}
	o.Destinations = enabled.destinations(&room, nil)
}

// Spares returns the spare that each of some hosts would get if all failed together, or "".
func (o Outlook) Spares(failed []string, gone func(host string) bool) []string {
	c := Controller{settings: o.copy.settings, layout: o.copy.layout, claimed: maps.Clone(o.copy.claimed),
		sorted: slices.DeleteFunc(slices.Clone(o.spares), func(h *host) bool { return gone(h.Name) })}
	spares := make([]string, len(failed))
	for i, name := range failed {
		if spare := c.spareView(o.copy.hosts[name], recovery.Incident{FencedAt: o.Env.Now}).Host; spare != nil {
			spares[i], c.claimed[spare.Name] = spare.Name, true
		}
	}
	return spares
}

// ComparePins is Controller.Pin, but stores nothing.
func (o Outlook) ComparePins(ctx context.Context, readings map[string][]fence.Reading) ([]Pin, error) {
	pins, err := o.copy.loadPins(ctx)
	for host, read := range readings {
		pins[host] = pins[host].notice(o.Env.Now, host, read)
	}
	return sortedPins(pins), err
}

// Owners says, by host, which pinned devices tell another host's name or MAC, and whose first level tells its own.
// A power-off test outweighs both.
func (o Outlook) Owners(pins []Pin, macs map[netip.Addr]string) (foreign map[string]reason.Reason, own map[string]bool) {
	foreign, own = map[string]reason.Reason{}, map[string]bool{}
	shows := o.copy.shows(macs, nil)
	for _, pin := range pins {
		for i, l := range pin.Levels {
			switch r := shows.judge(pin.Host, i, fence.Reading{Device: l.Device, Identities: l.Identities}); {
			case r.Outcome == Foreign && !l.Proved():
				foreign[pin.Host] = cmp.Or(foreign[pin.Host], r.Reason)
			case r.Outcome == Own && i == 0:
				own[pin.Host] = true
			}
		}
	}
	return foreign, own
}
