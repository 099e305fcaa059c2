package config

import (
	"log/slog"
	"strings"
)

func (d *decoder) config(root value) Config {
	c := Default()
	var defaults, fencing *value
	d.section(root, fields{
		"store":       d.store(&c.Store),
		"store_login": d.storeLogin(&c.StoreLogin),
		"replicas":    d.replicas(&c.Replicas),
		"socket":      d.path(&c.Socket),
		"metrics":     d.scalar(`HOST:PORT, or "" for none`, func(s string) bool { c.Metrics = strings.TrimSpace(s); return true }),
		"log": d.nested(fields{
			"level": choice(d, &c.Log.Level, map[string]slog.Level{
				"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
			}),
			"format": choice(d, &c.Log.JSON, map[string]bool{"text": false, "json": true}),
		}),
		"fence_defaults": func(v value) { defaults = &v },
		"fencing":        func(v value) { fencing = &v },
		"compute":        func(v value) { c.Compute = d.compute(v) },
		"api":            func(v value) { c.API = d.api(v) },
		"check":          func(v value) { c.Check = d.check(v) },
		"webhooks":       func(v value) { c.Webhooks = d.webhooks(v) },
		"router":         func(v value) { c.Router = d.router(v) },
		"provision":      func(v value) { c.Provision = d.provision(v) },
	})
	var shared []value
	if defaults != nil {
		shared = d.section(*defaults, d.deviceFields(new(Device)))
	}
	if fencing != nil {
		c.Fencing = d.fencing(*fencing, shared)
	}
	return c
}
