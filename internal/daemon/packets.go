package daemon

import (
	"lifeboat/internal/beacon"
	"lifeboat/internal/config"
)

// listenerConfig says what a compute section wants heard.
func listenerConfig(c *config.Compute) beacon.Config {
	var b beacon.Config
	if c != nil && c.Kdump != nil {
		b.Kdump = c.Kdump.Listen
	}
	if c != nil && c.Heartbeat != nil {
		b.Heartbeat, b.Keys = c.Heartbeat.Listen, c.Heartbeat.Keys()
	}
	return b
}

// listenForPackets binds once, for the daemon's life: a reload must lose no packet, nor what tells a replay.
func (r *computeRole) listenForPackets(e env, o Options) (err error) {
	c := listenerConfig(o.Config.Compute)
	if c.Kdump == "" && c.Heartbeat == "" {
		return nil
	}
	c.Resolver, c.Log = o.Resolver, r.log
	if r.listener, err = beacon.Listen(c); err != nil {
		return err
	}
	e.onClose(r.listener.Close)
	r.metrics.CountPackets(r.listener.Counts)
	r.log.Info("listening for packets", "kdump", r.listener.Address(beacon.Kdump), "heartbeat", r.listener.Address(beacon.Heartbeat))
	return nil
}

// Packets returns what became of the kdump and heartbeat packets so far.
func (d *Daemon) Packets() beacon.Counts {
	if d.compute.listener == nil {
		return nil
	}
	return d.compute.listener.Counts()
}

// PacketAddress returns where a kind of packet is heard, or "".
func (d *Daemon) PacketAddress(kind beacon.Kind) string {
	if d.compute.listener == nil {
		return ""
	}
	return d.compute.listener.Address(kind)
}
