package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// Reload applies what load returns, with its secrets and the cloud's login read
// afresh. If anything is bad it changes nothing, and status says so until a good reload.
func (d *Daemon) Reload(ctx context.Context, load func() (config.Config, error)) (config.Config, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, err := load()
	if err == nil {
		err = d.apply(ctx, c)
	}
	d.metrics.Reloaded(err == nil)
	if err != nil {
		lines := strings.Split(err.Error(), "\n")
		for _, line := range lines {
			d.log.Error("reload failed; the old configuration stays", "problem", line)
		}
		text := lines[0]
		if len(lines) > 1 {
			text += fmt.Sprintf(" (and %d more in the log)", len(lines)-1)
		}
		d.warn(reason.New("reload-failed", "the last reload failed, so the old configuration stays: %s", text).
			Fix("correct it and send SIGHUP again"))
		return config.Config{}, err
	}
	if keys := strings.Join(needRestart(d.started, c), ", "); keys != "" {
		d.log.Warn("reloaded, but some keys change only at a restart", "keys", keys)
		d.warn(reason.New("restart-needed", "changed in the file, but not yet in effect: %s", keys).Fix("restart Lifeboat"))
	} else {
		d.log.Info("reloaded")
		d.warning.Store(nil)
	}
	return c, nil
}

func (d *Daemon) warn(r reason.Reason) { d.warning.Store(&r) }

func (d *Daemon) apply(ctx context.Context, c config.Config) error {
	c.Compute = keepFixed(d.adapters.from, *c.Compute)
	next, err := d.build(c)
	if err != nil {
		return err
	}
	if err = d.tryLogin(ctx, next); err == nil {
		// No timeout: a slow loop would still take the settings, after their prober was closed.
		err = d.controller.Reload(ctx, next.settings)
	}
	if err != nil {
		next.closeExcept(d.adapters)
		return err
	}
	d.adapters.closeExcept(next)
	d.adapters = next
	if h := c.Compute.Heartbeat; h != nil {
		d.listener.UseKeys(h.Keys())
	}
	return nil
}

// keepFixed undoes what only a restart can change. The records are one region's,
// and a policy must not wait for packets that no port takes, nor the reverse.
func keepFixed(old, next config.Compute) *config.Compute {
	next.Region = old.Region
	if (old.Kdump == nil) != (next.Kdump == nil) {
		next.Kdump, next.Policy.Recover.KdumpWait = old.Kdump, old.Policy.Recover.KdumpWait
	}
	if (old.Heartbeat == nil) != (next.Heartbeat == nil) {
		next.Heartbeat, next.Policy.Detect.Heartbeats = old.Heartbeat, old.Policy.Detect.Heartbeats
	}
	return &next
}

// tryLogin keeps a working login from being traded for one that does not work.
// While the old one fails too there is nothing to lose, and a reload may be the cure.
func (d *Daemon) tryLogin(ctx context.Context, next adapters) error {
	if d.controller.Ready() != nil {
		return nil
	}
	if _, err := next.settings.Cloud.Services(ctx); err != nil {
		return fmt.Errorf("the new login to the cloud does not work: %w", err)
	}
	return nil
}

func needRestart(old, next config.Config) []string {
	var keys []string
	was, is := listenerConfig(old.Compute), listenerConfig(next.Compute)
	for key, changed := range map[string]bool{
		"store":      old.Store != next.Store,
		"socket":     old.Socket != next.Socket,
		"metrics":    old.Metrics != next.Metrics,
		"log.format": old.Log.JSON != next.Log.JSON,

		"compute.region":           old.Compute != nil && old.Compute.Region != next.Compute.Region,
		"compute.kdump.listen":     was.Kdump != is.Kdump,
		"compute.heartbeat.listen": was.Heartbeat != is.Heartbeat,
	} {
		if changed {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
