//go:build linux

package main

import (
	"context"
	"time"

	"lifeboat/e2e/harness"
)

// stage readies the lab between trials, while no contender runs.
type stage interface {
	// set returns the one host that has servers, and those servers.
	set(ctx context.Context) (host string, servers []string, err error)
}

// fullHost boots new servers for each trial. It always fails the same host, so
// that no trial has a destination that has just restarted and is slow.
type fullHost struct {
	lab   *harness.Lab
	count int
}

func (f fullHost) set(ctx context.Context) (string, []string, error) {
	if err := f.lab.Reset(ctx); err != nil {
		return "", nil, err
	}
	servers, err := f.lab.Boot(ctx, f.count, f.lab.Hosts[0])
	return f.lab.Hosts[0], servers, err
}

// chase has one server, and fails whichever host it has moved to. The last host
// boots during the next trial, out of service, so that no trial waits for it.
type chase struct {
	lab             *harness.Lab
	servers         []string
	failed, booting string
}

func (c *chase) set(ctx context.Context) (_ string, _ []string, err error) {
	if c.servers == nil {
		c.failed, c.servers, err = fullHost{c.lab, 1}.set(ctx)
		return c.failed, c.servers, err
	}
	if c.booting != "" {
		if err := harness.Await(ctx, 2*time.Minute, func() error { return c.lab.EnableHosts(ctx, c.booting) }); err != nil {
			return "", nil, err
		}
	}
	c.booting = c.failed
	if err := takeOut(ctx, c.lab.Cloud, c.booting); err != nil {
		return "", nil, err
	}
	if err := c.lab.Run(ctx, "restore", c.booting); err != nil {
		return "", nil, err
	}
	now, err := c.lab.Servers(ctx)
	c.failed = now[c.servers[0]].Host
	return c.failed, c.servers, err
}
