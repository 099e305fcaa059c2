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
func (d *Daemon) listenForPackets(o Options) (err error) {
	c := listenerConfig(o.Config.Compute)
	if c.Kdump == "" && c.Heartbeat == "" {
		return nil
	}
	c.Resolver, c.Log = o.Resolver, d.log
	if d.listener, err = beacon.Listen(c); err != nil {
		return err
	}
	d.closers = append(d.closers, d.listener.Close)
	d.metrics.CountPackets(d.listener.Counts)
	d.log.Info("listening for packets", "kdump", d.PacketAddress(beacon.Kdump), "heartbeat", d.PacketAddress(beacon.Heartbeat))
	return nil
}

// Packets returns what became of the kdump and heartbeat packets so far.
func (d *Daemon) Packets() beacon.Counts {
	if d.listener == nil {
		return nil
	}
	return d.listener.Counts()
}

// PacketAddress returns where a kind of packet is heard, or "".
func (d *Daemon) PacketAddress(kind beacon.Kind) string {
	if d.listener == nil {
		return ""
	}
	return d.listener.Address(kind)
}
