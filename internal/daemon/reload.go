package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// reloader readies a running part for a valid configuration, and changes nothing.
// It is not called if its role's section is gone.
type reloader func(ctx context.Context, c config.Config) (pending, error)

// pending is one part's share of a reload, which waits until every part has accepted its own.
type pending struct {
	// apply returns the keys whose change waits for a restart. With an error it has changed nothing.
	apply func() (restart []string, err error)
	// drop, if set, releases what was readied and not applied.
	drop func()
}

// certain is a share that cannot fail to be applied.
func certain(restart []string, apply func()) pending {
	return pending{apply: func() ([]string, error) { apply(); return restart, nil }}
}

// Reload applies what load returns, with its secrets and the cloud's login read
// afresh. If anything is bad it changes nothing, and status says so until a good reload.
func (d *Daemon) Reload(ctx context.Context, load func() (config.Config, error)) (config.Config, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, err := load()
	var restart []string
	if err == nil {
		restart, err = d.apply(ctx, c)
	}
	d.monitor.Reloaded(err == nil)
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
	if keys := strings.Join(restart, ", "); keys != "" {
		d.log.Warn("reloaded, but some keys change only at a restart", "keys", keys)
		d.warn(reason.New("restart-needed", "changed in the file, but not yet in effect: %s", keys).Fix("restart Lifeboat"))
	} else {
		d.log.Info("reloaded")
		d.warning.Store(nil)
	}
	return c, nil
}

func (d *Daemon) warn(r reason.Reason) { d.warning.Store(&r) }

func (d *Daemon) apply(ctx context.Context, c config.Config) ([]string, error) {
	old := d.started
	if gone := changedKeys(map[string]bool{
		"compute":   old.Compute != nil && c.Compute == nil,
		"router":    old.Router != nil && c.Router == nil,
		"provision": old.Provision != nil && c.Provision == nil,
	}); len(gone) > 0 {
		return nil, fmt.Errorf("%s is running, and its section is gone; put it back, or restart Lifeboat to stop the role", gone[0])
	}
	restart := changedKeys(map[string]bool{
		"store":       old.Store != c.Store,
		"store_login": old.StoreLogin != c.StoreLogin,
		"replicas":    old.Replicas != c.Replicas,
		"socket":      old.Socket != c.Socket,
		"metrics":     old.Metrics != c.Metrics,
		"log.format":  old.Log.JSON != c.Log.JSON,
		"compute":     old.Compute == nil && c.Compute != nil,
		"router":      old.Router == nil && c.Router != nil,
		"provision":   old.Provision == nil && c.Provision != nil,
	})
	var waiting []pending
	defer func() {
		for _, p := range waiting {
			if p.drop != nil {
				p.drop()
			}
		}
	}()
	for _, reload := range d.reloaders {
		p, err := reload(ctx, c)
		if err != nil {
			return nil, err
		}
		waiting = append(waiting, p)
	}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		keys, err := waiting[0].apply()
		if err != nil {
			return nil, err
		}
		restart = append(restart, keys...)
	}
	slices.Sort(restart)
	return restart, nil
}

func changedKeys(changed map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(changed)), func(key string) bool { return !changed[key] })
}
